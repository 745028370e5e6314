"""Shortens loops to the results that are read, and sums to the terms that are not known to be zero.

A causal convolution pads both ends and cuts one off again, and many networks use only a sequence's last place. The
gradient of such a cut is mostly zeros.
"""

from collections import defaultdict
from dataclasses import replace

from netlet.engine.ir.expressions import Buffer, Element
from netlet.engine.ir.indexing import Axis, Index
from netlet.engine.ir.program import Kernel, Program, Store
from netlet.engine.targets import Target

Box = list[range]
_WORTHWHILE = 0.95  # the most that may be left of a loop; a round figure


def crop(program: Program, _: Target) -> None:
    written: dict[Buffer, list[Element]] = defaultdict(list)
    for store in (store for kernel in program.kernels for store in kernel.stores):
        written[store.target.buffer].append(store.target)
    read: dict[Buffer, list[Element]] = defaultdict(list)
    smaller: dict[Buffer, tuple[Buffer, Box]] = {}
    kernels = []
    for kernel in reversed(program.kernels):
        if not kernel.loop and not kernel.span:
            kernel = _without_zeros(kernel, written)
            if kernel.defines and (readers := read[kernel.stores[0].target.buffer]):
                kernel = _without_unread(kernel, _box(readers), smaller)
        kernels.append(kernel)
        for load in kernel.loads:
            read[load.buffer].append(load)

    def moved(element: Element) -> Element:
        if element.buffer not in smaller:
            return element
        buffer, box = smaller[element.buffer]
        return buffer.at([index - kept.start for index, kept in zip(element.place, box, strict=True)])

    program.kernels = [kernel.reloaded(moved) for kernel in reversed(kernels)]


def _box(used: list[Element]) -> Box:
    """The part of their buffer that these elements stay within."""
    box = []
    for dimension, size in enumerate(used[0].buffer.shape):
        lows, highs = zip(*(element.place[dimension].bounds() for element in used), strict=True)
        box.append(range(max(min(lows), 0), min(max(highs) + 1, size)))
    return box


def _narrowed(kernel: Kernel, spans: dict[Axis, range]) -> Kernel:
    for axis, kept in spans.items():
        kernel = kernel.sliced(axis, Index(None, kept.start), len(kept))
    return kernel


def _without_unread(kernel: Kernel, box: Box, smaller: dict[Buffer, tuple[Buffer, Box]]) -> Kernel:
    """The first dimension is left whole, as it usually holds the batch, which later passes know by its size."""
    (store,) = kernel.stores
    sizes = store.target.buffer.shape
    box = [
        kept if d and 0 < len(kept) < size * _WORTHWHILE else range(size)
        for d, (kept, size) in enumerate(zip(box, sizes, strict=True))
    ]
    spans = {
        axis: kept
        for index, kept in zip(store.target.place, box, strict=True)
        if (axis := index.plain()) and len(kept) < axis.extent
    }
    if not spans or kernel.lane:
        return kernel
    buffer = replace(store.target.buffer, shape=tuple(map(len, box)))
    smaller[store.target.buffer] = buffer, box
    kernel = _narrowed(kernel, spans)
    (store,) = kernel.stores
    target = buffer.at([index - kept.start for index, kept in zip(store.target.place, box, strict=True)])
    return replace(kernel, stores=(Store(target, store.value),))


def _without_zeros(kernel: Kernel, written: dict[Buffer, list[Element]]) -> Kernel:
    """So an infinity that only meets such zeros does not make the sum NaN, as it would in PyTorch."""
    if not kernel.term or kernel.combine != "sum":
        return kernel
    spans = {}
    for factor in kernel.term.operands if kernel.term.operation == "multiply" else [kernel.term]:
        if isinstance(factor, Element) and not factor.buffer.slot and written[factor.buffer]:
            for index, kept in zip(factor.place, _box(written[factor.buffer]), strict=True):
                if (axis := index.plain()) in kernel.reduced and axis:
                    spans[axis] = range(kept.start, min(kept.stop, axis.extent))
    spans = {axis: kept for axis, kept in spans.items() if 0 < len(kept) < axis.extent * _WORTHWHILE}
    return _narrowed(kernel, spans) if spans else kernel
