"""Making, copying, joining and padding arrays."""

from collections.abc import Sequence
from typing import Any

from netlet.engine.ir.expressions import FLOATS, Buffer, Position
from netlet.engine.ir.indexing import ZERO, Place
from netlet.engine.ir.program import Array, Program, filled
from netlet.engine.rules.registry import Call, replaced, rule


@rule("zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like", "new_empty", "empty_strided")
@rule("new_empty_strided", "empty_permuted")
def _zeros(call: Call, *_: Any, **__: Any) -> Array:
    return filled(call.shape, 0, call.dtype)


@rule("ones", "ones_like", "new_ones")
def _ones(call: Call, *_: Any, **__: Any) -> Array:
    return filled(call.shape, 1, call.dtype)


@rule("full", "full_like", "new_full", "fill", "scalar_tensor")
def _full(call: Call, *arguments: Any, **_: Any) -> Array:
    value = arguments[-1]
    return _copy(call, None, value) if isinstance(value, Array) else filled(call.shape, value, call.dtype)


@rule("arange")
def _arange(call: Call, *bounds: float, **_: Any) -> Array:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    exact = "float64" if call.dtype in FLOATS else "int64"
    return call.compute(lambda place: (Position(place[0], "int64").cast(exact) * step + start).cast(call.dtype))


@rule("iota")
def _iota(call: Call, length: int, start: int, step: int, **_: Any) -> Array:
    return _arange(call, start, length, step)


@rule("copy", "copy_to")
def _copy(call: Call, _: Any, source: Array, non_blocking: bool = False) -> Array:
    return Array(call.shape, call.dtype, lambda place: source.broadcast(place).cast(call.dtype))


@rule("clone", "_to_copy", "convert_element_type", "lift_fresh_copy")
def _clone(call: Call, x: Array, *_: Any, **__: Any) -> Array:
    return x if x.dtype == call.dtype else call.compute(lambda place: x.at(place).cast(call.dtype))


@rule("flip")
def _flip(call: Call, x: Array, dimensions: Sequence[int]) -> Array:
    flipped = {dimension % len(x.shape) for dimension in dimensions}
    return call.compute(
        lambda place: x.at([i * -1 + (x.shape[d] - 1) if d in flipped else i for d, i in enumerate(place)])
    )


def embed(program: Program, x: Array, shape: Sequence[int], starts: Sequence[int], fill: float = 0) -> Array:
    """An array of `shape` that holds `x` from `starts` on, cut where it does not fit, and `fill` elsewhere."""
    cuts = [max(-start, 0) for start in starts]
    sizes = [min(n, room - start) - cut for n, room, start, cut in zip(x.shape, shape, starts, cuts, strict=True)]
    if min(sizes, default=1) <= 0:
        return filled(shape, fill, x.dtype)
    kept = Array(tuple(sizes), x.dtype, lambda place: x.at([i + cut for i, cut in zip(place, cuts, strict=True)]))
    if kept.shape == tuple(shape):
        return kept
    key = embed, x, tuple(shape), tuple(starts), fill  # a backward pass pads what the forward pass did
    if key not in program.reusable:
        # The workspace starts as zeros, so a border of zeros costs nothing.
        buffer = program.copy(filled(shape, fill, x.dtype)) if fill else Buffer(tuple(shape), x.dtype)
        program.put(buffer, kept, lambda place: [i + max(start, 0) for i, start in zip(place, starts, strict=True)])
        program.reusable[key] = Array.of(buffer)
    return program.reusable[key]


@rule("constant_pad_nd")
def _pad(call: Call, x: Array, padding: Sequence[int], value: float = 0) -> Array:
    starts = [0] * (len(x.shape) - len(padding) // 2) + list(padding[::2])[::-1]
    return embed(call.program, x, call.shape, starts, value)


@rule("cat")
def _cat(call: Call, parts: Sequence[Array], dimension: int = 0) -> Array:
    buffer, start = Buffer(call.shape, call.dtype, transient=True), 0
    for part in parts:
        if 0 not in part.shape:

            def shifted(place: Place, start: int = start) -> Place:
                return replaced(place, dimension, place[dimension] + start)

            call.program.put(buffer, part, shifted)
            start += part.shape[dimension]
    return Array.of(buffer)


@rule("slice_backward")
def _slice_backward(call: Call, gradient: Array, _: Any, dimension: int, start: int, stop: int, step: int) -> Array:
    if gradient.shape == call.shape:
        return gradient
    if 0 in gradient.shape:
        return filled(call.shape, 0, call.dtype)
    buffer, first = Buffer(call.shape, call.dtype), slice(start, stop).indices(call.shape[dimension])[0]
    call.program.put(buffer, gradient, lambda place: replaced(place, dimension, place[dimension] * step + first))
    return Array.of(buffer)


@rule("select_backward")
def _select_backward(call: Call, gradient: Array, _: Any, dimension: int, index: int) -> Array:
    buffer, dimension = Buffer(call.shape, call.dtype), dimension % len(call.shape)
    chosen = ZERO + index % call.shape[dimension]
    call.program.put(buffer, gradient, lambda place: [*place[:dimension], chosen, *place[dimension:]])
    return Array.of(buffer)
