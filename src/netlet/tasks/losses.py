"""What a loss supplies: all that training needs to know of a target. Learners never ask which task it serves."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

# The pull of a blend toward a plain average, in nats, which matters only where rows are few. Chosen on 16 small tables.
RESTRAINT = 20.0


@dataclass(frozen=True)
class TargetScaler:
    """A network's outputs times `unit`, plus `origin`, are in the target's own units, or are logits."""

    origin: np.ndarray
    unit: np.ndarray
    neutral: Any = None  # in training: the outputs that predict best with no features at all

    def unscaled(self, outputs: Any) -> Any:
        return outputs * self.unit + self.origin


@dataclass(frozen=True)
class Hints:
    """How learners should adapt to a loss. The numbers were chosen by held-out loss."""

    free_outputs: int  # fewer than the outputs where one follows from the others
    curvature: float  # the loss's second derivative, roughly
    suffers_noise: bool  # whether noise in training, as from dropout or from moving a picture, shows in predictions
    smooths_labels: bool
    has_trends: bool  # whether outputs may go on rising or falling with time
    number_penalty: float  # the ridge penalty on a linear model's numbers, when there are rows to spare
    word_penalty: float
    text_rate: float  # a factor for the learning rate of a text's network,
    stacked_text_rate: float  # and a further one where a table's network tempers its scores


class Loss(ABC):
    """A `target` has a row for each example, in the form that the task reads it in."""

    name: ClassVar[str]  # for people
    is_quadratic: ClassVar[bool] = False

    @abstractmethod
    def hints(self, outputs: int) -> Hints: ...

    @abstractmethod
    def fit_scaler(self, target: np.ndarray, weight: np.ndarray | None, outputs: int) -> TargetScaler: ...

    def scaled(self, target: np.ndarray, scaler: TargetScaler) -> np.ndarray:
        """The target as networks learn it."""
        return target

    def activate(self, unscaled: np.ndarray) -> np.ndarray:
        """Predictions, such as probabilities from logits."""
        return unscaled

    @abstractmethod
    def of_tensors(self, outputs: Any, target: Any, smoothing: float = 0.0) -> Any:
        """Each row's loss, in PyTorch, from a network's outputs and the scaled target."""

    def at_check(self, outputs: Any, target: Any) -> list[np.ndarray]:
        """The same for early stopping: once for each way in which calibration might later mend the outputs."""
        return [self.of_tensors(outputs, target).numpy()]

    @abstractmethod
    def of_predictions(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Each row's loss from finished predictions, free of the target's units."""

    @abstractmethod
    def with_gradient(self, outputs: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the linear solver: each row's loss, and its gradient. Both that and `outputs` are (outputs, rows)."""

    def curvatures(self, gradient: np.ndarray) -> np.ndarray:
        """The second derivative by each output, from the first. For log odds it is p (1 - p)."""
        size = np.abs(gradient)
        return np.ones_like(gradient) if self.is_quadratic else size - size * size

    @abstractmethod
    def blend(self, outputs: np.ndarray, neutral: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The best factors for `neutral + sum(factor * (output - neutral))`. `outputs` is (variants, rows, outputs)."""

    def dense(self, target: np.ndarray, count: int, *, commonest: bool = False) -> np.ndarray:
        """The target as a matrix with a column for each of the first, or the `commonest`, `count` outputs."""
        return target[:, :count]

    @abstractmethod
    def contrast(self, sums: np.ndarray, counts: np.ndarray, smoothing: float) -> np.ndarray:
        """What each n-gram says alone, from the sums of the `dense` target over the `counts` texts that have it."""
