"""Moving a network's fitted numbers off the cells that they came from, so that a saved model gives none back.

They go to a grid that is as coarse as the gaps between the cells. A value that many rows share stays as it is.
"""

import numpy as np
import torch

from netlet.columns.privacy import SHARED_ROWS

_OFFSET = 0.382  # in steps, so that no point of the grid is a round number, as cells often are


def near(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Points near some `values` of a sorted column, in order; or the same for many. Blanks are infinite."""
    first, end = places_of(ordered, values), places_of(ordered, values, right=True)
    if (shared := end - first >= SHARED_ROWS).all():
        return values
    # The second neighbour on the nearer side, since the first may be very close, and the other side may be wild.
    last = places_of(ordered, np.full_like(values[..., :1], np.inf)) - 1
    neighbours = [np.take_along_axis(ordered, np.clip(each, 0, last), -1) for each in (first - 2, end + 1)]
    gaps = np.abs(neighbours - values.astype(float))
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


def places_of(ordered: np.ndarray, values: np.ndarray, *, right: bool = False) -> np.ndarray:
    """`searchsorted` along the last axis, which NumPy does only for one line at a time."""
    return torch.searchsorted(
        *(torch.from_numpy(np.ascontiguousarray(x)) for x in (ordered, values)), right=right
    ).numpy()


def _step(most: np.ndarray) -> np.ndarray:
    return 2.0 ** np.floor(np.log2(most))
