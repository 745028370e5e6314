"""A log link, for a target that has a floor and a long tail above it."""

from typing import Any

import torch
from torch import Tensor, nn

from netlet.nets.registry import build_network


class LogLink(nn.Module):
    """The inner network's effects multiply. Where it gives 0, so does this, which is the scaled target's mean."""

    height: Tensor  # of the mean above the floor
    gain: Tensor
    ceiling: Tensor  # of the logarithm, or a row unlike all others could get an absurd answer

    def __init__(self, inner: dict[str, Any], outputs: int) -> None:
        super().__init__()
        self.inner = build_network(inner)
        for name in ("height", "gain", "ceiling"):
            self.register_buffer(name, torch.ones(outputs))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return self.height * (torch.minimum(self.inner(numbers, codes) * self.gain, self.ceiling).exp() - 1)
