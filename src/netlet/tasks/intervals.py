"""Prediction intervals, from the errors on held-out rows."""

from dataclasses import dataclass

import numpy as np

from netlet.errors import NetletError
from netlet.onnx_graph import Node

LEVELS = np.linspace(0, 1, 401)


@dataclass(frozen=True)
class ConformalIntervals:
    """How far from its predictions the truth fell on held-out rows (Lei et al., 2018).

    The usual size of an error follows the prediction, so intervals are narrow where the model is sure.
    """

    knots: np.ndarray  # (targets, knots) predictions
    sizes: np.ndarray  # (targets, knots) mean absolute error around each
    quantiles: np.ndarray  # (targets, levels) of the errors, in units of their usual size

    @classmethod
    def measure(cls, truth: np.ndarray, predicted: np.ndarray) -> "ConformalIntervals":
        count = len(truth)
        # The k-th smallest of n errors is above a new one with chance k / (n + 1).
        levels = np.clip((LEVELS * (count + 1) - 1) / max(count - 1, 1), 0, 1)
        knots, sizes, quantiles = [], [], []
        for guesses, errors in zip(predicted.T, (truth - predicted).T, strict=True):
            bands = np.array_split(np.argsort(guesses), np.clip(count // 150, 1, 10))
            knots.append([guesses[band].mean() for band in bands])
            floor = 0.01 * np.abs(errors).mean() + np.finfo(float).tiny
            sizes.append([np.abs(errors[band]).mean() + floor for band in bands])
            quantiles.append(np.quantile(errors / np.interp(guesses, knots[-1], sizes[-1]), levels))
        return cls(np.array(knots), np.array(sizes), np.array(quantiles))

    def bounds(self, predicted: np.ndarray, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        below, above = self.factors(coverage)
        sizes = np.column_stack([np.interp(*each) for each in zip(predicted.T, self.knots, self.sizes, strict=True)])
        return predicted + sizes * below, predicted + sizes * above

    def factors(self, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """For each target, how many usual errors from a prediction its bounds lie."""
        if not 0 < coverage < 1:
            raise NetletError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
        tails = [(1 - coverage) / 2, (1 + coverage) / 2]
        below, above = np.transpose([np.interp(tails, LEVELS, quantiles) for quantiles in self.quantiles])
        return np.minimum(below, 0), np.maximum(above, 0)

    def export(self, predicted: Node) -> tuple[Node, Node]:
        """The 90% bounds. ONNX cannot interpolate, so each stretch between two knots adds its share."""
        sizes = predicted * 0 + self.sizes[:, 0]
        for start, gap, rise in zip(self.knots.T, np.diff(self.knots).T, np.diff(self.sizes).T, strict=False):
            sizes = sizes + ((predicted - start) / np.maximum(gap, 1e-300)).clip(0, 1) * rise
        below, above = self.factors()
        return predicted + sizes * below, predicted + sizes * above
