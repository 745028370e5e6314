"""Chooses the axis that fills each kernel's vector lanes, lays out the buffers to suit, and fuses kernels.

The thresholds and factors in this file are estimates, not measured one by one; see `costs`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from netlet.engine.ir.expressions import BYTES, Buffer, Element, Expression, Rewriter, elements
from netlet.engine.ir.indexing import UNBOUNDED, Axis, Index, Lookup
from netlet.engine.ir.program import FAULT, Kernel, OuterLoop, Program, Store, by_loop, carried, loops
from netlet.engine.passes import costs
from netlet.engine.passes.blocking import in_blocks, in_stages
from netlet.engine.targets import Target

_FULL_ENOUGH = 0.7  # the share of the lanes that an axis must fill to be preferred


def plan(program: Program, target: Target) -> None:
    """With the batch in the lanes, narrow layers waste nothing; with features there, small batches waste nothing."""
    if program.channels_last:
        layouts = ["channels"]
    elif program.rows % target.lanes == 0 and all(kernel.lane in (None, kernel.batch) for kernel in program.kernels):
        layouts = ["batch"]
    else:
        layouts = ["features"] if program.rows == 1 else ["batch", "features"]
    best = min((_Planner(program.kernels, target.lanes, layout) for layout in layouts), key=lambda made: made.cycles)
    program.kernels = best.finished()
    for buffer in program.buffers():
        buffer.strides = best.strides[buffer]


def _lay_out(buffer: Buffer, inner: int | None, padding: int) -> tuple[int, ...]:
    """Strides with dimension `inner` last and rounded up to `padding`, so that whole vectors fit."""
    order = sorted(range(len(buffer.shape)), key=lambda dimension: dimension == inner)
    strides, stride = [0] * len(order), 1
    for dimension in reversed(order):
        strides[dimension] = stride
        stride = -(-stride * buffer.shape[dimension] // padding) * padding
        if (
            padding > 1 and stride * BYTES[buffer.dtype] % 512 == 0
        ):  # or all rows would fall in a few sets of the cache, whose lines have 64 bytes
            stride += 64 // BYTES[buffer.dtype]
    return tuple(strides)


def _dimension_of(element: Element, lane: Axis | None) -> int | None:
    """The one dimension in which `lane` walks element by element, if there is one."""
    dimension, step = _walk_of(element, lane) or (None, 1)
    return dimension if step == 1 else None


def _walk_of(element: Element, lane: Axis | None) -> tuple[int, int] | None:
    """The one dimension that `lane` walks, and its step. A step above one must undo a reshape, as of flattened maps."""
    moved = [(dimension, step) for dimension, x in enumerate(element.place) if lane and (step := x.slope(lane)) != 0]
    if len(moved) != 1 or (step := moved[0][1]) is None or step < 1:
        return None
    dimension = moved[0][0]
    if step > 1 and (element.buffer.shape[dimension] % step or not (element.place[dimension] // step).is_affine()):
        return None
    return dimension, step


def _split(shape: Sequence[int], dimension: int, step: int) -> tuple[int, ...]:
    return *shape[:dimension], shape[dimension] // step, step, *shape[dimension + 1 :]


class _Planner:
    def __init__(self, kernels: Sequence[Kernel], lanes: int, layout: str) -> None:
        self.lanes, self.layout = lanes, layout
        self.kernels: list[Kernel] = []
        self.needs: list[set[int]] = []  # of each kernel: those that must run before it
        self.writers: dict[Buffer, list[int]] = defaultdict(list)
        self.readers: dict[Buffer, list[int]] = defaultdict(list)
        self.strides: dict[Buffer, tuple[int, ...]] = {}
        self.copies: dict[tuple[Buffer, int, int], Buffer] = {}
        self.cycles = 0.0
        self.ends: dict[OuterLoop, int] = {}  # the last kernel of each
        for group in by_loop(kernels):
            self.changing = {buffer for kernel in group if kernel.loop for buffer in kernel.written}
            for kernel in group:
                self._add(kernel)

    def _add(self, kernel: Kernel) -> None:
        self.strides.update({buffer: buffer.strides for buffer in [*kernel.read, *kernel.written] if buffer.slot})
        preferred = self._preferred(kernel)
        cycles, lane = min(
            ((self._cost(kernel, x, preferred), x) for x in self._lanes(kernel)), key=lambda pair: pair[0]
        )
        if not self._fuse(kernel, cycles):
            self.cycles += cycles * kernel.turns
            first, *rest = in_stages(kernel.with_notes(lane=lane), self.lanes)
            for part in in_blocks(self._settle(first), self.lanes, self.strides):
                self._append(part)
            for stage in rest:
                self._add(stage)

    def _preferred(self, kernel: Kernel) -> Axis | None:
        """The axis along which the kernel's readers will likely want its results."""
        last, batch = kernel.axes[-1:], [axis for axis in kernel.axes if axis is kernel.batch]
        if batch and self.layout == "batch":
            return kernel.batch
        if batch and self.layout == "channels":
            choices = [*kernel.axes[kernel.axes.index(batch[0]) + 1 :][:1], *batch, *last]
        else:
            choices = [*self._followed(kernel), *last, *kernel.axes]
        fills = {axis: axis.extent / costs.vectors(kernel, [axis], axis, self.lanes) / self.lanes for axis in choices}
        return max(fills, key=lambda axis: min(fills[axis], _FULL_ENOUGH), default=None)

    def _followed(self, kernel: Kernel) -> list[Axis]:
        """The axis along which the largest of the results that it reads is laid out, if there is one."""
        loads = [
            x for x in kernel.loads if not x.buffer.slot and x.buffer in self.strides and x.axes.issuperset(kernel.axes)
        ]
        largest = max(loads, key=lambda load: math.prod(load.buffer.shape), default=None)
        return [axis for axis in kernel.axes if largest and self._slope(largest, axis) == 1]

    def _lanes(self, kernel: Kernel) -> list[Axis | None]:
        if kernel.lane:
            return [kernel.lane]
        barred = {kernel.span.axis, *kernel.span.start.axes, *kernel.span.stop.axes} if kernel.span else set()
        allowed = [axis for axis in reversed(kernel.axes + kernel.reduced) if axis not in barred]
        if kernel.ordered:  # the lanes must go to different places
            allowed = [axis for axis in allowed if all(self._separates(store.target, axis) for store in kernel.stores)]
        return [*allowed, None]

    @staticmethod
    def _separates(target: Element, axis: Axis) -> bool:
        slopes = [index.slope(axis) for index in target.place]
        return None not in slopes and any(slopes)

    def _slope(self, element: Element, lane: Axis | None) -> int | None:
        return element.slope(lane, self.strides[element.buffer]) if lane else 0

    def _scattered(self, kernel: Kernel, element: Element, lane: Axis | None) -> float:
        """The cost of moving `element` lane by lane."""
        in_term = kernel.term and element.key in {load.key for load in elements([kernel.term])}
        axes = kernel.axes + (kernel.reduced if in_term else ())
        return math.prod(kernel.length(axis) for axis in axes) * costs.GATHER

    def _copy_cost(self, kernel: Kernel, load: Element, lane: Axis | None) -> float:
        """The cost of a copy that `lane` could read as whole vectors."""
        buffer, walk = load.buffer, _walk_of(load, lane)
        if not walk or buffer in kernel.written or buffer in self.changing or UNBOUNDED in buffer.shape:
            return math.inf
        if (buffer, *walk) in self.copies:
            return 0
        dimension, step = walk
        narrow = [n for d, n in enumerate(buffer.shape) if d != dimension and self.strides[buffer][d] == 1]
        narrow += [buffer.shape[dimension] // step, step if self.strides[buffer][dimension] == 1 else 1]
        waste = math.prod(math.sqrt(-(-n // self.lanes) * self.lanes / n) for n in narrow if n > 1)
        # A weight's copy is made anew at every step, and from further away than an activation's.
        return math.prod(buffer.shape) * waste / self.lanes * costs.TRANSPOSE * (2 if buffer.slot else 1) / kernel.turns

    def _cost(self, kernel: Kernel, lane: Axis | None, preferred: Axis | None) -> float:
        cycles, moved = costs.arithmetic(kernel, lane, self.lanes), defaultdict(list)
        for load in kernel.loads:
            if load.buffer in self.strides and self._slope(load, lane) not in (0, 1):
                moved[load.buffer, _walk_of(load, lane)].append(load)
        for loads in moved.values():  # which one copy would serve
            cycles += min(self._scattered(kernel, loads[0], lane) * len(loads), self._copy_cost(kernel, loads[0], lane))
        if lane in kernel.reduced:
            return cycles
        points = math.prod(kernel.length(axis) for axis in kernel.axes)
        for target in (store.target for store in kernel.stores):
            fresh = target.buffer not in self.strides
            if lane and (_dimension_of(target, lane) is None if fresh else self._slope(target, lane) != 1):
                cycles += points * costs.GATHER
            elif fresh and lane is not preferred and lane:  # its readers will likely want a copy
                cycles += points / self.lanes * costs.TRANSPOSE * 1.2
        return cycles

    def _settle(self, kernel: Kernel) -> Kernel:
        """Lay out what the kernel writes, and give it transposed copies of what it cannot read as vectors."""
        along_lanes = kernel.lane in kernel.axes
        inner = kernel.lane if along_lanes else self._preferred(kernel)
        for target in (store.target for store in kernel.stores if store.target.buffer not in self.strides):
            padded = along_lanes or (inner is not None and inner is kernel.batch)
            self.strides[target.buffer] = _lay_out(
                target.buffer, _dimension_of(target, inner), self.lanes if padded else 1
            )

        def load(element: Element) -> Expression:
            if element.buffer not in self.strides:
                self.strides[element.buffer] = _lay_out(element.buffer, None, 1)
            walk = _walk_of(element, kernel.lane)
            if not walk or self._slope(element, kernel.lane) == 1:
                return element
            reads = sum(other.buffer is element.buffer for other in kernel.loads)
            if self._copy_cost(kernel, element, kernel.lane) > self._scattered(kernel, element, kernel.lane) * reads:
                return element
            (dimension, step), place = walk, list(element.place)
            place[dimension : dimension + 1] = place[dimension] // step, place[dimension] % step
            return self._copy(element.buffer, *walk).at(place)

        return kernel.reloaded(load)

    def _copy(self, buffer: Buffer, dimension: int, step: int) -> Buffer:
        if (buffer, dimension, step) not in self.copies:
            copy = self.copies[buffer, dimension, step] = Buffer(_split(buffer.shape, dimension, step), buffer.dtype)
            self.strides[copy] = _lay_out(copy, dimension, self.lanes)
            axes, place = loops(copy.shape)
            source = buffer.at(
                [*place[:dimension], place[dimension] * step + place[dimension + 1], *place[dimension + 2 :]]
            )
            across = next((axis for axis in axes if self._slope(source, axis) == 1), None)
            self._append(Kernel(axes, (Store(copy.at(place), source),), lane=place[dimension].plain(), across=across))
        return self.copies[buffer, dimension, step]

    def _before(self, kernel: Kernel) -> set[int]:
        found = {number for buffer in [*kernel.read, *kernel.written] for number in self.writers[buffer]}
        found.update(number for buffer in kernel.written for number in self.readers[buffer])
        if kernel.ordered or any(buffer.slot for buffer in kernel.written):
            found.update(self.writers[FAULT])
        # A loop's kernels keep their order, and whatever needs one of them waits for all.
        outer = {kernel.loop, *(self.kernels[number].loop for number in found)}
        return found | {self.ends[loop] for loop in outer if loop in self.ends}

    def _append(self, kernel: Kernel) -> None:
        self.kernels.append(kernel)
        self.needs.append(set())
        self._enter(kernel, len(self.kernels) - 1)
        if kernel.loop:
            self.ends[kernel.loop] = len(self.kernels) - 1

    def _enter(self, kernel: Kernel, number: int) -> None:
        self.needs[number] |= self._before(kernel) - {number}
        for buffer in kernel.read:
            self.readers[buffer].append(number)
        for buffer in kernel.written:
            self.writers[buffer].append(number)

    def _ancestors(self, numbers: Iterable[int]) -> set[int]:
        found: set[int] = set()
        pending = list(numbers)
        while pending:
            new = self.needs[pending.pop()] - found
            found |= new
            pending.extend(new)
        return found

    def _fuse(self, kernel: Kernel, alone: float) -> bool:
        """Compute an elementwise kernel inside one that makes its input, while that input is still in a register."""
        if kernel.term or kernel.ordered or kernel.span or kernel.materialize:
            return False
        before = self._before(kernel)
        last = before - self._ancestors(before)  # any other would have to run both before and after
        for load in kernel.loads:
            number = next(iter(self.writers[load.buffer]), -1)
            guest = self._aligned(kernel, load, self.kernels[number]) if number in last else None
            host = self.kernels[number] if guest else kernel
            if guest and (cycles := self._cost(guest, host.lane, self._preferred(guest))) <= alone + 10:
                self.cycles += cycles * kernel.turns
                guest = self._settle(guest.with_notes(lane=host.lane))
                stored = {store.target.key: store.value for store in host.stores}
                joined = guest.rewritten(Rewriter(load=lambda element, stored=stored: stored.get(element.key, element)))  # type: ignore[misc]
                self.kernels[number] = replace(host, stores=host.stores + joined.stores)
                self._enter(guest, number)
                return True
        return False

    def _aligned(self, kernel: Kernel, load: Element, host: Kernel) -> Kernel | None:
        """`kernel` on the host's axes, if the two can run point by point together."""
        if host.ordered or host.across or host.span or host.lane in host.reduced or len(self.writers[load.buffer]) > 1:
            return None
        if (
            host.loop is not kernel.loop
            or FAULT in host.written
            or (FAULT in kernel.written and any(buffer.slot for buffer in host.written))
        ):
            return None
        target = next(store.target for store in host.stores if store.target.buffer is load.buffer)
        pairs = {mine.plain(): theirs.plain() for mine, theirs in zip(load.place, target.place, strict=True)}
        axes = {mine: theirs for mine, theirs in pairs.items() if mine and theirs and mine.extent == theirs.extent}
        if set(axes) != set(kernel.axes) or set(axes.values()) != set(host.axes) or len(axes) != len(host.axes):
            return None
        guest = kernel.relooped({mine: [theirs] for mine, theirs in axes.items()})
        guest = replace(guest, axes=host.axes, batch=axes.get(kernel.batch))  # type: ignore[arg-type]
        own = {store.target.key for store in host.stores + guest.stores}
        shared = [x for x in guest.loads if x.buffer in host.written] + [
            x for x in host.loads if x.buffer in guest.written
        ]
        summed = {x.buffer for x in elements([host.term])} if host.term else set()
        if any(x.key not in own for x in shared) or not summed.union(host.written).isdisjoint(guest.written):
            return None
        if any(len(self.writers[x.buffer]) > 1 or any(map(_looks_up, x.place)) for x in shared):
            return None
        return guest

    def finished(self) -> list[Kernel]:
        """The kernels in an order that respects their needs, less the stores that fusion left unread."""
        members: dict[OuterLoop | None, list[int]] = defaultdict(list)
        for number, kernel in enumerate(self.kernels):
            members[kernel.loop].append(number)
        for first, *rest in (members[loop] for loop in self.ends):  # so that nothing comes between them
            self.needs[first] |= set().union(*(self.needs[number] for number in rest)) - {first, *rest}
        order: dict[int, None] = {}
        pending = list(reversed(range(len(self.kernels))))
        while pending:
            if waiting := sorted(self.needs[pending[-1]] - order.keys(), reverse=True):
                pending.extend(waiting)
            else:
                loop = self.kernels[pending[-1]].loop
                order |= dict.fromkeys(members[loop] if loop else pending[-1:])
                pending.pop()
        ordered = [self.kernels[number] for number in order]
        read: set[Buffer] = set().union(*map(carried, by_loop(ordered)))
        kernels = []
        for kernel in reversed(ordered):
            read.update(kernel.read if kernel.ordered else ())  # what it stores may be for its own next turn, or step
            stores = tuple(store for store in kernel.stores if store.target.buffer.slot or store.target.buffer in read)
            if stores:
                kernels.append(replace(kernel, stores=stores) if len(stores) < len(kernel.stores) else kernel)
                read.update(kernels[-1].read)
        return kernels[::-1]


def _looks_up(index: Index) -> bool:
    return any(isinstance(atom, Lookup) for atom in index.atoms())
