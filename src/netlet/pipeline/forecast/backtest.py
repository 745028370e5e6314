"""Rolling backtests: networks learn up to a cutoff, and then forecast from every origin up to the next cutoff.

Whatever a backtest uses, its blend and its intervals too, comes from before its cutoff.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import numpy as np

from netlet.model.forecast import METHODS, Candidates
from netlet.sampling import subsample
from netlet.series.intervals import Spread, StepIntervals
from netlet.series.panel import Panel, ratio

TESTED_SHARE, MOST_TESTED_SHARE = 0.3, 0.45  # of the values; the second applies where horizons are long
MOST_ROWS, FEWEST_ORIGINS = 40_000, 12  # in each backtest
PRIOR = {"network": 0.45, "linear": 0.3, "simple": 0.2, "seasonal naive": 0.05}
# Chosen by backtests. The weights move at most this far from the prior, and half as far with so many forecasts.
MOST_BELIEF, PRIOR_FORECASTS = 0.8, 15
MANY_FORECASTS = 60  # independent ones, from which only the later half is used


def cutoffs(panel: Panel, horizon: int, folds: int) -> list[int]:
    """The last step that each backtest learns from."""
    steps = np.sort(panel.steps[panel.observed])
    roomy = np.searchsorted(steps, steps[-1] - folds * horizon, "right") / len(steps)
    first = np.clip(roomy, 1 - MOST_TESTED_SHARE, 1 - TESTED_SHARE)
    places = (np.linspace(first, 1, folds + 1)[:-1] * len(steps)).astype(int) - 1
    return np.unique(np.minimum(steps[places.clip(0)], steps[steps < steps[-1]][-1])).tolist()


def pairs(panel: Panel, origins: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Each origin with each later cell within the horizon that has a value."""
    counts = np.minimum(panel.lasts[panel.series[origins]] - origins, horizon)
    origins = np.repeat(origins, counts)
    targets = origins + 1 + np.arange(len(origins)) - np.repeat(np.cumsum(counts) - counts, counts)
    known = ~np.isnan(panel.values[targets])
    return origins[known], targets[known]


def tested_pairs(panel: Panel, first: int, following: int, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    cells = panel.observed
    cells = cells[(panel.steps[cells] >= first) & (panel.steps[cells] < following)]
    return pairs(panel, subsample(cells, max(MOST_ROWS // horizon, FEWEST_ORIGINS)), horizon)


@dataclass(frozen=True)
class Trials:
    """Forecasts whose true values are known."""

    panel: Panel
    origins: np.ndarray
    targets: np.ndarray
    candidates: Candidates

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        def join(*path: str) -> np.ndarray:
            return np.concatenate([attrgetter(".".join(path))(each) for each in parts], -1)

        spread = Spread(*(join("candidates.spread", name) for name in ("ahead", "counts", "sizes")))
        candidates = Candidates(join("candidates.forecasts"), spread, join("candidates.floors"))
        return cls(parts[0].panel, join("origins"), join("targets"), candidates)

    def __getitem__(self, rows: np.ndarray) -> "Trials":
        return Trials(self.panel, self.origins[rows], self.targets[rows], self.candidates[rows])

    @property
    def truth(self) -> np.ndarray:
        return self.panel.values[self.targets]

    def known_at(self, step: int) -> "Trials":
        return self[self.panel.steps[self.targets] <= step]

    def calibration(self) -> tuple[np.ndarray, StepIntervals]:
        """The weights of the candidates, and the intervals of their blend."""
        recent, independent = self, self._independent()
        if independent > MANY_FORECASTS:  # later backtests learned from more, and so are more like the final model
            steps = self.panel.steps[self.origins]
            recent = self[steps >= np.median(steps)]
        weights = recent._weights(independent)
        predicted = recent.candidates.blended(weights)
        return weights, StepIntervals.measure(recent.truth, predicted, recent.candidates.spread, independent)

    def _independent(self) -> float:
        """About how many unrelated forecasts these are worth. Near steps err alike, and so do series at one time."""
        if not len(self.targets):
            return 0
        values, times = len(np.unique(self.targets)), len(np.unique(self.panel.steps[self.targets]))
        return times / self.candidates.spread.ahead.max() ** 0.7 * (values / times) ** 0.7

    def _weights(self, independent: float) -> np.ndarray:
        """Those with the least absolute error, drawn toward the prior as far as the evidence is thin."""
        variants = len(self.candidates.spread.sizes)
        prior = np.array([*[PRIOR[name] / variants for name in METHODS] * variants, PRIOR["seasonal naive"]])
        sizes = self.candidates.spread.sizes.mean(0)
        rows = subsample(np.flatnonzero(sizes > 0), 20_000)
        if not len(rows):
            return prior
        errors, weights = ratio(self.candidates.forecasts[:, rows] - self.truth[rows], sizes[rows]).clip(-20, 20), prior
        for turn in range(100):  # exponentiated gradient descent
            gradient = errors @ np.sign(weights @ errors)
            gradient -= weights @ gradient
            weights = weights * np.exp(-gradient / (np.abs(gradient).max() + 1e-12) * 2 / np.sqrt(turn + 1))
            weights /= weights.sum()
        belief = MOST_BELIEF * independent / (independent + PRIOR_FORECASTS)
        return belief * weights + (1 - belief) * prior
