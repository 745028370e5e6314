"""Drops kernels that nothing reads, and moves elementwise work into its only reader."""

import math
from collections import Counter, defaultdict

from netlet.engine.ir.expressions import Buffer, Element, Expression, Rewriter
from netlet.engine.ir.indexing import Index
from netlet.engine.ir.program import FAULT, Kernel, Program, by_loop, carried
from netlet.engine.passes import costs
from netlet.engine.targets import Target

# Estimates; see `costs`.
_LARGE = 50_000  # elements
_CHEAP = 6  # instructions
_CHEAP_FROM_NOTHING = 32  # enough for a uniform random number, and too few for a normal one


def inline(program: Program, _: Target) -> None:
    # Backwards, so that a kernel's readers have their final form when its turn comes.
    kept: list[Kernel] = []
    readers: dict[Buffer, set[int]] = defaultdict(set)
    changing = {buffer for kernel in program.kernels for buffer in kernel.written if buffer.slot}
    for_later_turns = set().union(*map(carried, by_loop(program.kernels)))
    for kernel in reversed(_through_copies(program.kernels)):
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
    program.kernels = _remade(kept[::-1], changing)


def _through_copies(kernels: list[Kernel]) -> list[Kernel]:
    """Once a large array has been padded, later kernels read the padded one, so that only that need be stored."""
    writers = Counter(buffer for kernel in kernels for buffer in kernel.written)
    defined = {buffer for kernel in kernels if kernel.defines for buffer in kernel.written}
    copies: dict[Buffer, tuple[Buffer, list[Index]]] = {}

    def load(element: Element) -> Element:
        if element.buffer not in copies:
            return element
        copy, starts = copies[element.buffer]
        return copy.at([index + start for index, start in zip(element.place, starts, strict=True)])

    results = []
    for kernel in (kernel.reloaded(load) for kernel in kernels):
        results.append(kernel)
        target, source = kernel.stores[0].target, kernel.stores[0].value
        if kernel.defines or kernel.loop or not isinstance(source, Element) or source.buffer not in defined:
            continue
        whole = [index.bounds() for index in source.place] == [(0, size - 1) for size in source.buffer.shape]
        starts = [there - here for there, here in zip(target.place, source.place, strict=False)]
        shifted = len(target.place) == len(source.place) and not any(start.terms for start in starts)
        kept = writers[target.buffer] == 1 and not target.buffer.slot
        if whole and shifted and kept and kernel.points == math.prod(source.buffer.shape) > _LARGE:
            copies[source.buffer] = target.buffer, starts
    return results


def _remade(kernels: list[Kernel], changing: set[Buffer]) -> list[Kernel]:
    """A large array is quicker to make again than to store and read, if it comes from nothing, as a dropout mask does,
    or by a few operations from one that is stored anyway.
    """
    readers: dict[Buffer, set[int]] = defaultdict(set)
    for number, kernel in enumerate(kernels):
        for buffer in kernel.read:
            readers[buffer].add(number)
    dropped = set()
    for number, kernel in enumerate(kernels):
        (store, *_), large = kernel.stores, [x.buffer for x in kernel.loads if x.axes.issuperset(kernel.axes)]
        if not kernel.defines or kernel.points < _LARGE or len(large) > 1 or any(len(readers[x]) < 2 for x in large):
            continue
        users = readers[store.target.buffer]
        cheap = costs.instructions([store.value]) <= (_CHEAP if large else _CHEAP_FROM_NOTHING)
        if cheap and all(_fits_inside(kernel, kernels[user], changing) for user in users):
            dropped.add(number)
            for user in users:
                kernels[user] = _absorbed(kernel, kernels[user])
            for buffer in kernel.read:
                readers[buffer] = readers[buffer] - {number} | users
    return [kernel for number, kernel in enumerate(kernels) if number not in dropped]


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
