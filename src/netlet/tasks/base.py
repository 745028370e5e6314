"""What a task supplies. Splitting, scoring, the model file and export are the same for all tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import Finding
from netlet.onnx_graph import Graph, Node
from netlet.tasks.evidence import Evidence, Prediction
from netlet.tasks.losses import Hints, Loss
from netlet.terms import option
from netlet.wording import signed

MEASUREMENT_LIMIT = 0.975  # of the target, which one column must explain on rows left out of the estimate
Leak = tuple[list[str], str]  # columns, and how they give the target away


class Measure(NamedTuple):
    name: str
    value: float
    influence: np.ndarray  # of each row on the value; they sum to 0
    span: Literal["share", "positive", "up to 1"] = "positive"
    chance: float | None = None  # its value for any constant prediction, if that is fixed
    shows_skill: bool = True  # not so if random guesses can beat a constant one, as in recall
    cases: int | None = None  # the rows that a share is of, if not all

    @property
    def shortfall(self) -> float:
        """How far it is from perfect."""
        return self.value if self.span == "positive" else 1 - self.value


@dataclass(frozen=True)
class Suspects:
    """The columns in which to look for a leak, for some rows."""

    numbers: Mapping[str, np.ndarray]  # in their own units, with NaN for a blank
    bins: Mapping[str, np.ndarray]  # each column's rows, sorted into numbered bins
    filled: Mapping[str, np.ndarray]  # which rows are not blank, for the columns that have blanks
    strengths: Mapping[str, float]  # the share of the target that each column explains by itself
    leaking: set[str]  # those that give it away by themselves

    def without(self, names: set[str]) -> "Suspects":
        def rest(columns: Mapping[str, Any]) -> dict[str, Any]:
            return {name: values for name, values in columns.items() if name not in names}

        return Suspects(
            rest(self.numbers), rest(self.bins), rest(self.filled), rest(self.strengths), self.leaking - names
        )


@dataclass(frozen=True)
class Task(ABC):
    """A target as a model knows it. `target` and `truth` come from `encode`; `predicted` is (rows, outputs)."""

    name: ClassVar[str]
    loss: ClassVar[Loss]
    main_metric: ClassVar[str]
    flag_limit: ClassVar[float]  # of the target, which a flag or a category must explain to be a suspected leak
    directions: ClassVar[tuple[str, str]]  # headings for what raised an explained output, and for what lowered it
    least_telling_weight: ClassVar[float] = -np.inf  # 0 where only what speaks for an output is worth listing
    instead_of_cost: ClassVar[str] = "Where one side of an error costs more, act on the lower or the upper bound."
    names: list[str]  # of the target's columns

    @property
    @abstractmethod
    def labels(self) -> list[Any]:
        """What each output stands for."""

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @property
    def limits(self) -> np.ndarray:
        """(2, outputs): the least and the greatest unscaled outputs."""
        return np.outer([-np.inf, np.inf], np.ones(self.outputs))

    @property
    def watched(self) -> Sequence[int]:
        """The outputs that matter more than the main metric shows, such as a rare class."""
        return ()

    @property
    def costs(self) -> np.ndarray | None:
        """Of missing each output, if the user gave any."""
        return None

    @property
    def hints(self) -> Hints:
        return self.loss.hints(self.outputs)

    # Reading the target. The table `beside` it settles how numbers are spelled.

    @classmethod
    def recognise(cls, y: Any) -> str | None:
        """What `y` holds, in words, if its very form asks for this task."""
        return None

    @classmethod
    @abstractmethod
    def fit(cls, y: Any, beside: Table | None, types: Mapping[str, str]) -> tuple[Self, np.ndarray, np.ndarray]:
        """The task, and what its `encode` gives for `y`."""

    @abstractmethod
    def encode(self, y: Any, beside: Table | None) -> tuple[np.ndarray, np.ndarray]:
        """The target as an array, and which rows are not blank."""

    def reading_findings(self, y: Any, *, training: bool = False) -> list[Finding]:
        """What there is to tell of the way that the cells of `y` are read."""
        return []

    def slips(self, target: np.ndarray, places: np.ndarray, X: Table | None) -> tuple[np.ndarray, list[Finding]]:
        """Which rows to leave out as plainly mistaken. `places` are the rows' numbers in X."""
        return np.zeros(len(target), bool), []

    def settled(self, target: np.ndarray, extrapolates: bool) -> Self:
        """The task for the rows that count, unless they cannot be learned."""
        if len(target) == 1:
            raise NetletError("There is only 1 sample, and a model needs at least two.")
        return self

    def emphasis(self, class_weight: Any, target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        """Each row's further weight in training."""
        raise NetletError(
            f"{option('class_weight')} is for classification. To weight rows, use {option('sample_weight')}."
        )

    def with_stakes(self, cost: Mapping[Any, float] | None, target: np.ndarray, weight: np.ndarray | None) -> Self:
        """The task with its `costs` and its `watched` outputs."""
        if cost:
            reason = f"{option('cost')} is for choosing one class a row, and this task is {self.name}."
            raise NetletError(f"{reason} {self.instead_of_cost}")
        return self

    # Splitting

    def scorable(self, target: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """Which rows may be held out. The others count as wrong. Rows with the same number in `copies` are one case."""
        return np.ones(len(target), bool)

    @abstractmethod
    def strata(self, target: np.ndarray, units: np.ndarray) -> np.ndarray:
        """A number for each unit of rows. Every fold gets its share of the units that have the same one."""

    @abstractmethod
    def disagree(self, first: np.ndarray, second: np.ndarray, target: np.ndarray) -> bool:
        """Whether the targets of pairs of rows differ as repeated measurements do, and not as copies."""

    # Scoring and findings

    @abstractmethod
    def measures(self, truth: np.ndarray, predicted: np.ndarray, shares: np.ndarray) -> Iterator[Measure]:
        """The metrics. `shares` are the rows' weights, and sum to 1."""

    def counts(self, truth: np.ndarray, predicted: np.ndarray) -> dict[str, int]:
        """The numbers of rows behind the metrics of the `watched` outputs."""
        return {}

    def findings(self, target: np.ndarray, scored: np.ndarray) -> list[Finding]:
        """About the target of a fit. `scored` are the rows that were held out."""
        return []

    @abstractmethod
    def evaluation(
        self, truth: np.ndarray, prediction: Prediction, weight: Any
    ) -> tuple[dict[str, float], list[Finding]]:
        """The metrics and findings that only new rows can have."""

    def follows_itself(self, target: np.ndarray) -> bool:
        """Whether each row's target is close to the one before, as in a time series."""
        return False

    @abstractmethod
    def explained(self, target: np.ndarray) -> Callable[[np.ndarray], float]:
        """A function that says what share of the target is explained by sorting the rows into the given bins."""

    @abstractmethod
    def joint_leaks(self, target: np.ndarray, suspects: Suspects) -> Iterator[Leak]:
        """Columns that give the target away together, or in part, in ways that depend on its kind."""

    # Answering

    def activate(self, unscaled: np.ndarray) -> np.ndarray:
        """Predictions from a model's outputs."""
        return self.loss.activate(unscaled)

    def calibrated(self, evidence: Evidence) -> Self:
        """The task with whatever it learns from held-out predictions."""
        return self

    @abstractmethod
    def answers(self, predicted: np.ndarray) -> Any:
        """What an estimator's `predict` gives."""

    def comparable(self, y: Any) -> Any:
        """A target, or answers, in a form that scikit-learn's metrics take."""
        return y

    @abstractmethod
    def frame(self, prediction: Prediction) -> pl.DataFrame:
        """The columns that `netlet predict` adds."""

    @abstractmethod
    def describe(self, prediction: Prediction) -> list[str]:
        """One row's prediction, in lines for a person."""

    @abstractmethod
    def explanations(self, outputs: np.ndarray) -> list[np.ndarray]:
        """Which output to explain for each row: first the usual choice, and then any others that are of interest."""

    @abstractmethod
    def explained_gradient(self, outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The gradient, for the unscaled outputs, of the quantity in which the `chosen` ones are explained."""

    def given(self, predicted: np.ndarray) -> np.ndarray:
        """(rows, outputs): which of the `explanations` are part of a row's answer."""
        return np.ones(predicted.shape, bool)

    def reasons_heading(self, output: int, given: bool) -> str:
        """What stands before the reasons for an output, where it is not plain which they are for."""
        return f"{self.labels[output]}: " if self.outputs > 1 else ""

    def change(self, amount: float) -> str:
        """A change of a prediction, in words."""
        return signed(amount)

    def slope(self, before: float, after: float) -> float:
        """How far a prediction moves between these two for each unit of the quantity in which it is explained."""
        return 1.0

    def coefficients(self, table: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of a linear model's (terms, outputs) table that are worth stating, by name."""
        return dict(zip(map(str, self.labels), table.T, strict=True))

    def quantity(self, label: str) -> str:
        """What an unscaled output measures."""
        return label

    @abstractmethod
    def export(self, graph: Graph, outputs: Node, batch: dict[str, Node]) -> dict[str, Any]:
        """Add the answers to an ONNX graph, from the unscaled outputs. Return what its metadata should say of them."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """For the model file: JSON values and arrays."""

    @classmethod
    @abstractmethod
    def restore(cls, state: dict[str, Any]) -> Self: ...


def mean_of(values: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """A weighted mean, and each row's influence on it."""
    mean = float(shares @ values / shares.sum())
    return mean, shares * (values - mean)


def share_explained(within: np.ndarray, sizes: np.ndarray, total: float) -> float:
    """R squared when each row is predicted by the other rows of its bin, from the sums of squares within the bins."""
    left_out = np.where(sizes > 1, within * np.square(sizes / np.maximum(sizes - 1, 1)), sizes * total / sizes.sum())
    return float(1 - left_out.sum() / total) if total > 1e-12 else 0.0


def ranks(values: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(values))[places]
