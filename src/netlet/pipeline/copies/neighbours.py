"""Near copies among points.

Rows that are merely similar have neighbours at every distance, and more at each greater one. Copies leave a gap: there
is a radius within which many rows have a neighbour, and just beyond which few have. A sample is screened for that gap,
and only then are all rows searched.
"""

from collections.abc import Iterator

import numpy as np
import torch

from netlet.data.scratch import roomy_empty
from netlet.pipeline.copies.sets import largest_set, linked, set_sizes, targets_disagree
from netlet.pipeline.copies.spaces import Space
from netlet.sampling import subsample

SCREENED_NEIGHBOURS, LINKED_NEIGHBOURS = 12, 4
GAP_PENALTY = 2  # a row with a neighbour in the gap outweighs this many with a copy
_BLOCK_ROWS = 1 << 16


def near_copies(space: Space, rows: np.ndarray) -> np.ndarray:
    """The originals of `rows`, as places among them."""
    largest = largest_set(len(rows))
    if largest < 2 or (radius := _copy_radius(space, space.sample(rows), min(largest, SCREENED_NEIGHBOURS))) is None:
        return np.arange(len(rows))
    points, random, keys = _points(space, rows), np.random.default_rng(0), np.empty(0, np.int64)
    for _ in range(space.trees if len(rows) > space.leaf_rows else 1):
        leaves = _leaves(points, np.arange(len(rows)), space.leaf_rows, random)
        keys = np.union1d(keys, np.concatenate([_close_pairs(space, points, leaf, radius) for leaf in leaves]))
    pairs = np.stack(np.divmod(keys, len(rows)))
    distances = space.distances(*rows[pairs])
    pairs, distances = pairs[:, distances <= radius], distances[distances <= radius]
    sizes = set_sizes(linked(len(rows), pairs, distances, len(rows)))
    if np.sum(sizes > largest) > np.sum(sizes > 1) / 2:  # a few kinds of row, though the screen saw only some of each
        return np.arange(len(rows))
    return linked(len(rows), pairs, distances, largest)


def _copy_radius(space: Space, sample: np.ndarray, count: int) -> float | None:
    """The middle of the gap, if there is one, and if the rows within it agree in their targets."""
    points, queries = _points(space, sample), subsample(np.arange(len(sample)), space.queries)
    nearest = sample[np.concatenate([_nearest(points, each, count) for each in np.array_split(queries, 8)])]
    asking = np.broadcast_to(sample[queries, None], nearest.shape)
    distances = space.distances(asking.ravel(), nearest.ravel()).reshape(nearest.shape)
    radii = space.reach * np.geomspace(1, 1e-4, 100)[:, None, None]
    within = distances <= radii
    in_gap = np.any((distances <= space.gap * radii) & ~within, axis=2) | np.all(within, axis=2)
    within &= (distances > 0) | (not space.skips_equal_points)
    scores = np.sum(within.any(2) & ~in_gap, 1) - GAP_PENALTY * in_gap.sum(1)
    best = int(np.quantile(np.flatnonzero(scores == scores.max()), 0.5, method="lower"))
    copies = within[best] & ~np.expand_dims(in_gap, 2)[best]
    if scores[best] < space.evidence or targets_disagree(space.data, asking[copies], nearest[copies]):
        return None
    return radii[best].item() * space.gap**0.5


def _points(space: Space, rows: np.ndarray) -> np.ndarray:
    points = roomy_empty((len(rows), space.points(rows[:1]).shape[1]), np.float32)
    for block in space.blocks(len(rows)):
        points[block] = space.points(rows[block])
    return points


def _nearest(points: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """(queries, count) of the other points that are nearest to each, in no order."""
    points = points - points[0]  # which keeps the products small, and so exact enough
    squares = -2 * points[queries] @ points.T
    squares += np.einsum("ij,ij->i", points, points)
    squares[np.arange(len(queries)), queries] = np.inf
    return torch.from_numpy(squares).topk(count, largest=False, sorted=False).indices.numpy()


def _leaves(points: np.ndarray, places: np.ndarray, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve the points along the line through two of them, again and again: a random projection tree."""
    if len(places) <= size:
        yield places
        return
    start, end = points[random.choice(places, 2, replace=False)]
    blocks = np.array_split(places, len(places) // _BLOCK_ROWS + 1)
    order = np.argpartition(np.concatenate([points[block] @ (end - start) for block in blocks]), len(places) // 2)
    for half in np.array_split(places[order], 2):
        yield from _leaves(points, np.sort(half), size, random)


def _close_pairs(space: Space, points: np.ndarray, leaf: np.ndarray, radius: float) -> np.ndarray:
    """The pairs in a leaf that may lie within the radius, each as one number."""
    own = points[leaf]
    nearest = _nearest(own, np.arange(len(leaf)), LINKED_NEIGHBOURS)
    first, place = np.nonzero(np.linalg.norm(own[nearest] - own[:, None], axis=2) <= radius + space.slack)
    pairs = leaf[np.stack([first, nearest[first, place]])]
    return pairs.min(0) * len(points) + pairs.max(0)
