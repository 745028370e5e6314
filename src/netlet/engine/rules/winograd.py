"""Convolutions with fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2016).

The output is cut into patches. The weights, and the input under each patch, are turned into values of polynomials at a
few points, where the convolution is one matrix product for each point. The backward pass is the transpose of the same
three steps. A few patches go through all three at a time, so that the values in between stay in cache.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netlet.engine.ir.expressions import Buffer, Constant, Element, Expression
from netlet.engine.ir.indexing import ZERO, Index, Place, dense_strides, ravel
from netlet.engine.ir.program import Array, Program, Shape, Store
from netlet.engine.rules.shapes import embed
from netlet.engine.targets import current_target

# Besides infinity, by their number. Pairs share half their arithmetic, and sizes near one keep the rounding small.
_POINTS = {4: (0, 1, -1), 6: (0, 0.75, -0.75, 1.5, -1.5), 8: (0, 0.5, -0.5, 1, -1, 2, -2)}
_MOST_POINTS = 36  # over all dimensions. More would round worse, and fit no registers.
# From profiles of convolutions with 16 to 256 channels, on Zen 5.
_TRANSFORM = 2.5  # cycles for each vector that is transformed
_WEIGHTS = 6.0  # the same, for weights
_WORTHWHILE = 0.8  # of the plain convolution's cycles
_LEAST_CYCLES = 30_000
_STAGED_BYTES = 400_000  # in a turn
_FEWEST_PATCHES = 48  # in a turn, which reads all the weights
_FEWEST_TURNS = 4  # in a group, whose sums cost a tenth of a turn
_MOST_GROUPS = 8


class _Matrices(NamedTuple):
    """From values in space to values at the points. The transposes lead back."""

    input: np.ndarray
    weights: np.ndarray
    output: np.ndarray


@functools.cache
def _matrices(outputs: int, taps: int) -> _Matrices:
    count = outputs + taps - 1
    if taps == 1:
        return _Matrices(*[np.ones((1, 1))] * 3)

    def powers(terms: int) -> np.ndarray:
        return np.vstack([np.vander(np.array(_POINTS[count], float), terms, increasing=True), np.eye(terms)[-1]])

    interpolation = np.linalg.inv(powers(count)).T
    interpolation[abs(interpolation) < 1e-9] = 0
    scales = np.array([[row[row != 0][-1]] for row in interpolation])  # moved to the weights, which are fewer
    return _Matrices(*(x.round(12) for x in (interpolation / scales, powers(taps) * scales, powers(outputs))))


def _combination(terms: Sequence[tuple[float, Expression]]) -> Expression:
    """A term that needs no multiplication goes first, so that each other is one multiply-add."""
    first, *rest = (x * float(factor) for factor, x in sorted(terms, key=lambda term: term[0] != 1) if factor)
    return sum(rest, first)


def _times(matrix: np.ndarray, values: Sequence[Expression], *, back: bool) -> list[Expression]:
    """The matrix times the values or, to go `back`, its transpose. Rows for opposite points differ only in signs."""
    rows, opposites = matrix.copy(), range(1, len(matrix) - 2, 2)
    for at in opposites:  # the part that the two have in common, and the part that changes sign
        rows[at : at + 2] = (matrix[at] + matrix[at + 1]) / 2, (matrix[at] - matrix[at + 1]) / 2

    def crossed(parts: Sequence[Expression]) -> list[Expression]:
        results = list(parts)
        for at in opposites:
            results[at : at + 2] = parts[at] + parts[at + 1], parts[at] - parts[at + 1]
        return results

    values = crossed(values) if back else values
    results = [_combination(list(zip(row, values, strict=True))) for row in (rows.T if back else rows)]
    return results if back else crossed(results)


def _transformed(
    matrices: Sequence[np.ndarray], value: Callable[[Sequence[int]], Expression], *, back: bool = False
) -> np.ndarray:
    """Each matrix times the values along its dimension."""
    values = np.empty([matrix.shape[not back] for matrix in matrices], object)
    for corner in np.ndindex(values.shape):
        values[corner] = value(corner)
    for dimension, matrix in enumerate(matrices):
        values = np.apply_along_axis(functools.partial(_times, matrix, back=back), dimension, values)
    return values


@dataclass(frozen=True)
class Winograd:
    """For a convolution without strides or groups. Its arrays are shaped as in `products`."""

    program: Program
    input: Shape
    weights: Shape
    output: Shape
    padding: Sequence[int]
    dilation: Sequence[int]
    patch: Shape

    @property
    def points(self) -> Shape:
        return tuple(size + taps - 1 for size, taps in zip(self.patch, self.weights[2:], strict=True))

    @property
    def grid(self) -> Shape:
        """Of the patches: the rows, then each dimension's patches, and the phases that its dilation sets apart."""
        pairs = zip(self.output[2:], self.patch, self.dilation, strict=True)
        return self.output[0], *(count for size, n, gap in pairs for count in (-(-size // (n * gap)), gap))

    @property
    def staged(self) -> Shape:
        """The part of the grid that one turn takes."""
        each = math.prod(self.points) * sum(self.weights[:2]) * 4
        wanted, sizes = max(_STAGED_BYTES / each, _FEWEST_PATCHES), []
        for extent in reversed(self.grid):
            divisors = [size for size in range(1, extent + 1) if extent % size == 0]
            sizes.append(min((abs(math.log(size / wanted)), size) for size in divisors)[1])
            wanted = wanted / extent if sizes[-1] == extent else 1
        return tuple(reversed(sizes))

    @property
    def turns(self) -> Shape:
        return tuple(whole // part for whole, part in zip(self.grid, self.staged, strict=True))

    def cycles(self, lanes: int) -> float:
        """Of one of the three products, on average."""
        filters, channels = self.weights[:2]
        wide, deep = (-(-count // lanes) for count in (filters, channels))
        products = (2 * channels * wide + filters * deep) / 3
        patches, turns = math.prod(self.grid), math.prod(self.turns)
        each_point = patches * (products / 2 + (wide + deep) * _TRANSFORM) + products * (_WEIGHTS + turns * _TRANSFORM)
        return math.prod(self.points) * each_point

    def forward(self, x: Array, weights: Array) -> Array:
        padded, at_points = self._padded(x), self._weights_at_points(weights, 0)
        output = Buffer(self._covered(self.output[1], [1] * len(self.patch)), "float32", batch=0, transient=True)
        with self._turns(1, math.prod(self.turns)) as (_, turn):
            self._to_space(turn, self._mixed(self._at_points(turn, padded, "input"), at_points), output, "output")
        return Array(self.output, "float32", output.at)

    def backward(self, gradient: Array, x: Array, weights: Array, wanted: Sequence[bool]) -> list[Array | None]:
        """The gradients of the input and of the weights."""
        (filters, channels), count = self.weights[:2], math.prod(self.points)
        covered = embed(self.program, gradient, self._covered(filters, [1] * len(self.patch)), [0] * len(self.output))
        padded, at_points = self._padded(x), self._weights_at_points(weights, 1)
        to_input = self._zeros(padded.shape, 1) if wanted[0] else None
        # Groups of rows have sums of their own, for threads to share. Their number is fixed, so that the bits are too.
        most = min(math.prod(self.turns) // _FEWEST_TURNS, _MOST_GROUPS)
        groups = max((size for size in range(1, most + 1) if self.turns[0] % size == 0), default=1)
        to_weights = self._zeros((groups, count, channels, filters), 3) if wanted[1] else None
        with self._turns(groups, groups) as (group, turn):
            staged = self._at_points(turn, covered, "output")
            if to_weights:
                seen = self._at_points(turn, padded, "input")
                share = self.program.product(
                    to_weights.shape[1:],
                    seen.shape[1:2],
                    lambda at, k: seen.at([at[0], *k, at[1]]) * staged.at([at[0], *k, at[2]]),
                    2,
                    exact=True,
                )
                self.program.write(
                    share.shape, lambda at: [Store(total := to_weights.at([group, *at]), total + share.at(at))], lane=2
                )
            if to_input:
                to_input.batch = 0
                self._to_space(turn, self._mixed(staged, at_points), to_input, "input")
        starts = [0, 0, *(-border for border in self.padding)]
        return [
            embed(self.program, Array.of(to_input), self.input, starts) if to_input else None,
            self._weights_in_space(to_weights) if to_weights else None,
        ]

    def _matrices(self, role: str) -> list[np.ndarray]:
        return [getattr(_matrices(*sizes), role) for sizes in zip(self.patch, self.weights[2:], strict=True)]

    def _covered(self, channels: int, taps: Sequence[int]) -> Shape:
        """The shape of an array that holds all the patches, when each output reaches over so many taps."""
        parts = zip(self.grid[1::2], self.patch, taps, self.dilation, strict=True)
        return self.output[0], channels, *((count * size + reach - 1) * gap for count, size, reach, gap in parts)

    def _padded(self, x: Array) -> Array:
        return embed(self.program, x, self._covered(self.input[1], self.weights[2:]), [0, 0, *self.padding])

    def _zeros(self, shape: Shape, lane: int) -> Buffer:
        buffer = Buffer(shape, "float32")
        self.program.write(shape, lambda at: [Store(buffer.at(at), Constant(0, "float32"))], lane=lane)
        return buffer

    @contextmanager
    def _turns(self, groups: int, stretches: int) -> Iterator[tuple[Index, Place]]:
        """Gives each turn's group of rows, and the place in the grid where it starts."""
        self.program.channels_last, each = True, self.turns[0] // groups
        with self.program.repeating([groups, each, *self.turns[1:]], stretches) as (group, rows, *rest):
            yield group, [index * part for index, part in zip([group * each + rows, *rest], self.staged, strict=True)]

    def _in_space(self, turn: Place, at: Place, corner: Sequence[int]) -> list[Index]:
        """`at` is a patch of the turn, and then a channel."""
        row, *rest = (start + index for start, index in zip(turn, at[:-1], strict=True))
        parts = zip(rest[::2], rest[1::2], self.patch, corner, self.dilation, strict=True)
        return [row, at[-1], *((patch * size + offset) * gap + phase for patch, phase, size, offset, gap in parts)]

    def _point(self, corner: Sequence[int]) -> Index:
        return ZERO + int(np.ravel_multi_index(corner, self.points))

    def _at_points(self, turn: Place, array: Array, role: str) -> Array:
        """The turn's patches, shaped (points, patches, channels)."""
        buffer = Buffer((math.prod(self.points), math.prod(self.staged), array.shape[1]), "float32", transient=True)

        def stores(at: Place) -> list[Store]:
            values = _transformed(self._matrices(role), lambda corner: array.at(self._in_space(turn, at, corner)))
            patch = ravel(at[:-1], dense_strides(self.staged))
            return [Store(buffer.at([self._point(x), patch, at[-1]]), value) for x, value in np.ndenumerate(values)]

        self.program.write([*self.staged, array.shape[1]], stores, lane=-1)
        return Array.of(buffer)

    def _mixed(self, staged: Array, weights: Array) -> Array:
        return self.program.product(
            [*staged.shape[:2], weights.shape[2]],
            staged.shape[2:],
            lambda at, k: staged.at([*at[:2], *k]) * weights.at([at[0], *k, at[2]]),
            2,
            exact=True,  # the way back magnifies rounding too much for bfloat16
        )

    def _to_space(self, turn: Place, staged: Array, buffer: Buffer, role: str) -> None:
        overlaps = role == "input"

        def stores(at: Place) -> list[Store]:
            patch, matrices = ravel(at[:-1], dense_strides(self.staged)), self._matrices(role)
            values = _transformed(matrices, lambda corner: staged.at([self._point(corner), patch, at[-1]]), back=True)
            pairs = [(buffer.at(self._in_space(turn, at, corner)), value) for corner, value in np.ndenumerate(values)]
            return [Store(target, target + value if overlaps else value) for target, value in pairs]

        self.program.write([*self.staged, staged.shape[2]], stores, ordered=overlaps, lane=-1)

    def _weights_at_points(self, weights: Array, last: int) -> Array:
        """Shaped (points, ...), and then the weights' first two dimensions, with the one numbered `last` last."""
        order = slice(None, None, 1 if last else -1)
        buffer = Buffer((math.prod(self.points), *self.weights[:2][order]), "float32", transient=True)

        def stores(at: Place) -> list[Store]:
            values = _transformed(
                self._matrices("weights"), lambda taps: weights.at([*at[order], *(ZERO + x for x in taps)])
            )
            return [Store(buffer.at([self._point(corner), *at]), value) for corner, value in np.ndenumerate(values)]

        self.program.write(buffer.shape[1:], stores, lane=1)
        return Array.of(buffer)

    def _weights_in_space(self, sums: Buffer) -> Array:
        at_points = self.program.reduce(sums.shape[1:], sums.shape[:1], lambda at, group: sums.at([*group, *at]))
        element = by_filter(self.weights)

        def stores(at: Place) -> list[Store]:
            values = _transformed(
                self._matrices("weights"), lambda corner: at_points.at([self._point(corner), *at]), back=True
            )
            return [
                Store(element([*at[::-1], *(ZERO + x for x in taps)]), value) for taps, value in np.ndenumerate(values)
            ]

        self.program.write(at_points.shape[1:], stores, lane=1)
        return Array(self.weights, "float32", element)


def by_filter(shape: Shape) -> Callable[[Place], Element]:
    """A new buffer for the weights' gradient. A filter is one dimension, so that it is transposed in whole vectors."""
    buffer = Buffer((shape[0], math.prod(shape[1:])), "float32", transient=True)
    return lambda place: buffer.at([place[0], ravel(place[1:], dense_strides(shape[1:]))])


def fastest_winograd(
    program: Program, input: Shape, weights: Shape, output: Shape, padding: Sequence[int], dilation: Sequence[int]
) -> Winograd | None:
    """With the best size of patch, if that is clearly faster than the plain convolution."""
    lanes = current_target().lanes
    places = (
        2 * math.prod(output[2:]) + math.prod(input[2:])
    ) / 3  # one of the three products gives the input's gradient
    plain = output[0] * places * math.prod(weights) / lanes / 2
    if plain < _LEAST_CYCLES:
        return None
    sizes = [[count - taps + 1 for count in _POINTS if count > taps] if taps > 1 else [1] for taps in weights[2:]]
    every = (Winograd(program, input, weights, output, padding, dilation, patch) for patch in itertools.product(*sizes))
    best = min((x for x in every if math.prod(x.points) <= _MOST_POINTS), key=lambda x: x.cycles(lanes), default=None)
    return best if best and best.cycles(lanes) < _WORTHWHILE * plain else None
