"""What must hold of a program after every pass. A breach is a bug in the engine, never in the user's module."""

from collections.abc import Iterator

from netlet.engine.ir.expressions import Buffer, Element, Total, walk
from netlet.engine.ir.indexing import CURSOR, STEP, UNBOUNDED, Quotient
from netlet.engine.ir.program import FAULT, UNSCHEDULED, Kernel, Program, by_loop


def verify(program: Program, stage: str) -> None:
    outer = [group[0].loop for group in by_loop(program.kernels) if group[0].loop]
    if len(set(outer)) < len(outer):
        raise AssertionError(f"after {stage}, the kernels of an outer loop do not follow one another")
    written: set[Buffer] = set()
    for number, kernel in enumerate(program.kernels):
        breaches = list(_breaches(kernel))
        written.update(kernel.written)
        if any(not buffer.slot and buffer not in written for buffer in kernel.read):
            breaches.append("reads a buffer that nothing has written yet")
        if FAULT in kernel.written and any(buffer.slot for buffer in written - {FAULT}):
            breaches.append("checks the data after the step has changed the caller's memory")
        if breaches:
            raise AssertionError(f"after {stage}, kernel {number} {breaches[0]}")


def _breaches(kernel: Kernel) -> Iterator[str]:
    loops = {*kernel.axes, *(kernel.loop.axes if kernel.loop else ()), STEP, CURSOR}
    targets = [store.target for store in kernel.stores]
    values = [store.value for store in kernel.stores]
    if any(x.axes - loops for x in targets + values) or (kernel.term and kernel.term.axes - {*loops, *kernel.reduced}):
        yield "uses an axis outside its loop"
    if {kernel.lane, kernel.schedule.parallel, *kernel.schedule.tile} - {None, *kernel.axes, *kernel.reduced}:
        yield "is scheduled along an axis that it does not have"
    if not kernel.term and (kernel.reduced or any(isinstance(value, Total) for value in walk(values))):
        yield "has a reduction without a term"
    if not kernel.ordered and any(set(kernel.axes) - target.axes for target in targets):
        yield "stores to one place from several points, in no fixed order"
    if any(store.value.dtype != store.target.dtype for store in kernel.stores):
        yield "stores a value of another type than its buffer's"
    if any(len({x.dtype for x in value.operands[value.operation == "where" :]}) > 1 for value in walk(kernel.values)):
        yield "mixes types in one operation"
    if not all(_inside(element, flat=kernel.schedule is not UNSCHEDULED) for element in targets + kernel.loads):
        yield "reaches outside a buffer"


def _inside(element: Element, *, flat: bool) -> bool:
    """The bounds of an index with a division are too loose to judge it by."""
    shape = (element.buffer.size,) if flat else element.buffer.shape
    return len(element.place) == len(shape) and all(
        index.bounds()[0] >= 0 and (index.bounds()[1] < size or size >= UNBOUNDED)
        for index, size in zip(element.place, shape, strict=True)
        if not any(isinstance(atom, Quotient) for atom in index.terms)
    )
