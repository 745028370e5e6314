"""Has an outer loop's longest product, which leaves the memory idle, fetch what the next turn will use."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from netlet.engine.ir.expressions import BYTES, Buffer
from netlet.engine.ir.indexing import Atom, Index
from netlet.engine.ir.program import Kernel, Program, Stream, by_loop
from netlet.engine.passes import costs
from netlet.engine.targets import Target

_MOST_STREAMS = 4  # each costs an instruction at each term of a tile


def stream(program: Program, _: Target) -> None:
    kernels = []
    for group in by_loop(program.kernels):
        products = [kernel for kernel in group if kernel.loop and kernel.reduced]
        longest = max(products, key=lambda kernel: kernel.schedule.cycles, default=None)
        for kernel in group:
            if kernel is longest:
                streams = sorted(_streams(group), key=lambda found: -found.size)[:_MOST_STREAMS]
                kernel = kernel.with_notes(schedule=replace(kernel.schedule, streams_ahead=tuple(streams)))
            kernels.append(kernel)
    program.kernels = kernels


def _streams(group: Sequence[Kernel]) -> Iterator[Stream]:
    """Of large buffers that each turn uses a short stretch of."""
    loop = group[0].loop
    assert loop
    reaches: dict[tuple[Buffer, Index], list[int]] = defaultdict(list)
    for kernel in group:
        for element in [*kernel.loads, *(store.target for store in kernel.stores)]:
            (offset,) = element.place
            outer: dict[Atom, int] = {axis: offset.terms[axis] for axis in loop.axes if axis in offset.terms}
            if loop.axes[-1] in outer and offset.is_affine():
                reaches[element.buffer, Index(outer)] += (offset - Index(outer)).bounds()
    for (buffer, start), ends in reaches.items():
        step, width = start.terms[loop.axes[-1]], BYTES[buffer.dtype]
        size = min(max(ends) - min(ends) + 1, abs(step))  # less what this turn has used
        dense = max(ends) - min(ends) < 3 * abs(step)
        if dense and size * width <= costs.CACHE < math.prod(buffer.shape) * width:
            first = max(ends) + 1 + step - size if step > 0 else min(ends) + step
            yield Stream(buffer.at([start + first]), size * width)
