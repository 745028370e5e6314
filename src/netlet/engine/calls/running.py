"""A traced call as machine code, with all that must be checked before it runs and done after."""

import bisect
import functools
import gc
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from netlet.engine.calls.gradients import GradientKeeper
from netlet.engine.calls.stepping import CallLowering, StepNumbers
from netlet.engine.calls.tracing import Call, TracedCall
from netlet.engine.ir.expressions import Buffer
from netlet.engine.ir.program import Program
from netlet.engine.loading import leaf_memory, load_code
from netlet.engine.lower.lowering import LoweredTrace
from netlet.engine.runtime.running import SingleStep, Step, address
from netlet.engine.trace.tracing import Trace

STALE = object()
"""The code was made for other circumstances than this call's. Nothing has been changed."""
UNFIT = object()
"""The call has bad data, or tensors that share memory, and so is for PyTorch to deal with. Nothing has been changed."""
_SOLE_USER = 2  # of a storage: its tensor, and its own Python object
_increment_versions = torch._C._increment_version


def _program(traced: TracedCall, trace: Trace) -> Program:
    arguments = trace.leaf_views[: traced.arguments]
    batches = [view.storage for view, _ in arguments if view.shape and view.shape[0] == trace.rows]
    lowered = LoweredTrace(trace, CallLowering, batches)
    outputs = [lowered.snapshot(array) for array in lowered.results if array]
    lowered.write_back()
    for number, (array, like) in enumerate(zip(outputs, traced.templates, strict=True)):
        lowered.program.put(Buffer(array.shape, array.dtype, f"output {number}", like.stride()), array)
    return lowered.program


def _bounds(storages: Sequence[torch.UntypedStorage]) -> list[int]:
    """Sorted, so that an address lies within one of the storages if an odd number of them are not above it."""
    return sorted(x for storage in storages for x in (storage.data_ptr(), storage.data_ptr() + storage.nbytes()))


class CompiledCall:
    """All that is not needed by a call is left as an empty list, whose loop costs next to nothing."""

    def __init__(self, call: Call, traced: TracedCall, threads: int, bfloat16: bool) -> None:
        trace, gradients, arguments, given = traced.trace, traced.gradients, traced.arguments, traced.given
        assert traced.guard
        layouts = repr((arguments, trace.rows, [x.stride() for x in traced.templates]))
        code = load_code(trace, layouts, functools.partial(_program, traced), threads, bfloat16)
        self.guard, self._holds = traced.guard, traced.guard.quick_test()
        self.readers = [(place.reader(), type(place.reader()())) for place in call.places]
        self.conditions = traced.numbers.conditions
        self._number_tensors = [(compute, x.numpy().reshape(1).data) for compute, x in traced.numbers.tensors.values()]
        self._updates = list(map(StepNumbers, traced.steps))
        self._seed = torch.zeros(1, dtype=torch.int32)

        memory = {slot: x for slot, x in leaf_memory(trace).items() if slot not in {f"leaf {n}" for n in given}}
        tables = {update.slot: update.table.buffer_info()[0] for update in self._updates}
        step = Step(code, memory)
        single = SingleStep(step, dict.fromkeys(step.info.slots, 0) | tables | {"seeds": address(self._seed)})
        self._single, self._table, self._run = single, single.table, single.run
        self._draws = single.entry("seeds") is not None

        written = [memory[f"leaf {number}"] for number in trace.written - given]
        self._written, self._used = _bounds(written), _bounds(list(memory.values()))
        self._arguments = [(n, entry) for n in range(arguments) if (entry := single.entry(f"leaf {n}"))]
        self._changed_arguments = [number for number in range(arguments) if number in trace.written]
        self._old_gradients = [
            (holder, entry, trace.leaves[leaf].stride(), leaf in trace.written)
            for holder, leaf in gradients.read.items()
            if (entry := single.entry(f"leaf {leaf}"))
        ]
        entries = [single.entry(f"output {number}") for number in range(len(traced.templates))]
        self._gradient_entries = [entries[output] for output in gradients.made.values()]
        self._keeper = GradientKeeper(gradients, traced.templates) if gradients.absent else None
        self._outputs = [(n, x, entries[n]) for n, x in enumerate(traced.templates) if n not in gradients.made.values()]
        self._blank: list[Any] = [None] * len(entries)

        self._rebound = list(enumerate(trace.rebound, len(entries) - len(trace.rebound)))
        self._build, self._items, self._changed = traced.build, traced.items, traced.changed
        self._flags, self._argument_flags, self._schedulers = traced.flags, traced.argument_flags, traced.schedulers
        self._replaced = [x.untyped_storage()._cdata for x in traced.replaced]
        self.live, self.sources = traced.live, traced.sources
        self.constants = [x for n, x in trace.leaves.items() if self.live and n not in given and not x.requires_grad]
        self.numbers: list[Any] = []  # those among the arguments of the traced call
        self._is_unusual = bool(self._old_gradients or self._changed_arguments or self._replaced)
        self._has_effects = bool(self._rebound or self._flags or self._argument_flags or self._schedulers)

    def run(
        self,
        tensors: list[Tensor],
        numbers: list[Any],
        attach: Callable[["CompiledCall", list[Tensor]], None],
        checked: bool = False,
    ) -> Any:
        """The call's result, or STALE or UNFIT. `attach` gives graphs to the outputs that are `live`."""
        if not (checked or self._holds()):
            return STALE
        if self.readers:
            numbers = numbers + [read() for read, _ in self.readers]
            if any(type(read()) is not kind for read, kind in self.readers):
                return STALE
        if numbers and not self._enter(numbers):
            return STALE
        for update in self._updates:
            if not update.fits():
                return STALE
        table, keeper = self._table, self._keeper
        if keeper:
            if (gradients := keeper.begin(tensors)) is None:
                return STALE
            if self._gradient_entries and not keeper.tensors:
                keeper.renew()
                self._point_at(keeper.tensors)
        if self._is_unusual and not self._enter_unusual(tensors, gradients if keeper else []):  # type: ignore[arg-type]
            return UNFIT
        gradients = None  # or they would count as kept by someone
        alive = list(map(Tensor.contiguous, tensors))
        for number, entry in self._arguments:
            table[entry] = start = alive[number].data_ptr()
            if bisect.bisect(self._written, start) & 1:
                return UNFIT
        outputs = self._blank.copy()
        for number, like, place in self._outputs:
            outputs[number] = output = torch.empty_like(like)
            if place:
                table[place] = output.data_ptr()
        if self._draws:
            self._seed.random_()
        for update in self._updates:
            update.advance()
        if self._run():
            for update in reversed(self._updates):
                update.retreat()
            return UNFIT
        if self._changed:
            _increment_versions(self._changed)
        if keeper:
            keeper.end()
        if self._has_effects:
            self._repeat_effects(tensors, outputs)
        if self._items:
            numbers = numbers + [outputs[number].item() for number in self._items]
        if self.live:
            attach(self, outputs)
        return self._build(outputs, numbers, tensors)

    def _enter(self, numbers: list[Any]) -> bool:
        try:
            for compute, expected in self.conditions:
                if compute(numbers) != expected:
                    return False
            for compute, memory in self._number_tensors:
                memory[0] = compute(numbers)
        except (ArithmeticError, TypeError, ValueError):  # which the plain call will raise, if it is an error
            return False
        return True

    def _point_at(self, gradients: list[Tensor]) -> None:
        for entry, gradient in zip(self._gradient_entries, gradients, strict=True):
            if entry:
                self._table[entry] = gradient.data_ptr()

    def _enter_unusual(self, tensors: list[Tensor], gradients: list[Tensor]) -> bool:
        """False if the code would write to memory that it also knows by another name."""
        if self._replaced and self._shares_replaced():
            gc.collect()  # the sharer may be what tracing left behind
            if self._shares_replaced():
                return False
        written = [tensors[number] for number in self._changed_arguments]
        if written:
            memories = [x.untyped_storage()._cdata for x in tensors]
            if not all(x.is_contiguous() and memories.count(x.untyped_storage()._cdata) == 1 for x in written):
                return False
        starts = list(map(Tensor.data_ptr, written))
        for holder, entry, strides, is_written in self._old_gradients:
            gradient = gradients[holder]
            if gradient.is_sparse or gradient.stride() != strides:
                return False
            self._table[entry] = start = gradient.data_ptr()
            starts.append(start)
            if is_written:
                written.append(gradient)
        others = [x.data_ptr() for number, x in enumerate(tensors) if number not in self._changed_arguments]
        if len(set(starts)) < len(starts) or not set(others).isdisjoint(starts):
            return False
        if any(bisect.bisect(self._used, start) & 1 for start in starts):
            return False
        _increment_versions(written)
        return True

    def _shares_replaced(self) -> bool:
        return any(torch._C._storage_Use_Count(handle) > _SOLE_USER for handle in self._replaced)

    def _repeat_effects(self, tensors: list[Tensor], outputs: list[Tensor]) -> None:
        for number, place in self._rebound:
            place.write(outputs[number])
        for place, flag in self._flags:
            place.write(flag)
        for number, flag in self._argument_flags:
            tensors[number].requires_grad = flag
        for scheduler in self._schedulers:
            scheduler.step()
