"""A sum of oblivious decision trees, as a layer of thresholds and an embedding (Popov et al., 2020).

An oblivious tree asks every row the same few questions, so the answers, read as bits, are the number of its leaf.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ObliviousTrees(nn.Module):
    features: Tensor  # (depth, trees) places among the numbers, and then the categories
    thresholds: Tensor  # a blank is below every one
    levels: Tensor  # each category as a number
    leaves: Tensor
    directions: Tensor  # from what a leaf holds to the outputs
    bias: Tensor

    def __init__(self, codes: int, trees: int, depth: int, signals: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(depth, trees, dtype=torch.int64))
        self.register_buffer("thresholds", torch.zeros(depth, trees, 1))
        self.register_buffer("levels", torch.zeros(codes, 1))
        self.register_buffer("leaves", torch.zeros(trees << depth, signals))
        self.register_buffer("directions", torch.zeros(signals, outputs))
        self.register_buffer("bias", torch.zeros(outputs))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        columns = torch.cat([numbers, functional.embedding(codes, self.levels).flatten(1)], 1).T
        leaves = torch.arange(self.features.shape[1], dtype=torch.float32)[:, None]  # (trees, rows) from here on
        for features, thresholds in zip(self.features, self.thresholds, strict=True):
            leaves = 2 * leaves + (functional.embedding(features, columns) > thresholds).float()
        return functional.embedding(leaves.int(), self.leaves).sum(0) @ self.directions + self.bias
