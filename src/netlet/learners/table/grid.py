"""Moving a network's fitted numbers off the cells that they came from, so that a saved model gives none back.

They go to a grid that is as coarse as the gaps between the cells. A value that many rows share stays as it is.
"""

import numpy as np

from netlet.columns.privacy import SHARED_ROWS

_OFFSET = 0.382  # in steps, so that no point of the grid is a round number, as cells often are


def near(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Points near some `values` of a sorted column that has no blanks, in order."""
    first, end = ordered.searchsorted(values), ordered.searchsorted(values, "right")
    if (shared := end - first >= SHARED_ROWS).all():
        return values
    # The second neighbour on the nearer side, since the first may be very close, and the other side may be wild.
    gaps = np.abs(ordered.take([first - 2, end + 1], mode="clip") - values.astype(float))
    gap = np.where(gaps > 0, gaps, np.inf).min(0)
    step = _step(np.where(gap < np.inf, gap, np.abs(values) + 1))
    return np.sort(np.where(shared, values, (np.round(values / step - _OFFSET) + _OFFSET) * step).astype(values.dtype))


def between(ordered: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Stretches that lie within those from `lows` to `highs`, which are values of the sorted column."""
    step = _step(np.where(highs > lows, highs - lows.astype(float), 1) / 2)
    ends = np.array([lows, highs])
    moved = (np.array([np.ceil(lows / step - _OFFSET), np.floor(highs / step - _OFFSET)]) + _OFFSET) * step
    shared = ordered.searchsorted(ends, "right") - ordered.searchsorted(ends) >= SHARED_ROWS
    starts, stops = np.where(shared, ends, moved).astype(ordered.dtype)
    return np.where(starts < stops, starts, lows), np.where(starts < stops, stops, highs)


def _step(most: np.ndarray) -> np.ndarray:
    return 2.0 ** np.floor(np.log2(most))
