"""The loss for classes. A target is a class number for each row, and outputs are logits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netlet.tasks.losses import RESTRAINT, Hints, Loss, TargetScaler

TEMPERINGS = 0.85 ** np.arange(8)  # factors for the logits
SMALLEST_PROBABILITY = 1e-15


class CrossEntropy(Loss):
    name = "log loss"

    def hints(self, outputs: int) -> Hints:
        return Hints(
            free_outputs=1 if outputs == 2 else outputs,
            curvature=0.5 / outputs,
            suffers_noise=False,
            smooths_labels=True,
            has_trends=False,
            number_penalty=1.0,
            word_penalty=2.0,
            text_rate=min(outputs / 2, 16) ** 0.5,
            stacked_text_rate=1.0,
        )

    def fit_scaler(self, target: np.ndarray, weight: np.ndarray | None, outputs: int) -> TargetScaler:
        counts = np.bincount(target, None if weight is None else weight / weight.mean(), outputs) + 0.5
        logits = np.log(counts / counts.sum())
        return TargetScaler(np.zeros(outputs), np.ones(outputs), logits - logits.mean())

    def activate(self, unscaled: np.ndarray) -> np.ndarray:
        return softmax(np.ascontiguousarray(unscaled.T), 0).T  # NumPy is slow to sum along a short last axis

    def of_tensors(self, outputs: Any, target: Any, smoothing: float = 0.0) -> Any:
        from torch.nn import functional

        return functional.cross_entropy(outputs, target, reduction="none", label_smoothing=smoothing)

    def at_check(self, outputs: Any, target: Any) -> list[np.ndarray]:
        """A network often learns on long after overconfidence has begun to raise its loss (Berta et al., 2025)."""
        logits = (outputs - outputs.amax(1, keepdim=True)).T.contiguous()
        own = logits.gather(0, target[None])[0]
        return [((logits * factor).exp().sum(0).log() - own * factor).numpy() for factor in TEMPERINGS]

    def of_predictions(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(chance_of_truth(truth, predicted), SMALLEST_PROBABILITY))

    def with_gradient(self, outputs: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, own = outputs - outputs.max(0), (target, np.arange(len(target)))
        gradient = np.exp(logits)
        totals = gradient.sum(0)
        gradient /= totals
        gradient[own] -= 1
        return np.log(totals) - logits[own], gradient

    def blend(self, outputs: np.ndarray, neutral: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The factors' sum is free, which makes this temperature scaling too (Guo et al., 2017)."""
        logits = np.ascontiguousarray((outputs - neutral).transpose(0, 2, 1))
        neutral = neutral.reshape(-1, logits.shape[1]).T
        observed = logits[:, target, np.arange(len(target))]

        def derivatives(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            tilted = logits * softmax(neutral + np.einsum("v,vcn->cn", factors, logits), 0)
            expected = tilted.sum(1)
            products = (tilted * weight).reshape(len(logits), -1) @ logits.reshape(len(logits), -1).T
            return (expected - observed) @ weight, products - (expected * weight) @ expected.T

        return newton_factors(derivatives, len(logits))

    def dense(self, target: np.ndarray, count: int, *, commonest: bool = False) -> np.ndarray:
        classes = np.argsort(-np.bincount(target), kind="stable") if commonest else np.arange(count)
        return target[:, None] == classes[:count]

    def contrast(self, sums: np.ndarray, counts: np.ndarray, smoothing: float) -> np.ndarray:
        return log_count_ratio(sums, counts, smoothing)


def restraint(count: int) -> np.ndarray:
    """The Hessian of the pull. It is weak on the factors' sum, since unlike members average to cautious logits."""
    common = np.full((count, count), 1 / count)
    return RESTRAINT * (np.eye(count) - common + common / (2 * count))


def newton_factors(derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], count: int) -> np.ndarray:
    """A blend's factors, none below 0, by Newton's method. `derivatives` gives the loss's gradient and Hessian."""
    even = np.full(count, 1 / count)
    pull = restraint(count)
    factors, reach, last_step = even, 0.5, np.zeros(count)
    for _ in range(20):
        gradient, hessian = derivatives(factors)
        gradient, hessian = gradient + pull @ (factors - even), hessian + pull
        free = (factors > 0) | (gradient < 0)
        step = np.zeros(count)
        step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
        if step @ last_step < 0:  # it overshot, as it does where the probabilities are saturated
            reach /= 2
        size = np.abs(step).max()
        last_step = step * min(1.0, reach / max(size, 1e-30))
        factors = np.maximum(factors - last_step, 0)
        if size < 0.01:
            break
    return factors


def log_count_ratio(sums: np.ndarray, counts: np.ndarray, smoothing: float) -> np.ndarray:
    """That of naive Bayes (Wang and Manning, 2012)."""
    shares = (sums.sum(0, dtype=float) + 1) / (counts.sum(dtype=float) + 2)
    return np.log((sums / shares + smoothing) / ((counts - sums) / (1 - shares) + smoothing))


def softmax(logits: np.ndarray, axis: int) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def chance_per_log_odds(first: float, second: float) -> float:
    """The mean slope of a probability between these two."""
    first, second = np.clip([first, second], SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    log_odds = np.log(second / (1 - second)) - np.log(first / (1 - first))
    return float((second - first) / log_odds if abs(log_odds) > 1e-6 else first * (1 - first))


def chance_of_truth(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Class -1 is a label that training never saw."""
    return np.where(truth < 0, 0.0, predicted[np.arange(len(truth)), truth])
