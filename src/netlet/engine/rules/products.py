"""Matrix products and convolutions."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from netlet.engine.ir.expressions import Buffer, Expression
from netlet.engine.ir.indexing import Index, Place
from netlet.engine.ir.program import Array, Program, Shape, Store
from netlet.engine.rules.registry import Call, rule
from netlet.engine.rules.shapes import embed
from netlet.engine.rules.winograd import Winograd, by_filter, fastest_winograd


@rule("mm", "bmm")
def _product(call: Call, left: Array, right: Array) -> Array:
    return call.program.reduce(
        call.shape, left.shape[-1:], lambda at, k: left.at([*at[:-1], *k]) * right.at([*at[:-2], *k, at[-1]])
    )


@rule("mv", "dot")
def _product_with_vector(call: Call, left: Array, right: Array) -> Array:
    return call.program.reduce(call.shape, right.shape, lambda at, k: left.at([*at, *k]) * right.at(k))


@rule("addmm", "baddbmm")
def _product_plus(call: Call, bias: Array, left: Array, right: Array, beta: float = 1, alpha: float = 1) -> Array:
    product = _product(call, left, right)
    return call.compute(lambda at: product.at(at) * alpha + (bias.broadcast(at) * beta if beta else 0))


@dataclass(frozen=True)
class _Convolution:
    """Relates an input (batch, channels, *space), weights (filters, channels of a group, *taps) and an output."""

    program: Program
    input: Shape
    weights: Shape
    output: Shape
    strides: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int

    def winograd(self) -> Winograd | None:
        if self.groups > 1 or math.prod(self.strides) > 1:
            return None
        return fastest_winograd(self.program, self.input, self.weights, self.output, self.padding, self.dilation)

    def _padded(self, x: Array) -> Array:
        space = [size + 2 * border for size, border in zip(x.shape[2:], self.padding, strict=True)]
        return embed(self.program, x, [*x.shape[:2], *space], [0, 0, *self.padding])

    def _seen(self, row: Index, filter: Index, channel: Index, spot: Place, taps: Place) -> Place:
        """The place in the padded input that one weight meets for one output."""
        group = filter // (self.weights[0] // self.groups)
        space = [i * s + t * d for i, s, t, d in zip(spot, self.strides, taps, self.dilation, strict=True)]
        return [row, group * self.weights[1] + channel, *space]

    def forward(self, x: Array, weights: Array) -> Array:
        padded = self._padded(x)
        return self.program.reduce(
            self.output,
            self.weights[1:],
            lambda at, k: padded.at(self._seen(at[0], at[1], k[0], at[2:], k[1:])) * weights.at([at[1], *k]),
        )

    def weight_gradient(self, x: Array, gradient: Array) -> Array:
        padded = self._padded(x)
        total = self.program.reduce(
            self.weights,
            [self.output[0], *self.output[2:]],
            lambda at, k: padded.at(self._seen(k[0], at[0], at[1], k[1:], at[2:])) * gradient.at([k[0], at[0], *k[1:]]),
        )
        if math.prod(self.weights[2:]) == 1:
            return total
        element = by_filter(self.weights)
        self.program.write(self.weights, lambda at: [Store(element(at), total.at(at))])
        return Array(self.weights, total.dtype, element)

    def input_gradient(self, gradient: Array, weights: Array) -> Array:
        """With a stride, each phase of the input meets only some taps, so each is a small convolution of its own."""
        border = [(n - 1) * d // s + 1 for n, d, s in zip(self.weights[2:], self.dilation, self.strides, strict=True)]
        reach = [(n + p) // s + 1 for n, p, s in zip(self.input[2:], self.padding, self.strides, strict=True)]
        space = [b + max(n, r) for b, n, r in zip(border, self.output[2:], reach, strict=True)]
        padded = embed(self.program, gradient, [*self.output[:2], *space], [0, 0, *border])
        if math.prod(self.strides) == 1:
            whole = self._phase(padded, weights, border, [0] * len(border))
            assert whole  # the one phase meets every tap
            return whole
        buffer = Buffer(self.input, gradient.dtype)
        for phase in itertools.product(*map(range, self.strides)):

            def interleaved(at: Place, phase: Sequence[int] = phase) -> Place:
                return [*at[:2], *(i * s + p for i, s, p in zip(at[2:], self.strides, phase, strict=True))]

            if part := self._phase(padded, weights, border, phase):
                self.program.put(buffer, part, interleaved)
        return Array.of(buffer)

    def _phase(self, padded: Array, weights: Array, border: Sequence[int], phase: Sequence[int]) -> Array | None:
        sizes, counts, firsts, steps = [], [], [], []
        for axis, (start, stride, dilation) in enumerate(zip(phase, self.strides, self.dilation, strict=True)):
            shift = start + self.padding[axis]
            taps = [tap for tap in range(self.weights[2 + axis]) if (shift - tap * dilation) % stride == 0]
            sizes.append(len(range(start, self.input[2 + axis], stride)))
            if not taps or not sizes[-1]:
                return None
            counts.append(len(taps))
            firsts.append((taps[0], border[axis] + (shift - taps[0] * dilation) // stride))
            steps.append((stride // math.gcd(stride, dilation), dilation // math.gcd(stride, dilation)))
        filters = self.weights[0] // self.groups

        def term(at: Place, k: Place) -> Expression:
            filter = at[1] // self.weights[1] * filters + k[0]
            taps = [turn * step[0] + first[0] for turn, step, first in zip(k[1:], steps, firsts, strict=True)]
            spot = [i - t * step[1] + first[1] for i, t, step, first in zip(at[2:], k[1:], steps, firsts, strict=True)]
            return padded.at([at[0], filter, *spot]) * weights.at([filter, at[1] % self.weights[1], *taps])

        return self.program.reduce([*self.input[:2], *sizes], [filters, *counts], term)


def _geometry(
    call: Call, x: Array, weights: Array, output: Shape, transposed: bool, groups: int, *spacing: Sequence[int]
) -> _Convolution:
    strides, padding, dilation = (list(given) * ((len(x.shape) - 2) // len(given)) for given in spacing)
    wide, narrow = (output, x.shape) if transposed else (x.shape, output)
    return _Convolution(call.program, wide, weights.shape, narrow, strides, padding, dilation, groups)


@rule("convolution")
def _convolution(
    call: Call,
    x: Array,
    weights: Array,
    bias: Array | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Array:
    geometry = _geometry(call, x, weights, call.shape, transposed, groups, strides, padding, dilation)
    result = (
        geometry.input_gradient(x, weights) if transposed else (geometry.winograd() or geometry).forward(x, weights)
    )
    return call.compute(lambda at: result.at(at) + bias.at([at[1]])) if bias else result


@rule("convolution_backward")
def _convolution_backward(
    call: Call,
    gradient: Array,
    x: Array,
    weights: Array,
    bias_shape: Sequence[int] | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> list[Array | None]:
    geometry = _geometry(call, x, weights, gradient.shape, transposed, groups, strides, padding, dilation)
    to_input = geometry.forward if transposed else geometry.input_gradient
    others = [gradient.shape[0], *gradient.shape[2:]]
    to_bias = call.program.reduce(gradient.shape[1:2], others, lambda at, k: gradient.at([k[0], *at, *k[1:]]))
    if not transposed and (winograd := geometry.winograd()):
        return [*winograd.backward(gradient, x, weights, wanted), to_bias]
    return [
        to_input(gradient, weights) if wanted[0] else None,
        geometry.weight_gradient(*((gradient, x) if transposed else (x, gradient))),
        to_bias,
    ]
