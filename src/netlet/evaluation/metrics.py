"""Metrics and their 95% intervals.

Each metric comes with every row's influence on it. The influences are added up within clusters of rows that are not
independent (groups, copies, neighbours in time), and their spread gives the standard error with no resampling.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import stdtrit

from netlet.evaluation.results import Metrics

Measure = tuple[str, float, np.ndarray]  # name, value, and the rows' influences, which sum to 0
SHARES = ("accuracy", "balanced_accuracy", "auc")
SMALLEST_PROBABILITY = 1e-15


def losses(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each row's log loss, or its squared error in units of the targets' variance. Class -1 was never predicted."""
    if truth.ndim == 2:
        variance = truth.var(0)
        return (np.square(predicted - truth) / np.where(variance > 0, variance, 1)).mean(1)
    return -np.log(np.maximum(_chance_of_truth(truth, predicted), SMALLEST_PROBABILITY))


class Scorer:
    """Scores predictions of `truth`: (n,) class numbers, or (n, targets) numbers."""

    def __init__(
        self, truth: np.ndarray, weight: np.ndarray | None, clusters: np.ndarray | None, names: Sequence[str]
    ) -> None:
        self.truth, self.names = truth, names
        self.shares = np.full(len(truth), 1 / len(truth)) if weight is None else weight / weight.sum()
        self.clusters = np.arange(len(truth)) if clusters is None else np.unique(clusters, return_inverse=True)[1]

    def metrics(self, predicted: np.ndarray) -> Metrics:
        return {name: value for name, value, _ in self._measures(predicted)}

    def intervals(self, predicted: np.ndarray) -> dict[str, list[float]]:
        if self.clusters.max() == 0:
            return {}
        result = {}
        for name, value, influence in self._measures(predicted):
            margin = self._margin(influence)
            if name in SHARES:
                result[name] = self._wilson(value, margin)
            elif name.startswith("r2"):
                result[name] = [value - margin, min(value + margin, 1.0)]
            else:
                result[name] = [max(value - margin, 0.0), value + margin]
        return result

    def clearly_better(self, predicted: np.ndarray, rival: np.ndarray) -> bool:
        """Whether `predicted` has the smaller loss by more than chance would give, row for row."""
        gain, influence = self._mean(losses(self.truth, rival) - losses(self.truth, predicted))
        return gain > self._margin(influence)

    def loss(self, predicted: np.ndarray) -> float:
        return self._mean(losses(self.truth, predicted))[0]

    def _margin(self, influence: np.ndarray) -> float:
        totals = np.bincount(self.clusters, influence)
        freedom = max(len(totals) - 1, 1)
        # A few clusters may agree by luck, but are never surer than as many independent rows.
        variance = max(totals @ totals * len(totals) / freedom, influence @ influence)
        return float(stdtrit(freedom, 0.975) * np.sqrt(variance))

    def _wilson(self, value: float, margin: float) -> list[float]:
        """Wilson's interval, which stays sound near 0 and 1, for as many independent rows as the margin implies."""
        squared = 1.96**2
        spread = max(value * (1 - value), 0.0)
        rows = squared * spread / margin**2 if min(margin, spread) > 1e-9 else float(self.clusters.max() + 1)
        middle = (value + squared / (2 * rows)) / (1 + squared / rows)
        half = (squared * (spread + squared / (4 * rows)) / rows) ** 0.5 / (1 + squared / rows)
        return [max(min(middle - half, value), 0.0), min(max(middle + half, value), 1.0)]

    def _mean(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        mean = float(self.shares @ values / self.shares.sum())
        return mean, self.shares * (values - mean)

    def _measures(self, predicted: np.ndarray) -> Iterator[Measure]:
        return self._of_numbers(predicted) if self.truth.ndim == 2 else self._of_classes(predicted)

    def _of_classes(self, predicted: np.ndarray) -> Iterator[Measure]:
        right = predicted.argmax(1) == self.truth
        accuracy, influence = self._mean(right)
        yield "accuracy", round(accuracy, 14), influence

        present, classes = np.unique(self.truth, return_inverse=True)
        sizes = np.bincount(classes, self.shares)
        within = self.shares / sizes[classes]
        recall = np.bincount(classes, self.shares * right) / sizes
        yield "balanced_accuracy", float(recall.mean()), within * (right - recall[classes]) / len(sizes)

        yield "log_loss", *self._mean(losses(self.truth, predicted))
        squares = np.einsum("nc,nc->n", predicted, predicted) - 2 * _chance_of_truth(self.truth, predicted) + 1
        yield "brier", *self._mean(squares / 2 if predicted.shape[1] == 2 else squares)

        if predicted.shape[1] == 2 and present.tolist() == [0, 1]:
            # DeLong et al. (1988): each row's share of the other class that it is ranked correctly against.
            ranks = np.unique(predicted[:, 1], return_inverse=True)[1]
            tied = [np.bincount(ranks, within * (classes == side)) for side in (0, 1)]
            negatives_below, positives_below = (mass.cumsum() - mass / 2 for mass in tied)
            placed = np.where(classes == 1, negatives_below[ranks], 1 - positives_below[ranks])
            area = min(float(within @ placed / 2), 1.0)
            yield "auc", area, within * (placed - area)

    def _of_numbers(self, predicted: np.ndarray) -> Iterator[Measure]:
        each = [list(self._of_one_target(*pair)) for pair in zip(self.truth.T, predicted.T, strict=True)]
        for measures in zip(*each, strict=False):  # r2 comes last, and is missing for a constant target
            names, values, influences = zip(*measures, strict=True)
            yield names[0], float(np.mean(values)), np.mean(influences, axis=0)
        if len(each) > 1:
            for target, own in zip(self.names, each, strict=True):
                yield from ((f"{name}[{target}]", value, influence) for name, value, influence in own)

    def _of_one_target(self, truth: np.ndarray, predicted: np.ndarray) -> Iterator[Measure]:
        squared, influence = self._mean(np.square(predicted - truth))
        yield "rmse", squared**0.5, influence / (2 * squared**0.5 or 1)
        yield "mae", *self._mean(np.abs(predicted - truth))
        if truth.min() < truth.max():
            variance, on_variance = self._mean(np.square(truth - self.shares @ truth))
            yield "r2", 1 - squared / variance, (on_variance * (squared / variance) - influence) / variance


def _chance_of_truth(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.where(truth < 0, 0.0, predicted[np.arange(len(truth)), truth])
