"""Cuts a long sum, as over a batch of pictures, into parts whose terms stay in cache. `plan` calls on it."""

import math
from dataclasses import replace

from netlet.engine.ir.expressions import Buffer, Position, elements, where
from netlet.engine.ir.indexing import Axis, Index, place_of
from netlet.engine.ir.program import Kernel, OuterLoop, Store
from netlet.engine.passes import costs

_LONG_SUM = 100_000  # bytes: a quarter of `costs.CACHE`
_FEW_RESULTS = 2_048  # too few for threads to share, in a sum along the lanes; an estimate
_FEWEST_TERMS = 64  # in a block, which loads and stores each result; from products of 16 to 512 columns on Zen 5
_LARGE_FACTOR = 1_000_000  # bytes, from which reading a factor column by column is slow on Zen 5
_FEWEST_VECTORS = 16  # the same, in a sum along the lanes


def in_stages(kernel: Kernel, lanes: int) -> list[Kernel]:
    """A sum along the lanes with few results, as partial sums, which threads can share, and then their sum."""
    if kernel.lane not in kernel.reduced or sum(costs.touched(kernel, load) for load in kernel.loads) < _LONG_SUM:
        return [kernel]
    if kernel.loop or math.prod(axis.extent for axis in kernel.axes) > _FEW_RESULTS:
        return [kernel]
    for axis in kernel.reduced:
        rest = tuple(other for other in kernel.reduced if other is not axis)
        if kernel.lane in rest and 2 < axis.extent <= 128 and costs.vectors(kernel, rest, kernel.lane, lanes) >= 16:
            (store,), axes = kernel.stores, (axis, *kernel.axes)
            partial = Buffer(tuple(x.extent for x in axes), store.target.dtype).at(place_of(axes))
            first = replace(kernel, axes=axes, reduced=rest, stores=(Store(partial, store.value),))
            return [first, replace(kernel, reduced=(axis,), term=partial, lane=None)]
    return [kernel]


def in_blocks(kernel: Kernel, lanes: int, strides: dict[Buffer, tuple[int, ...]]) -> list[Kernel]:
    """A product whose factors are larger than its result, as an outer loop that adds a block of terms at each turn."""
    if not kernel.term or kernel.combine != "sum" or kernel.loop or kernel.span or not kernel.defines:
        return [kernel]
    factors = elements([kernel.term])
    if len(factors) != 2 or not kernel.reduced or not all(factor.axes.issuperset(kernel.reduced) for factor in factors):
        return [kernel]
    # Along an axis that both have, each product is on its own.
    apart = math.prod(axis.extent for axis in kernel.axes if all(axis in factor.axes for factor in factors))
    small, large = sorted(factors, key=lambda factor: costs.touched(kernel, factor))
    (store,) = kernel.stores
    sizes = [costs.touched(kernel, element) / apart for element in (store.target, small, large)]
    if sizes[0] > sizes[1]:
        return [kernel]

    def stride(axis: Axis) -> int:
        return abs(large.slope(axis, strides[large.buffer]) or 0)

    axis = max(kernel.reduced, key=stride)
    in_order = sizes[2] < _LARGE_FACTOR or any(stride(other) > stride(axis) for other in kernel.axes)
    if sizes[1] < 1.5 * costs.CACHE and in_order:
        return [kernel]  # the small factor stays in cache, and the large one passes it once
    terms = costs.vectors(kernel, kernel.reduced, kernel.lane, lanes)
    fewest = _FEWEST_VECTORS if kernel.lane in kernel.reduced else _FEWEST_TERMS * (4 if sizes[0] > costs.CACHE else 1)
    share = max(costs.CACHE / (sizes[1] + sizes[2]), fewest / terms)
    size = _block_size(axis.extent, share, lanes if axis is kernel.lane else 1)
    turns, rest = divmod(axis.extent, size)
    if turns < 2:
        return [kernel]
    turn, kernel = Axis(turns), kernel.with_notes(defines=False)
    store.target.buffer.transient = True
    first = Store(store.target, where(Position(Index.of(turn)) < 1, 0, store.target) + store.value)
    blocks = [replace(kernel.sliced(axis, Index.of(turn) * size, size), stores=(first,), loop=OuterLoop((turn,)))]
    if rest:
        last = Store(store.target, store.target + store.value)
        blocks.append(replace(kernel.sliced(axis, Index(None, turns * size), rest), stores=(last,)))
    return blocks


def _block_size(extent: int, share: float, unit: int) -> int:
    """About that share of `extent`, and a divisor of it if one is near."""
    wanted = max(round(extent * share / unit), 1) * unit
    near = [size for size in range(unit, 2 * wanted, unit) if extent % size == 0 and 2 * size > wanted]
    return min(near, key=lambda size: abs(size - wanted), default=wanted)
