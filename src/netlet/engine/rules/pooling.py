"""Upsampling, and pooling over the last two dimensions. PyTorch pools one dimension as two."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from netlet.engine.ir.expressions import Buffer, Expression, Position, maximum, minimum, where
from netlet.engine.ir.indexing import Place
from netlet.engine.ir.program import Array, Program, Shape, filled
from netlet.engine.rules.reductions import first_position
from netlet.engine.rules.registry import Call, rule
from netlet.engine.rules.shapes import embed
from netlet.errors import NotCompilable


@dataclass(frozen=True)
class _Pool:
    program: Program
    input: Shape
    output: Shape
    window: Sequence[int]
    strides: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    @property
    def padded_shape(self) -> Shape:
        parts = zip(self.output[-2:], self.strides, self.window, self.dilation, strict=True)
        reach = [(size - 1) * stride + (width - 1) * gap + 1 for size, stride, width, gap in parts]
        return (
            *self.input[:-2],
            *(max(r, n + p) for r, n, p in zip(reach, self.input[-2:], self.padding, strict=True)),
        )

    def seen(self, at: Place, turn: Place) -> Place:
        space = [i * s + t * d for i, s, t, d in zip(at[-2:], self.strides, turn, self.dilation, strict=True)]
        return [*at[:-2], *space]

    def term(self, x: Array, fill: float) -> Callable[[Place, Place], Expression]:
        padded = embed(self.program, x, self.padded_shape, [0] * (len(x.shape) - 2) + list(self.padding), fill)
        return lambda at, turn: padded.at(self.seen(at, turn))

    def label(self, at: Place, turn: Place) -> Expression:
        """PyTorch's number for a place in the input's plane."""
        row, column = (index - border for index, border in zip(self.seen(at, turn)[-2:], self.padding, strict=True))
        label: Expression = Position(row * self.input[-1] + column)
        if self.padded_shape != self.input:  # the border must never be chosen, even among values of minus infinity
            for index, size in zip((row, column), self.input[-2:], strict=True):
                label = where((Position(index) >= 0) & (Position(index) < size), label, 2**31 - 1)
        return label

    def divisor(self, at: Place, count_padding: bool, override: int | None) -> Expression | float:
        if override or self.padded_shape == self.input:
            return override or math.prod(self.window)
        count: Any = 1
        for index, size, width, stride, border in zip(
            at[-2:], self.input[-2:], self.window, self.strides, self.padding, strict=True
        ):
            start, margin = Position(index * stride - border), border * count_padding
            count = (minimum(start + width, size + margin) - maximum(start, -margin)) * count
        return count.cast("float32")

    def input_gradient(self, share: Callable[[Place, Place], Expression]) -> Array:
        """The input's gradient, from the `share` that each window gives to each of its places."""
        overlapping = any(s < (n - 1) * d + 1 for s, n, d in zip(self.strides, self.window, self.dilation, strict=True))
        tiled = [size * width for size, width in zip(self.output[-2:], self.window, strict=True)]
        if self.window == self.strides and tiled == list(self.input[-2:]) and not overlapping and not any(self.padding):

            def own(at: Place) -> Expression:
                pairs = list(zip(at[-2:], self.window, strict=True))
                return share([*at[:-2], *(i // n for i, n in pairs)], [i % n for i, n in pairs])

            return self.program.compute(self.input, own)
        shape = self.padded_shape
        buffer = self.program.copy(filled(shape, 0)) if overlapping else Buffer(shape, "float32")
        shares = Array((*self.output, *self.window), "float32", lambda at: share(at[:-2], at[-2:]))
        self.program.put(buffer, shares, lambda at: self.seen(at[:-2], at[-2:]), add=overlapping)
        starts = [0] * (len(shape) - 2) + [-border for border in self.padding]
        return embed(self.program, Array.of(buffer), self.input, starts)


def _pool(call: Call, x: Array, output: Shape, *spacing: Sequence[int]) -> _Pool:
    window, strides, padding, dilation = (list(given) * (2 // len(given)) if given else [] for given in spacing)
    return _Pool(call.program, x.shape, output, window, strides or window, padding, dilation)


def _even_window(x: Array, output: Shape) -> list[int]:
    if not (counts := _repeats(output, x.shape)):
        raise NotCompilable("adaptive max pooling is covered only where the output's size divides the input's")
    return counts[-2:]


@rule("max_pool2d_with_indices")
def _max_pool(
    call: Call, x: Array, window: Any, strides: Any = (), padding: Any = (0,), dilation: Any = (1,), ceil: bool = False
) -> tuple[Array, Array]:
    pool = _pool(call, x, call.shape, window, strides, padding, dilation)
    term = pool.term(x, -math.inf)
    best = call.program.reduce(call.shape, pool.window, term, "max")
    return best, first_position(call.program, best, pool.window, term, pool.label)


@rule("max_pool2d_with_indices_backward")
def _max_pool_backward(call: Call, gradient: Array, x: Array, *options: Any) -> Array:
    pool, chosen = _pool(call, x, gradient.shape, *options[:4]), options[-1]
    return pool.input_gradient(
        lambda at, turn: where(chosen.at(at).cast("int32").equals(pool.label(at, turn)), gradient.at(at), 0)
    )


@rule("avg_pool2d")
def _average_pool(
    call: Call,
    x: Array,
    window: Any,
    strides: Any = (),
    padding: Any = (0,),
    ceil: bool = False,
    count_padding: bool = True,
    override: int | None = None,
) -> Array:
    pool = _pool(call, x, call.shape, window, strides, padding, [1])
    total = call.program.reduce(call.shape, pool.window, pool.term(x, 0))
    return call.compute(lambda at: total.at(at) * (1 / pool.divisor(at, count_padding, override)))


@rule("avg_pool2d_backward")
def _average_pool_backward(call: Call, gradient: Array, x: Array, *options: Any) -> Array:
    pool = _pool(call, x, gradient.shape, *options[:3], [1])
    return pool.input_gradient(lambda at, _: gradient.at(at) * (1 / pool.divisor(at, *options[4:])))


@rule("adaptive_max_pool2d")
def _adaptive_max_pool(call: Call, x: Array, _: Any) -> tuple[Array, Array]:
    return _max_pool(call, x, _even_window(x, call.shape))


@rule("adaptive_max_pool2d_backward")
def _adaptive_max_pool_backward(call: Call, gradient: Array, x: Array, chosen: Array) -> Array:
    return _max_pool_backward(call, gradient, x, _even_window(x, gradient.shape), (), [0], [1], chosen)


@rule("_adaptive_avg_pool2d")
def _adaptive_average_pool(call: Call, x: Array, _: Any) -> Any:
    return _average_pool(call, x, _even_window(x, call.shape)) if _repeats(call.shape, x.shape) else call.decompose()


@rule("_adaptive_avg_pool2d_backward")
def _adaptive_average_pool_backward(call: Call, gradient: Array, x: Array) -> Any:
    if not _repeats(gradient.shape, x.shape):
        return call.decompose()
    return _average_pool_backward(call, gradient, x, _even_window(x, gradient.shape), (), [0], False, True, None)


@rule("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d")
@rule("_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d")
def _interpolate(call: Call, x: Array, _: Any, *options: Any) -> Any:
    _check_scales(call, x, options)
    return call.decompose()


def _check_scales(call: Call, x: Array, options: Sequence[Any]) -> None:
    """Where the output's size was rounded, PyTorch's kernels and its decompositions pick different elements."""
    scales = [option for option in options if isinstance(option, float)]
    if any(size * scale != new for scale, size, new in zip(scales, x.shape[2:], call.shape[2:], strict=False)):
        raise NotCompilable("a scale_factor is covered only where it gives whole sizes; give the size instead")


def _repeats(small: Shape, large: Shape) -> list[int] | None:
    """How many times each small size goes into the large one, if all go evenly."""
    pairs = [divmod(many, few) for few, many in zip(small, large, strict=True)]
    return None if any(rest for _, rest in pairs) else [count for count, _ in pairs]


@rule("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d")
def _upsample(call: Call, x: Array, _: Any, *scales: float | None) -> Any:
    _check_scales(call, x, scales)
    if not (counts := _repeats(x.shape, call.shape)):
        return call.decompose()
    return call.compute(lambda at: x.at([index // count for index, count in zip(at, counts, strict=True)]))


@rule("upsample_nearest1d_backward", "upsample_nearest2d_backward", "upsample_nearest3d_backward")
def _upsample_backward(call: Call, gradient: Array, *_: Any) -> Any:
    if not (counts := _repeats(call.shape, gradient.shape)):
        return call.decompose()
    return call.program.reduce(
        call.shape, counts, lambda at, turn: gradient.at([i * n + t for i, n, t in zip(at, counts, turn, strict=True)])
    )
