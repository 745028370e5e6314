"""Augmentation: training pictures are moved a little at random, so that a network does not learn them by heart."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from netlet.learners.loop import BatchSampler

_SHIFT, _ZOOM, _TURN = 0.1, 0.2, 0.2  # at most, at strength 1: of a side, as a logarithm, and in radians
STAGED_BYTES = 1 << 20


class AugmentingSampler(BatchSampler):
    """The pictures stay bytes. A few batches at a time are copied into `columns`, and moved by `strength`."""

    strength = 0.0

    def __init__(self, columns: list[Any], rows: np.ndarray, seed: int, batch_size: int) -> None:
        self.sources, self.most_steps = columns, max(STAGED_BYTES // (columns[0][0].numel() * batch_size), 8)
        staged = [each.new_zeros(self.most_steps * batch_size, *each.shape[1:]) for each in columns]
        super().__init__(staged, rows, seed, batch_size)

    def draw(self, steps: int) -> np.ndarray:
        rows = torch.from_numpy(super().draw(steps))
        pixels, *targets = (source.index_select(0, rows) for source in self.sources)
        pixels = random_affine(pixels, self.strength, self.random) if self.strength else pixels
        for staged, values in zip(self.columns, [pixels, *targets], strict=True):
            staged[: len(rows)] = values
        return np.arange(len(rows))


def random_affine(pixels: Tensor, strength: float, random: np.random.Generator) -> Tensor:
    """Bytes (n, channels, height, width), each picture shifted, stretched and turned by amounts of its own.

    Pixels are picked, not blended, so the pictures stay as sharp as those that will be predicted.
    """
    count, _, height, width = pixels.shape
    across, down, wider, taller, turn = random.triangular(-1, 0, 1, (5, count)) * strength
    wider, taller = np.exp(_ZOOM * wider), np.exp(_ZOOM * (wider + taller) / 2)
    sine, cosine = np.sin(_TURN * turn), np.cos(_TURN * turn)
    moves = [
        [wider * cosine, -wider * sine * height / width, 2 * _SHIFT * across],
        [taller * sine * width / height, taller * cosine, 2 * _SHIFT * down],
    ]
    rows, columns = np.indices((height, width)).reshape(2, -1)
    places = np.array([(2 * columns + 1) / width - 1, (2 * rows + 1) / height - 1, np.ones(rows.size)], np.float32)
    grid = torch.from_numpy(np.array(moves, np.float32).transpose(2, 0, 1)) @ torch.from_numpy(places)
    grid = grid.view(count, 2, height, width).permute(0, 2, 3, 1)
    return functional.grid_sample(pixels.float(), grid, "nearest", "border", align_corners=False).byte()
