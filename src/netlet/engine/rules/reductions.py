"""Sums, extremes and their relatives."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from netlet.engine.ir.expressions import FLOATS, Expression, Position, is_nan, maximum, minimum, where
from netlet.engine.ir.indexing import Place, dense_strides, ravel
from netlet.engine.ir.program import Array, Program
from netlet.engine.rules.elementwise import sqrt
from netlet.engine.rules.registry import RULES, Call, replaced, rule

Dimensions = int | Sequence[int] | None


def _chosen(x: Array, dimensions: Dimensions) -> list[int]:
    listed = [dimensions] if isinstance(dimensions, int) else dimensions or range(len(x.shape))
    return sorted({dimension % len(x.shape) for dimension in listed}) if x.shape else []


def _count(x: Array, dimensions: Dimensions) -> int:
    return math.prod(x.shape[dimension] for dimension in _chosen(x, dimensions))


def _over(call: Call, x: Array, dimensions: Dimensions, combine: str, term: Callable[[Place], Expression]) -> Array:
    """Reduce `term` over some of `x`'s dimensions, which stay with size one so that the result broadcasts."""
    chosen = _chosen(x, dimensions)
    shape = [1 if dimension in chosen else size for dimension, size in enumerate(x.shape)]
    inner = [x.shape[dimension] for dimension in chosen]
    return call.program.reduce(shape, inner, lambda place, turn: term(_with_turn(place, chosen, turn)), combine)


def _with_turn(place: Place, chosen: list[int], turn: Place) -> Place:
    """`place` in a reduction's result, with its reduced dimensions set to `turn`."""
    return [turn[chosen.index(d)] if d in chosen else index for d, index in enumerate(place)]


def _fold(combine: str, call: Call, x: Array, dim: Dimensions = None, keepdim: bool = False, **_: Any) -> Array:
    wide = "float32" if call.dtype in FLOATS else "int64" if call.dtype == "int64" else "int32"
    return _over(call, x, dim, combine, lambda place: x.at(place).cast(call.dtype).cast(wide))


_FOLDS = {"sum": "sum", "prod": "product", "amax": "max", "amin": "min", "any": "max", "all": "min"}
RULES.update({name: functools.partial(_fold, combine) for name, combine in _FOLDS.items()})


def _then(call: Call, x: Array, function: Callable[[Expression], Expression]) -> Array:
    return call.program.compute(x.shape, lambda place: function(x.at(place)))


@rule("mean")
def _mean(call: Call, x: Array, dim: Dimensions = None, keepdim: bool = False, **_: Any) -> Array:
    return _then(call, _fold("sum", call, x, dim), lambda total: total / _count(x, dim))


@rule("var_mean")
def _variance_and_mean(
    call: Call, x: Array, dim: Dimensions = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Array, Array]:
    def squared(place: Place) -> Expression:
        distance = x.at(place) - mean.broadcast(place)
        return distance * distance

    mean, freedom = _mean(call, x, dim), max(_count(x, dim) - (1 if correction is None else correction), 0)
    return _then(call, _over(call, x, dim, "sum", squared), lambda total: total / freedom), mean


@rule("var")
def _variance(call: Call, *arguments: Any, **options: Any) -> Array:
    return _variance_and_mean(call, *arguments, **options)[0]


@rule("std")
def _deviation(call: Call, *arguments: Any, **options: Any) -> Array:
    return _then(call, _variance(call, *arguments, **options), sqrt)


def first_position(
    program: Program,
    best: Array,
    inner: Sequence[int],
    term: Callable[[Place, Place], Expression],
    label: Callable[[Place, Place], Expression],
) -> Array:
    """The least `label` among the terms that gave `best`."""

    def candidate(place: Place, turn: Place) -> Expression:
        value = term(place, turn)
        return where(value.equals(best.at(place)) | is_nan(value), label(place, turn), 2**31 - 1)

    return program.reduce(best.shape, inner, candidate, "min")


def _extreme(combine: str, call: Call, x: Array, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Array):
        pick = maximum if combine == "max" else minimum
        return call.compute(lambda at: pick(x.broadcast(at).cast(call.dtype), dim.broadcast(at).cast(call.dtype)))
    wide = "float32" if x.dtype in FLOATS else "int64"
    best = _over(call, x, dim, combine, lambda place: x.at(place).cast(wide))
    chosen = _chosen(x, dim)
    inner = [x.shape[dimension] for dimension in chosen]

    def term(place: Place, turn: Place) -> Expression:
        return x.at(_with_turn(place, chosen, turn)).cast(wide)

    position = first_position(call.program, best, inner, term, lambda _, at: Position(ravel(at, dense_strides(inner))))
    return best, position


def _position(combine: str, *arguments: Any) -> Array:
    return _extreme(combine, *arguments)[1]


for _combine in ("max", "min"):
    RULES[_combine] = functools.partial(_extreme, _combine)
    RULES["arg" + _combine] = functools.partial(_position, _combine)


@rule("cumsum")
def _running_sum(call: Call, x: Array, dim: int, **_: Any) -> Array:
    def term(place: Place, turn: Place) -> Expression:
        value = x.at(replaced(place, dim, turn[0]))
        return where(Position(turn[0]) <= Position(place[dim]), value.cast(call.dtype), 0)

    return call.program.reduce(x.shape, [x.shape[dim]], term)
