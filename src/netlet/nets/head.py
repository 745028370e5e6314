"""The small network that learns from a pretrained encoder's embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from netlet.nets.table import Perceptron


class Head(nn.Module):
    """An embedding of zeros stands for a blank cell, and gets the outputs `prior`."""

    centre: Tensor
    inverse_scale: Tensor
    prior: Tensor

    def __init__(self, widths: Sequence[int], activation: str) -> None:
        super().__init__()
        self.layers, self.dropout = Perceptron(widths, activation), 0.0
        for name, size in (("centre", widths[0]), ("inverse_scale", 1), ("prior", widths[-1])):
            self.register_buffer(name, torch.zeros(size))

    def scaled(self, embedding: Tensor) -> Tensor:
        return (embedding - self.centre) * self.inverse_scale

    def forward(self, embedding: Tensor) -> Tensor:
        hidden = self.scaled(embedding)
        if self.training and self.dropout:
            hidden = functional.dropout(hidden, self.dropout)
        return self.prior + self.layers(hidden) * (embedding.abs().sum(1, keepdim=True) > 0).float()
