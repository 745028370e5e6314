"""How much less sure a prediction is for a category that training hardly saw, or for a time after the training period.

Each `measure` also gives the held-out errors without the part that it accounts for.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from netlet.batches import CODES, NUMBERS
from netlet.onnx_graph import Node
from netlet.tasks.evidence import Ahead, Evidence

# A level's rows in training, and the share of its effect that is then expected to be unknown.
RARITIES, UNKNOWN_SHARES = np.array([2, 4, 8, 16, 32]), np.array([1, 0.5, 0.25, 0.1, 0.03, 0])
PRIOR_ROWS = 10  # as many held-out rows as those expectations count for
LEAST_EFFECT = 0.05  # of the errors' variance, for a column to widen intervals
BLOCKS = 6  # of each held-out stretch of time
# A forecast also starts from a wrong level. But a level that steps about and never strays is a season, and no walk.
WALKING, MOST_WALKED = 1.8, 6
LEAST_WANDERING = 0.03  # of the errors' variance: no past proves that the future will be like it
UNTIMED_DISTANCE = 0.8  # assumed where the time is not among the inputs


@dataclass(frozen=True)
class CategoryNovelty:
    places: list[int]  # among the codes
    variances: np.ndarray  # (places, targets) of the effect of an unknown level
    shares: np.ndarray  # of that, for each code

    @classmethod
    def measure(cls, evidence: Evidence, errors: np.ndarray) -> tuple[Self | None, np.ndarray]:
        noise, batch = np.square(errors).mean(0) + 1e-300, evidence.prediction.batch
        effects = [each for each in evidence.category_effects() if (each.variance / noise).max() > LEAST_EFFECT]
        if not effects:
            return None, errors
        variances, shares = [], np.ones(max(each.first + len(each.counts) for each in effects))
        for effect in effects:
            rarities, codes = np.zeros(len(shares), int), slice(effect.first, effect.first + len(effect.counts))
            rarities[codes] = np.searchsorted(RARITIES, effect.counts, "right")
            squares = (np.square(errors) / noise).mean(1) / (effect.variance / noise).mean()
            by_rarity = _unknown_shares(rarities[batch[CODES][:, effect.place]], squares)
            variances.append(effect.variance * by_rarity[0])
            shares[codes] = by_rarity[rarities[codes]] / by_rarity[0]
        found = cls([effect.place for effect in effects], np.array(variances), shares)
        added = found.variance(batch)
        # What is left for the noise, going by the rows that have least novelty.
        doubt = added + 0.1 * noise
        noise = np.average(np.square(errors), 0, np.square(doubt.min(0) / doubt)) + 1e-300
        return found, errors * np.sqrt(noise / (noise + added))

    def variance(self, batch: Any) -> np.ndarray:
        return self.shares[batch[CODES][:, self.places]] @ self.variances

    def export(self, batch: dict[str, Node]) -> Node:
        codes = batch[CODES].apply("Gather", self.places, axis=1)
        return codes.graph.apply("Gather", self.shares, codes).apply("MatMul", self.variances)


def _unknown_shares(rarities: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """By rarity: how much larger squared errors are than for the commonest levels, in units of the column's effect."""
    counts, sums = (np.bincount(rarities, each, len(UNKNOWN_SHARES)) for each in (None, squares))
    commonest = max(np.flatnonzero(counts[::-1].cumsum()[::-1] >= len(rarities) / 5).max(), 1)
    usual = sums[commonest:].sum() / max(counts[commonest:].sum(), 1)
    expected = np.maximum(UNKNOWN_SHARES - UNKNOWN_SHARES[commonest], 0)
    shares = np.maximum((sums - counts * usual + PRIOR_ROWS * expected) / (counts + PRIOR_ROWS), expected / 2)
    shares[commonest:] = 0
    return np.maximum.accumulate(shares[::-1])[::-1]


@dataclass(frozen=True)
class TimeNovelty:
    clock: int | None  # among the numbers
    latest: float
    horizon: float  # the farthest that a held-out row lay from its training rows
    variances: np.ndarray  # (targets,) of the level by which predictions are off at that distance

    @classmethod
    def measure(cls, ahead: Ahead | None, errors: np.ndarray) -> tuple[Self | None, np.ndarray]:
        """From the mean errors of blocks of time, as far as they exceed what the noise within the blocks gives."""
        if ahead is None:
            return None, errors
        blocks, folds = np.zeros(len(errors), int), np.unique(ahead.folds)
        for fold in folds:
            own = ahead.folds == fold
            distinct, places = np.unique(ahead.distances[own], return_inverse=True)
            blocks[own] = fold * BLOCKS + places * np.clip(own.sum() // 5, 1, BLOCKS) // len(distinct)
        numbers, blocks, counts = np.unique(blocks, return_inverse=True, return_counts=True)
        distances, *means = (np.bincount(blocks, each) / counts for each in (ahead.distances, *errors.T))
        levels, horizon = np.transpose(means), float(ahead.distances.max()) or 1.0
        within = (errors - levels[blocks]) * np.sqrt(counts / np.maximum(counts - 1, 1))[blocks, None]
        noise = np.square(within).mean(0)
        squares = np.square(levels) - noise / counts[:, None]
        # A fold is one draw of the future, so a few of them may well understate how far the level strays.
        strayed = squares.mean(0) / _growth(distances / horizon).mean() * (1 + 1.5 / len(folds))
        # Its steps from block to block are many more draws. In a random walk, means differ by 2/3 of what values do.
        steps = np.flatnonzero(np.diff(numbers // BLOCKS) == 0)
        moves = np.square(np.diff(levels, axis=0)) - noise * (1 / counts[1:] + 1 / counts[:-1])[:, None]
        walked = 1.5 * horizon * moves[steps].sum(0) / (np.diff(distances)[steps].sum() or np.inf)
        variances = np.maximum(np.clip(WALKING * walked, strayed, MOST_WALKED * strayed), LEAST_WANDERING * noise)
        return cls(ahead.clock, ahead.latest, horizon, variances), within

    def variance(self, batch: Any) -> np.ndarray:
        if self.clock is None:
            return _growth(UNTIMED_DISTANCE) * self.variances
        distances = (batch[NUMBERS][:, [self.clock]].astype(float) - self.latest) / self.horizon
        return _growth(np.where(np.isnan(distances), UNTIMED_DISTANCE, distances.clip(0, np.inf))) * self.variances

    def export(self, batch: dict[str, Node]) -> Any:
        if self.clock is None:
            return self.variance(batch)
        distances = (batch[NUMBERS].column(self.clock) - self.latest) / self.horizon
        return _growth(distances.where_known(distances.clip(0, np.inf), UNTIMED_DISTANCE)) * self.variances


def _growth(distance: Any) -> Any:
    """1 at the horizon. A level is off from the start, wanders like a random walk, and follows a mistaken trend."""
    return distance * 0.55 + distance * distance * 0.25 + 0.2
