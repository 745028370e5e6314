"""Sets of rows, each given as an array of *originals*: for every row, the first row of its set."""

import numpy as np
from scipy.sparse import coo_array, csgraph

from netlet.pipeline.dataset import Dataset


def originals_of(keys: np.ndarray) -> np.ndarray:
    """The sets of equal keys."""
    if np.diff(np.sort(keys)).all():  # far quicker, for the many tables that have none
        return np.arange(len(keys))
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return first[places]


def is_original(originals: np.ndarray) -> np.ndarray:
    return originals == np.arange(len(originals))


def set_sizes(originals: np.ndarray) -> np.ndarray:
    """For every row, the number of rows in its set."""
    return np.bincount(originals)[originals]


def largest_set(rows: int) -> int:
    """More rows than this that are much alike are a kind of row, which the model should learn, and no copies."""
    return int(np.clip(rows // 50, min(rows // 10, 10), 32))


def linked(rows: int, pairs: np.ndarray, distances: np.ndarray, largest: int) -> np.ndarray:
    """The sets that `pairs` (2, n) connect. One that grows too large loses its longer links, so no chain joins all."""
    while True:
        graph = coo_array((np.ones(len(distances), bool), tuple(pairs)), shape=(rows, rows))
        originals = originals_of(csgraph.connected_components(graph, directed=False)[1])
        crowded = set_sizes(originals)[pairs[0]] > largest
        if not crowded.any():
            return originals
        kept = ~crowded | (distances < np.quantile(distances[crowded], 0.75))
        pairs, distances = pairs[:, kept], distances[kept]


def targets_disagree(data: Dataset, first: np.ndarray, second: np.ndarray) -> bool:
    """Whether these pairs of rows differ in their targets, as separate cases do. A row and itself are no pair."""
    target, paired = data.rows.target, first != second
    return data.task.disagree(target[first[paired]], target[second[paired]], target)
