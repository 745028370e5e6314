"""Traces one call of a function: its arithmetic, its results, and what it leaves in `.grad` and in Python."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netlet.engine.calls.arguments import CONSTANTS, NUMBERS, assembly, is_batch, replaced
from netlet.engine.calls.effects import refusing_effects
from netlet.engine.calls.numbers import Number, Numbers
from netlet.engine.calls.stepping import GroupStep, Stepping
from netlet.engine.lower.optimizers import GLOBAL_STEP_HOOKS
from netlet.engine.trace.python_state import PythonState
from netlet.engine.trace.recording import Interceptor, Recorder, map_nested
from netlet.engine.trace.tracing import Judge, Trace, Tracer
from netlet.engine.trace.watches import Change, Guard, Place, layout
from netlet.errors import NotCompilable

Build = Callable[[list[Tensor], list[Any], list[Tensor]], Any]
"""Makes a result from a call's outputs, its numbers and its tensor arguments."""


@dataclass
class Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    varying: Collection[int] = ()  # which of the numbers among the arguments get stand-ins
    places: Sequence[Place] = ()  # where Python keeps other numbers that do


@dataclass
class Gradients:
    """What a call does to `.grad`. The holders are the tensors that it can reach, and then the `arguments`."""

    holders: list[Tensor]
    arguments: list[int]
    absent: list[bool]  # for each holder: whether its gradient must be None before the call
    read: dict[int, int] = field(default_factory=dict)  # holders whose old gradient is used, and the leaf that it is
    made: dict[int, int] = field(default_factory=dict)  # holders that get a new one, and the output that it is
    dropped: list[int] = field(default_factory=list)


@dataclass
class TracedCall:
    trace: Trace  # its first leaves are the tensor arguments, and its results are the outputs
    arguments: int  # how many
    templates: list[Tensor]  # for each output: a tensor with the layout that it is to have
    build: Build
    items: list[int]  # the outputs whose values are the late numbers
    numbers: Numbers
    gradients: Gradients
    steps: list[GroupStep]
    schedulers: list[Any]
    flags: list[tuple[Place, bool]]  # such as `training`, which the call sets
    argument_flags: list[tuple[int, bool]]  # the same for `requires_grad`
    changed: list[Tensor]  # in place, as autograd must be told
    replaced: list[Tensor]  # whose `data` the call replaces, which the code does in place
    live: list[int]  # outputs through which a later backward pass could run, towards the `sources`
    sources: list[Tensor]
    guard: Guard | None = None

    @property
    def given(self) -> set[int]:
        """The leaves that are other tensors at each call."""
        return {*range(self.arguments), *self.gradients.read.values()}


def trace_call(call: Call, judge: Judge | None) -> TracedCall:
    objects: list[Any] = []
    replaced((call.args, call.kwargs), lambda x: is_batch(x) or type(x) in NUMBERS or objects.append(x))  # type: ignore[func-returns-value]
    if any(type(x) is np.ndarray for x in objects):
        raise NotCompilable("an argument is a NumPy array; make it a tensor outside the step, with torch.from_numpy")
    roots = {"the function": call.function, "an argument": tuple(objects), "a hook": GLOBAL_STEP_HOOKS}
    keeps_gradients = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(keeps_gradients):
        stepping = Stepping(PythonState(roots))
        first = _CallTracing(call, roots, stepping, judge).run(first=True)
        if judge:
            judge.decide()
        first.trace.confirm(_CallTracing(call, roots, stepping).run().trace, first.given)
        stepping.commit()
        free = [*stepping.free(), *(place.key for place in call.places)]
        state = PythonState(roots, accumulators=True)
        first.guard = first.trace.guard(state, free, list(map(id, stepping.state_tensors())))
    return first


class _Interceptor(Interceptor):
    def __init__(self, numbers: Numbers, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.numbers = numbers
        self.items: list[Tensor] = []
        self.uses_gradients = False

    def on_gradient(self) -> None:
        self.uses_gradients = True

    def _intercept(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function is Tensor.item and args[0].numel() == 1:
            try:
                self.recorder.assume(args[0], ".item()")
            except NotCompilable:
                self.items.append(args[0].detach().clone())
                return self.numbers.enter(args[0].detach().reshape(()).tolist(), late=True)
        parts: list[Any] = []
        if self.numbers.has_stand_ins:
            map_nested(parts.append, (args, kwargs))
        if Number in map(type, parts) and not function.__name__.startswith("_foreach_"):
            if (result := self.numbers.call(function, args, kwargs)) is not None:
                return result
            args, kwargs = replaced((args, kwargs), self.numbers.settled)
        return super()._intercept(function, args, kwargs)


class _Tracer(Tracer):
    def __init__(self, state: PythonState, numbers: Numbers, copies: Collection[int]) -> None:
        super().__init__(state, functools.partial(_Interceptor, numbers))
        self.copies = copies  # the ids of the arguments' stand-ins, which a compiled call does not have
        self.flags: list[tuple[Place, bool]] = []
        self.replaced: list[Tensor] = []

    def accepts(self, change: Change) -> bool:
        place, old, new = change.place, change.old, change.new
        if not place or (id(place.owner) in self.copies and place.name != "requires_grad"):
            return False
        if type(old) is type(new) is bool:  # the guard fixes the old value, and so the new one
            self.flags.append((place, new))
            return True
        if isinstance(place.owner, Tensor):
            number = self.recorder.number_of(new)
            if number is None or number in self.recorder.leaves or layout(old) != layout(new):
                return False
            with self.recorder:
                old.copy_(new)
            self.replaced.append(place.owner)
            return True
        return super().accepts(change)


def _ids_within(thing: Any) -> Iterator[int]:
    parts = assembly(thing)
    if parts or is_batch(thing):
        yield from (id(thing), id(getattr(thing, "__dict__", thing)))
    for item in parts[0] if parts else ():
        yield from _ids_within(item)


class _CallTracing:
    """One run of the function, on copies of its tensor arguments and of all gradients."""

    def __init__(self, call: Call, roots: dict[str, Any], stepping: Stepping, judge: Judge | None = None) -> None:
        self.call, self.roots, self.stepping, self.judge = call, roots, stepping, judge
        self.numbers = Numbers()
        self.given: list[Tensor] = []
        self.copies: list[Tensor] = []  # of those
        self.outputs: list[Tensor] = []
        self.old_gradients: dict[Tensor, Tensor | None] = {}  # copies, by their holders

    def run(self, *, first: bool = False) -> TracedCall:
        args, kwargs = replaced((self.call.args, self.call.kwargs), self._stand_in)
        with ExitStack() as stack:
            for place in self.call.places:
                stack.callback(place.write, value := place.reader()())
                place.write(self.numbers.enter(value))
            stack.enter_context(self.stepping.intercepted())
            state = PythonState({**self.roots, "its arguments": (args, kwargs)}, accumulators=True)
            self.tracer = tracer = _Tracer(state, self.numbers, set(_ids_within((args, kwargs))))
            self.stepping.interceptor, self.reached = tracer.interceptor, state.tensors
            self._copy_gradients(stack)
            self._prepare(tracer.recorder)
            versions = [_version(x) for x in self.reached]

            def step() -> Any:
                with refusing_effects(tracer.interceptor.refuse) if first else nullcontext():
                    return self.call.function(*args, **kwargs)

            # Whether only the first call changes Python's objects is for the caller to find out, by making that call.
            with tracer.running(step, again=tuple) as result:
                changed = [x for x, old in zip(self.reached, versions, strict=True) if _version(x) != old]
                return self._finish(result, changed)

    def _stand_in(self, argument: Any) -> Any:
        if type(argument) in NUMBERS:
            return self.numbers.enter(argument, varies=self.numbers.count in self.call.varying)
        if not is_batch(argument):
            return argument
        copy = argument.detach().clone(memory_format=torch.contiguous_format).requires_grad_(argument.requires_grad)
        self.given.append(argument)
        self.copies.append(copy)
        return copy

    def _copy_gradients(self, stack: ExitStack) -> None:
        originals = dict(zip(self.copies, self.given, strict=True))
        for holder in (x for x in self.reached if x.is_leaf and x.is_floating_point()):
            original = originals.get(holder, holder)
            gradient = original.grad if original.is_leaf else None
            if gradient is not None and (gradient.layout != torch.strided or gradient.requires_grad):
                raise NotCompilable("a gradient is sparse, or has a graph of its own")
            stack.callback(setattr, holder, "grad", gradient)
            copy = None if gradient is None else torch.empty_like(holder, requires_grad=False).copy_(gradient)
            holder.grad = self.old_gradients[holder] = copy

    def _prepare(self, recorder: Recorder) -> None:
        known = set(map(id, self.reached))

        def admit(leaf: Tensor) -> None:
            if leaf.requires_grad and torch.is_grad_enabled() and (leaf.grad_fn or id(leaf) not in known):
                raise NotCompilable(
                    "the step uses a tensor whose graph lies outside it; detach it, or compute it inside"
                )

        def varies(leaf: Tensor) -> bool:
            others = [*self.copies, *self.old_gradients.values(), *(x for _, x in self.numbers.tensors.values())]
            return any(x is not None and recorder.number_of(x) == recorder.number_of(leaf) for x in others)

        recorder.on_leaf, recorder.varies = admit, varies
        if self.judge:
            recorder.on_operation = self.judge.see
        for copy in self.copies:
            recorder.view(copy)

    def _finish(self, result: Any, changed: list[Tensor]) -> TracedCall:
        tracer, recorder = self.tracer, self.tracer.recorder
        if any(tracer.interceptor.sparse.values()):
            raise NotCompilable("sparse gradients are covered by netlet.fit, but not by netlet.compile")
        if any(recorder.number_of(x) is not None for x in self.stepping.counters()):
            raise NotCompilable("the step reads the optimizer's count of steps; pass the count in")
        build = self._builder(result)
        live, sources = self._live_outputs()
        items = list(map(self._output, tracer.interceptor.items))  # type: ignore[attr-defined]
        gradients = self._gradients()
        trace = tracer.finish(self._rows(), [], self.outputs, [])
        templates = [torch.empty_like(x, requires_grad=False) for x in [*self.outputs, *(x for _, x in tracer.rebound)]]
        arguments = {id(copy): number for number, copy in enumerate(self.copies)}
        return TracedCall(
            trace,
            len(self.copies),
            templates,
            build,
            items,
            self.numbers,
            gradients,
            self.stepping.steps,
            self.stepping.scheduled,
            [(place, flag) for place, flag in tracer.flags if id(place.owner) not in arguments],
            [(arguments[id(place.owner)], flag) for place, flag in tracer.flags if id(place.owner) in arguments],
            [x for x in changed if id(x) not in arguments],
            tracer.replaced,
            live,
            sources,
        )

    def _output(self, tensor: Tensor) -> int:
        if not any(tensor is x for x in self.outputs):
            self.outputs.append(tensor)
        return next(number for number, x in enumerate(self.outputs) if x is tensor)

    def _builder(self, result: Any) -> Build:
        if type(result) is Number:
            compute = result.compute
            return lambda _, numbers, __: compute(numbers)
        if any(result is x for x in self.copies):
            argument = next(number for number, x in enumerate(self.copies) if x is result)
            return lambda _, __, tensors: tensors[argument]
        if (
            type(result) in CONSTANTS + NUMBERS
            or isinstance(result, torch.Size)
            or any(result is x for x in self.reached)
        ):
            return lambda *_: result
        if isinstance(result, Tensor):
            output = self._output(result)
            return lambda outputs, _, __: outputs[output]
        if not (parts := assembly(result)):
            raise NotCompilable(f"the step returns a {type(result).__name__}; return tensors, in a tuple or a dict")
        builders, assemble = list(map(self._builder, parts[0])), parts[1]
        return lambda outputs, numbers, tensors: assemble([x(outputs, numbers, tensors) for x in builders])

    def _live_outputs(self) -> tuple[list[int], list[Tensor]]:
        """A compiled call leaves no graph. That is right only where the plain call leaves none that is of use."""
        recorder = self.tracer.recorder
        sources = [x for x in self.reached if x.requires_grad and x.is_leaf and recorder.number_of(x) is not None]
        live = [number for number, x in enumerate(self.outputs) if _leads_to(x, sources)]
        kept = [place.name for place, x in self.tracer.rebound if _leads_to(x, sources)]
        if kept:
            raise NotCompilable(f"the step leaves a graph for a later backward pass in {kept[0]}; use torch.no_grad()")
        repeatable = not (recorder.written or self.tracer.flags or self.tracer.interceptor.uses_gradients)  # type: ignore[attr-defined]
        plain = not any(x.requires_grad for x in self.copies) and not any(x._backward_hooks for x in sources)
        if live and not (repeatable and plain and not any(x.is_random for x in recorder.operations)):
            raise NotCompilable(
                "the step returns a tensor that a later backward pass could run through; "
                "detach it, or use torch.no_grad(), or make that pass part of the step"
            )
        return live, sources

    def _gradients(self) -> Gradients:
        recorder, old = self.tracer.recorder, self.old_gradients
        flagged = {id(place.owner) for place, _ in self.tracer.flags}

        def holds(x: Tensor) -> bool:
            trained = x.requires_grad or id(x) in flagged or isinstance(x, torch.nn.Parameter)
            return x in old and (trained or old[x] is not None or x.grad is not None)

        if any(
            not given.is_leaf and copy.grad is not None for given, copy in zip(self.given, self.copies, strict=True)
        ):
            raise NotCompilable("the backward pass runs on into an argument's graph; detach it, or compute it inside")
        arguments = [number for number, x in enumerate(self.copies) if holds(x) and self.given[number].is_leaf]
        holders = [x for x in self.reached if holds(x) and not any(x is copy for copy in self.copies)]
        everyone = holders + [self.copies[number] for number in arguments]
        found = Gradients(holders, arguments, [old[x] is None for x in everyone])
        for number, holder in enumerate(everyone):
            before, after = old[holder], holder.grad
            if before is not None and (leaf := recorder.number_of(before)) is not None:
                found.read[number] = leaf
            if after is None and before is not None:
                found.dropped.append(number)
            elif after is not None and (before is None or not after.is_set_to(before)):
                made = recorder.number_of(after)
                if after.requires_grad or made is None or made in recorder.leaves:
                    raise NotCompilable("the step leaves a gradient that has a graph, or is another tensor's memory")
                found.made[number] = len(self.outputs)
                self.outputs.append(after)
        return found

    def _rows(self) -> int:
        """The size of the batch. A wrong guess costs only speed."""
        given = (len(x) for x in self.copies if x.dim() and len(x) > 1)
        products = (x.results[0].shape[0] for x in self.tracer.recorder.operations if x.multiplications)  # type: ignore[index, union-attr]
        return next(given, None) or next(products, 1)


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _leads_to(tensor: Tensor, sources: list[Tensor]) -> bool:
    """Whether a backward pass from the tensor would reach any of these. It fails where an earlier one has run."""
    if tensor.grad_fn is None or not sources:
        return False
    try:
        found = torch.autograd.grad(tensor, sources, torch.ones_like(tensor), retain_graph=True, allow_unused=True)
    except RuntimeError:
        return False
    return any(x is not None for x in found)
