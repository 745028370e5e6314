"""What an encoder is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from netlet.errors import NetletError
from netlet.findings import Finding
from netlet.onnx_graph import Graph
from netlet.terms import option


@dataclass(frozen=True)
class Feature:
    """One column of a shared input."""

    column: str
    part: str  # such as a date's month, or "" for the whole value
    has_blanks: bool  # in training

    @property
    def name(self) -> str:
        return f"{self.column} ({self.part})" if self.part else self.column


@dataclass(frozen=True)
class NumberFeature(Feature):
    """Stored as `(value - origin) / unit`, only so that a float32 holds it well. Each network fits its own scale."""

    origin: float = 0.0
    unit: float = 1.0

    @classmethod
    def fit(cls, column: str, part: str, values: np.ndarray) -> "NumberFeature":
        known = values[~np.isnan(values)]
        sample = np.unique(known[:: len(known) // 1000 + 1])
        if len(sample) < 2:
            sample = np.unique(known) if len(known) else np.zeros(1)
        width = sample[(3 * len(sample) - 1) // 4] - sample[len(sample) // 4]
        width = width or 4 * abs(sample[0])  # or the origin would be the one value that there is
        unit = float(2.0 ** np.round(np.log2(width))) if 0 < width < 1e280 else 1.0
        origin = float(np.round(sample[(len(sample) - 1) // 2] / unit) * unit)
        return cls(column, part, len(known) < len(values), origin, unit)


@dataclass(frozen=True)
class CodeFeature(Feature):
    levels: list[str]


@dataclass
class Encoded:
    """One column's share of a batch: as arrays, or in an export as nodes of the graph."""

    numbers: Iterable[Any] = ()  # for each NumberFeature, doubles with NaN for a blank
    codes: Iterable[Any] = ()  # for each CodeFeature, places among its levels, or MISSING or UNSEEN
    inputs: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    novelties: list[Finding] = field(default_factory=list)  # findings that only matter for new rows


@dataclass(frozen=True)
class Encoder(ABC):
    """Turns the values of one column into features of the shared inputs, or into an input of its own.

    It is fitted once, on all rows but without the target, and fixes only how values are numbered. Whatever is learned
    from the data, such as scales or the weights of words, is learned inside the folds and kept in the networks.
    """

    kind: ClassVar[str]
    needs_torch: ClassVar[bool] = False  # to transform
    column: str
    numbers: Sequence[NumberFeature] = field(default=(), kw_only=True)
    codes: Sequence[CodeFeature] = field(default=(), kw_only=True)

    @property
    def has_own_input(self) -> bool:
        return not (self.numbers or self.codes)

    @property
    def input_name(self) -> str:
        return f"{self.kind}: {self.column}"

    @property
    def inputs(self) -> list[str]:
        """The inputs of its own from which it is learned beside other columns."""
        return [self.input_name] if self.has_own_input else []

    @property
    def stored_as(self) -> str:
        """Its name in ENCODERS."""
        return self.kind

    @property
    def pretrained(self) -> str | None:
        """The name of the pretrained network that it runs, if any."""
        return None

    @property
    def plain(self) -> "Encoder":
        """Without the features that only read the column in a second way."""
        return self

    @classmethod
    @abstractmethod
    def fit(cls, column: str, values: Any) -> Self:
        """`values` are what the parser of this kind of column gives."""

    @abstractmethod
    def transform(self, values: Any) -> Encoded: ...

    def left_out(self, values: Any) -> list[Finding]:
        """What `fit` would not keep of these values."""
        return []

    def export(self, graph: Graph) -> Encoded:
        """Add the column's input to an ONNX graph, and the nodes that do what `transform` does."""
        raise NetletError(
            f"A model that reads {self.kind}s cannot be exported: ONNX has no operations that read one as netlet does. "
            f"Serve it with netlet.load, or train with {option('drop', [self.column])}."
        )

    def signal(self, values: Any, rows: np.ndarray) -> np.ndarray:
        """For some rows of its own input: a number that changes when the data does, or NaN where a row is of no use."""
        return np.zeros(len(rows))

    def example(self) -> np.ndarray:
        """One row of its own input, on which the networks are traced for export."""
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        """For the model file: JSON values and arrays."""
        return asdict(self)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        numbers, codes = [NumberFeature(**x) for x in state["numbers"]], [CodeFeature(**x) for x in state["codes"]]
        return replace(cls(**state), numbers=numbers, codes=codes)
