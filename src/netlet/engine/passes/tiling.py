"""Shapes one kernel's loops: their order, and the tile that is held in registers.

Two loads and two multiply-adds a cycle are hardware figures. The other factors are estimates; see `costs`.
"""

import itertools
import math
from collections.abc import Hashable, Iterator
from dataclasses import replace

from netlet.engine.ir.expressions import Buffer, Element, Rewriter, elements
from netlet.engine.ir.indexing import Axis, Index, ravel
from netlet.engine.ir.program import Kernel, Program, Schedule, Store
from netlet.engine.passes import costs
from netlet.engine.targets import Target

_LATENCY = 4  # cycles of a multiply-add: a hardware figure, for Intel since Skylake and AMD since Zen 3
_LATENCY_OF_PAIRS = 6  # in bfloat16, on Zen 4 and 5


def tile(program: Program, target: Target) -> None:
    known: dict[Hashable, list[int]] = {}  # the tiles found so far, as blocks repeat
    program.kernels = [_scheduled(kernel, target, known) for kernel in program.kernels]


def _scheduled(kernel: Kernel, target: Target, known: dict[Hashable, list[int]]) -> Kernel:
    apart = [axis for axis in kernel.axes if _writes_apart(kernel, axis)]
    cycles = costs.arithmetic(kernel, kernel.lane, target.lanes) + costs.traffic(kernel)
    padded = tuple(_has_room(store.target, kernel.lane, target.lanes) for store in kernel.stores)
    kernel = _joined(_flattened(kernel))
    if kernel.across and kernel.lane:
        tile = {kernel.across: target.lanes, kernel.lane: 1}
    elif kernel.term and not kernel.span:
        axes, loads = kernel.axes + kernel.reduced, elements([kernel.term])
        uses = [(axis.extent, axis is kernel.lane, *(_pace(load, axis) for load in loads)) for axis in axes]
        key = len(kernel.axes), kernel.term.operation, costs.term_instructions(kernel), *uses
        if key not in known:
            best = _best_tile(kernel, target)
            known[key] = [best.get(axis, 1) for axis in kernel.axes]
        tile = {axis: size for axis, size in zip(kernel.axes, known[key], strict=True) if size > 1}
    else:
        tile = _best_tile(kernel, target) if kernel.term else {}
    kernel, tile = _in_panels(kernel.with_notes(axes=_loop_order(kernel)), tile, target.lanes)
    turns = {
        axis: -(-costs.vectors(kernel, [axis], kernel.lane, target.lanes) // tile.get(axis, 1)) for axis in kernel.axes
    }
    independent = {axis: count for axis, count in turns.items() if count > 1 and (axis in apart or not kernel.ordered)}
    streams = sum(costs.touched(kernel, store.target) for store in kernel.stores) > 2 * costs.CACHE
    return kernel.with_notes(schedule=Schedule(tile, independent, padded, streams, cycles))


def _writes_apart(kernel: Kernel, axis: Axis) -> bool:
    """Whether some dimension of each buffer is indexed by `axis` and by no other loop, alike in every store."""
    others = [other for other in kernel.axes if other is not axis]
    telling: dict[Buffer, set[tuple[int, Index]]] = {}
    for target in (store.target for store in kernel.stores):
        own = {(d, x) for d, x in enumerate(target.place) if x.slope(axis) and all(x.slope(y) == 0 for y in others)}
        telling[target.buffer] = telling.get(target.buffer, own) & own
    return all(telling.values())


def _has_room(target: Element, lane: Axis | None, lanes: int) -> bool:
    """Whether `lane` runs along a whole line of the workspace, with padding after it up to a whole vector."""
    if not lane or target.buffer.slot or ravel(target.place, target.buffer.strides).slope(lane) != 1:
        return False
    return all(
        size == lane.extent if index.plain() is lane else size == 1 or stride >= -(-lane.extent // lanes) * lanes
        for index, size, stride in zip(target.place, target.buffer.shape, target.buffer.strides, strict=True)
    )


def _flattened(kernel: Kernel) -> Kernel:
    def flat(element: Element) -> Element:
        return element.buffer.at([ravel(element.place, element.buffer.strides)])

    kernel = kernel.rewritten(Rewriter(load=flat))
    return replace(kernel, stores=tuple(Store(flat(store.target), store.value) for store in kernel.stores))


def _joined(kernel: Kernel) -> Kernel:
    """Join pairs of loops that walk through all memory as one longer loop would."""
    if kernel.ordered or kernel.span:
        return kernel
    offsets = [value.place[0] for value in kernel.addressed]
    for group in (kernel.axes, kernel.reduced):
        slopes = {axis: [offset.slope(axis) for offset in offsets] for axis in group}
        for outer, inner in itertools.permutations(group, 2):
            # Output loops are joined only to fill the lanes; the others are left for threads to choose from.
            worthwhile = inner in kernel.reduced or (inner is kernel.lane and inner.extent < 256)
            worthwhile = inner is kernel.across if kernel.across else worthwhile
            if outer is kernel.lane or None in slopes[inner] or not worthwhile:
                continue
            if slopes[outer] == [slope * inner.extent for slope in slopes[inner] if slope is not None]:
                both = Axis(outer.extent * inner.extent)
                return _joined(replace(kernel.relooped({outer: [], inner: [both]}), across=kernel.across and both))
    return kernel


def _pace(element: Element, axis: Axis) -> int:
    """0 if `axis` does not move the element, 1 if it moves it to its neighbour, and 2 otherwise."""
    return {0: 0, 1: 1}.get(element.place[0].slope(axis), 2)  # type: ignore[arg-type]


def _tiles(kernel: Kernel, target: Target) -> Iterator[dict[Axis, int]]:
    bounds = kernel.span.start.axes | kernel.span.stop.axes if kernel.span else frozenset()
    sizes = {}
    for axis in (axis for axis in kernel.axes if axis not in bounds):
        units = costs.vectors(kernel, [axis], kernel.lane, target.lanes)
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
    factors = elements([kernel.term])
    loads = [(load.axes, kernel.lane in load.axes) for load in factors]
    lines = [{axis for axis in kernel.axes + kernel.reduced if _pace(load, axis) == 1} for load in factors]
    work = costs.term_instructions(kernel)
    latency = _LATENCY_OF_PAIRS if kernel.term.operation == "dot_pairs" else _LATENCY
    units = {axis: costs.vectors(kernel, [axis], kernel.lane, target.lanes) for axis in kernel.axes}
    length = costs.vectors(kernel, kernel.reduced, kernel.lane, target.lanes)

    def counts(tile: dict[Axis, int]) -> list[int]:
        return [math.prod(size for axis, size in tile.items() if axis in used) for used, _ in loads]

    def one_tile(tile: dict[Axis, int]) -> float:
        sums, fetched = math.prod(tile.values()), counts(tile)
        # A whole vector usually comes from further away than a broadcast number does.
        waiting = sum(count * (0.3 if whole else 0.15) for count, (_, whole) in zip(fetched, loads, strict=True))
        return (max(sums * work / 2, sum(fetched) / 2, latency) + waiting) * length + 10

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
        leftovers = sum(units[axis] % size > 0 for axis, size in tile.items())
        # A factor that neither the tile nor the sum walks in order takes a cache line for each number.
        scattered = sum(line.isdisjoint([*tile, *kernel.reduced, kernel.lane]) for line in lines)
        return total * others * 1.01**leftovers * 1.05**scattered

    return min(_tiles(kernel, target), key=cycles)


def _in_panels(kernel: Kernel, tile: dict[Axis, int], lanes: int) -> tuple[Kernel, dict[Axis, int]]:
    """Cut the lanes' axis, if the factor that follows it is too large for the cache and so is the rest of the work."""
    lane, factors = kernel.lane, elements([kernel.term]) if kernel.term else []
    wide = [factor for factor in factors if lane in factor.axes]
    if lane not in kernel.axes or len(factors) != 2 or len(wide) != 1 or kernel.span or len(kernel.reduced) > 1:
        return kernel, tile
    assert lane
    outer = [axis for axis in kernel.axes if axis in wide[0].axes and axis is not lane]
    size = costs.touched(kernel, wide[0]) / math.prod(axis.extent for axis in outer)
    rest = [*(x for x in factors if x is not wide[0]), *(store.target for store in kernel.stores)]
    if size <= costs.CACHE or sum(costs.touched(kernel, element) for element in rest) <= 2 * costs.CACHE:
        return kernel, tile
    unit = tile.get(lane, 1) * lanes
    widths = [n for n in range(unit, int(lane.extent * costs.CACHE / size) + 1, unit) if lane.extent % n == 0]
    if not widths:
        return kernel, tile
    panel, inner = Axis(lane.extent // widths[-1]), Axis(widths[-1])
    order = (*outer, panel, *(axis for axis in kernel.axes if axis not in wide[0].axes), inner)
    tile = {inner if axis is lane else axis: count for axis, count in tile.items()}
    return kernel.relooped({lane: [panel, inner]}).with_notes(axes=order), tile


def _loop_order(kernel: Kernel) -> tuple[Axis, ...]:
    if kernel.ordered or kernel.span:
        return tuple(sorted(kernel.axes, key=lambda axis: axis is kernel.lane))
    output = kernel.stores[-1].target
    axes = sorted(kernel.axes, key=lambda axis: (axis is kernel.lane, -abs(output.place[0].slope(axis) or 0)))
    operands = elements([kernel.term]) if kernel.term else []
    if len(operands) > 1:
        size = {load: costs.touched(kernel, load) for load in operands}
        largest = max(operands, key=size.__getitem__)
        written = sum(costs.touched(kernel, store.target) for store in kernel.stores)
        # Pass once over the largest operand, unless it stays in cache and the output is the real stream.
        if size[largest] > costs.CACHE or written <= size[largest] or len(kernel.reduced) > 1:
            axes.sort(key=lambda axis: axis not in largest.axes)
    return tuple(axes)
