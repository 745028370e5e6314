"""Rows of different lengths, such as the words of texts."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from netlet.errors import NetletError


@dataclass(frozen=True)
class Bags:
    """Row `i` holds `indices[offsets[i]:offsets[i + 1]]`, with `weights` alike: the layout of a CSR matrix.

    A module hands the three to `nn.EmbeddingBag(..., include_last_offset=True)`.
    """

    indices: Tensor
    offsets: Tensor
    weights: Tensor | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: Tensor | slice) -> "Bags":
        if isinstance(rows, slice) and rows.step is None and (kept := range(len(self))[rows]):
            offsets = self.offsets[kept.start : kept.stop + 1]
            span = slice(int(offsets[0]), int(offsets[-1]))
            weights = None if self.weights is None else self.weights[span]
            return Bags(self.indices[span], (offsets - span.start).to(self.indices.dtype), weights)
        starts = self.offsets[:-1][rows].long()
        lengths = self.offsets[1:][rows] - starts
        offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
        places = torch.repeat_interleave(starts - offsets[:-1], lengths)
        places += torch.arange(len(places), device=places.device)
        weights = None if self.weights is None else self.weights[places]
        return Bags(self.indices[places], offsets.to(self.indices.dtype), weights)

    def parts(self) -> list[Tensor]:
        return [self.indices, self.offsets] + ([] if self.weights is None else [self.weights])

    def check(self) -> None:
        """Refuse parts that disagree. The engine trusts the offsets."""
        offsets = self.offsets.numpy(force=True)
        if offsets[0] < 0 or offsets[-1] > len(self.indices) or (offsets[1:] < offsets[:-1]).any():
            raise NetletError("the offsets of Bags must never fall, and must lie within its indices")
        if self.weights is not None and self.weights.shape != self.indices.shape:
            raise NetletError("Bags must have one weight for each index")

    def to(self, device: torch.device | str) -> "Bags":
        return Bags(*(part.to(device) for part in self.parts()))


Input = Tensor | Bags
"""One input or target of a module, with a row for each example."""


def tensors_of(columns: Iterable[Input]) -> list[Tensor]:
    return [part for column in columns for part in (column.parts() if isinstance(column, Bags) else [column])]
