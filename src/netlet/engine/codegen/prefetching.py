"""What a kernel asks the cache for ahead of time, where the processor's own prefetcher would not."""

from typing import NamedTuple

from netlet.engine.ir.expressions import Element, elements
from netlet.engine.ir.program import Kernel
from netlet.engine.passes import costs

_STREAM_AHEAD = 512  # elements. On Zen 5, twice as many did as well.


class Prefetch(NamedTuple):
    element: Element
    ahead: int = 0  # of that element, in elements
    to_write: bool = False


class Prefetching(NamedTuple):
    at_each_point: list[Prefetch]  # of a kernel without a sum
    before_sums: list[Prefetch]  # what a tile's ending will use, which then arrives while the sums are being made
    at_each_term: list[Prefetch]


def prefetching(kernel: Kernel, lanes: int) -> Prefetching:
    found, lane, schedule = Prefetching([], [], []), kernel.lane, kernel.schedule
    if not lane or lane not in kernel.axes or kernel.across:
        return found

    def vectors(among: list[Element]) -> list[Element]:
        return [element for element in among if element.place[0].slope(lane) == 1]

    def far(among: list[Element]) -> list[Element]:
        return [x for x in vectors(among) if costs.touched(kernel, x) > costs.CACHE and x.buffer not in kernel.written]

    if kernel.term:
        found.before_sums.extend(map(Prefetch, far(elements(store.value for store in kernel.stores))))
        if schedule.parallel or schedule.streams:
            found.before_sums.extend(Prefetch(x, 0, True) for x in vectors([store.target for store in kernel.stores]))
        if len(kernel.reduced) > 1:  # a window over many channels reads more streams than the processor can follow
            next_tile = lanes * schedule.tile.get(lane, 1)
            found.at_each_term.extend(Prefetch(x, next_tile) for x in far(elements([kernel.term])))
    elif kernel.loop and len(kernel.axes) > 1:  # so does a patch: ask for what the next reads and this one does not
        here = {(load.buffer, load.place[0]) for load in kernel.loads}
        for load in vectors(kernel.loads):
            step = load.place[0].slope(kernel.axes[-2]) or 0
            if not load.axes.isdisjoint(kernel.loop.axes) and (load.buffer, load.place[0] + step) not in here:
                found.at_each_point.append(Prefetch(load, step))
    else:
        found.at_each_point.extend(Prefetch(x, _STREAM_AHEAD) for x in far(kernel.loads))
    return found
