"""Rough costs in cycles. They only steer choices, so being wrong costs speed and never correctness.

Unless a comment says otherwise, a figure here or in another pass is an estimate that was not measured on its own.
`benchmarks/steps.py` shows their effect together; run it after changing one.
"""

import math
from collections.abc import Iterable

from netlet.engine.ir.expressions import BYTES, Element, Expression, walk
from netlet.engine.ir.indexing import Axis
from netlet.engine.ir.program import Kernel

CACHE = 400_000  # bytes: most of a 512 KB second-level cache, a hardware figure
TRANSPOSE = 3.5  # for each vector
GATHER = 2.0  # for each lane
HORIZONTAL_SUM = 2.0  # for each result
_OPERATIONS = {  # in instructions; the functions' are rough counts from `codegen.mathematics`
    **dict.fromkeys(["constant", "total", "bits"], 0),
    "pair": 2,
    **dict.fromkeys(["divide", "sqrt"], 6),
    **dict.fromkeys(["exp", "expm1"], 15),
    **dict.fromkeys(["log", "log1p", "tanh", "erf", "sin", "cos", "atan"], 26),
}


def instructions(roots: Iterable[Expression]) -> int:
    return sum(_OPERATIONS.get(value.operation, 1) for value in walk(roots))


def term_instructions(kernel: Kernel) -> int:
    """For one term of a reduction, loads aside: a product and its sum are one instruction."""
    assert kernel.term
    loads = sum(isinstance(value, Element) for value in walk([kernel.term]))
    return instructions([kernel.term]) - loads + (kernel.term.operation not in ("multiply", "dot_pairs"))


def vectors(kernel: Kernel, axes: Iterable[Axis], lane: Axis | None, lanes: int) -> int:
    return math.prod(-(-kernel.length(axis) // lanes) if axis is lane else kernel.length(axis) for axis in axes)


def arithmetic(kernel: Kernel, lane: Axis | None, lanes: int) -> float:
    outputs = vectors(kernel, kernel.axes, lane, lanes)
    cycles = outputs * (instructions(store.value for store in kernel.stores) + len(kernel.stores)) / 2
    if kernel.term:
        cycles += outputs * vectors(kernel, kernel.reduced, lane, lanes) * term_instructions(kernel) / 2
    if lane not in kernel.reduced:
        return cycles
    # Sums along the lanes load more for each product, unless windows overlap, and they end with shuffles.
    return cycles * (1.2 if len(kernel.reduced) == 1 else 1) + outputs * HORIZONTAL_SUM


def touched(kernel: Kernel, element: Element) -> int:
    """The bytes that one element of the kernel ranges over."""
    count = math.prod(kernel.length(axis) for axis in kernel.axes + kernel.reduced if axis in element.axes)
    return min(count, math.prod(element.buffer.shape)) * BYTES[element.dtype]


def traffic(kernel: Kernel) -> float:
    return sum(touched(kernel, x) for x in [*kernel.loads, *(store.target for store in kernel.stores)]) / 48
