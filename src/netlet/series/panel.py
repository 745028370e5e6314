"""All series on one even grid, and means over windows of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from netlet.batches import Batch
from netlet.series.clock import Clock

FEWEST_TO_TAME = 12  # steps


@dataclass(frozen=True, eq=False)
class Panel:
    """The series lie end to end, with a cell for each step from a series' first value to the end of its forecast."""

    clock: Clock
    edges: np.ndarray  # (series + 1,) where each begins
    steps: np.ndarray  # each cell's number on the clock
    values: np.ndarray  # NaN in gaps and in the future
    known: Batch  # the columns that are known in advance, encoded
    past: Batch  # the other columns

    @cached_property
    def series(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.edges) - 1, dtype=np.int32), np.diff(self.edges))

    @cached_property
    def starts(self) -> np.ndarray:
        """For each cell, the first of its series."""
        return self.edges[self.series]

    @cached_property
    def observed(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values))

    @cached_property
    def lasts(self) -> np.ndarray:
        """Each series' last cell with a value, or its first if none has one."""
        lasts = self.edges[:-1].copy()
        np.maximum.at(lasts, self.series[self.observed], self.observed)
        return lasts

    def until(self, step: int) -> "Panel":
        """Without the values after a step."""
        return replace(self, values=np.where(self.steps <= step, self.values, np.nan))

    def at(self, values: np.ndarray, cells: np.ndarray, beside: np.ndarray) -> np.ndarray:
        """`values[cells]`, with NaN for a cell outside the series of the cell `beside` it."""
        inside = cells.clip(0, len(values) - 1)
        return np.where((inside == cells) & (self.series[inside] == self.series[beside]), values[inside], np.nan)

    def shifted(self, values: np.ndarray, lag: int) -> np.ndarray:
        """For every cell, the value `lag` steps before."""
        result = np.full(len(values), np.nan)
        if lag < len(values):
            kept = len(values) - lag
            np.copyto(result[lag:], values[:kept], where=self.series[lag:] == self.series[:kept])
        return result

    def series_means(self, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """For the values of some cells, the mean of those in the same series. NaN is skipped."""
        series, there = self.series[cells], ~np.isnan(values)
        sums, counts = (np.bincount(series, each, len(self.edges)) for each in (np.where(there, values, 0), there))
        return ratio(sums, counts, np.nan)[series]

    def tamed(self, values: np.ndarray, slack: float) -> np.ndarray:
        """Values of a size of about 1, each at most `slack` ranges outside the range of those before it.

        So one wild value counts for little, but a second one like it is believed.
        """
        lifts = 16.0 * self.series  # which start the running extremes anew for each series
        high, low = (self.shifted(np.fmax.accumulate(each + lifts) - lifts, 1) for each in (values, -values))
        is_free = ~(high + low > 1e-9) | (np.arange(len(values)) - self.starts < FEWEST_TO_TAME)
        return np.where(is_free, values, np.clip(values, -low - slack * (high + low), high + slack * (high + low)))

    def sizes(self, values: np.ndarray) -> np.ndarray:
        """For each cell, a power of two above all of its series' values. Dividing by it loses no digit."""
        largest = np.fmax.reduceat(np.abs(values), self.edges[:-1])
        return np.ldexp(1.0, np.frexp(np.nan_to_num(largest))[1])[self.series]


class Windows:
    """Means over runs of cells, skipping NaN. All series share one running sum, so they must be alike in size."""

    def __init__(self, values: np.ndarray, floors: np.ndarray) -> None:
        """`floors` gives the earliest cell of any window that ends at each cell."""
        there, self.floors = ~np.isnan(values), floors
        self._sums = np.r_[0, np.where(there, values, 0).cumsum(dtype=float)]
        self._counts = np.r_[np.int32(0), there.cumsum(dtype=np.int32)]

    def mean(self, ends: np.ndarray, width: int | np.ndarray | None = None) -> np.ndarray:
        """Of up to `width` cells, or of all, that end with each of `ends`. It is NaN if none has a value."""
        low, high = self.floors[ends], ends + 1
        low = low if width is None else np.maximum(high - width, low)
        return ratio(self._sums[high] - self._sums[low], self._counts[high] - self._counts[low], np.nan)


def ratio(above: np.ndarray, below: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """`above / below` where that is positive."""
    return np.divide(above, below, out=np.full(np.broadcast(above, below).shape, float(otherwise)), where=below > 0)


def filled(values: np.ndarray, otherwise: np.ndarray | float = 0.0) -> np.ndarray:
    return np.where(np.isnan(values), otherwise, values)
