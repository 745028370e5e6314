"""Rows and pictures as points, so that near copies lie close together."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch.nn import functional

from netlet.batches import CODES, NUMBERS
from netlet.pipeline.dataset import Dataset
from netlet.sampling import subsample

SAMPLE_ROWS = 16_000
MOST_WIDTH, CODE_WIDTH = 48, 8  # of a row's point: for its numbers, and for its categories
WAVES = 4  # across a picture, at the highest frequency in its point
_BLOCK_VALUES = 1 << 18  # at a time, to stay in the cache


class Space(ABC):
    gap: float  # how many times further than a copy the next row must be
    reach: float  # the furthest that a copy can be
    slack = 0.0  # how much further apart than two rows their points can be
    queries: int  # how many rows to screen,
    evidence: int  # and how many of them must have a copy
    leaf_rows: int  # that are all compared with each other,
    trees: int  # in this many ways of dividing the rows
    skips_equal_points: bool  # if rows can have the same point and yet be nothing alike

    def __init__(self, data: Dataset, row_values: int) -> None:
        self.data, self._block_rows = data, max(_BLOCK_VALUES // row_values, 1)

    def blocks(self, count: int) -> list[slice]:
        return [slice(start, start + self._block_rows) for start in range(0, count, self._block_rows)]

    def sample(self, rows: np.ndarray) -> np.ndarray:
        return subsample(rows, SAMPLE_ROWS)

    @abstractmethod
    def points(self, rows: np.ndarray) -> np.ndarray:
        """(rows, a few dozen) of float32, by which to find the candidates."""

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Between the rows of each pair."""
        parts = (self._distances(first[block], second[block]) for block in self.blocks(len(first)))
        return np.concatenate([np.empty(0, np.float32), *parts])

    @abstractmethod
    def _distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray: ...


class TableSpace(Space):
    """Numbers in standard deviations, and categories as random directions. Dates are left out."""

    gap = 2.2  # over 2, or evenly spaced numbers would have a gap after their first neighbour
    queries, evidence, leaf_rows, trees, skips_equal_points = 512, 16, 128, 3, True

    def __init__(self, data: Dataset) -> None:
        features, random = data.features, np.random.default_rng(0)
        super().__init__(data, len(features.numbers) + CODE_WIDTH * len(features.codes))
        self.numbers, self.codes = (
            [place for place, each in enumerate(shared) if features.columns[each.column] != "date"]
            for shared in (features.numbers, features.codes)
        )
        sample = subsample(np.arange(len(data.rows)), 1_000)
        spread = self._tamed(sample).std(0)
        self.scales = 1 / np.where(spread > 0, spread, 1)
        self.directions = random.standard_normal((features.blank_codes[-1], CODE_WIDTH), np.float32) / CODE_WIDTH**0.5
        self.projection = random.standard_normal((len(self.numbers), MOST_WIDTH), np.float32) / MOST_WIDTH**0.5
        self.reach = 0.2 * float(np.median(self.distances(sample, random.permutation(sample))))

    def sample(self, rows: np.ndarray) -> np.ndarray:
        """The rows in a box, since a random few of millions would seldom include both a row and its copy."""
        random = np.random.default_rng(0)
        for place in np.resize(random.permutation(self.numbers), 24):
            if len(rows) > 2 * SAMPLE_ROWS:
                values = self.data.batch[NUMBERS][rows, place]
                lower = values < np.median(np.nan_to_num(subsample(values, 1_000)))
                rows = rows[lower if lower.mean() > 0.4 else ~lower]
        return subsample(rows, 2 * SAMPLE_ROWS)

    def points(self, rows: np.ndarray) -> np.ndarray:
        numbers = self._tamed(rows) * self.scales
        codes = self.directions[self.data.batch[CODES][rows].T[self.codes]].sum(0)
        return np.hstack([numbers @ self.projection if len(self.numbers) > MOST_WIDTH else numbers, codes])

    def _distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.points(first) - self.points(second), axis=1)

    def _tamed(self, rows: np.ndarray) -> np.ndarray:
        """With their tails drawn in, so that a few wild values do not make all the others alike."""
        numbers = np.arcsinh(self.data.batch[NUMBERS][rows][:, self.numbers])
        return np.where(np.isnan(numbers), np.float32(-2), numbers)


class PictureSpace(Space):
    """Pictures without their brightness, contrast and finest detail. Unrelated ones are about 1.4 apart."""

    gap, reach, slack = 1.4, 0.35, 0.1
    queries, evidence, leaf_rows, trees, skips_equal_points = 256, 10, 2_048, 6, False

    def __init__(self, data: Dataset) -> None:
        self.pixels = data.batch[data.features.encoders[0].input_name]
        super().__init__(data, self.pixels[0].size)
        height, width = self.pixels.shape[2:]
        self.blur_down, self.blur_across = _blurring(height), _blurring(width)
        self.waves_down = _waves(height, torch.arange(-WAVES, WAVES + 1))
        self.waves_across = torch.view_as_real(_waves(width, torch.arange(WAVES + 1))).flatten(1)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The strengths of the lowest frequencies, which a shift leaves as they are."""
        grey = torch.from_numpy(self.pixels[rows]).float().mean(1)
        lines = (grey - grey.mean((1, 2), keepdim=True)) @ self.waves_across
        strengths = (torch.view_as_complex(lines.unflatten(2, (-1, 2))).mT @ self.waves_down).abs()
        return functional.normalize(strengths.flatten(1)).numpy()

    def _distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The least, if one picture may move by a pixel each way."""
        still, padded = self._plain(first), functional.pad(self._plain(second), (1, 1, 1, 1), "replicate")
        height, width = still.shape[2:]
        shifted = (padded[..., top : top + height, left : left + width] for top in range(3) for left in range(3))
        return torch.stack([(still - each).flatten(1).norm(dim=1) for each in shifted]).amin(0).numpy()

    def _plain(self, rows: np.ndarray) -> torch.Tensor:
        distinct, places = np.unique(rows, return_inverse=True)
        blurred = self.blur_down.T @ (torch.from_numpy(self.pixels[distinct]).float() @ self.blur_across)
        centred = blurred.flatten(1) - blurred.mean((1, 2, 3))[:, None]
        return functional.normalize(centred, eps=1).view_as(blurred)[places]


def _blurring(side: int) -> torch.Tensor:
    """The matrix that blurs a line of pixels."""
    weights = torch.exp(-(torch.arange(side)[:, None] - torch.arange(side)).square().clamp(max=30).float())
    return weights / weights.sum(0)


def _waves(side: int, frequencies: torch.Tensor) -> torch.Tensor:
    """Some columns of the Fourier transform's matrix."""
    return torch.exp(2j * torch.pi / side * torch.outer(torch.arange(side), frequencies))
