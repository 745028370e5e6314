"""Metrics and their 95% intervals.

Each metric comes with every row's influence on it. The influences are added up within clusters of rows that are not
independent (groups, copies, neighbours in time), and their variance gives the standard error with no resampling.
"""

import numpy as np
from scipy.special import stdtrit

from netlet.evaluation.results import Metrics, Scores
from netlet.tasks.base import Task, mean_of


class Scorer:
    def __init__(self, task: Task, truth: np.ndarray, weight: np.ndarray | None, clusters: np.ndarray | None) -> None:
        self.task, self.truth = task, truth
        self.shares = np.full(len(truth), 1 / len(truth)) if weight is None else weight / weight.sum()
        self.clusters = np.arange(len(truth)) if clusters is None else np.unique(clusters, return_inverse=True)[1]

    def scores(self, predicted: np.ndarray, constant: np.ndarray, method: str) -> Scores:
        """With the baseline of `constant` predictions. Those differ a little between folds, which is no ranking."""
        measures = self.task.measures(self.truth, constant, self.shares)
        baseline = {each.name: each.value if each.chance is None else each.chance for each in measures}
        return Scores(
            self.metrics(predicted), self.intervals(predicted), len(self.truth), method, {"constant": baseline}
        )

    def metrics(self, predicted: np.ndarray) -> Metrics:
        return {each.name: each.value for each in self.task.measures(self.truth, predicted, self.shares)}

    def intervals(self, predicted: np.ndarray) -> dict[str, list[float]]:
        if self.clusters.max() == 0:
            return {}
        result = {}
        for name, value, influence, span, _ in self.task.measures(self.truth, predicted, self.shares):
            margin = self._margin(influence)
            if span == "share":
                result[name] = self._wilson(value, margin)
            elif span == "up to 1":
                result[name] = [value - margin, min(value + margin, 1.0)]
            else:
                result[name] = [max(value - margin, 0.0), value + margin]
        return result

    def clearly_better(self, predicted: np.ndarray, rival: np.ndarray) -> bool:
        """Whether `predicted` has the smaller loss by more than chance would give, row for row."""
        gain, influence = mean_of(self.losses(rival) - self.losses(predicted), self.shares)
        return gain > self._margin(influence)

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return self.task.loss.of_predictions(self.truth, predicted)

    def loss(self, predicted: np.ndarray) -> float:
        return mean_of(self.losses(predicted), self.shares)[0]

    def _margin(self, influence: np.ndarray) -> float:
        totals = np.bincount(self.clusters, influence)
        freedom = max(len(totals) - 1, 1)
        # A few clusters may agree by luck, but are never surer than as many independent rows.
        variance = max(totals @ totals * len(totals) / freedom, influence @ influence)
        return float(stdtrit(freedom, 0.975) * np.sqrt(variance))

    def _wilson(self, value: float, margin: float) -> list[float]:
        """Wilson's interval, which stays sound near 0 and 1, for as many independent rows as the margin implies."""
        squared = 1.96**2
        variance = max(value * (1 - value), 0.0)
        rows = squared * variance / margin**2 if min(margin, variance) > 1e-9 else float(self.clusters.max() + 1)
        middle = (value + squared / (2 * rows)) / (1 + squared / rows)
        half = (squared * (variance + squared / (4 * rows)) / rows) ** 0.5 / (1 + squared / rows)
        return [max(min(middle - half, value), 0.0), min(max(middle + half, value), 1.0)]
