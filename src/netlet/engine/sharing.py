"""Chooses which kernels threads share, and along which loop.

Memory that one core wrote is slow for another to read, and slower still to write again. So each kernel is cut, where
it can be, as the kernels that wrote its inputs were.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from netlet.engine import costs
from netlet.engine.expressions import Buffer, Element
from netlet.engine.indexing import Axis
from netlet.engine.tiling import Schedule

_CYCLES_FOR_A_THREAD = 4_000  # a smaller share costs more to hand over than to do
_CYCLES_FOR_A_BYTE = 0.2  # that passes between cores


def share(schedules: Sequence[Schedule], threads: int) -> list[Schedule]:
    # Of each buffer: the stretch of memory that is cut into the threads' parts. A weight is updated row by row.
    cuts: dict[Buffer, int] = {
        buffer: math.prod(buffer.shape) for one in schedules for buffer in one.kernel.written if buffer.slot
    }
    shared = []
    for one in schedules:
        most = min(int(one.cycles / _CYCLES_FOR_A_THREAD), threads)
        if most > 1 and one.separate:
            axis = min(one.separate, key=lambda axis: _cycles(one, axis, most, cuts))
            one = replace(one, shared=axis, threads=min(most, one.turns[axis]))
        cuts.update({store.target.buffer: _stretch(store.target, one.shared) for store in one.kernel.stores})
        shared.append(one)
    return shared


def _stretch(element: Element, axis: Axis | None) -> int:
    return abs(element.place[0].slope(axis) or 0) * axis.extent if axis else 0


def _cycles(one: Schedule, axis: Axis, threads: int, cuts: dict[Buffer, int]) -> float:
    crossing = 0.0
    for element in [*one.kernel.loads, *(store.target for store in one.kernel.stores)]:
        stretch, cut = _stretch(element, axis), cuts.get(element.buffer)
        if cut is None:  # fresh memory: only short parts cost, whose neighbours belong to another core
            fraction = 0.25 * (0 < stretch < 256)
        else:
            fraction = 0 if 0.75 * cut < stretch < 1.3 * cut else 0.5 if stretch else 1
        crossing += costs.touched(one.kernel, element) * fraction * (2 if element.buffer.slot else 1)
    longest = math.ceil(one.turns[axis] / threads) / one.turns[axis]
    return one.cycles * longest + crossing * _CYCLES_FOR_A_BYTE / threads
