"""Shapes one kernel's loops: their order, the tile held in registers, and the loop that threads may share."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from netlet.engine import costs
from netlet.engine.expressions import BYTES, Element, Rewriter, elements, walk
from netlet.engine.indexing import ZERO, Axis, Index, ravel
from netlet.engine.planning import Strides
from netlet.engine.program import Kernel, Store
from netlet.engine.targets import Target

_CACHE = 400_000  # bytes that can be counted on to stay in the second-level cache
_CYCLES_FOR_A_THREAD = 3_000  # a smaller share costs more to hand over than to do
_LATENCY = 4


@dataclass(frozen=True)
class Schedule:
    """A kernel whose elements are each addressed by one flat offset, with its axes in loop order."""

    kernel: Kernel
    tile: dict[Axis, int]  # how many turns of an axis run together; whole vectors, for the lane axis
    blocked: tuple[Axis, ...]  # reduced axes that run outermost, so that the rest of the sum stays in cache
    shared: Axis | None
    threads: int
    cycles: float
    spacious: frozenset[Element]  # stores that may run past the lane axis' end, into padding


def schedule(kernel: Kernel, strides: Strides, target: Target) -> Schedule:
    separate = [axis for axis in kernel.axes if _writes_apart(kernel, axis)]
    cycles = costs.arithmetic(kernel, kernel.lane, target.lanes) + costs.traffic(kernel)
    roomy = [_has_room(store.target, kernel.lane) for store in kernel.stores]
    kernel = _joined(_flattened(kernel, strides))
    if kernel.across and kernel.lane:
        tile = {kernel.across: target.lanes, kernel.lane: 1}
    else:
        tile = _best_tile(kernel, target) if kernel.term else {}
    kernel = replace(kernel, axes=_loop_order(kernel))
    turns = {axis: -(-_units(kernel, axis, target) // tile.get(axis, 1)) for axis in kernel.axes}
    options = [axis for axis in kernel.axes if turns[axis] > 1 and (axis in separate or not kernel.ordered)]
    shared = next((axis for axis in options if turns[axis] >= 7 or turns[axis] % 2 == 0), None)
    shared = shared or max(options, key=turns.__getitem__, default=None)
    threads = max(min(int(cycles / _CYCLES_FOR_A_THREAD), turns[shared]), 1) if shared else 1
    spacious = frozenset(store.target for store, room in zip(kernel.stores, roomy, strict=True) if room)
    return Schedule(kernel, tile, _blocked(kernel, target), shared if threads > 1 else None, threads, cycles, spacious)


def _writes_apart(kernel: Kernel, axis: Axis) -> bool:
    return all(any(index.plain() is axis for index in store.target.place) for store in kernel.stores)


def _has_room(target: Element, lane: Axis | None) -> bool:
    sizes = zip(target.place, target.buffer.shape, strict=True)
    return not target.buffer.slot and any(lane and i.plain() is lane and size == lane.extent for i, size in sizes)


def _units(kernel: Kernel, axis: Axis, target: Target) -> int:
    return costs.vectors(kernel, [axis], kernel.lane, target.lanes)


def _flattened(kernel: Kernel, strides: Strides) -> Kernel:
    def flat(element: Element) -> Element:
        return element.buffer.at([ravel(element.place, strides[element.buffer])])

    kernel = kernel.rewritten(Rewriter(load=flat))
    return replace(kernel, stores=tuple(Store(flat(store.target), store.value) for store in kernel.stores))


def _joined(kernel: Kernel) -> Kernel:
    """Join pairs of loops that walk through all memory as one longer loop would."""
    if kernel.ordered or kernel.span or kernel.across:
        return kernel
    offsets = [x.place[0] for x in [*walk(kernel.values), *(store.target for store in kernel.stores)] if x.place]
    for group in (kernel.axes, kernel.reduced):
        slopes = {axis: [offset.slope(axis) for offset in offsets] for axis in group}
        for outer, inner in itertools.permutations(group, 2):
            if outer is kernel.lane or None in slopes[inner]:
                continue
            if slopes[outer] == [slope * inner.extent for slope in slopes[inner] if slope is not None]:
                both = Axis(outer.extent * inner.extent)
                axes, reduced = (
                    tuple(both if axis is inner else axis for axis in old if axis is not outer)
                    for old in (kernel.axes, kernel.reduced)
                )
                kernel = kernel.rewritten(Rewriter({outer: ZERO, inner: Index.of(both)}))
                lane = both if kernel.lane is inner else kernel.lane
                return _joined(replace(kernel, axes=axes, reduced=reduced, lane=lane))
    return kernel


def _tiles(kernel: Kernel, target: Target) -> Iterator[dict[Axis, int]]:
    bounds = kernel.span.start.axes | kernel.span.stop.axes if kernel.span else frozenset()
    sizes = {}
    for axis in (axis for axis in kernel.axes if axis not in bounds):
        units = _units(kernel, axis, target)
        most = 6 if axis is kernel.lane else target.registers // 2 - 2
        sizes[axis] = sorted({-(-units // -(-units // size)) for size in range(2, most + 1)} - {1})
    yield {}
    for count in (1, 2, 3):
        for axes in itertools.combinations(sizes, count):
            if count < 3 or any(axis.extent <= 3 for axis in axes):
                for chosen in itertools.product(*(sizes[axis] for axis in axes)):
                    if math.prod(chosen) < target.registers:
                        yield dict(zip(axes, chosen, strict=True))


def _best_tile(kernel: Kernel, target: Target) -> dict[Axis, int]:
    """The tile with the fewest cycles, given two loads and two multiply-adds a cycle."""
    assert kernel.term
    loads = [(load.axes, kernel.lane in load.axes) for load in elements([kernel.term])]
    work = costs.term_instructions(kernel)
    units = {axis: _units(kernel, axis, target) for axis in kernel.axes}
    length = costs.vectors(kernel, kernel.reduced, kernel.lane, target.lanes)

    def counts(tile: dict[Axis, int]) -> list[int]:
        return [math.prod(size for axis, size in tile.items() if axis in used) for used, _ in loads]

    def one_tile(tile: dict[Axis, int]) -> float:
        sums, fetched = math.prod(tile.values()), counts(tile)
        # A whole vector usually comes from further away than a broadcast number does.
        waiting = sum(count * (0.3 if whole else 0.15) for count, (_, whole) in zip(fetched, loads, strict=True))
        return (max(sums * work / 2, sum(fetched) / 2, _LATENCY) + waiting) * length + 10

    def cycles(tile: dict[Axis, int]) -> float:
        sums, fetched = math.prod(tile.values()), counts(tile)
        if tile and (
            sums + sum(fetched) - max(fetched, default=0) + min(work + 1, 8) > target.registers or sums * work > 64
        ):
            return math.inf
        total = 0.0
        parts = [[(size, units[a] // size), (units[a] % size, 1)] for a, size in tile.items()]
        for piece in itertools.product(*parts):
            if all(size for size, _ in piece):
                shape = {axis: size for axis, (size, _) in zip(tile, piece, strict=True)}
                total += one_tile(shape) * math.prod(times for _, times in piece)
        others = math.prod(n for axis, n in units.items() if axis not in tile)
        # Each kind of leftover tile is more code to compile and to keep in cache.
        return total * others * 1.01 ** sum(units[axis] % size > 0 for axis, size in tile.items())

    return min(_tiles(kernel, target), key=cycles)


def _bytes(kernel: Kernel, element: Element, axes: Sequence[Axis]) -> int:
    touched = math.prod(kernel.length(axis) for axis in axes if axis in element.axes)
    return min(touched, math.prod(element.buffer.shape)) * BYTES[element.dtype]


def _loop_order(kernel: Kernel) -> tuple[Axis, ...]:
    if kernel.ordered or kernel.span:
        return tuple(sorted(kernel.axes, key=lambda axis: axis is kernel.lane))
    output = kernel.stores[-1].target
    axes = sorted(kernel.axes, key=lambda axis: (axis is kernel.lane, -abs(output.place[0].slope(axis) or 0)))
    operands = elements([kernel.term]) if kernel.term else []
    if len(operands) > 1:
        size = {load: _bytes(kernel, load, kernel.axes + kernel.reduced) for load in operands}
        largest = max(operands, key=size.__getitem__)
        written = sum(_bytes(kernel, store.target, kernel.axes) for store in kernel.stores)
        # Pass once over the largest operand, unless it stays in cache and the output is the real stream.
        if size[largest] > _CACHE or written <= size[largest] or len(kernel.reduced) > 1:
            axes.sort(key=lambda axis: axis not in largest.axes)
    return tuple(axes)


def _blocked(kernel: Kernel, target: Target) -> tuple[Axis, ...]:
    if not kernel.term or kernel.lane not in kernel.reduced or kernel.combine != "sum":
        return ()
    operands = elements([kernel.term])
    if all(axis in load.axes for load in operands for axis in kernel.axes):  # nothing is read twice
        return ()
    blocked: list[Axis] = []
    inner = list(kernel.reduced)
    for axis in (axis for axis in kernel.reduced if axis is not kernel.lane):
        rest = [other for other in inner if other is not axis]
        held = sum(_bytes(kernel, load, [*kernel.axes, *inner]) for load in operands)
        if held <= _CACHE or costs.vectors(kernel, rest, kernel.lane, target.lanes) < 24:
            break
        blocked, inner = [*blocked, axis], rest
    return tuple(blocked)
