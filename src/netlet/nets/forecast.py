"""The network for series. It weights signals that are in the target's units, so no size of change is new to it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from netlet.nets.table import Perceptron


class ForecastNetwork(nn.Module):
    def __init__(self, signals: int, context: int, categories: int, codes: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.categories = categories
        self.embedding = nn.Parameter(torch.zeros(codes, 4)) if categories else None
        self.layers = Perceptron([signals + context + 4 * categories, *hidden, signals + 1], "relu")

    def forward(self, signals: Tensor, context: Tensor, codes: Tensor) -> Tensor:
        features = [signals * torch.rsqrt(1 + (signals / 3).square()), context]  # a smooth clip to (-3, 3)
        if self.embedding is not None:
            features.append(functional.embedding(codes, self.embedding).flatten(1))
        outputs = self.layers(torch.cat(features, 1))
        return outputs[:, :1] + (outputs[:, 1:] * signals).sum(1, keepdim=True) / 8
