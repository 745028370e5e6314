"""Traces a step, leaves no mark on what it touched, and refuses steps that a trace would misrepresent."""

import functools
import hashlib
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from netlet.engine.bags import Bags, Input
from netlet.engine.trace.python_state import PythonState, global_generators
from netlet.engine.trace.recording import READ_IN_PYTHON, Interceptor, Operation, Recorder, TensorView
from netlet.engine.trace.sources import failing_line, located
from netlet.engine.trace.watches import Change, Guard, Place
from netlet.errors import NotCompilable

GLOBAL_RANDOMNESS = threading.RLock()
"""Held by whoever borrows PyTorch's global generator and means to put it back."""
SMALLEST_NUMBER = torch.finfo(torch.float32).tiny
"""The engine flushes smaller ones to zero."""
_SEED = 0x6E65746C6574  # one that no step would set


class Judge(Protocol):
    """Raises NotCompilable as soon as it is clear that compiling would not pay."""

    def see(self, operation: Operation) -> None: ...

    def decide(self) -> None: ...


@dataclass
class Trace:
    rows: int
    operations: list[Operation]
    inputs: list[list[TensorView]]  # of each input and target of the step: its one tensor, or the parts of its Bags
    results: list[TensorView | None]  # the step's own, and then the tensors that it leaves at the `rebound` places
    leaves: dict[int, Tensor]
    leaf_views: list[tuple[TensorView, int]]  # with the size of the storage, in elements
    watched: list[TensorView]
    sparse: list[bool]  # for each watched tensor: whether PyTorch would give it a sparse gradient
    scalars: list[float]
    literals: list[int] = field(default_factory=list)  # leaves that each step makes anew, as with `torch.tensor(0.)`
    written: set[int] = field(default_factory=set)  # leaves that the step writes to
    assumed: list[int] = field(default_factory=list)  # leaves whose values decided what the step did
    rebound: list[Place] = field(default_factory=list)  # attributes that each step sets to a tensor, and never reads
    digest: str = ""  # of all that the generated code depends on

    def confirm(self, again: "Trace", given: Collection[int] = ()) -> None:
        """Refuse the trace unless the step has done just the same `again`. Each had its own `given` leaves."""
        mine, theirs = self._text(), again._text()
        if (mine, self.scalars) != (theirs, again.scalars) or not all(
            first.data_ptr() == second.data_ptr() or torch.allclose(first, second, 0, 0, equal_nan=True)
            for first, second in zip(self.leaves.values(), again.leaves.values(), strict=True)
        ):
            pairs = zip(self.operations, again.operations, strict=False)
            refusal = NotCompilable(
                "the step does something different each time it is called, as where a shape depends on data; "
                "use torch.where for masks, and pass in what varies"
            )
            raise located(refusal, next((first.line for first, second in pairs if first != second), None))
        own = [n for n, leaf in self.leaves.items() if leaf.data_ptr() != again.leaves[n].data_ptr()]
        self.literals = [number for number in own if number not in given]
        self.digest = hashlib.sha256(f"{mine} {self.literals}".encode()).hexdigest()
        self._check_numbers()

    def guard(self, state: PythonState, free: Sequence[Any] = (), plain: Sequence[int] = ()) -> Guard:
        """Tells whether the trace is still right, given the state that it is right in."""
        self.watch_assumptions(state)
        for place in self.rebound:
            state.watches.other(place.name, functools.partial(_kind_of, place.reader()))
        return state.guard([*free, *(place.key for place in self.rebound)], plain)

    def watch_assumptions(self, state: PythonState) -> None:
        for number in self.assumed:
            memory = torch.empty(0, dtype=torch.uint8).set_(self.leaves[number].untyped_storage())
            state.watches.other("a buffer whose values it reads", memory.numpy().tobytes)

    def _text(self) -> str:
        steps = [(str(step.operator), step.arguments, step.options, step.results) for step in self.operations]
        return repr((steps, self.inputs, self.results, self.leaf_views, self.watched, self.sparse))

    def _check_numbers(self) -> None:
        numbers = self.scalars + [x for step in self.operations for x in step.operands() if isinstance(x, float)]
        numbers += [x.item() for x in self.leaves.values() if not x.dim() and not x.requires_grad]
        check_numbers(numbers)


def check_numbers(numbers: Sequence[float]) -> None:
    if small := [x for x in numbers if 0 < abs(x) < SMALLEST_NUMBER]:
        raise NotCompilable(f"the step uses the number {small[0]:.0e}, which the engine takes for 0; use 1e-37 or more")


def _kind_of(read: Callable[[], Any]) -> Any:
    value = read()
    return isinstance(value, Tensor) and (value.shape, value.dtype)


class Tracer:
    """One recorded run of a step."""

    def __init__(self, state: PythonState, interceptor: Callable[[Recorder], Interceptor] = Interceptor) -> None:
        self.state, self.recorder = state, Recorder(lift_scalars=True)
        self.interceptor = interceptor(self.recorder)
        self.rebound: list[tuple[Place, Tensor]] = []

    @contextmanager
    def running(self, step: Callable[[], Any], again: Callable[[], object] | None) -> Iterator[Any]:
        """Gives the step's result while its changes are still in place, and then undoes them.

        If the step changes Python's objects, `again` traces the next step, to learn whether only the first one does.
        """
        if torch.is_autocast_enabled("cpu"):
            raise NotCompilable('autocast is on; turn it off, and ask for precision="bfloat16"')
        with GLOBAL_RANDOMNESS, torch.random.fork_rng(devices=[]):
            generators = global_generators(self.state)
            torch.default_generator.manual_seed(_SEED)
            try:
                result = self._record(step)
                if torch.default_generator.initial_seed() != _SEED:
                    refusal = NotCompilable("the step sets PyTorch's seed; set it outside")
                    raise located(refusal, self.state.line_naming("manual_seed", "seed"))
                for change in generators.watches.changes():
                    refusal = NotCompilable(f"the step draws {change.name}; use torch.rand, or pass them in")
                    raise located(refusal, self.state.line_naming("random", "rand", "choice", "sample", "randint"))
                if unsettled := self._unsettled():
                    if again:
                        again()
                        unsettled.once = True
                    raise unsettled
                yield result
            finally:
                self.recorder.undo()
                self.state.watches.restore()
                generators.watches.restore()

    def accepts(self, change: Change) -> bool:
        """Whether a compiled step can make this change too."""
        place, old, new, recorder = change.place, change.old, change.new, self.recorder
        if not (place and isinstance(place.owner, dict) and type(old) is type(new) is Tensor):
            return False
        if (old.shape, old.dtype, old.layout) != (new.shape, new.dtype, new.layout) or old.layout != torch.strided:
            return False
        number = recorder.number_of(new)
        if recorder.number_of(old) is not None or number is None or number in recorder.leaves:
            return False
        self.rebound.append((place, new))
        return True

    def finish(
        self, rows: int, inputs: list[list[TensorView]], results: Sequence[Tensor | None], watched: Sequence[Tensor]
    ) -> Trace:
        recorder = self.recorder
        outputs = [x if x is None else recorder.view(x) for x in [*results, *(x for _, x in self.rebound)]]
        return Trace(
            rows,
            recorder.operations,
            inputs,
            outputs,
            recorder.leaves,
            recorder.leaf_views,
            [recorder.view(tensor) for tensor in watched],
            [self.interceptor.sparse.get(id(tensor), False) for tensor in watched],
            recorder.scalars,
            written=recorder.written,
            assumed=list(recorder.assumed),
            rebound=[place for place, _ in self.rebound],
        )

    def _record(self, step: Callable[[], Any]) -> Any:
        self.recorder.caller = sys._getframe()
        try:
            with self.interceptor, self.recorder:
                result = step()
        except NotCompilable as refusal:
            raise self.interceptor.refusal or located(refusal, failing_line(refusal)) from None
        except Exception:
            if self.interceptor.refusal:  # which the step, or PyTorch, has made into another error
                raise self.interceptor.refusal from None
            raise
        finally:
            self.recorder.caller = None
        if self.interceptor.refusal:
            raise self.interceptor.refusal
        return result

    def _unsettled(self) -> NotCompilable | None:
        for number in self.recorder.written & self.recorder.assumed.keys():
            return located(
                NotCompilable(READ_IN_PYTHON.format("of a buffer it changes")), self.recorder.assumed[number]
            )
        for change in list(self.state.watches.changes()):
            if not self.accepts(change):
                refusal = NotCompilable(
                    f"the step keeps state in Python (it changes {change.name}); "
                    "do that outside the step, or keep the state in a tensor and change it in place"
                )
                return located(
                    refusal, self.state.line_naming(change.name, *([change.place.name] if change.place else []))
                )
        return None


@dataclass(frozen=True)
class BatchStep:
    """A function of a batch, whose rows the compiled step will gather from `inputs` itself."""

    function: Callable[..., Sequence[Tensor | None]]
    inputs: Sequence[Input]
    roots: dict[str, Any]  # all that the function depends on, by names for messages
    watched: Sequence[Tensor] = ()

    def snapshot(self) -> PythonState:
        state = PythonState(self.roots)
        if state.reads_progress:
            refusal = NotCompilable("the step can read the progress of an optimizer or scheduler; use netlet.compile")
            raise located(refusal, state.progress_line())
        return state

    def trace(self, rows: Tensor, state: PythonState, judge: Judge | None = None) -> Trace:
        """Record the step on these rows, and then on the same rows shifted, to see that it does the same again."""
        first = self._once(rows, state, judge)
        if judge:
            judge.decide()
        try:
            second = self._once((rows + 1) % len(self.inputs[0]), state)
        except (IndexError, RuntimeError):  # a bad label in a row that may never be trained on
            second = self._once(rows, state)
        first.confirm(second)
        return first

    def _once(self, rows: Tensor, state: PythonState, judge: Judge | None = None, *, is_next: bool = False) -> Trace:
        tracer = Tracer(state)
        batch = [x[rows] if isinstance(x, Bags) else x[rows].contiguous() for x in self.inputs]
        views = [_register(tracer.recorder, given) for given in batch]
        for tensor in self.watched:
            tracer.recorder.view(tensor)
        if judge:
            tracer.recorder.on_operation = judge.see
        again = None if is_next else lambda: self._once(rows, self.snapshot(), is_next=True)
        with tracer.running(lambda: self.function(*batch), again) as results:
            return tracer.finish(len(rows), views, results, self.watched)


def _register(recorder: Recorder, given: Input) -> list[TensorView]:
    if isinstance(given, Tensor):
        return [recorder.view(given, made_here=True)]
    return [recorder.ragged(part) for part in given.parts()]
