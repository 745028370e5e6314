"""Writes one scheduled kernel as an LLVM function."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from netlet.engine.codegen import bfloat16
from netlet.engine.codegen.assembly import Function, Value, constant, constants, first_lanes
from netlet.engine.codegen.mathematics import Expansion
from netlet.engine.codegen.prefetching import Prefetch, prefetching
from netlet.engine.ir.expressions import (
    Buffer,
    Constant,
    Element,
    Expression,
    Label,
    Position,
    Total,
    elements,
)
from netlet.engine.ir.indexing import Atom, Axis, Index, Quotient, dense_strides
from netlet.engine.ir.program import COMBINE, Kernel, neutral
from netlet.engine.passes import costs

# The longest code that is unrolled, in instructions. Both trade speed for compile time: estimates, not measured.
_UNROLLED_ENDING = 160
_UNROLLED_SUM = 48


class _Turn(NamedTuple):
    """Where an axis stands: `counter * scale + shift`. Of the lanes from there on, `valid` lie inside the axis."""

    counter: Value | None
    scale: int = 1
    shift: int = 0
    valid: int = 0


Point = dict[Axis, _Turn]
Tile = dict[Axis, list[_Turn]]


def _points(tile: Tile) -> list[Point]:
    return [dict(zip(tile, turns, strict=True)) for turns in itertools.product(*tile.values())]


class _Evaluation:
    """The values of expressions at one point. What does not vary along the lanes stays a scalar."""

    def __init__(self, writer: "KernelWriter", point: Point, given: Mapping[Any, Value] | None = None) -> None:
        self.writer, self.function, self.point = writer, writer.function, point
        self.lane, self.lanes = writer.kernel.lane, writer.lanes
        self.known: dict[Any, Value] = dict(given or {})

    def value(self, value: Expression) -> Value:
        key = value.key if isinstance(value, Element) else Total if isinstance(value, Total) else value
        if key not in self.known:
            self.known[key] = self._value(value)
        return self.known[key]

    def _value(self, value: Expression) -> Value:
        if isinstance(value, Constant):
            return constant(value.value, value.dtype)
        if isinstance(value, Element):
            pointer, width = self.address(value)
            # The workspace has room after every buffer, and what is read from there is never used.
            valid = self.valid() if width > 1 and (value.buffer.slot or pointer.width > 1) else None
            return self.function.load(
                pointer, value.dtype, width, valid, pinned=value.buffer in self.writer.kernel.written
            )
        if isinstance(value, Label):
            return self.function.cast(self.writer.labels[value.number], value.dtype)
        if isinstance(value, Position):
            return self.number(value.place[0], value.dtype)
        operands = [self.value(operand) for operand in value.operands]
        if value.operation == "cast":
            return self.function.cast(operands[0], value.dtype)
        if value.operation == "pair":
            return bfloat16.pair(self.function, *operands)
        if value.operation == "bits":
            return self.function.convert("bitcast", operands[0], value.dtype)
        return self.function.operate(value.operation, *operands)

    def valid(self) -> int | None:
        return self.point[self.lane].valid if self.lane in self.point else None

    def _terms(self, index: Index) -> tuple[list[Value], int]:
        """The parts of an index for the first lane, outermost loop first, and its constant part."""
        parts, shift = [], index.constant
        for atom, factor in index.terms.items():
            turn = self.point[atom] if isinstance(atom, Axis) else _Turn(self._atom(atom))
            shift += turn.shift * factor
            if turn.counter:
                parts.append(self.function.operate("multiply", turn.counter, constant(turn.scale * factor)))
        return sorted(parts, key=lambda part: part.depth), shift

    def _atom(self, atom: Atom) -> Value:
        assert not isinstance(atom, Axis)
        if isinstance(atom, Quotient):
            return self.function.operate("divide", self.number(atom.dividend, "int64"), constant(atom.divisor))
        return self.clamped(atom.value, atom.extent - 1)

    def clamped(self, value: Expression, most: int) -> Value:
        number = self.function.cast(self.value(value), "int64")
        inside = self.function.pure("bool", number.width, f"icmp ule {number}, {self._wide(most, number)}", number)
        return self.function.operate("where", inside, number, constant(0))

    def _wide(self, number: int, like: Value) -> str:
        return self.function.widen(constant(number), like.width).name

    def number(self, index: Index, dtype: str) -> Value:
        parts, shift = self._terms(index)
        total = constant(shift, dtype)
        for part in parts:
            total = self.function.operate("add", total, self.function.cast(part, dtype))
        if self.lane and (slope := index.terms.get(self.lane)):
            total = self.function.operate("add", total, constants([slope * lane for lane in range(self.lanes)], dtype))
        return total

    def address(self, element: Element, *, scalar: bool = False) -> tuple[Value, int]:
        """One pointer or a vector of them, and how many elements they stand for."""
        (offset,), pointer = element.place, self.writer.bases[element.buffer]
        slope = offset.slope(self.lane) if self.lane and not scalar else 0
        if slope not in (0, 1):
            return self.function.offset(pointer, element.dtype, self.number(offset, "int64")), self.lanes
        parts, shift = self._terms(offset)
        for part in [*parts, constant(shift)] if shift else parts:
            pointer = self.function.offset(pointer, element.dtype, part)
        return pointer, self.lanes if slope else 1


class KernelWriter:
    def __init__(
        self, kernel: Kernel, lanes: int, function: Function, bases: Mapping[Buffer, Value], labels: Mapping[int, Value]
    ) -> None:
        self.schedule, self.lanes, self.function = kernel.schedule, lanes, function
        self.bases, self.labels = bases, labels
        self.kernel = kernel.rewritten(Expansion())
        self.prefetching, lane = prefetching(self.kernel, lanes), self.kernel.lane
        slopes = [(x.buffer.slot, x.place[0].slope(lane)) for x in self.kernel.loads] if lane else []
        # Where every access may run into padding, the last vector needs no code of its own.
        self.overruns = (
            lane in self.kernel.axes
            and all(self.schedule.padded)
            and all(slope == 0 or (slope == 1 and not slot) for slot, slope in slopes)
        )

    def write(self, given: Mapping[Axis, Value]) -> None:
        """`given` has the axes whose loops are outside the kernel."""
        self._nest(self.kernel.axes, {axis: [_Turn(value)] for axis, value in given.items()}, self._tile)

    def _nest(
        self,
        axes: Sequence[Axis],
        tile: Tile,
        body: Callable[..., Sequence[Value] | None],
        carried: Sequence[Value] = (),
        unrolled: Sequence[Axis] = (),
    ) -> Sequence[Value]:
        """Loop over `axes`, and call `body(tile, *carried)` for each kind of tile: the whole ones and the last."""
        if not axes:
            return body(tile, *carried) or ()
        axis, span = axes[0], self.kernel.span
        width, size = self.lanes if axis is self.kernel.lane else 1, self.schedule.tile.get(axis, 1)

        def run(counter: Value | None, first: int, count: int, values: Sequence[Value]) -> Sequence[Value]:
            turns = [_Turn(counter, size * width, first + at, min(width, count - at)) for at in range(0, count, width)]
            return self._nest(axes[1:], tile | {axis: turns}, body, values, unrolled)

        def whole_tile(counter: Value, *values: Value) -> Sequence[Value]:
            return run(counter, 0, size * width, values)

        if span and axis is span.axis:
            here = _Evaluation(self, _points(tile)[0])
            start, stop = (here.clamped(bound, axis.extent) for bound in (span.start, span.stop))
            return self.function.loop(start, stop, whole_tile, carried)
        whole, rest = divmod(-(-axis.extent // width) * width if self.overruns else axis.extent, size * width)
        if axis is self.schedule.parallel:
            start, stop = (self._share(whole + bool(rest), end) for end in (0, 1))
            beyond = self.function.operate("less", constant(whole), stop)
            if whole:
                self.function.loop(start, self.function.operate("where", beyond, constant(whole), stop), whole_tile)
            if rest:
                self.function.loop(constant(whole), stop, lambda _: run(None, whole * size * width, rest, ()))
            return ()
        if whole == 1 or axis in unrolled:
            for turn in range(whole):
                carried = run(None, turn * size * width, size * width, carried)
        elif whole:
            carried = self.function.loop(constant(0), constant(whole), whole_tile, carried)
        return run(None, whole * size * width, rest, carried) if rest else carried

    def _share(self, turns: int, end: int) -> Value:
        operate = self.function.operate
        part = operate("add", Value("%part", "int64"), constant(end))
        return operate("divide", operate("multiply", part, constant(turns)), Value("%parts", "int64"))

    def _tile(self, tile: Tile) -> None:
        if self.kernel.across:
            self._transpose(tile)
        elif not self.kernel.term:
            self._fetch(self.prefetching.at_each_point, _points(tile))
            self._finish(_points(tile)[0], None)
        elif self.kernel.lane in self.kernel.reduced:
            self._finish_across_lanes(tile, self._reduce(tile))
        else:
            self._fetch(self.prefetching.before_sums, _points(tile))
            self._finish_tile(tile, self._reduce(tile))

    def _fetch(self, wanted: Sequence[Prefetch], points: Sequence[Point]) -> None:
        for (element, ahead, to_write), point in itertools.product(wanted, points):
            if self.kernel.lane and point[self.kernel.lane].shift % 16 == 0:  # once for each cache line
                pointer, _ = _Evaluation(self, point).address(element)
                self.function.prefetch(self.function.offset(pointer, element.dtype, constant(ahead)), to_write=to_write)

    def _fetch_streams(self, point: Point, nest: Sequence[Axis]) -> None:
        """Ask for the part of each stream that is as far into it as this point is into the kernel."""
        widths = [self.schedule.tile.get(axis, 1) * (self.lanes if axis is self.kernel.lane else 1) for axis in nest]
        counts = [-(-axis.extent // width) for axis, width in zip(nest, widths, strict=True)]
        for stream in self.schedule.streams_ahead:
            pointer, _ = _Evaluation(self, point).address(stream.start, scalar=True)
            each = min(-(-stream.size // math.prod(counts)), 64)  # a cache line at most
            for axis, width, stride in zip(nest, widths, dense_strides(counts), strict=True):
                counter, _, shift, _ = point[axis]
                turn = self.function.operate("add", counter or constant(0), constant(shift // width))
                pointer = self.function.offset(
                    pointer, "uint8", self.function.operate("multiply", turn, constant(stride * each))
                )
            self.function.prefetch(pointer, level=2)

    def _combined(self, first: Value, second: Value) -> Value:
        left, right = Expression("given", first.dtype), Expression("given", first.dtype)
        return _Evaluation(self, {}, {left: first, right: second}).value(COMBINE[self.kernel.combine](left, right))

    def _reduce(self, tile: Tile) -> Sequence[Value]:
        kernel, term, points = self.kernel, self.kernel.term, _points(tile)
        assert term
        width = self.lanes if kernel.lane else 1
        nothing = self.function.widen(constant(neutral(kernel.combine, term.dtype).value, term.dtype), width)
        # Hold the operand that has fewer values in registers, and stream the other past it.
        streamed = max(
            (load.axes for load in elements([term])),
            key=lambda axes: math.prod(len(turns) for axis, turns in tile.items() if axis in axes),
            default=frozenset(),
        )
        order = sorted(range(len(points)), key=lambda n: [t.shift for a, t in points[n].items() if a in streamed])

        def add_terms(inner: Tile, *sums: Value) -> list[Value]:
            here, results = {axis: inner[axis][0] for axis in axes}, list(sums)
            self._fetch(self.prefetching.at_each_term, [point | here for point in points])
            self._fetch_streams(points[0] | here, [*kernel.axes, *axes])
            for number in order:
                evaluation = _Evaluation(self, points[number] | here)
                if term.operation == "dot_pairs":
                    total = bfloat16.add_products(self.function, sums[number], *map(evaluation.value, term.operands))
                else:
                    total = self._combined(sums[number], evaluation.value(term))
                if kernel.lane in here and (valid := here[kernel.lane].valid) < width:
                    total = self.function.operate("where", first_lanes(valid, width), total, sums[number])
                results[number] = total
            return results

        axes = sorted(kernel.reduced, key=lambda a: a is kernel.lane)
        work = len(points) * costs.term_instructions(kernel)
        short = [a for a in axes[-1:] if costs.vectors(kernel, [a], kernel.lane, self.lanes) * work <= _UNROLLED_SUM]
        return self._nest(axes, tile, add_terms, [nothing] * len(points), short)

    def _finish(self, point: Point, total: Value | None) -> None:
        here = _Evaluation(self, point, {Total: total} if total else None)
        width = self.lanes if self.kernel.lane else 1
        values = [self.function.widen(here.value(store.value), width) for store in self.kernel.stores]
        pointers = [here.address(store.target)[0] for store in self.kernel.stores]
        for value, pointer, padded in zip(values, pointers, self.schedule.padded, strict=True):
            self.function.store(value, pointer, None if padded and pointer.width == 1 else here.valid())

    def _finish_tile(self, tile: Tile, totals: Sequence[Value]) -> None:
        points = _points(tile)
        rolled = [axis for axis, turns in tile.items() if len(turns) > 1 and axis is not self.kernel.lane]
        work = len(points) * costs.instructions(store.value for store in self.kernel.stores)
        if work <= _UNROLLED_ENDING or not rolled:
            for point, total in zip(points, totals, strict=True):
                self._finish(point, total)
            return
        # A long ending is compiled once, as a loop over the tile's rows, which wait on the stack.
        function, axis, (_, dtype, width, _) = self.function, max(rolled, key=lambda a: len(tile[a])), totals[0]
        first, row = tile[axis][0], _points(tile | {axis: tile[axis][:1]})
        stack = function.scratch(dtype, len(points) * width)
        for point, total in zip(points, totals, strict=True):
            place = (point[axis].shift - first.shift) * len(row) + row.index(point | {axis: first})
            function.store(total, function.offset(stack, dtype, constant(place * width)))

        def finish_row(counter: Value) -> None:
            line = function.offset(stack, dtype, function.operate("multiply", counter, constant(len(row) * width)))
            if first.counter:
                counter = function.operate(
                    "add", function.operate("multiply", first.counter, constant(first.scale)), counter
                )
            for place, point in enumerate(row):
                total = function.load(function.offset(line, dtype, constant(place * width)), dtype, width)
                self._finish(point | {axis: _Turn(counter, 1, first.shift)}, total)

        function.loop(constant(0), constant(len(tile[axis])), finish_row)

    def _finish_across_lanes(self, tile: Tile, sums: Sequence[Value]) -> None:
        """Fold each vector of partial results to one number, many vectors at a time, and store neighbours together."""
        function, (store,), points = self.function, self.kernel.stores, _points(tile)
        offset = store.target.place[0]
        shifts = [sum(turn.shift * offset.terms.get(axis, 0) for axis, turn in point.items()) for point in points]
        order = sorted(range(len(points)), key=shifts.__getitem__)
        for group in (order[start : start + self.lanes] for start in range(0, len(order), self.lanes)):
            vectors, size = [sums[number] for number in group], self.lanes
            while size := size // 2:
                pairs = [(x, vectors[n + size] if n + size < len(vectors) else x) for n, x in enumerate(vectors[:size])]
                vectors = [self._combined(*function.exchange(*pair, size)) for pair in pairs]
            for _, run in itertools.groupby(enumerate(group), key=lambda pair: shifts[pair[1]] - pair[0]):
                lanes = [lane for lane, _ in run]
                here = _Evaluation(self, points[group[lanes[0]]])
                value, (pointer, _) = (
                    function.shuffle(vectors[0], vectors[0], lanes),
                    here.address(store.target, scalar=True),
                )
                here.known[Total] = value
                if store.target.buffer in self.kernel.read:  # it adds to what is there
                    here.known[store.target.key] = function.load(pointer, value.dtype, value.width, pinned=True)
                function.store(here.value(store.value), pointer)

    def _transpose(self, tile: Tile) -> None:
        function, (store,), lane, across = self.function, self.kernel.stores, self.kernel.lane, self.kernel.across
        assert lane and across and isinstance(store.value, Element)
        points, turn = _points(tile), tile[lane][0]
        dtype = "uint8" if store.value.dtype == "bool" else store.value.dtype
        rows = [Value("zeroinitializer", dtype, self.lanes)] * self.lanes
        for row in range(turn.valid):
            here = _Evaluation(self, points[0] | {lane: turn._replace(shift=turn.shift + row)})
            pointer, _ = here.address(store.value, scalar=True)
            rows[row] = function.load(pointer, dtype, self.lanes, len(points) if store.value.buffer.slot else None)
        size = self.lanes
        while size := size // 2:
            for row in (row for row in range(self.lanes) if not row & size):
                rows[row], rows[row + size] = function.exchange(rows[row], rows[row + size], size)
        for point, column in zip(points, rows, strict=False):
            function.store(column, _Evaluation(self, point).address(store.target)[0])
