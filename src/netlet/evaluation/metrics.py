"""Metrics and their 95% intervals.

Each metric comes with every row's influence on it. The influences are added up within clusters of rows that are not
independent (groups, copies, neighbours in time), and their variance gives the standard error with no resampling.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from netlet.evaluation.results import Metrics, Scores
from netlet.tasks.base import Measure, Task, mean_of

# These were set on other seeds of benchmarks/honesty.py than those that it reports.
OVERLAP_CLUSTERS, MOST_OVERLAP = 25, 1.3  # see `_overlap`
SKEW = 1.5  # times what a sample shows, since a sample that lacks the largest errors shows too little
NEXT_PERIOD = 1.5  # where the held-out time runs from -1 to 1
WORSENING = 0.12  # of the errors, which the future may add although the past showed no sign of it


@dataclass(frozen=True)
class Allowance:
    """How a saved model's score on new rows may differ from its cross-validated one, besides the luck of the rows."""

    missed: float  # the share of the rows that are left out, but count as wrong
    periods: np.ndarray | None  # each row's, among long stretches of time
    gain: float  # in loss, that averaging the folds' networks is expected to bring


class Scorer:
    def __init__(
        self,
        task: Task,
        truth: np.ndarray,
        weight: np.ndarray | None,
        clusters: np.ndarray | None,
        allowance: Allowance | None = None,
    ) -> None:
        self.task, self.truth, self.allowance = task, truth, allowance
        self.shares = np.full(len(truth), 1 / len(truth)) if weight is None else weight / weight.sum()
        self.clusters = np.arange(len(truth)) if clusters is None else np.unique(clusters, return_inverse=True)[1]

    def scores(self, predicted: np.ndarray, constant: np.ndarray, method: str) -> Scores:
        baseline = {each.name: each.value for each in self.measures(constant, constant=True)}
        metrics, intervals = self.metrics(predicted), self.intervals(predicted)
        counts = {} if np.ptp(self.shares) else self.task.counts(self.truth, predicted)
        return Scores(metrics, intervals, len(self.truth), method, {"constant": baseline}, counts=counts)

    def metrics(self, predicted: np.ndarray) -> Metrics:
        return {each.name: each.value for each in self.measures(predicted)}

    def measures(self, predicted: np.ndarray, *, constant: bool = False) -> Iterator[Measure]:
        """`constant` predictions differ a little between folds, which is no ranking."""
        for each in self.task.measures(self.truth, predicted, self.shares):
            if constant and each.chance is not None:
                each = each._replace(value=each.chance, influence=0 * each.influence)
            kept = 1 - self._missed(each)
            yield each._replace(value=each.value * kept, influence=each.influence * kept)

    def intervals(self, predicted: np.ndarray) -> dict[str, list[float]]:
        if not self.clusters.max():
            return {}
        # Every metric is taken to gain as many margins as the loss does.
        margin = self._margin(mean_of(self.losses(predicted), self.shares)[1])
        lead = self.allowance.gain / margin if self.allowance and margin else 0.0
        return {each.name: self._interval(each, lead) for each in self.measures(predicted)}

    def advantages(self, predicted: np.ndarray, rival: np.ndarray, *, constant: bool = False) -> Metrics:
        """By how many standard errors `predicted` is better, row for row: in each metric, and in its "loss"."""
        own, theirs = (
            [Measure("loss", *mean_of(self.losses(each), self.shares)), *self.measures(each, constant=flat)]
            for each, flat in ((predicted, False), (rival, constant))
        )
        return {
            mine.name: (other.shortfall - mine.shortfall)
            / (self._margin(mine.influence - other.influence) / 2 + 1e-300)
            for mine, other in zip(own, theirs, strict=True)
        }

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return self.task.loss.of_predictions(self.truth, predicted)

    def _missed(self, measure: Measure) -> float:
        return self.allowance.missed if self.allowance and measure.name == self.task.main_metric else 0.0

    def _margin(self, influence: np.ndarray) -> float:
        """Half of a 95% interval. A few clusters may agree by luck, but are never surer than independent rows."""
        totals = np.bincount(self.clusters, influence)
        freedom = max(len(totals) - 1, 1)
        variance = max(totals @ totals * len(totals) / freedom, influence @ influence)
        return float(stdtrit(freedom, 0.975) * np.sqrt(variance))

    def _interval(self, measure: Measure, lead: float) -> list[float]:
        value, chance, missed = measure.value, self._margin(measure.influence), self._missed(measure)
        margin = np.hypot(chance, 1.96 * value * np.sqrt(missed / len(self.truth)))
        margin *= self._overlap()
        change, (fall, rise) = self._change(measure)
        gain = lead * chance
        if measure.span == "share":
            low, high = self._wilson(value, float(np.hypot(margin, change)), measure.cases)
            return [max(low - fall, 0.0), min(high + gain + rise, 1.0)]
        # An error can grow many times over from one period to the next, but never fall below 0.
        size = measure.shortfall or 1.0
        worse = np.hypot(margin * self._tail(measure.influence), size * np.expm1(min(change / size, 1.5)))
        better = np.hypot(margin + gain, -size * np.expm1(-change / size))
        if measure.span == "up to 1":
            return [float(value - worse - fall), min(float(value + better + rise), 1.0)]
        return [max(float(value - better - fall), 0.0), float(value + worse + rise)]

    def _overlap(self) -> float:
        """Folds share their training rows, so their errors agree by more than chance (Bates et al., 2021)."""
        if not self.allowance or self.allowance.periods is not None:
            return 1.0
        return min(1.03 + OVERLAP_CLUSTERS / (self.clusters.max() + 1), MOST_OVERLAP)

    def _tail(self, influence: np.ndarray) -> float:
        """How much further the bad side reaches where a few large errors make up much of a score.

        Their skew enters by the Cornish-Fisher expansion, and their kurtosis by Satterthwaite's degrees of freedom.
        """
        totals = np.bincount(self.clusters, influence)
        totals = totals / (np.linalg.norm(totals) + 1e-300)
        freedom = min(2 / (np.sum(totals**4) + 1e-300), max(len(totals) - 1, 1))
        reach = stdtrit(freedom, 0.975) + SKEW * abs(np.sum(totals**3)) * (2 * 1.96**2 + 1) / 6
        return float(reach / stdtrit(max(len(totals) - 1, 1), 0.975))

    def _change(self, measure: Measure) -> tuple[float, list[float]]:
        """From the periods' scores: the margin for another's, and how far a clear trend in them will fall and rise."""
        if not self.allowance or self.allowance.periods is None:
            return 0.0, [0.0, 0.0]
        periods = np.unique(self.allowance.periods, return_inverse=True)[1]
        if (count := periods.max() + 1) < 3:
            return 0.0, [0.0, 0.0]
        sizes = np.bincount(periods, self.shares)
        scores = np.bincount(periods, measure.influence) / sizes
        chance = np.mean(np.bincount(periods, np.square(measure.influence)) / np.square(sizes))
        margin = stdtrit(count // 2, 0.975) * np.sqrt(max(scores.var(ddof=1) - 1.3 * chance, 0))
        times = np.linspace(-1, 1, count)
        slope = times @ scores / (times @ times)
        shift = NEXT_PERIOD * slope * (slope**2 * (times @ times) > 2 * np.var(scores - slope * times, ddof=2))
        worsening = WORSENING * measure.shortfall * (1 if measure.span == "positive" else -1)
        return float(margin), [max(-shift, -worsening, 0.0), max(shift, worsening, 0.0)]

    def _wilson(self, value: float, margin: float, cases: int | None) -> list[float]:
        """Wilson's interval, which stays sound near 0 and 1, for as many independent rows as the margin implies."""
        if cases == 0:
            return [0.0, 1.0]
        squared = 1.96**2
        variance = max(value * (1 - value), 0.0)
        rows = squared * variance / margin**2 if min(margin, variance) > 1e-9 else float(self.clusters.max() + 1)
        rows = min(rows, cases or rows)
        middle = (value + squared / (2 * rows)) / (1 + squared / rows)
        half = (squared * (variance + squared / (4 * rows)) / rows) ** 0.5 / (1 + squared / rows)
        return [max(min(middle - half, value), 0.0), min(max(middle + half, value), 1.0)]
