"""Which rows to hold out. Units (groups, and copies of a row) are never divided, and time only runs forward."""

from dataclasses import dataclass

import numpy as np

from netlet.data.scratch import spill
from netlet.errors import NetletError

PARTS = 4
TIME_FOLDS = 3
PERIODS = 9


@dataclass(frozen=True)
class Fold:
    """Row numbers to train on and to hold out.

    The held-out rows come in parts. Whatever is chosen for a part (the stopping epoch, the members' weights, the
    calibration) is chosen on other parts, so no row has a say in its own score.
    """

    train: np.ndarray
    held: np.ndarray
    parts: np.ndarray  # each held-out row's part
    validators: np.ndarray  # (parts, parts) of bool: line p marks the parts that choose for part p

    @property
    def scored(self) -> np.ndarray:
        """Which held-out rows count. A part that chooses for itself, as the earliest in time must, does not."""
        return ~self.validators.diagonal()[self.parts]

    @classmethod
    def of_training(cls, rows: np.ndarray) -> "Fold":
        """A fold that holds out nothing."""
        return cls(rows, np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 0), bool))


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the rows so that two which share a number in `first` or in `second` share one in the result."""
    from scipy.sparse import coo_array, csgraph

    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first), bool), (first, second + first.max() + 1)), shape=(size, size))
    return np.unique(csgraph.connected_components(links, directed=False)[1][first], return_inverse=True)[1]


def stratified_folds(
    strata: np.ndarray, units: np.ndarray, scorable: np.ndarray, folds: int, share: float, random: np.random.Generator
) -> list[Fold]:
    """Deal the units out like cards, sorted by stratum, so that every fold and part gets its share of each sort."""
    places = _places(strata, units, scorable, random)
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


def periods(time: np.ndarray) -> np.ndarray:
    """The same in a few long periods, between which a model's errors may change for good."""
    return np.searchsorted(np.nanquantile(time, np.arange(1, PERIODS) / PERIODS), time, side="right")


def _moments(time: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The times by which these shares of the rows had happened, but always after the first time."""
    later = time[time > np.nanmin(time)]
    return np.maximum(np.nanquantile(time, shares, method="higher"), later.min() if len(later) else np.inf)


def _ordered(train: np.ndarray, held: np.ndarray, stretch: np.ndarray) -> Fold:
    parts = np.unique(stretch, return_inverse=True)[1]
    validators = np.tri(parts.max() + 1, k=-1, dtype=bool)
    validators[0, 0] = len(validators) > 1
    return Fold(spill(train), held, parts, validators)


def _places(strata: np.ndarray, units: np.ndarray, scorable: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The place of each row's unit in the deck, or -1 where none of the unit's rows can be scored."""
    sizes = np.bincount(units)
    deck = random.permutation(np.flatnonzero(np.bincount(units, scorable)))
    deck = deck[np.argsort(strata[deck] * (sizes.max() + 1) - sizes[deck], kind="stable")]
    places = np.full(len(sizes), -1)
    places[deck] = np.arange(len(deck))
    return places[units]
