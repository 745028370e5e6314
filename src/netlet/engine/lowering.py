"""Turns recorded operations into kernels, by a rule where there is one and by PyTorch's decomposition otherwise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from netlet.engine.expressions import BYTES, Buffer, Element, Expression
from netlet.engine.indexing import CURSOR, UNBOUNDED, ZERO, Index, Lookup, Place, dense_strides, ravel, unravel
from netlet.engine.program import ORDER, Array, Program, Shape, outside
from netlet.engine.recording import Operation, Recorder, Scalar, Window, map_nested
from netlet.engine.rules import RULES, Call, Ragged
from netlet.engine.tracing import Trace
from netlet.errors import NotCompilable

_SCALARS = outside("scalars", [UNBOUNDED], "float32")


@dataclass(frozen=True)
class _Contents:
    """What a storage holds now: an array, and the strides by which PyTorch spreads it over the storage."""

    array: Array
    strides: tuple[int, ...]

    def locate(self, window: Window) -> Callable[[Place], Place]:
        if window.dtype != self.array.dtype:
            raise NotCompilable("the step views a tensor as another type")
        return lambda place: unravel(ravel(place, window.strides) + window.offset, self.array.shape, self.strides)

    def view(self, window: Window) -> Array:
        if (window.shape, window.strides, window.dtype) == (self.array.shape, self.strides, self.array.dtype):
            return self.array
        locate = self.locate(window)
        return Array(_shape(window), window.dtype, lambda place: self.array.at(locate(place)))


def _shape(window: Window) -> Shape:
    assert window.shape is not None
    return window.shape


def _fills(window: Window, size: int) -> bool:
    """Whether the window shows each of `size` elements exactly once."""
    dimensions = sorted((stride, n) for stride, n in zip(window.strides, _shape(window), strict=True) if n != 1)
    sizes = [n for _, n in reversed(dimensions)]
    strides = tuple(stride for stride, _ in reversed(dimensions))
    return window.offset == 0 and math.prod(sizes) == size and strides == dense_strides(sizes)


def _unreadable(window: Window, why: str) -> Array:
    def refuse(_: Place) -> Expression:
        raise NotCompilable(why)

    return Array(window.shape or (), window.dtype, refuse)


class Lowering:
    """Follows what each storage holds as the operations run, so that writes through views are seen by all."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.storages: dict[int, _Contents | Ragged] = {}

    def read(self, window: Window) -> Any:
        if window.dtype not in BYTES:
            raise NotCompilable(f"the step uses {window.dtype}; the engine computes in float32")
        contents = self.storages.get(window.storage)
        if isinstance(contents, Ragged):
            return contents
        if contents is None or window.shape is None or 0 in window.shape:
            return _unreadable(window, "the step computes with an empty tensor, or with an operation's inner results")
        return contents.view(window)

    def define(self, window: Window, array: Array) -> None:
        if window.shape is None or 0 in window.shape:
            return
        if array.shape != window.shape:
            if math.prod(array.shape) != math.prod(window.shape):
                raise NotCompilable(f"a result has shape {array.shape} where PyTorch's has {window.shape}")
            flat = window._replace(strides=dense_strides(window.shape), offset=0, dtype=array.dtype)
            array = _Contents(array, dense_strides(array.shape)).view(flat)
        if array.dtype != window.dtype:
            source = array
            array = Array(array.shape, window.dtype, lambda place: source.at(place).cast(window.dtype))
        if not _fills(window, math.prod(window.shape)):
            raise NotCompilable("a result has gaps in its memory")
        self.storages[window.storage] = _Contents(array, window.strides)

    def assign(self, window: Window, array: Array) -> None:
        old = self.storages.get(window.storage)
        if isinstance(old, Ragged):
            raise NotCompilable("the step writes to a part of its Bags")
        if old is None or _fills(window, math.prod(old.array.shape)):
            self.define(window, array)
        else:
            buffer = self.program.copy(old.array)
            self.program.put(buffer, array, old.locate(window))
            self.storages[window.storage] = replace(old, array=Array.of(buffer))

    def run(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            if all(window and 0 in (window.shape or ()) for window in operation.results):
                continue
            try:
                results = self._lower(operation)
            except NotCompilable:
                raise
            except Exception as error:  # an overload or option that its rule does not know
                raise NotCompilable(f"this use of {operation.operator} is not covered ({error})") from error
            if operation.in_place:
                self.assign(operation.arguments[0], results[0])
                continue
            for window, array in zip(operation.results, results, strict=False):
                if window and array:
                    self.define(window, array)

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, Scalar):
            return Array((), "float32", lambda _: _SCALARS.at([ZERO + argument.number]))
        return self.read(argument) if isinstance(argument, Window) else argument

    def _lower(self, operation: Operation) -> Sequence[Any]:
        windows = [window for window in operation.results if window]
        if any(window.dtype == "float64" for window in windows):
            raise NotCompilable("the step computes in float64; the engine computes in float32")
        rule = RULES.get(operation.name + "_" * operation.in_place) or RULES.get(operation.name)
        if rule is None or operation.operator.namespace not in ("aten", "prims"):
            return self._decompose(operation)
        arguments, options = map_nested(self._argument, (operation.arguments, operation.options))
        call = Call(self.program, windows[0].shape or (), windows[0].dtype, lambda: self._decompose(operation))
        result = rule(call, *arguments, **options)
        return result if isinstance(result, list | tuple) else [result]

    def _decompose(self, operation: Operation) -> list[Any]:
        decomposition = operation.decomposition()
        if decomposition is None:
            raise NotCompilable(f"the operation {operation.operator} is not covered")
        recorder, inner = Recorder(), Lowering(self.program)
        stand_ins: list[tuple[Window, Window, Any]] = []

        def stand_in(argument: Any) -> Any:
            if not isinstance(argument, Window):
                return argument
            tensor = torch.zeros(_shape(argument), dtype=getattr(torch, argument.dtype))
            window = recorder.window(tensor, made_here=True)
            inner.define(window, self.read(argument))
            stand_ins.append((argument, window, inner.storages.get(window.storage)))
            return tensor

        arguments, options = map_nested(stand_in, (operation.arguments, operation.options))
        with torch.no_grad(), recorder:
            result = decomposition(*arguments, **options)
        outputs = result if isinstance(result, list | tuple) else [result]
        windows = [None if tensor is None else recorder.window(tensor) for tensor in outputs]
        if recorder.leaves or any(step.operator is operation.operator for step in recorder.operations):
            raise NotCompilable(f"the operation {operation.operator} is not covered")
        inner.run(recorder.operations)
        for argument, window, before in stand_ins:
            if inner.storages.get(window.storage) is not before:
                self.assign(argument, inner.read(window))
        return [window and inner.read(window) for window in windows]


class LoweredTrace:
    """A trace's kernels, with its batch gathered from the data set and its weights read where PyTorch keeps them."""

    def __init__(self, trace: Trace) -> None:
        self.program = Program()
        self._lowering = Lowering(self.program)
        self._leaves: dict[int, _Contents] = {}
        for window, size in trace.leaf_windows:
            shape, strides = (_shape(window), window.strides) if _fills(window, size) else ((size,), (1,))
            buffer = Buffer(shape, window.dtype, f"leaf {window.storage}", strides)
            self._leaves[window.storage] = self._lowering.storages[window.storage] = _Contents(
                Array.of(buffer), strides
            )
        for number, windows in enumerate(trace.columns):
            self._gather(number, windows, trace.rows)
        self._lowering.run(trace.operations)
        self.results: list[Array | None] = [window and self._lowering.read(window) for window in trace.results]
        self._changed = {
            number: self._lowering.storages[number]
            for number, leaf in self._leaves.items()
            if self._lowering.storages[number] is not leaf and number not in trace.literals
        }

    @property
    def changes_buffers(self) -> bool:
        return bool(self._changed)

    def home(self, window: Window) -> Callable[[Place], Element]:
        """Where each element of a weight lives."""
        view = self._leaves[window.storage].view(window)
        return view.at  # type: ignore[return-value]

    def settled(self, array: Array) -> Array:
        """`array` as it is now, safe from the writes to weights and buffers that end the step."""
        return replace(self.program.compute(array.shape, array.at), touches=array.touches)

    def write_back(self) -> None:
        """Store what the step wrote to its own buffers, such as running statistics."""
        values = []
        for number, contents in self._changed.items():
            leaf = self._leaves[number]
            assert isinstance(contents, _Contents)
            window = Window(number, leaf.array.dtype, leaf.array.shape, leaf.strides, 0)
            values.append((self.home(window)([ZERO] * len(leaf.strides)).buffer, self.settled(contents.view(window))))
        for buffer, value in values:
            self.program.put(buffer, value)

    def _gather(self, number: int, windows: list[Window], rows: int) -> None:
        def row(index: Index) -> Index:
            return Index.of(Lookup(ORDER.at([Index.of(CURSOR) + index]), UNBOUNDED))

        def gathered(source: Buffer, shape: Shape, shift: int = 0) -> Array:
            array = self.program.compute(shape, lambda at: source.at([row(at[0]) + shift, *at[1:]]), kept=True)
            (buffer,) = self.program.kernels[-1].written
            buffer.batch = 0
            return array

        parts = [
            outside(f"column {number} {part}", [UNBOUNDED, *(window.shape or ())[1:]], window.dtype)
            for part, window in enumerate(windows)
        ]
        if windows[0].shape is None:
            starts, stops = (gathered(parts[1], (rows,), shift) for shift in (0, 1))
            for window, part in zip(windows, parts, strict=True):
                self._lowering.storages[window.storage] = Ragged(part, starts, stops)
        elif 0 not in windows[0].shape:
            self._lowering.define(windows[0], gathered(parts[0], windows[0].shape))
