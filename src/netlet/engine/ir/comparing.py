"""Finds kernels that do the same work on other memory, as a network's repeated blocks do."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from netlet.engine.ir.expressions import Buffer, Constant, Element, Expression, Label
from netlet.engine.ir.indexing import CURSOR, STEP, Atom, Axis, Index, Quotient
from netlet.engine.ir.program import Kernel


class Form(NamedTuple):
    key: Hashable  # all that a scheduled kernel's code depends on, but for the following
    starts: dict[Buffer, int]  # its buffers, each with the constant part of the first offset into it
    labels: list[Label]


def form_of(kernel: Kernel) -> Form:
    axes = [*kernel.axes, *kernel.reduced, *(kernel.loop.axes if kernel.loop else ())]
    numbers: dict[Any, int] = {axis: number for number, axis in enumerate([STEP, CURSOR, *axes])}
    lines: list[Hashable] = []
    starts: dict[Buffer, int] = {}
    labels: list[Label] = []

    def atom_form(atom: Atom) -> Hashable:
        if isinstance(atom, Axis):
            return numbers[atom]
        if isinstance(atom, Quotient):
            return "quotient", index_form(atom.dividend), atom.divisor
        return "lookup", number_of(atom.value), atom.extent

    def index_form(index: Index, start: int = 0) -> Hashable:
        return index.constant - start, *((atom_form(atom), factor) for atom, factor in index.terms.items())

    def details(value: Expression) -> Hashable:
        if isinstance(value, Label):
            labels.append(value)
            return None
        if isinstance(value, Constant):
            return repr(value.value)  # which tells the two zeros apart, and finds NaN equal to itself
        if isinstance(value, Element):
            offset = index_form(value.place[0], starts.setdefault(value.buffer, value.place[0].constant))
            return numbers.setdefault(value.buffer, len(numbers)), bool(value.buffer.slot), offset
        return *map(index_form, value.place), *map(number_of, value.operands)

    def number_of(value: Expression) -> int:
        key = value.key if isinstance(value, Element) else value.number if isinstance(value, Label) else value
        if key not in numbers:
            lines.append((value.operation, value.dtype, details(value)))
            numbers[key] = len(numbers)
        return numbers[key]

    roots = tuple(map(number_of, [*kernel.values, *(store.target for store in kernel.stores)]))
    schedule = kernel.schedule
    streams = tuple((number_of(stream.start), stream.size) for stream in schedule.streams_ahead)
    roles = kernel.lane, kernel.across, schedule.parallel, kernel.span and kernel.span.axis
    nest = len(kernel.axes), len(kernel.reduced), *((axis.extent, schedule.tile.get(axis)) for axis in axes)
    manner = kernel.combine, bool(kernel.term), schedule.padded, schedule.streams, *map(numbers.get, roles)
    return Form((tuple(lines), roots, streams, nest, manner), starts, labels)
