"""Drops kernels that nothing reads, and moves elementwise work into its only reader."""

import math
from collections import defaultdict

from netlet.engine.ir.expressions import Buffer, Element, Expression, Rewriter
from netlet.engine.ir.program import FAULT, Kernel, Program, by_loop, carried
from netlet.engine.targets import Target


def inline(program: Program, _: Target) -> None:
    # Backwards, so that a kernel's readers have their final form when its turn comes.
    kept: list[Kernel] = []
    readers: dict[Buffer, set[int]] = defaultdict(set)
    changing = {buffer for kernel in program.kernels for buffer in kernel.written if buffer.slot}
    for_later_turns = set().union(*map(carried, by_loop(program.kernels)))
    for kernel in reversed(program.kernels):
        if not any(buffer.slot or readers[buffer] or buffer in for_later_turns for buffer in kernel.written):
            continue
        home = len(kept)
        users = readers[kernel.stores[0].target.buffer]
        if len(users) == 1 and _fits_inside(kernel, kept[min(users)], changing):
            home = min(users)
            kept[home] = _absorbed(kernel, kept[home])
        else:
            kept.append(kernel)
        for buffer in kernel.read:
            readers[buffer].add(home)
    program.kernels = kept[::-1]


def _fits_inside(kernel: Kernel, reader: Kernel, changing: set[Buffer]) -> bool:
    if not kernel.defines or kernel.materialize or kernel.term or kernel.loop or reader.loop:
        return False
    if not changing.isdisjoint(kernel.read) and (reader.ordered or not (changing - {FAULT}).isdisjoint(reader.written)):
        return False  # the weights that it reads may have been updated by then
    buffer = kernel.stores[0].target.buffer
    reads = sum(load.buffer is buffer for load in reader.loads)
    return reads * reader.points <= math.prod(buffer.shape)  # nothing is computed twice


def _absorbed(kernel: Kernel, reader: Kernel) -> Kernel:
    (store,) = kernel.stores

    def load(element: Element) -> Expression:
        if element.buffer is not store.target.buffer:
            return element
        pairs = zip(store.target.place, element.place, strict=True)
        return Rewriter({axis: index for own, index in pairs if (axis := own.plain())}).value(store.value)

    return reader.rewritten(Rewriter(load=load))
