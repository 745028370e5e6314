"""Which rows to hold out. Units (groups, and copies of a row) are never divided, and time only runs forward."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from netlet.data.scratch import spill
from netlet.errors import NetletError
from netlet.training.folds import Fold

PARTS = 4
TIME_FOLDS = 3


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the rows so that two which share a number in `first` or in `second` share one in the result."""
    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first), bool), (first, second + first.max() + 1)), shape=(size, size))
    return np.unique(connected_components(links, directed=False)[1][first], return_inverse=True)[1]


def stratified_folds(
    target: np.ndarray, units: np.ndarray, scorable: np.ndarray, folds: int, share: float, random: np.random.Generator
) -> list[Fold]:
    """Deal the units out like cards, sorted by target, so that every fold and part gets its share of each sort."""
    places = _places(target, units, scorable, random)
    hands = max(2, min(max(folds, round(1 / share)), places.max() + 1))
    dealt = np.where(places < 0, -1, places % hands)
    result = []
    for hand in range(min(folds, hands)):
        train, held = np.flatnonzero(dealt != hand), np.flatnonzero((dealt == hand) & scorable)
        if len(train) and len(held):
            parts = places[held] // hands % PARTS
            result.append(Fold(spill(train), held, parts, ~np.eye(parts.max() + 1, dtype=bool)))
    if not result:
        raise NetletError(
            "There is 1 sample, group or distinct row to learn from, so nothing can be held out to score."
        )
    return result


def forward_folds(time: np.ndarray, scorable: np.ndarray, folds: int, share: float) -> list[Fold]:
    """Hold out the latest stretches of time, each after training on all that came before it."""
    folds, share = min(folds, TIME_FOLDS), min(share, 0.15)
    edges = _moments(time, 1 - share * np.arange(folds * PARTS, 0, -1) / PARTS)
    stretch = np.where(np.isnan(time), folds * PARTS, np.searchsorted(edges, time, side="right") - 1)
    result = []
    for first in range(0, folds * PARTS, PARTS):
        train = np.flatnonzero(stretch < first)
        held = np.flatnonzero((stretch >= first) & (stretch < first + PARTS) & scorable)
        if len(train) and len(held):
            result.append(_ordered(train, held, stretch[held]))
    if not result:
        raise NetletError("No later rows can be held out: the times are all the same, or later rows copy earlier ones.")
    return result


def forward_group_folds(
    time: np.ndarray, units: np.ndarray, scorable: np.ndarray, folds: int, random: np.random.Generator
) -> list[Fold]:
    """Hold out the late rows of some groups, after training on the early rows of the others."""
    start, middle = _moments(time, np.array([0.6, 0.72]))
    places, hands = random.permutation(units.max() + 1)[units], TIME_FOLDS
    result = []
    for hand in range(min(folds, hands)):
        train = np.flatnonzero((places % hands != hand) & (time < start))
        late = (places % hands == hand) & (time >= start) & scorable
        advising = places // hands % 3 == 0
        early_part, late_part = late & advising & (time < middle), late & ~advising & (time >= middle)
        if not (early_part.any() and late_part.any()):
            early_part, late_part = np.zeros_like(late), late
        held = np.flatnonzero(early_part | late_part)
        if len(train) and len(held):
            result.append(_ordered(train, held, late_part[held]))
    if not result:
        raise NetletError(
            "No late rows of one group can be held out after early rows of another: check time and group."
        )
    return result


def stretches(time: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Number the rows by stretch of time, since the errors of neighbours are not independent."""
    count = int(np.sqrt(len(held)))
    return np.searchsorted(np.quantile(time[held], np.arange(1, count) / count), time, side="right")


def _moments(time: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The times by which these shares of the rows had happened, but always after the first time."""
    later = time[time > np.nanmin(time)]
    return np.maximum(np.nanquantile(time, shares, method="higher"), later.min() if len(later) else np.inf)


def _ordered(train: np.ndarray, held: np.ndarray, stretch: np.ndarray) -> Fold:
    parts = np.unique(stretch, return_inverse=True)[1]
    advisers = np.tri(parts.max() + 1, k=-1, dtype=bool)
    advisers[0, 0] = len(advisers) > 1
    return Fold(spill(train), held, parts, advisers)


def _places(target: np.ndarray, units: np.ndarray, scorable: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The place of each row's unit in the deck, or -1 where none of the unit's rows can be scored."""
    sizes = np.bincount(units)
    if target.ndim == 2:
        means = np.bincount(units, target[:, 0]) / sizes
        strata = np.searchsorted(np.quantile(means, np.linspace(0, 1, min(20, len(sizes) // 10) + 1)[1:-1]), means)
    else:  # a unit of several classes stands for its rarest
        rarity = np.argsort(np.argsort(np.bincount(target), kind="stable"))
        strata = np.full(len(sizes), len(rarity))
        np.minimum.at(strata, units, rarity[target])
    deck = random.permutation(np.flatnonzero(np.bincount(units, scorable)))
    deck = deck[np.argsort(strata[deck] * (sizes.max() + 1) - sizes[deck], kind="stable")]
    places = np.full(len(sizes), -1)
    places[deck] = np.arange(len(deck))
    return places[units]
