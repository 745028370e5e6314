"""A table's network for rows in time order."""

from typing import Any

import torch
from torch import Tensor, nn

from netlet.nets.registry import build_network


class TrendNetwork(nn.Module):
    """A linear model, which goes on where a network levels off, and a network for what that leaves unexplained.

    Both see the time no later than it was in training. From there on, the outputs change at a fixed rate.
    """

    latest: Tensor  # of each number; out of reach for all but the time
    rates: Tensor

    def __init__(self, linear: dict[str, Any], table: dict[str, Any]) -> None:
        super().__init__()
        self.linear, self.table = build_network(linear).requires_grad_(False), build_network(table)
        self.register_buffer("latest", torch.full([linear["numbers"]], 1e30))
        self.register_buffer("rates", torch.zeros(linear["outputs"]))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        late = numbers > self.latest
        beyond = torch.where(late, numbers - self.latest, 0.0).sum(1, keepdim=True)
        numbers = torch.where(late, self.latest, numbers)
        return self.linear(numbers, codes) + self.table(numbers, codes) + beyond * self.rates
