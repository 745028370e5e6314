"""Reading and writing at places that come from data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from netlet.engine.ir.expressions import Constant, Expression, Position, where
from netlet.engine.ir.indexing import Index, Lookup, Place
from netlet.engine.ir.program import Array, Shape
from netlet.engine.rules.registry import Call, replaced, rule
from netlet.errors import NotCompilable

_FEW = 32  # among so few, comparing with every place beats going to one: an estimate, not measured


def checked(call: Call, indices: Array, size: int, *, wrap: bool = False) -> Callable[[Expression], Index]:
    """Make indices outside `size` a fault, and return the way from a value to an index."""
    if not indices.dtype.startswith("int"):
        raise NotCompilable("indexing by a mask gives a shape that depends on data; use torch.where")

    def within(place: Place) -> Expression:
        value = indices.at(place).cast("int64")
        return (value >= -size * wrap) & (value < size)

    def index(value: Expression) -> Index:
        value = value.cast("int64")
        return Index.of(Lookup(where(value < 0, value + size, value) if wrap else value, size))

    call.program.require(indices.shape, within)
    return index


def _along(call: Call, x: Array, dimension: int, indices: Array) -> Callable[[Place], Place]:
    """As in `gather`: each place has its own index."""
    index = checked(call, indices, x.shape[dimension])
    return lambda place: replaced(place, dimension, index(indices.at(place)))


def _slices(call: Call, x: Array, dimension: int, indices: Array) -> Callable[[Place], Place]:
    """As in `index_select`: a list of whole slices."""
    index = checked(call, indices, x.shape[dimension])
    return lambda place: replaced(place, dimension, index(indices.broadcast([place[dimension]])))


def _fancy(call: Call, x: Array, indices: Sequence[Array | None]) -> tuple[Shape, Callable[[Place], Place]]:
    """As in `x[rows, :, columns]`: the shape of the result, and where each of its places lies in `x`."""
    given = {d: (array, checked(call, array, x.shape[d], wrap=True)) for d, array in enumerate(indices) if array}
    common = np.broadcast_shapes(*(array.shape for array, _ in given.values()))
    start = min(given) if max(given) - min(given) < len(given) else 0
    others = [size for dimension, size in enumerate(x.shape) if dimension not in given]

    def locate(place: Place) -> Place:
        shared, rest = place[start : start + len(common)], iter([*place[:start], *place[start + len(common) :]])
        return [given[d][1](given[d][0].broadcast(shared)) if d in given else next(rest) for d in range(len(x.shape))]

    return (*others[:start], *common, *others[start:]), locate


def _written(call: Call, x: Array, source: Array, locate: Callable[[Place], Place], add: bool) -> Array:
    buffer = call.program.copy(x)
    call.program.put(buffer, source, locate, add=add, once=False)
    return Array.of(buffer)


@rule("gather")
def _gather(call: Call, x: Array, dimension: int, indices: Array, sparse_grad: bool = False) -> Array:
    locate = _along(call, x, dimension, indices)
    if x.shape[dimension] > _FEW or x.dtype != "float32":
        return call.compute(lambda place: x.at(locate(place)))

    def term(place: Place, turn: Place) -> Expression:
        return where(_points_at(indices, place, turn[0]), x.at(replaced(place, dimension, turn[0])), 0)

    return call.program.reduce(call.shape, [x.shape[dimension]], term)


def _points_at(indices: Array, place: Place, index: Index) -> Expression:
    # Narrowing is safe because an index out of range has already stopped the step.
    return indices.at(place).cast("int32").equals(Position(index))


@rule("scatter")
def _scatter(call: Call, x: Array, dimension: int, indices: Array, source: Any, *, add: bool = False) -> Array:
    locate = _along(call, x, dimension, indices)
    values = Array(
        indices.shape, x.dtype, source.at if isinstance(source, Array) else lambda _: Constant(source, x.dtype)
    )
    if indices.shape != tuple(1 if d == dimension % len(x.shape) else size for d, size in enumerate(x.shape)):
        return _written(call, x, values, locate, add)

    def one_of_each_line(place: Place) -> Expression:
        line = replaced(place, dimension, Index())
        new = values.at(line) + x.at(place) if add else values.at(line)
        return where(_points_at(indices, line, place[dimension]), new, x.at(place))

    return call.compute(one_of_each_line)


@rule("scatter_add")
def _scatter_add(call: Call, x: Array, dimension: int, indices: Array, source: Array) -> Array:
    return _scatter(call, x, dimension, indices, source, add=True)


@rule("index_select")
def _index_select(call: Call, x: Array, dimension: int, indices: Array) -> Array:
    locate = _slices(call, x, dimension, indices)
    return call.compute(lambda place: x.at(locate(place)), materialize=True)


@rule("index_add")
def _index_add(call: Call, x: Array, dimension: int, indices: Array, source: Array) -> Array:
    return _written(call, x, source, _slices(call, x, dimension, indices), add=True)


@rule("index", "_unsafe_index")
def _index(call: Call, x: Array, indices: Sequence[Array | None]) -> Array:
    _, locate = _fancy(call, x, indices)
    return call.compute(lambda place: x.at(locate(place)), materialize=True)


@rule("index_put", "_index_put_impl", "_unsafe_index_put")
def _index_put(
    call: Call, x: Array, indices: Sequence[Array | None], values: Array, add: bool = False, unsafe: bool = False
) -> Array:
    mask = indices[0]
    if len(indices) == 1 and mask and mask.dtype == "bool" and not values.shape and not add:  # x[mask] = number
        return call.compute(lambda at: where(mask.at(at[: len(mask.shape)]), values.at(()).cast(x.dtype), x.at(at)))
    shape, locate = _fancy(call, x, indices)
    return _written(call, x, Array(shape, values.dtype, values.broadcast), locate, add)
