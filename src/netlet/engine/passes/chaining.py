"""Takes a few rows at a time through a chain of kernels, so that what passes between them stays in cache.

Attention is the chief case: one head's scores, their softmax and its product with the values make one turn of an outer
loop. No sum is divided, so the results stay the same to the bit.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from netlet.engine.ir.expressions import Buffer, Element
from netlet.engine.ir.indexing import Axis, Index
from netlet.engine.ir.program import Kernel, OuterLoop, Program, Store
from netlet.engine.passes import costs
from netlet.engine.targets import Target

# Estimates; see `costs`.
_REACH = 5  # kernels, within which a second use of a buffer counts as a link
_LINKING_SHARE = 0.3  # of a kernel's largest buffer
_TURN = 1.5 * costs.CACHE  # bytes that a kernel may touch in a turn


def chain(program: Program, target: Target) -> None:
    kernels, start, done = program.kernels, 0, []
    users = Counter(buffer for kernel in kernels for buffer in kernel.read | kernel.written)
    while start < len(kernels):
        run = _linked(kernels, start)
        cut = max(_cuts(run, {}, target.lanes), key=lambda cut: len(cut.axes), default=None)
        if cut and len(cut.axes) > 1:
            done += [*cut.aside, *_looped(cut, users, target.lanes)]
            start += len(cut.aside) + len(cut.axes)
        else:
            done.append(kernels[start])
            start += 1
    program.kernels = done


def _elements(kernel: Kernel) -> list[Element]:
    return [*kernel.loads, *(store.target for store in kernel.stores)]


def _linked(kernels: Sequence[Kernel], start: int) -> Sequence[Kernel]:
    """The kernels from `start` on, as far as they are tied together by buffers that are too large for the cache."""
    end = at = start
    while at <= end:
        sizes = {element.buffer: costs.touched(kernels[at], element) for element in _elements(kernels[at])}
        least = max(_TURN, _LINKING_SHARE * max(sizes.values()))
        large = {buffer for buffer, size in sizes.items() if size > least and not buffer.slot}
        near = range(end + 1, min(at + _REACH + 1, len(kernels)))
        end = max((later for later in near if not large.isdisjoint(kernels[later].read)), default=end)
        at += 1
    return kernels[start : end + 1] if end > start else []


Shapes = dict[Buffer, tuple[int, ...]]
"""Of the part of a buffer that one turn uses, where that is not the whole."""


@dataclass
class _Cut:
    """A way to cut kernels into turns, each of which reads only what the same turn has written."""

    axes: dict[Kernel, Axis]
    dimensions: dict[Buffer, int]
    aside: list[Kernel]  # that have nothing to do with the others, and can run before them
    most_turns: int = 0


def _leading(element: Element, dimension: int, kernel: Kernel, shapes: Shapes) -> Axis | None:
    """The axis whose every step takes the element to the next equal part of this dimension."""
    index, size = element.place[dimension], shapes.get(element.buffer, element.buffer.shape)[dimension]
    own = Index({x: step for x, step in index.terms.items() if x in kernel.axes + kernel.reduced}, index.constant)
    for axis in kernel.axes if index.is_affine() else ():
        step = own.terms.get(axis, 0)
        low, high = (own - Index({axis: step})).bounds()
        if step * axis.extent == size and low >= 0 and high < step:
            return axis
    return None


def _cuts(run: Sequence[Kernel], shapes: Shapes, lanes: int) -> Iterator[_Cut]:
    """For each axis of the first kernel, the outermost in memory first: a cut of as many kernels as will follow it."""
    for first in sorted(run[0].axes, key=lambda axis: axis is run[0].lane) if run else ():
        cut, read, written = _Cut({}, {}, []), set[Buffer](), set[Buffer]()
        for kernel in run:
            if kernel.loop or not read.union(written).isdisjoint(kernel.written):
                break
            known = [x for x in kernel.loads if x.buffer in written] or [
                x for x in kernel.loads if x.buffer in cut.dimensions
            ][:1]
            found = {
                _leading(x, cut.dimensions[x.buffer], kernel, shapes) if x.buffer in cut.dimensions else None
                for x in known
            }
            axis = first if kernel is run[0] else found.pop() if len(found) == 1 else None
            turns = math.gcd(cut.most_turns, _most_turns(kernel, axis, lanes)) if axis else 1
            if not axis or turns == 1:
                if kernel is run[0] or not written.isdisjoint(kernel.read) or any(x.slot for x in kernel.written):
                    break
                cut.aside.append(kernel)
                continue
            cut.axes[kernel], cut.most_turns = axis, turns
            read.update(kernel.read)
            written.update(kernel.written)
            for element in _elements(kernel):
                for dimension in range(len(element.place)):
                    if _leading(element, dimension, kernel, shapes) is axis:
                        cut.dimensions.setdefault(element.buffer, dimension)
        yield cut


def _most_turns(kernel: Kernel, axis: Axis, lanes: int) -> int:
    if kernel.ordered or kernel.span or any(buffer.slot for buffer in kernel.written):
        return 1
    if any(len(kernel.written) < len(kernel.stores) or buffer in kernel.read for buffer in kernel.written):
        return 1
    if sum(costs.touched(kernel, load) for load in kernel.loads if axis not in load.axes) > costs.CACHE:
        return 1  # each turn would fetch all these weights anew
    unit = 4 * lanes if axis is kernel.lane else lanes if axis is kernel.across else 1  # enough for a tile
    return axis.extent // unit if axis.extent % unit == 0 else 1


def _looped(cut: _Cut, users: Counter[Buffer], lanes: int) -> list[Kernel]:
    """Cut again, as into rows and then heads, until a turn fits the cache."""
    shapes: Shapes = {}
    outer: list[Axis] = []
    finer: _Cut | None = cut
    while finer:
        excess = max(sum(costs.touched(x, y) for y in _elements(x)) for x in finer.axes) / _TURN
        enough = [count for count in range(2, finer.most_turns) if finer.most_turns % count == 0 and count >= excess]
        outer.append(turn := Axis(min(enough, default=finer.most_turns)))
        sizes = {kernel: axis.extent // turn.extent for kernel, axis in finer.axes.items()}
        kernels = [x.sliced(axis, Index.of(turn) * sizes[x], sizes[x]) for x, axis in finer.axes.items()]
        for buffer, dimension in finer.dimensions.items():
            shape = shapes.get(buffer, buffer.shape)
            shapes[buffer] = (*shape[:dimension], shape[dimension] // turn.extent, *shape[dimension + 1 :])
        cuts = _cuts(kernels, shapes, lanes) if excess > turn.extent else ()
        finer = next((each for each in cuts if len(each.axes) == len(kernels)), None)
    loop, inside = (
        OuterLoop(tuple(outer), math.prod(x.extent for x in outer)),
        Counter(x for kernel in kernels for x in kernel.read | kernel.written),
    )
    passing = {x: replace(x, shape=shapes[x]) for kernel in kernels for x in kernel.written if inside[x] == users[x]}
    return [_in_one_place(kernel, passing, outer).with_notes(loop=loop) for kernel in kernels]


def _in_one_place(kernel: Kernel, smaller: dict[Buffer, Buffer], outer: Sequence[Axis]) -> Kernel:
    """Every turn uses the same memory for what nothing after the loop reads."""

    def moved(element: Element) -> Element:
        if element.buffer not in smaller:
            return element
        place = [
            Index({x: step for x, step in index.terms.items() if x not in outer}, index.constant)
            for index in element.place
        ]
        return smaller[element.buffer].at(place)

    kernel = kernel.reloaded(moved)
    return replace(kernel, stores=tuple(Store(moved(store.target), store.value) for store in kernel.stores))
