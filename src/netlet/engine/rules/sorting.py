"""Sorting, and what follows from it. Each element's rank is counted, which needs no branch and fills the lanes."""

from collections.abc import Callable

from netlet.engine.ir.expressions import FLOATS, Expression, Position, is_nan, where
from netlet.engine.ir.indexing import Index, Lookup, Place
from netlet.engine.ir.program import Array, Program
from netlet.engine.rules.registry import Call, replaced, rule
from netlet.errors import NotCompilable

_LONGEST = 1024  # counting takes n * n / lanes steps, and beyond this a real sort is clearly faster; an estimate


def _precedes(first: Expression, second: Expression) -> Expression:
    """As in PyTorch, NaN comes after every number."""
    if first.dtype not in FLOATS:
        return first.cast("int64") < second.cast("int64")
    return (first < second) | (is_nan(second) & ~is_nan(first))


def in_order(program: Program, x: Array, dimension: int, first: int, count: int, descending: bool) -> list[Array]:
    """The `count` values from rank `first` on, and their positions. Equal values keep their order."""
    if not x.shape:
        raise NotCompilable("sorting a tensor of no dimensions is not covered")
    length = x.shape[dimension]
    if length > _LONGEST:
        raise NotCompilable(f"sorting is covered for up to {_LONGEST} elements, and here are {length}")
    x = program.compute(x.shape, x.at, materialize=True)
    ahead: Callable[..., Expression] = (lambda a, b: _precedes(b, a)) if descending else _precedes

    def comes_first(place: Place, turn: Place) -> Expression:
        own, other = x.at(place), x.at(replaced(place, dimension, turn[0]))
        tied_and_earlier = ~ahead(own, other) & (Position(turn[0]) < Position(place[dimension]))
        return (ahead(other, own) | tied_and_earlier).cast("int32")

    def has_rank(place: Place, turn: Place) -> Expression:
        found = ranks.at(replaced(place, dimension, turn[0])).equals(Position(place[dimension] + first))
        return where(found, Position(turn[0]), 0)

    def value(place: Place) -> Expression:
        return x.at(replaced(place, dimension, Index.of(Lookup(positions.at(place).cast("int64"), length))))

    shape = [count if d == dimension % len(x.shape) else size for d, size in enumerate(x.shape)]
    ranks = program.reduce(x.shape, [length], comes_first)
    positions = program.reduce(shape, [length], has_rank)
    return [program.compute(shape, value, materialize=True), positions]


@rule("sort")
def _sort(call: Call, x: Array, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> list[Array]:
    return in_order(call.program, x, dim, 0, x.shape[dim] if x.shape else 1, descending)


@rule("topk")
def _top(call: Call, x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Array]:
    if not sorted:
        raise NotCompilable("topk with sorted=False has an order of its own in PyTorch; leave the option out")
    return in_order(call.program, x, dim, 0, k, largest)


@rule("kthvalue")
def _kth(call: Call, x: Array, k: int, dim: int = -1, keepdim: bool = False) -> list[Array]:
    return in_order(call.program, x, dim, k - 1, 1, False)
