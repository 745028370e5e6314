"""Weighting the variants of a network, calibrating their probabilities, and sizing prediction intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from netlet.errors import NetletError

RESTRAINT = 10.0  # the pull toward a plain average, in nats: it matters only where rows are few
LEVELS = np.linspace(0, 1, 401)


def blend(outputs: np.ndarray, neutral: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The factors for `neutral + sum(factor * (output - neutral))` that fit best. `outputs` is (variants, n, outputs).

    For classes their sum is free, which makes this temperature scaling as well (Guo et al., 2017).
    """
    even = np.full(len(outputs), 1 / len(outputs))
    if not len(target) or (target.ndim == 2 and len(outputs) == 1):
        return even
    weight = weight / weight.mean()
    if target.ndim == 1:
        return _blend_logits(outputs - neutral, neutral, target, weight, even)
    errors = ((outputs - target) * np.sqrt(weight)[:, None]).reshape(len(outputs), -1)
    products = errors @ errors.T / max(np.square(errors).mean(), 1e-30) + RESTRAINT * np.eye(len(outputs))
    used = np.ones(len(outputs), bool)
    while (solved := np.linalg.solve(products[used][:, used], even[used])).min() < 0:
        used[np.flatnonzero(used)[solved.argmin()]] = False
    factors = np.zeros(len(outputs))
    factors[used] = solved / solved.sum()
    return factors


def _blend_logits(
    logits: np.ndarray, neutral: np.ndarray, target: np.ndarray, weight: np.ndarray, even: np.ndarray
) -> np.ndarray:
    """Newton's method on the log loss, which is convex in the factors."""
    logits = np.ascontiguousarray(logits.transpose(0, 2, 1))  # NumPy is slow to sum along a short last axis
    neutral = neutral.reshape(-1, logits.shape[1]).T
    observed = logits[:, target, np.arange(len(target))]
    factors, reach, last_step = even, 0.5, np.zeros_like(even)
    for _ in range(20):
        tilted = logits * softmax(neutral + np.einsum("v,vcn->cn", factors, logits), axis=0)
        expected = tilted.sum(1)
        slope = (expected - observed) @ weight + RESTRAINT * (factors - even)
        bend = (tilted * weight).reshape(len(even), -1) @ logits.reshape(len(even), -1).T
        bend += RESTRAINT * np.eye(len(even)) - (expected * weight) @ expected.T
        free = (factors > 0) | (slope < 0)
        step = np.zeros_like(even)
        step[free] = np.linalg.solve(bend[free][:, free], slope[free])
        if step @ last_step < 0:  # it overshot, as it does where the probabilities are saturated
            reach /= 2
        size = np.abs(step).max()
        last_step = step * min(1.0, reach / max(size, 1e-30))
        factors = np.maximum(factors - last_step, 0)
        if size < 0.01:
            break
    return factors


@dataclass(frozen=True)
class Spread:
    """How far from its predictions the truth fell on held-out rows, for conformal intervals (Lei et al., 2018).

    The usual size of an error follows the prediction, so intervals are narrow where the model is sure.
    """

    knots: np.ndarray  # (targets, knots) predictions
    sizes: np.ndarray  # (targets, knots) mean absolute error around each
    quantiles: np.ndarray  # (targets, levels) of the errors, in units of their usual size

    @classmethod
    def measure(cls, truth: np.ndarray, predicted: np.ndarray) -> "Spread":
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

    def interval(self, predicted: np.ndarray, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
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
