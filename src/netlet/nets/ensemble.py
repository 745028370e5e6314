"""A fitted model as one plain module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from netlet.engine.bags import Input


class Ensemble(nn.Module):
    """A weighted sum of its members' outputs: calibrated logits, or targets that `in_own_units` turns into numbers."""

    weights: Tensor  # (members, outputs)
    offset: Tensor  # (outputs,)
    unit: Tensor  # float64, since a target can be large and yet vary little
    origin: Tensor

    def __init__(self, members: Sequence[nn.Module], outputs: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.register_buffer("weights", torch.ones(len(members), outputs))
        self.register_buffer("offset", torch.zeros(outputs))
        self.register_buffer("unit", torch.ones(outputs, dtype=torch.float64))
        self.register_buffer("origin", torch.zeros(outputs, dtype=torch.float64))

    def forward(self, *inputs: Input) -> Tensor:
        total = self.offset
        for index, member in enumerate(self.members):
            total = total + self.weights[index] * member(*inputs)
        return total

    def in_own_units(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.unit + self.origin
