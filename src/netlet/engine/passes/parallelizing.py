"""Chooses which kernels threads share, and along which loop.

Memory that one core wrote is slow for another to read, and slower still to write again. So each kernel is cut, where
it can be, as the kernels that wrote its inputs were.
"""

import math
from dataclasses import replace

from netlet.engine.ir.expressions import Buffer, Element
from netlet.engine.ir.indexing import Axis
from netlet.engine.ir.program import Kernel, Program, by_loop
from netlet.engine.passes import costs
from netlet.engine.targets import Target

# All are estimates, not measured on their own; see `costs`.
_CYCLES_FOR_A_THREAD = 4_000  # a smaller share costs more to hand over than to do
_CYCLES_FOR_A_BYTE = 0.2  # that passes between cores
_SHARING_KERNELS = 1.5  # how much longer a turn takes when its arrays pass between cores


def parallelize(program: Program, target: Target) -> None:
    # Of each buffer: the stretch of memory that is cut into the threads' parts. A weight is updated row by row.
    cuts = {buffer: math.prod(buffer.shape) for kernel in program.kernels for buffer in kernel.written if buffer.slot}
    for number, kernel in enumerate(program.kernels):
        schedule = kernel.schedule
        most = min(int(schedule.cycles / _CYCLES_FOR_A_THREAD), target.threads)
        if most > 1 and schedule.independent:
            axis = min(schedule.independent, key=lambda axis: _cycles(kernel, axis, most, cuts))
            schedule = replace(schedule, parallel=axis, threads=min(most, schedule.independent[axis]))
            program.kernels[number] = kernel.with_notes(schedule=schedule)
        cuts.update({store.target.buffer: _stretch(store.target, schedule.parallel) for store in kernel.stores})
    program.kernels = [kernel for group in by_loop(program.kernels) for kernel in _by_turns(group, target.threads)]


def _by_turns(group: list[Kernel], threads: int) -> list[Kernel]:
    """Threads that take whole turns of an outer loop hand nothing over, but there may be too few turns for them."""
    stretches = group[0].loop.stretches if group[0].loop else 1
    cycles, threads = sum(kernel.schedule.cycles for kernel in group), min(threads, stretches)
    by_kernels = sum(kernel.schedule.cycles / kernel.schedule.threads for kernel in group) * _SHARING_KERNELS
    if threads == 1 or cycles * math.ceil(stretches / threads) / stretches > by_kernels:
        return group
    return [x.with_notes(schedule=replace(x.schedule, parallel=None, threads=1, loop_threads=threads)) for x in group]


def _stretch(element: Element, axis: Axis | None) -> int:
    return abs(element.place[0].slope(axis) or 0) * axis.extent if axis else 0


def _cycles(kernel: Kernel, axis: Axis, threads: int, cuts: dict[Buffer, int]) -> float:
    crossing = 0.0
    for element in [*kernel.loads, *(store.target for store in kernel.stores)]:
        stretch, cut = _stretch(element, axis), cuts.get(element.buffer)
        if cut is None:  # fresh memory: only short parts cost, whose neighbours belong to another core
            fraction = 0.25 * (0 < stretch < 256)
        else:
            fraction = 0 if 0.75 * cut < stretch < 1.3 * cut else 0.5 if stretch else 1
        crossing += costs.touched(kernel, element) * fraction * (2 if element.buffer.slot else 1)
    tiles = kernel.schedule.independent[axis]
    longest = math.ceil(tiles / threads) / tiles
    return kernel.schedule.cycles * longest + crossing * _CYCLES_FOR_A_BYTE / threads
