"""The network for pictures. Without convolutions it is a perceptron, and without hidden layers too it is linear."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Layer(NamedTuple):
    channels: int
    kernel: int = 3
    stride: int = 1
    padding: int = 1
    pool: int = 2

    def side_after(self, side: int) -> int:
        return ((side + 2 * self.padding - self.kernel) // self.stride + 1) // self.pool


class PictureNetwork(nn.Module):
    """Maps bytes (n, channels, height, width) to outputs.

    With `anywhere`, only each feature map's peak goes on to the dense layers. Places then count for nothing until a
    learned offset for each comes to favour some.

    With `mirrors`, it trains on pictures mirrored at random and predicts from both views. The last layer is told which
    view it has (Lee et al., 2020), so classes that a mirror changes, such as left and right arrows, stay apart.
    """

    mean: Tensor
    inverse_deviation: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        layers: Sequence[Sequence[int]],
        hidden: Sequence[int],
        outputs: int,
        activation: str,
        anywhere: bool,
        mirrors: bool,
        normalises: bool,
    ) -> None:
        super().__init__()
        self.layers = [Layer(*layer) for layer in layers]
        self.activation = activation
        channels, height, width = shape
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("inverse_deviation", torch.ones(channels, 1, 1))
        self.convolutions, self.dense = nn.ModuleList(), nn.ModuleList()
        for layer in self.layers:
            # Pooling comes first, so that the norm and the activation pass over a quarter of the values.
            self.convolutions.append(
                nn.Sequential(
                    nn.Conv2d(channels, layer.channels, layer.kernel, layer.stride, layer.padding, bias=not normalises),
                    nn.MaxPool2d(layer.pool) if layer.pool > 1 else nn.Identity(),
                    nn.BatchNorm2d(layer.channels) if normalises else nn.Identity(),
                )
            )
            channels, height, width = layer.channels, layer.side_after(height), layer.side_after(width)
        self.by_place = nn.Parameter(torch.zeros(channels, height, width)) if anywhere else None
        widths = [channels if anywhere else channels * height * width, *hidden]
        for before, after in pairwise(widths):
            norm = nn.BatchNorm1d(after) if normalises else nn.Identity()
            self.dense.append(nn.Sequential(nn.Linear(before, after, bias=not normalises), norm))
        self.last = nn.Linear(widths[-1], outputs)
        self.by_view = nn.Linear(widths[-1], outputs) if mirrors else None

    @torch.no_grad()
    def initialise(self, generator: torch.Generator, pixels: Tensor) -> None:
        """Take the scale from some training pictures. The last layer is zero, so training starts from a constant."""
        deviation, mean = torch.std_mean(pixels.float(), (0, 2, 3), correction=0)
        self.mean[:, 0, 0], self.inverse_deviation[:, 0, 0] = mean, 1 / deviation.clamp(min=1)
        for part in self.modules():
            if isinstance(part, nn.Conv2d | nn.Linear):
                bound = 0.0 if part in (self.last, self.by_view) else part.weight[0].numel() ** -0.5
                for parameter in part.parameters():
                    parameter.uniform_(-bound, bound, generator=generator)

    def forward(self, pixels: Tensor) -> Tensor:
        scaled = self.scaled(pixels)
        if self.by_view is None:
            return self.last(self._features(scaled))
        if self.training:
            mirrored = torch.rand_like(scaled[:, 0, 0, :1]) < 0.5  # (n, 1)
            features = self._features(torch.where(mirrored[:, :, None, None], scaled.flip(3), scaled))
            return self.last(features) + torch.where(mirrored, -1.0, 1.0) * self.by_view(features)
        plain, mirrored = self._features(scaled), self._features(scaled.flip(3))
        return (self.last(plain) + self.by_view(plain) + self.last(mirrored) - self.by_view(mirrored)) / 2

    def scaled(self, pixels: Tensor) -> Tensor:
        return (pixels.float() - self.mean) * self.inverse_deviation

    def feature_maps(self, hidden: Tensor) -> Iterator[Tensor]:
        for convolution in self.convolutions:
            hidden = getattr(functional, self.activation)(convolution(hidden))
            yield hidden

    def _features(self, scaled: Tensor) -> Tensor:
        *_, hidden = scaled, *self.feature_maps(scaled)
        hidden = hidden.flatten(1) if self.by_place is None else (hidden + self.by_place).amax((2, 3))
        for dense in self.dense:
            hidden = getattr(functional, self.activation)(dense(hidden))
        return hidden
