"""The loss for tags. A target is (rows, tags) of 0 and 1, and each output is one tag's log odds."""

from typing import Any

import numpy as np

from netlet.tasks.cross_entropy import SMALLEST_PROBABILITY, log_count_ratio, newton_factors
from netlet.tasks.losses import Hints, Loss, TargetScaler


class BinaryCrossEntropy(Loss):
    """Summed over the tags, so that each is learned at the same pace however many there are."""

    name = "log loss, summed over the tags"

    def hints(self, outputs: int) -> Hints:
        return Hints(
            free_outputs=outputs,
            curvature=0.05,
            suffers_noise=False,
            smooths_labels=False,
            has_trends=False,
            number_penalty=1.0,
            word_penalty=1.0,
            text_rate=2.0,
            stacked_text_rate=1.0,
        )

    def fit_scaler(self, target: np.ndarray, weight: np.ndarray | None, outputs: int) -> TargetScaler:
        counts = target.sum(0) if weight is None else np.einsum("n,nt->t", weight / weight.mean(), target)
        return TargetScaler(np.zeros(outputs), np.ones(outputs), np.log((counts + 0.5) / (len(target) - counts + 0.5)))

    def activate(self, unscaled: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-unscaled.clip(-80, 80)))

    def of_tensors(self, outputs: Any, target: Any, smoothing: float = 0.0) -> Any:
        """Labels are never smoothed, since that would drown the rare tags."""
        from torch.nn import functional

        return functional.binary_cross_entropy_with_logits(outputs, target.to(outputs.dtype), reduction="none").sum(1)

    def of_predictions(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        chances = np.where(truth[:, : predicted.shape[1]], predicted, 1 - predicted)
        return -np.log(np.maximum(chances, SMALLEST_PROBABILITY)).sum(1)

    def with_gradient(self, outputs: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        softplus = np.maximum(outputs, 0) + np.log1p(np.exp(-np.abs(outputs)))
        return (softplus - outputs * target.T).sum(0), self.activate(outputs) - target.T

    def blend(self, outputs: np.ndarray, neutral: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """All tags share the factors, since most have too few rows for their own."""
        changes = outputs - neutral
        flat = changes.reshape(len(changes), -1)

        def derivatives(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            chances = self.activate(neutral + np.tensordot(factors, changes, 1))
            errors, variances = ((each * weight[:, None]).ravel() for each in (chances - target, chances - chances**2))
            return flat @ errors, (flat * variances) @ flat.T

        return newton_factors(derivatives, len(changes))

    def dense(self, target: np.ndarray, count: int, *, commonest: bool = False) -> np.ndarray:
        tags = np.argsort(-target.sum(0, dtype=int), kind="stable")[:count] if commonest else slice(count)
        return target[:, tags] > 0

    def contrast(self, sums: np.ndarray, counts: np.ndarray, smoothing: float) -> np.ndarray:
        return log_count_ratio(sums, counts, smoothing)
