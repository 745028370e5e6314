"""Statistics of a fold's training rows that a few wild values cannot spoil."""

from collections.abc import Sequence

import numpy as np

from netlet.learners.table.grid import near


def quantiles(numbers: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """(levels, columns), near values that occur, rounded toward the median. Blanks are skipped; all blank gives 0."""
    ordered = np.sort(np.where(np.isnan(numbers), np.inf, numbers).T, axis=1)
    counts = np.isfinite(ordered).sum(1)
    ordered[counts == 0], counts = 0, np.maximum(counts, 1)
    places = np.array([(np.ceil if level < 0.5 else np.floor)(level * (counts - 1)) for level in levels], int)
    return near(ordered, np.take_along_axis(ordered, places.T, 1)).T


def centres_and_scales(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median and interquartile range; for a column that is mostly one value, half of a wider range."""
    least, low, first, median, third, high, most = quantiles(numbers, [0, 0.005, 0.25, 0.5, 0.75, 0.995, 1])
    scales = third - first
    for wider in ((high - low) / 2, (most - least) / 2):
        scales = np.where(scales > 0, scales, wider)
    return median, scales
