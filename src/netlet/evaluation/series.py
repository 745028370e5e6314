"""Finding the series that a table holds, such as one for each shop and product, when nobody has named them."""

from collections.abc import Iterator
from itertools import combinations, islice
from math import prod

import numpy as np

from netlet.tasks.base import ranks

FEW_TIES = 0.01  # of a series' rows, which may have the same time as another
MOST_COMBINED, MOST_TRIED = 3, 20


def find_series(keys: list[np.ndarray], entities: list[np.ndarray], time: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A number for each row's series, such that the target is smoothest. The rows are in time order.

    `entities` are known to name people or things, and `keys` might. All are numbered from 0.
    """
    ranked = np.column_stack([ranks(values) for values in target.T])

    def roughness(series: np.ndarray) -> float:
        order = np.argsort(series, kind="stable")
        same = np.diff(series[order]) == 0
        return float(np.abs(np.diff(ranked[order], axis=0))[same].mean()) if same.mean() > 0.4 else np.inf

    return min([np.zeros(len(time), int), *entities, *_panels(keys, time)], key=roughness)


def _panels(keys: list[np.ndarray], time: np.ndarray) -> list[np.ndarray]:
    """The fewest keys that tell apart the rows of each time. A leak smooths the target too, but fails at this."""
    moments = np.unique(time, return_inverse=True)[1]
    for count in range(1, MOST_COMBINED + 1):
        tried = islice(_combined(keys, count, len(time) / (moments[-1] + 1)), MOST_TRIED)
        found = [each for each in tried if len(np.unique(each * len(time) + moments)) > (1 - FEW_TIES) * len(time)]
        if found:
            return found
    return []


def _combined(keys: list[np.ndarray], count: int, rows_at_a_time: float) -> Iterator[np.ndarray]:
    """Only those with enough values to tell the rows apart, and too few to do so by chance."""
    for chosen in combinations([(key, int(key.max()) + 1) for key in keys], count):
        columns, sizes = zip(*chosen, strict=True)
        if 1.5 < rows_at_a_time <= prod(sizes) < 10 * rows_at_a_time:
            yield np.asarray(np.ravel_multi_index(columns, sizes))
