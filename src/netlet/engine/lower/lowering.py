"""Turns recorded operations into kernels, by a rule where there is one and by PyTorch's decomposition otherwise."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from netlet.engine.ir.expressions import BYTES, Buffer, Element, Expression
from netlet.engine.ir.indexing import CURSOR, UNBOUNDED, ZERO, Index, Lookup, Place, dense_strides, ravel, unravel
from netlet.engine.ir.program import ORDER, Array, Program, Shape, external
from netlet.engine.rules.registry import RULES, Call, Ragged
from netlet.engine.trace.recording import Operation, Recorder, Scalar, TensorView, map_nested
from netlet.engine.trace.sources import located
from netlet.engine.trace.tracing import Trace
from netlet.errors import EngineBug, NotCompilable

_SCALARS = external("scalars", [UNBOUNDED], "float32")


@dataclass(frozen=True)
class _Contents:
    """What a storage holds now: an array, and the strides by which PyTorch spreads it over the storage."""

    array: Array
    strides: tuple[int, ...]

    def locate(self, view: TensorView) -> Callable[[Place], Place]:
        if view.dtype != self.array.dtype:
            raise NotCompilable("the step views a tensor as another type")
        return lambda place: unravel(ravel(place, view.strides) + view.offset, self.array.shape, self.strides)

    def viewed(self, view: TensorView) -> Array:
        if (view.shape, view.strides, view.dtype) == (self.array.shape, self.strides, self.array.dtype):
            return self.array
        locate = self.locate(view)
        return Array(_shape(view), view.dtype, lambda place: self.array.at(locate(place)))


def _shape(view: TensorView) -> Shape:
    assert view.shape is not None
    return view.shape


def _fills(view: TensorView, size: int) -> bool:
    """Whether the view shows each of `size` elements exactly once."""
    dimensions = sorted((stride, n) for stride, n in zip(view.strides, _shape(view), strict=True) if n != 1)
    sizes = [n for _, n in reversed(dimensions)]
    strides = tuple(stride for stride, _ in reversed(dimensions))
    return view.offset == 0 and math.prod(sizes) == size and strides == dense_strides(sizes)


def _unreadable(view: TensorView, why: str) -> Array:
    def refuse(_: Place) -> Expression:
        raise NotCompilable(why)

    return Array(view.shape or (), view.dtype, refuse)


def _not_covered(operation: Operation, what: str | None = None) -> NotCompilable:
    if torch.Tag.dynamic_output_shape in operation.operator.tags:
        return NotCompilable(f"{operation.name} gives a shape that depends on data; use a mask with torch.where")
    what = what or f"the operation {operation.operator}"
    return NotCompilable(f"{what} is not covered; spell it in other operations, or do it outside the step")


def _is_misfit(error: TypeError) -> bool:
    """Whether a rule or an elementwise formula was called with an overload or an option that it does not take."""
    return bool(re.search(r"\(\) (takes|missing|got)|expected \w+( \w+ \d+)? arguments?", str(error)))


class Lowering:
    """Follows what each storage holds as the operations run, so that writes through views are seen by all."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.storages: dict[int, _Contents | Ragged] = {}

    def read(self, view: TensorView) -> Any:
        if view.dtype not in BYTES:
            raise NotCompilable(f"the step uses {view.dtype}; the engine computes in float32")
        contents = self.storages.get(view.storage)
        if isinstance(contents, Ragged):
            return contents
        if contents is None or view.shape is None or 0 in view.shape:
            return _unreadable(view, "the step computes with an empty tensor, or with an operation's inner results")
        return contents.viewed(view)

    def define(self, view: TensorView, array: Array) -> None:
        if view.shape is None or 0 in view.shape:
            return
        if array.shape != view.shape:
            if math.prod(array.shape) != math.prod(view.shape):
                raise NotCompilable(f"a result has shape {array.shape} where PyTorch's has {view.shape}")
            flat = view._replace(strides=dense_strides(view.shape), offset=0, dtype=array.dtype)
            array = _Contents(array, dense_strides(array.shape)).viewed(flat)
        if array.dtype != view.dtype:
            source = array
            array = Array(array.shape, view.dtype, lambda place: source.at(place).cast(view.dtype))
        if not _fills(view, math.prod(view.shape)):
            raise NotCompilable("a result has gaps in its memory")
        self.storages[view.storage] = _Contents(array, view.strides)

    def assign(self, view: TensorView, array: Array) -> None:
        old = self.storages.get(view.storage)
        if isinstance(old, Ragged):
            raise NotCompilable("the step writes to a part of its Bags")
        if old is None or _fills(view, math.prod(old.array.shape)):
            self.define(view, array)
        else:
            buffer = self.program.copy(old.array)
            self.program.put(buffer, array, old.locate(view))
            self.storages[view.storage] = replace(old, array=Array.of(buffer))

    def run(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            if all(view and 0 in (view.shape or ()) for view in operation.results):
                continue
            try:
                self._run(operation)
            except NotCompilable as refusal:
                raise located(refusal, operation.line) from refusal.__cause__
            except RecursionError:
                raise
            except Exception as error:
                raise located(EngineBug.of(f"lowering {operation.operator}", error), operation.line) from error

    def _run(self, operation: Operation) -> None:
        results = self._lower(operation)
        if operation.in_place:
            self.assign(operation.arguments[0], results[0])
            return
        for view, array in zip(operation.results, results, strict=False):
            if view and array:
                self.define(view, array)

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, Scalar):
            return Array((), "float32", lambda _: _SCALARS.at([ZERO + argument.number]))
        return self.read(argument) if isinstance(argument, TensorView) else argument

    def _lower(self, operation: Operation) -> Sequence[Any]:
        views = [view for view in operation.results if view]
        if any(view.dtype == "float64" for view in views):
            raise NotCompilable("the step computes in float64; the engine computes in float32")
        rule = RULES.get(operation.name + "_" * operation.in_place) or RULES.get(operation.name)
        if rule is None or operation.operator.namespace not in ("aten", "prims", "netlet"):
            return self._decompose(operation)
        arguments, options = map_nested(self._argument, (operation.arguments, operation.options))
        call = Call(self.program, views[0].shape or (), views[0].dtype, lambda: self._decompose(operation))
        try:
            result = rule(call, *arguments, **options)
        except TypeError as error:
            if not _is_misfit(error):
                raise
            raise _not_covered(operation, f"this use of {operation.operator}") from error
        return result if isinstance(result, list | tuple) else [result]

    def _decompose(self, operation: Operation) -> list[Any]:
        decomposition = operation.decomposition()
        if decomposition is None:
            raise _not_covered(operation)
        recorder, inner = Recorder(), Lowering(self.program)
        stand_ins: list[tuple[TensorView, TensorView, Any]] = []

        def stand_in(argument: Any) -> Any:
            if not isinstance(argument, TensorView):
                return argument
            tensor = torch.zeros(_shape(argument), dtype=getattr(torch, argument.dtype))
            view = recorder.view(tensor, made_here=True)
            inner.define(view, self.read(argument))
            stand_ins.append((argument, view, inner.storages.get(view.storage)))
            return tensor

        arguments, options = map_nested(stand_in, (operation.arguments, operation.options))
        try:
            with torch.no_grad(), recorder:
                result = decomposition(*arguments, **options)
        except Exception as error:  # PyTorch's own definition does not take these arguments, or looks at their values
            raise _not_covered(operation, f"this use of {operation.operator}") from error
        outputs = result if isinstance(result, list | tuple) else [result]
        views = [None if tensor is None else recorder.view(tensor) for tensor in outputs]
        if (
            recorder.leaves
            or recorder.assumed
            or any(step.operator is operation.operator for step in recorder.operations)
        ):
            raise _not_covered(operation)
        inner.run(recorder.operations)
        for argument, view, before in stand_ins:
            if inner.storages.get(view.storage) is not before:
                self.assign(argument, inner.read(view))
        return [view and inner.read(view) for view in views]


class LoweredTrace:
    """A trace's kernels, with its batch gathered from the data set and its weights read where PyTorch keeps them."""

    def __init__(self, trace: Trace, lowering: type[Lowering] = Lowering, batches: Sequence[int] = ()) -> None:
        """`batches` are leaves whose first dimension runs over the batch's rows."""
        self.program = Program(trace.rows)
        self._lowering = lowering(self.program)
        self._buffers: dict[int, Buffer] = {}
        for view, size in trace.leaf_views:
            shape, strides = (_shape(view), view.strides) if _fills(view, size) else ((size,), (1,))
            self._buffers[view.storage] = Buffer(shape, view.dtype, f"leaf {view.storage}", strides)
            self._buffers[view.storage].batch = 0 if view.storage in batches and shape == view.shape else None
        self._leaves = {number: _Contents(Array.of(x), x.strides) for number, x in self._buffers.items()}
        self._lowering.storages.update(self._leaves)
        for number, views in enumerate(trace.inputs):
            self._gather(number, views, trace.rows)
        self._lowering.run(trace.operations)
        self.results: list[Array | None] = [view and self._lowering.read(view) for view in trace.results]
        self._changed = {
            number: self._lowering.storages[number]
            for number, leaf in self._leaves.items()
            if self._lowering.storages[number] is not leaf and number not in trace.literals
        }

    @property
    def changes_buffers(self) -> bool:
        return bool(self._changed)

    def weight(self, view: TensorView) -> Callable[[Place], Element]:
        """Where each element of a weight lives."""
        return self._leaves[view.storage].viewed(view).at  # type: ignore[return-value]

    def snapshot(self, array: Array) -> Array:
        """`array` as it is now, safe from the writes to weights and buffers that end the step."""
        return replace(self.program.compute(array.shape, array.at), row_visits=array.row_visits)

    def write_back(self) -> None:
        """Store what the step wrote to its own buffers, such as running statistics."""
        values = []
        for number, contents in self._changed.items():
            leaf = self._leaves[number]
            assert isinstance(contents, _Contents)
            view = TensorView(number, leaf.array.dtype, leaf.array.shape, leaf.strides, 0)
            values.append((self._buffers[number], self.snapshot(contents.viewed(view))))
        for buffer, value in values:
            self.program.put(buffer, value)

    def _gather(self, number: int, views: list[TensorView], rows: int) -> None:
        def row(index: Index) -> Index:
            return Index.of(Lookup(ORDER.at([Index.of(CURSOR) + index]), UNBOUNDED))

        def gathered(source: Buffer, shape: Shape, shift: int = 0) -> Array:
            array = self.program.compute(shape, lambda at: source.at([row(at[0]) + shift, *at[1:]]), materialize=True)
            (buffer,) = self.program.kernels[-1].written
            buffer.batch = 0
            return array

        parts = [
            external(f"input {number} {part}", [UNBOUNDED, *(view.shape or ())[1:]], view.dtype)
            for part, view in enumerate(views)
        ]
        if views[0].shape is None:
            starts, stops = (gathered(parts[1], (rows,), shift) for shift in (0, 1))
            for view, part in zip(views, parts, strict=True):
                self._lowering.storages[view.storage] = Ragged(part, starts, stops)
        elif 0 not in views[0].shape:
            self._lowering.define(views[0], gathered(parts[0], views[0].shape))
