"""The loss for numbers. A target is (rows, targets), and networks learn it standardised."""

from typing import Any

import numpy as np

from netlet.tasks.losses import RESTRAINT, Hints, Loss, TargetScaler

WILD_MISS = 3.0  # times the usual error; from 2.5 to 6 did about as well on the held-out rows of 21 tables


class SquaredError(Loss):
    name = "scaled squared error"
    is_quadratic = True

    def hints(self, outputs: int) -> Hints:
        return Hints(
            free_outputs=outputs,
            curvature=1.0,
            suffers_noise=True,
            smooths_labels=False,
            has_trends=True,
            number_penalty=1e-4,  # as good as plain least squares
            word_penalty=20.0,
            text_rate=0.06,  # no calibration undoes overfitting
            stacked_text_rate=3.0,
        )

    def fit_scaler(self, target: np.ndarray, weight: np.ndarray | None, outputs: int) -> TargetScaler:
        origin = np.average(target, 0, weight)
        unit = np.sqrt(np.average(np.square(target - origin), 0, weight))
        return TargetScaler(origin, np.maximum(unit, 1e-15 * np.abs(origin) + 1e-100), np.zeros(outputs))

    def scaled(self, target: np.ndarray, scaler: TargetScaler) -> np.ndarray:
        return np.clip((target - scaler.origin) / scaler.unit, -1e9, 1e9).astype(np.float32)

    def of_tensors(self, outputs: Any, target: Any, smoothing: float = 0.0) -> Any:
        return (outputs - target).square().mean(1)

    def of_predictions(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        variance = truth.var(0)
        return (np.square(predicted - truth) / np.where(variance > 0, variance, 1)).mean(1)

    def with_gradient(self, outputs: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = outputs - target.T
        return np.square(errors).sum(0) / 2, errors

    def blend(self, outputs: np.ndarray, neutral: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The factors are at least 0, and sum to 1. A few rows that all members miss by far do not decide them."""
        misses = np.square(outputs - target).mean((0, 2)) + 1e-300
        weight = weight * np.minimum(WILD_MISS**2 * np.average(misses, weights=weight) / misses, 1)
        errors = ((outputs - target) * np.sqrt(weight)[:, None]).reshape(len(outputs), -1)
        products = errors @ errors.T / max(np.square(errors).mean(1).min(), 1e-12) + RESTRAINT * np.eye(len(outputs))
        factors, used = np.zeros(len(outputs)), np.ones(len(outputs), bool)
        while (solved := np.linalg.solve(products[used][:, used], np.ones(used.sum()))).min() < 0:
            used[np.flatnonzero(used)[solved.argmin()]] = False
        factors[used] = solved / solved.sum()
        return factors

    def contrast(self, sums: np.ndarray, counts: np.ndarray, smoothing: float) -> np.ndarray:
        return sums / (counts + 2 * smoothing)
