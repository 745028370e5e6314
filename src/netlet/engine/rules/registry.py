"""The table of rules. A rule takes a `Call`, then the ATen operation's arguments with arrays for tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from netlet.engine.ir.expressions import Buffer, Expression
from netlet.engine.ir.indexing import Index, Place
from netlet.engine.ir.program import Array, Program, Shape

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Call:
    program: Program
    shape: Shape  # of the first result, as PyTorch gave it
    dtype: str
    decompose: Callable[[], Sequence[Any]]  # lowers the operation by PyTorch's own definition instead

    def compute(self, value: Callable[[Place], Expression], *, materialize: bool = False) -> Array:
        return self.program.compute(self.shape, value, materialize=materialize)


@dataclass(frozen=True)
class Ragged:
    """A part of `Bags`: the whole data set's array, and where each row of the batch starts and stops."""

    flat: Buffer
    starts: Array
    stops: Array


def rule(*names: str) -> Callable[[Rule], Rule]:
    def enter(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return enter


def replaced(place: Place, dimension: int, index: Index) -> list[Index]:
    result = list(place)
    result[dimension] = index
    return result
