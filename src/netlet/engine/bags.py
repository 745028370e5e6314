"""Rows of different lengths, such as the words of texts. Importing this file does not import PyTorch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from netlet.errors import NetletError

if TYPE_CHECKING:
    from torch import Tensor, device


def as_array(part: Any) -> np.ndarray:
    """An array as it is, or a tensor's values: in the same memory, if that is the CPU's."""
    return part if isinstance(part, np.ndarray) else part.numpy(force=True)


@dataclass(frozen=True)
class Bags:
    """Row `i` holds `indices[offsets[i]:offsets[i + 1]]`, with `weights` alike: the layout of a CSR matrix.

    A module hands the three to `nn.EmbeddingBag(..., include_last_offset=True)`. They are tensors, or else all NumPy
    arrays, of which rows can be taken only by a slice without a step.
    """

    indices: Any
    offsets: Any
    weights: Any = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: "Tensor | slice") -> "Bags":
        if isinstance(rows, slice) and rows.step is None:
            kept = range(len(self))[rows]
            offsets = self.offsets[kept.start : kept.start + len(kept) + 1]
            return self._taken(slice(int(offsets[0]), int(offsets[-1])), offsets - offsets[0])
        import torch

        starts = self.offsets[:-1][rows].long()
        lengths = self.offsets[1:][rows] - starts
        offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
        places = torch.repeat_interleave(starts - offsets[:-1], lengths)
        return self._taken(places + torch.arange(len(places), device=places.device), offsets)

    def _taken(self, places: Any, offsets: Any) -> "Bags":
        return Bags(self.indices[places], offsets, None if self.weights is None else self.weights[places]).uniform()

    def uniform(self) -> "Bags":
        """With offsets of the same type as the indices, as PyTorch and the engine read them."""
        convert = self.offsets.astype if isinstance(self.offsets, np.ndarray) else self.offsets.to
        return Bags(self.indices, convert(self.indices.dtype, copy=False), self.weights)

    def parts(self) -> list[Any]:
        return [self.indices, self.offsets] + ([] if self.weights is None else [self.weights])

    def map(self, function: Callable[[Any], Any]) -> "Bags":
        return Bags(*map(function, self.parts()))

    def to(self, device: "device | str") -> "Bags":
        return self.map(lambda part: part.to(device))

    def check(self) -> None:
        """Refuse parts that disagree. The engine trusts the offsets."""
        offsets = as_array(self.offsets)
        if offsets[0] < 0 or offsets[-1] > len(self.indices) or (offsets[1:] < offsets[:-1]).any():
            raise NetletError("the offsets of Bags must never fall, and must lie within its indices")
        if self.weights is not None and self.weights.shape != self.indices.shape:
            raise NetletError("Bags must have one weight for each index")


Input = Union["Tensor", Bags]
"""One input or target of a module, with a row for each example."""


def tensors_of(inputs: Iterable[Input | np.ndarray]) -> list[Any]:
    return [part for x in inputs for part in (x.parts() if isinstance(x, Bags) else [x])]
