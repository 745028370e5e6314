"""Triangular systems, as in the density of a multivariate normal, by substitution: one unknown after another."""

from collections.abc import Sequence
from typing import Any

from netlet.engine.ir.expressions import Expression
from netlet.engine.ir.indexing import ZERO, Place
from netlet.engine.ir.program import Array, Program, Shape
from netlet.engine.rules.registry import Call, rule
from netlet.errors import NotCompilable

_MOST_UNKNOWNS = 64  # each has kernels of its own, so compiling grows with them; a round limit


def _swapped(items: Sequence[Any]) -> tuple[Any, ...]:
    return (*items[:-2], items[-1], items[-2])


def _transposed(x: Array) -> Array:
    return Array(_swapped(x.shape), x.dtype, lambda place: x.at(_swapped(place)))


def _solved(program: Program, shape: Shape, matrix: Array, right: Array, upper: bool, unit: bool) -> Array:
    """`x` of this shape, such that `matrix @ x == right`."""
    size = shape[-2]
    if size > _MOST_UNKNOWNS:
        raise NotCompilable(f"triangular systems are covered for up to {_MOST_UNKNOWNS} unknowns, and here are {size}")
    result = program.copy(Array(shape, right.dtype, right.broadcast))
    row_shape = (*shape[:-2], 1, shape[-1])

    def solve(row: int, first_known: int, known: int) -> None:
        def in_row(at: Place) -> Place:
            return [*at[:-2], ZERO + row, at[-1]]

        def term(at: Place, turn: Place) -> Expression:
            other = turn[0] + first_known
            return matrix.broadcast([*at[:-2], ZERO + row, other]) * result.at([*at[:-2], other, at[-1]])

        def value(at: Place) -> Expression:
            rest = right.broadcast(in_row(at)) - total.at(at)
            return rest if unit else rest / matrix.broadcast([*at[:-2], ZERO + row, ZERO + row])

        total = program.reduce(row_shape, [known], term)
        program.put(result, program.compute(row_shape, value, materialize=True), in_row)

    for known in range(size):
        solve(size - 1 - known, size - known, known) if upper else solve(known, 0, known)
    return Array.of(result)


@rule("linalg_solve_triangular")
def _solve(
    call: Call, matrix: Array, right: Array, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    if left:
        return _solved(call.program, call.shape, matrix, right, upper, unitriangular)
    flipped = _swapped(call.shape), _transposed(matrix), _transposed(right)
    return _transposed(_solved(call.program, *flipped, not upper, unitriangular))


@rule("triangular_solve")
def _solve_as_of_old(
    call: Call, right: Array, matrix: Array, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> list[Array]:
    used = _transposed(matrix) if transpose else matrix
    solution = _solved(call.program, call.shape, used, right, upper != transpose, unitriangular)
    return [solution, Array((*call.shape[:-2], *matrix.shape[-2:]), matrix.dtype, matrix.broadcast)]
