"""Muon's Newton-Schulz iteration. It rounds to bfloat16 wherever PyTorch does, so that the two stay close."""

from collections.abc import Sequence

from netlet.engine.ir.expressions import Expression, apply, maximum
from netlet.engine.ir.program import Array, Program


def _rounded(value: Expression) -> Expression:
    """To the nearest bfloat16, with ties to even."""
    bits = value.bits("int32")
    return ((bits + ((bits >> 16) & 1) + 0x7FFF) & -0x10000).bits("float32")


def _transposed(matrix: Array) -> Array:
    return Array(matrix.shape[::-1], matrix.dtype, lambda place: matrix.at(place[::-1]))


def _added_product(program: Program, base: Array | None, kept: float, left: Array, right: Array, share: float) -> Array:
    """`kept * base + share * left @ right`."""
    shape = left.shape[0], right.shape[1]
    product = program.reduce(shape, left.shape[1:], lambda at, k: left.at([at[0], *k]) * right.at([*k, at[1]]))
    return program.compute(shape, lambda at: _rounded(product.at(at) * share + (base.at(at) * kept if base else 0)))


def orthogonalized(program: Program, matrix: Array, steps: int, factors: Sequence[float], eps: Expression) -> Array:
    if matrix.shape[0] > matrix.shape[1]:
        return _transposed(orthogonalized(program, _transposed(matrix), steps, factors, eps))
    start = program.compute(matrix.shape, lambda at: _rounded(matrix.at(at)))
    squares = program.reduce((), start.shape, lambda _, at: start.at(at) * start.at(at))
    norm = program.compute((), lambda _: _rounded(maximum(apply("sqrt", squares.at(())), eps)))
    result = program.compute(start.shape, lambda at: _rounded(start.at(at) / norm.at(())))
    linear, cubic, quintic = factors
    for _ in range(steps):
        gram = _added_product(program, None, 0, result, _transposed(result), 1)
        change = _added_product(program, gram, cubic, gram, gram, quintic)
        result = _added_product(program, result, linear, change, result, 1)
    return result
