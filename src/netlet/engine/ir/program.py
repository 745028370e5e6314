"""A step as a list of kernels, each a nest of loops over scalar expressions, and the means to build one."""

from __future__ import annotations

import copy
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from netlet.engine.ir.expressions import (
    FLOATS,
    Buffer,
    Constant,
    Element,
    Expression,
    Rewriter,
    Total,
    cached_property,
    elements,
    maximum,
    minimum,
    walk,
)
from netlet.engine.ir.indexing import UNBOUNDED, ZERO, Axis, Index, Place, dense_strides, place_of, ravel

Shape = tuple[int, ...]
COMBINE: dict[str, Callable[[Expression, Expression], Expression]] = {
    "sum": operator.add,
    "product": operator.mul,
    "max": maximum,
    "min": minimum,
}
FAULT = Buffer((), "int32", "fault")
"""Set when a step meets data that PyTorch would refuse. The step then ends before it changes anything."""
ORDER = Buffer((UNBOUNDED,), "int64", "order", (1,))
"""The numbers of the rows to visit."""
_UNROLLED_TERMS = 4  # enough for a 2 x 2 pooling window; not measured
_TYPICAL_SPAN = 32  # the words of a short text: an estimate, not measured


def neutral(combine: str, dtype: str) -> Constant:
    largest = math.inf if dtype in FLOATS else 2**63 - 1 if dtype == "int64" else 2**31 - 1
    return Constant({"sum": 0, "product": 1, "max": -largest, "min": largest}[combine], dtype)


def external(slot: str, shape: Sequence[int], dtype: str) -> Buffer:
    """A contiguous array that the caller owns."""
    return Buffer(tuple(shape), dtype, slot, dense_strides(shape))


@dataclass(frozen=True)
class Store:
    target: Element
    value: Expression


@dataclass(frozen=True)
class Span:
    """Makes `axis` run between bounds that are read from data, as over the words of one text."""

    axis: Axis
    start: Expression
    stop: Expression


@dataclass(frozen=True, eq=False)
class OuterLoop:
    """Runs some kernels that follow one another, in their order, at each point of `axes` in turn."""

    axes: tuple[Axis, ...]
    stretches: int = 1  # its turns fall into so many equal stretches, which do not depend on one another

    @property
    def extent(self) -> int:
        return math.prod(axis.extent for axis in self.axes)


@dataclass(frozen=True)
class Stream:
    """A stretch of memory to bring into the cache. It may lie outside its buffer, as it is never read."""

    start: Element
    size: int  # in bytes


@dataclass(frozen=True)
class Schedule:
    """How a kernel's loops run. Once it has one, its axes are in loop order and each element has one flat offset."""

    tile: dict[Axis, int] = field(default_factory=dict)  # how many turns run together; whole vectors, for the lane axis
    independent: dict[Axis, int] = field(default_factory=dict)  # axes that threads could share, and their tiles' counts
    padded: tuple[bool, ...] = ()  # of each store: whether it may run past the lane axis' end, into padding
    streams: bool = False  # whether it writes more than stays in cache
    cycles: float = 0
    parallel: Axis | None = None
    threads: int = 1
    loop_threads: int = 1  # that share its outer loop's turns instead, each with its own copy of the turn's buffers
    streams_ahead: tuple[Stream, ...] = ()  # fetched bit by bit while it runs


UNSCHEDULED = Schedule()


@dataclass(eq=False, frozen=True)
class Kernel:
    """At every point of `axes`: combine `term` over `reduced`, compute the stores' values, then store them."""

    axes: tuple[Axis, ...]
    stores: tuple[Store, ...]
    reduced: tuple[Axis, ...] = ()
    combine: str = "sum"
    term: Expression | None = None
    span: Span | None = None
    defines: bool = False  # its one store fills a buffer that nothing else writes, point for point
    materialize: bool = False  # never computed inside its reader
    ordered: bool = False  # several points may store to one place, so they must take turns
    exact: bool = False  # its factors are never rounded to bfloat16
    loop: OuterLoop | None = None
    batch: Axis | None = None  # the axis that runs over the batch's rows
    lane: Axis | None = None  # the axis that fills the vector lanes; `plan` chooses it unless a rule has
    across: Axis | None = None  # in a transposing copy, the axis along which the source is read
    schedule: Schedule = UNSCHEDULED
    runs_for: str = "each step"  # or only for "new rows", or only for "a new run" of steps

    @cached_property
    def values(self) -> list[Expression]:
        """The roots of everything that the kernel evaluates."""
        roots = [value for store in self.stores for value in (store.value, *store.target.inputs)]
        return roots + ([self.term] if self.term else []) + ([self.span.start, self.span.stop] if self.span else [])

    @cached_property
    def parts(self) -> list[Expression]:
        return walk(self.values)

    @cached_property
    def loads(self) -> list[Element]:
        return list({value.key: value for value in self.parts if isinstance(value, Element)}.values())

    @cached_property
    def read(self) -> dict[Buffer, None]:
        return dict.fromkeys(load.buffer for load in self.loads)

    @cached_property
    def written(self) -> dict[Buffer, None]:
        return dict.fromkeys(store.target.buffer for store in self.stores)

    def length(self, axis: Axis) -> int:
        """How many turns `axis` takes, or can be expected to."""
        return min(axis.extent, _TYPICAL_SPAN) if self.span and axis is self.span.axis else axis.extent

    @property
    def points(self) -> int:
        """How many times its innermost loop's body runs."""
        return math.prod(self.length(axis) for axis in self.axes + self.reduced)

    @property
    def turns(self) -> int:
        """How many times it runs in a step."""
        return self.loop.extent if self.loop else 1

    @cached_property
    def addressed(self) -> list[Expression]:
        """All that has indices: what it loads, its positions, and the targets of its stores."""
        return [value for value in self.parts if value.place] + [store.target for store in self.stores]

    def relooped(self, loops: Mapping[Axis, Sequence[Axis]]) -> Kernel:
        """With each of these axes replaced by a nest of others, which may be empty."""
        indices = {old: ravel(place_of(new), dense_strides([x.extent for x in new])) for old, new in loops.items()}
        axes, reduced = (
            tuple(x for old in group for x in loops.get(old, [old])) for group in (self.axes, self.reduced)
        )
        lane = self.lane and next(reversed(loops.get(self.lane, [self.lane])), None)
        return replace(self.rewritten(Rewriter(indices)), axes=axes, reduced=reduced, lane=lane)

    def sliced(self, axis: Axis, start: Index, size: int) -> Kernel:
        """With `axis` running over only `size` of its values, from `start` on."""
        inner = Axis(size)

        def swapped(old: Axis | None) -> Axis | None:
            return old if old is not axis else inner if size > 1 else None

        axes, reduced = (tuple(filter(None, map(swapped, group))) for group in (self.axes, self.reduced))
        roles = {name: swapped(getattr(self, name)) for name in ("lane", "across", "batch")}
        return self.rewritten(Rewriter({axis: start + Index.of(inner)})).with_notes(axes=axes, reduced=reduced, **roles)

    def with_notes(self, **changes: Any) -> Kernel:
        """As `replace`, for fields that hold no expressions. What has been found out about those is kept."""
        kernel = copy.copy(self)
        vars(kernel).update(changes)
        return kernel

    def reloaded(self, load: Callable[[Element], Expression]) -> Kernel:
        """With each element that it reads passed through `load`."""
        return self if all(load(x) is x for x in self.loads) else self.rewritten(Rewriter(load=load))

    def rewritten(self, rewriter: Rewriter) -> Kernel:
        return replace(
            self,
            stores=tuple(Store(rewriter.target(store.target), rewriter.value(store.value)) for store in self.stores),
            term=self.term and rewriter.value(self.term),
            span=self.span and Span(self.span.axis, rewriter.value(self.span.start), rewriter.value(self.span.stop)),
        )


RowVisit = Callable[[Callable[[Place, Expression, Expression], Sequence[Store]]], None]
"""Adds a kernel that visits some rows of a gradient, and stores `body(place, value, counts)` for each."""


@dataclass(frozen=True)
class Array:
    """A tensor while it is being lowered: an expression for each place."""

    shape: Shape
    dtype: str
    at: Callable[[Place], Expression]
    row_visits: tuple[RowVisit, ...] = ()  # of an embedding's gradient: the same values, as visits to the rows in use

    @staticmethod
    def of(buffer: Buffer) -> Array:
        return Array(buffer.shape, buffer.dtype, buffer.at)

    def broadcast(self, place: Place) -> Expression:
        """The element that broadcasting puts at `place` of a larger array."""
        own = place[len(place) - len(self.shape) :]
        return self.at([index if size > 1 else ZERO for index, size in zip(own, self.shape, strict=True)])


def loops(shape: Sequence[int]) -> tuple[tuple[Axis, ...], tuple[Index, ...]]:
    """The axes that run over `shape`, and the place that they point to. A dimension of one needs no axis."""
    axes = [Axis(size) for size in shape]
    return tuple(axis for axis in axes if axis.extent > 1), place_of(axes)


class Program:
    """Kernels in an order that is right to run them in. What no kernel writes of a buffer is zero."""

    def __init__(self, rows: int) -> None:
        self.rows = rows  # in the batch
        self.kernels: list[Kernel] = []
        self.channels_last = False  # whether a rule has put a convolution's channels in the lanes
        self.reusable: dict[Hashable, Array] = {}  # what a rule has made, for another that needs the same

    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(buffer for kernel in self.kernels for buffer in [*kernel.read, *kernel.written]))

    @contextmanager
    def repeating(self, shape: Sequence[int], stretches: int = 1) -> Iterator[Place]:
        """The kernels that are added meanwhile form an outer loop over `shape`. Gives the place of its turn."""
        (axes, place), first = loops(shape), len(self.kernels)
        yield place
        loop = OuterLoop(axes, stretches) if axes else None
        self.kernels[first:] = [kernel.with_notes(loop=loop) for kernel in self.kernels[first:]]

    def compute(
        self, shape: Sequence[int], value: Callable[[Place], Expression], *, materialize: bool = False
    ) -> Array:
        axes, place = loops(shape)
        result = value(place)
        if not materialize and not elements([result]):
            return Array(tuple(shape), result.dtype, value)
        buffer = Buffer(tuple(shape), result.dtype)
        self.kernels.append(Kernel(axes, (Store(buffer.at(place), result),), defines=True, materialize=materialize))
        return Array.of(buffer)

    def reduce(
        self,
        shape: Sequence[int],
        inner: Sequence[int],
        term: Callable[[Place, Place], Expression],
        combine: str = "sum",
    ) -> Array:
        """At each place of `shape`, combine `term(place, inner_place)` over all of `inner`."""
        if 0 in inner and combine == "sum":
            return filled(shape, 0)
        if math.prod(inner) <= _UNROLLED_TERMS:
            turns = [[ZERO + turn for turn in turns] for turns in itertools.product(*map(range, inner))]
            return self.compute(shape, lambda place: reduce(COMBINE[combine], (term(place, turn) for turn in turns)))
        (axes, place), (reduced, inner_place) = loops(shape), loops(inner)
        return self.total(Kernel(axes, (), reduced, combine, term(place, inner_place)), shape, place)

    def total(self, reduction: Kernel, shape: Sequence[int], place: Place) -> Array:
        """Add a kernel that has everything but its store, and return its result."""
        assert reduction.term
        buffer = Buffer(tuple(shape), reduction.term.dtype)
        self.kernels.append(replace(reduction, stores=(Store(buffer.at(place), Total(buffer.dtype)),), defines=True))
        return Array.of(buffer)

    def product(
        self,
        shape: Sequence[int],
        inner: Sequence[int],
        term: Callable[[Place, Place], Expression],
        lane: int,
        *,
        exact: bool = False,
    ) -> Array:
        """As `reduce` with a sum, for a rule that knows which dimension of `shape` should fill the lanes."""
        (axes, place), (reduced, inner_place) = loops(shape), loops(inner)
        kernel = Kernel(axes, (), reduced, "sum", term(place, inner_place), exact=exact, lane=place[lane].plain())
        return self.total(kernel, shape, place)

    def write(
        self,
        shape: Sequence[int],
        stores: Callable[[Place], Sequence[Store]],
        *,
        ordered: bool = False,
        lane: int | None = None,
    ) -> None:
        if 0 not in shape:
            axes, place = loops(shape)
            along = None if lane is None else place[lane].plain()
            self.kernels.append(Kernel(axes, tuple(stores(place)), ordered=ordered, lane=along))

    def put(
        self,
        buffer: Buffer,
        source: Array,
        to: Callable[[Place], Place] = tuple,
        *,
        add: bool = False,
        once: bool = True,
    ) -> None:
        """Store or `add` each element of `source` at `to(place)`. `once` promises that no two share a place."""

        def stores(place: Place) -> list[Store]:
            target, value = buffer.at(to(place)), source.at(place).cast(buffer.dtype)
            return [Store(target, target + value if add else value)]

        self.write(source.shape, stores, ordered=add or not once)

    def copy(self, source: Array) -> Buffer:
        """A buffer that starts each step as `source`, for later kernels to write over."""
        buffer = Buffer(source.shape, source.dtype)
        self.put(buffer, source)
        return buffer

    def require(self, shape: Sequence[int], holds: Callable[[Place], Expression]) -> None:
        """Stop the step, as a fault, unless the condition holds everywhere."""
        self.put(FAULT, self.reduce((), shape, lambda _, place: (~holds(place)).cast("int32"), "max"))


def by_loop(kernels: Iterable[Kernel]) -> Iterator[list[Kernel]]:
    """The kernels of each outer loop together, and the others one by one."""
    return (list(group) for _, group in itertools.groupby(kernels, key=lambda kernel: kernel.loop or kernel))


def carried(kernels: Sequence[Kernel]) -> set[Buffer]:
    """The buffers that an outer loop's kernels may read in a later turn than they were written in."""
    found: set[Buffer] = set()
    written: set[Buffer] = set()
    for kernel in reversed(kernels) if kernels[0].loop else ():
        written.update(kernel.written)
        found.update(written.intersection(kernel.read))
    return found


def filled(shape: Sequence[int], value: float, dtype: str = "float32") -> Array:
    return Array(tuple(shape), dtype, lambda _: Constant(value, dtype))
