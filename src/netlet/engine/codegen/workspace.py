"""Places the buffers in the workspace. Those that are never in use at once share memory, which then stays in cache."""

import math
from collections import defaultdict
from collections.abc import Sequence

from netlet.engine.ir.expressions import BYTES, Buffer
from netlet.engine.ir.indexing import Axis
from netlet.engine.ir.program import Kernel, by_loop, carried

HEADER = 128  # bytes at the start, for each thread, that tell a kernel its turn and where its arguments are
_ROOM = 192  # bytes after each buffer: a last vector of up to 128 may run into them, and 64 go to rounding
_LEAST_SHARED = 4_096  # bytes. Smaller buffers together take little room; not measured.
_MOST_WASTE = 2  # a buffer may take a place up to this many times its size; not measured


def place_buffers(kernels: Sequence[Kernel]) -> tuple[dict[Buffer, int], dict[Buffer, int], int]:
    """In bytes: each buffer's offset, the distance between the copies of those that each thread has, and the whole."""
    spacings: dict[Buffer, int] = {}
    ends = _last_uses(kernels)
    offsets: dict[Buffer, int] = {}
    taken: dict[int, list[tuple[int, int]]] = defaultdict(list)  # offsets and sizes, by the last kernel to use them
    free: list[tuple[int, int]] = []
    number, size = 0, HEADER * max((kernel.schedule.loop_threads for kernel in kernels), default=1)
    for group in by_loop(kernels):
        free_throughout = list(free)
        for kernel in group:
            for buffer in (x for x in [*kernel.read, *kernel.written] if not x.slot and x not in offsets):
                needed = ((buffer.size - 1) * BYTES[buffer.dtype] + _ROOM) // 64 * 64
                if kernel.schedule.loop_threads > 1 and buffer in kernel.written and not _outer_axes(kernel, buffer):
                    spacings[buffer], needed = needed, needed * kernel.schedule.loop_threads
                shared = buffer in ends and needed >= _LEAST_SHARED
                outlives_turn = shared and ends[buffer][1]
                fitting = (x for x in reversed(free) if needed <= x[1] <= _MOST_WASTE * needed)
                if spot := shared and next((x for x in fitting if not outlives_turn or x in free_throughout), None):
                    free.remove(spot)
                    free_throughout = [other for other in free_throughout if other != spot]
                else:
                    spot, size = (size, needed), size + needed
                offsets[buffer] = spot[0]
                if shared:
                    taken[ends[buffer][0]].append(spot)
            free += taken.pop(number, ())
            number += 1
    return offsets, spacings, size


def _last_uses(kernels: Sequence[Kernel]) -> dict[Buffer, tuple[int, bool]]:
    """Of each buffer that may share memory: the last kernel that needs it, and whether it outlives a loop's turn."""
    users: dict[Buffer, list[int]] = defaultdict(list)
    for number, kernel in enumerate(kernels):
        for buffer in kernel.read | kernel.written:
            users[buffer].append(number)
    loop_ends = {kernel.loop: number for number, kernel in enumerate(kernels) if kernel.loop}
    for_later_turns = set().union(*map(carried, by_loop(kernels)))
    ends = {}
    for buffer, numbers in users.items():
        first, last = kernels[numbers[0]], kernels[numbers[-1]]
        # A result that is skipped in some steps must outlast those.
        if not buffer.slot and _starts_anew(first, buffer) and len({kernels[n].runs_for for n in numbers}) == 1:
            outlives = first.loop is not last.loop or buffer in for_later_turns or bool(_outer_axes(first, buffer))
            outlives |= last.schedule.loop_threads > 1  # threads are at different kernels of their turns
            ends[buffer] = loop_ends[last.loop] if last.loop and outlives else numbers[-1], outlives
    return ends


def _outer_axes(kernel: Kernel, buffer: Buffer) -> set[Axis]:
    """Those of the kernel's outer loop that move its stores to the buffer."""
    moving = {axis for store in kernel.stores if store.target.buffer is buffer for axis in store.target.axes}
    return moving.intersection(kernel.loop.axes if kernel.loop else ())


def _starts_anew(first: Kernel, buffer: Buffer) -> bool:
    """Whether nothing relies on the buffer's zeros, or on what the last step left there."""
    if buffer.transient:
        return True
    fills = math.prod(axis.extent for axis in [*first.axes, *_outer_axes(first, buffer)]) == math.prod(buffer.shape)
    return fills and not first.ordered and buffer not in first.read
