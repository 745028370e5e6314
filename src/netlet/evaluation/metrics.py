"""Metrics and their 95% intervals.

Each metric comes with every row's influence on it. The influences are added up within clusters of rows that are not
independent (groups, copies, neighbours in time), and their variance gives the standard error with no resampling.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from netlet.evaluation.results import Metrics, Scores
from netlet.tasks.base import Measure, Task, mean_of


class Scorer:
    """`periods` numbers long stretches of time. `missed` is the share of rows that are left out, but count as wrong."""

    def __init__(
        self,
        task: Task,
        truth: np.ndarray,
        weight: np.ndarray | None,
        clusters: np.ndarray | None,
        periods: np.ndarray | None = None,
        missed: float = 0.0,
    ) -> None:
        self.task, self.truth, self.periods, self.missed = task, truth, periods, missed
        self.shares = np.full(len(truth), 1 / len(truth)) if weight is None else weight / weight.sum()
        self.clusters = np.arange(len(truth)) if clusters is None else np.unique(clusters, return_inverse=True)[1]

    def scores(self, predicted: np.ndarray, constant: np.ndarray, method: str) -> Scores:
        baseline = {each.name: each.value for each in self.measures(constant, constant=True)}
        return Scores(
            self.metrics(predicted), self.intervals(predicted), len(self.truth), method, {"constant": baseline}
        )

    def metrics(self, predicted: np.ndarray) -> Metrics:
        return {each.name: each.value for each in self.measures(predicted)}

    def measures(self, predicted: np.ndarray, *, constant: bool = False) -> Iterator[Measure]:
        """`constant` predictions differ a little between folds, which is no ranking."""
        for each in self.task.measures(self.truth, predicted, self.shares):
            if constant and each.chance is not None:
                each = each._replace(value=each.chance, influence=0 * each.influence)
            kept = 1 - self.missed * (each.name == self.task.main_metric)
            yield each._replace(value=each.value * kept, influence=each.influence * kept)

    def intervals(self, predicted: np.ndarray) -> dict[str, list[float]]:
        return {each.name: self._interval(each) for each in self.measures(predicted)} if self.clusters.max() else {}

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

    def _margin(self, influence: np.ndarray) -> float:
        """Half of a 95% interval. A few clusters may agree by luck, but are never surer than as many independent rows."""
        totals = np.bincount(self.clusters, influence)
        freedom = max(len(totals) - 1, 1)
        variance = max(totals @ totals * len(totals) / freedom, influence @ influence)
        return float(stdtrit(freedom, 0.975) * np.sqrt(variance))

    def _interval(self, measure: Measure) -> list[float]:
        value, margin = measure.value, self._margin(measure.influence)
        if measure.span == "share":
            return self._wilson(value, margin)
        return (
            [max(value - margin, 0.0), value + margin]
            if measure.span == "positive"
            else [value - margin, min(value + margin, 1.0)]
        )

    def _wilson(self, value: float, margin: float) -> list[float]:
        """Wilson's interval, which stays sound near 0 and 1, for as many independent rows as the margin implies."""
        squared = 1.96**2
        variance = max(value * (1 - value), 0.0)
        rows = squared * variance / margin**2 if min(margin, variance) > 1e-9 else float(self.clusters.max() + 1)
        middle = (value + squared / (2 * rows)) / (1 + squared / rows)
        half = (squared * (variance + squared / (4 * rows)) / rows) ** 0.5 / (1 + squared / rows)
        return [max(min(middle - half, value), 0.0), min(max(middle + half, value), 1.0)]
