"""Traces one batch through a module, leaves no mark on it, and refuses steps that a trace would misrepresent."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from netlet.engine.bags import Bags, Input
from netlet.engine.trace.python_state import PythonState, global_generators
from netlet.engine.trace.recording import Interceptor, Operation, Recorder, TensorView
from netlet.errors import NotCompilable

GLOBAL_RANDOMNESS = threading.RLock()
"""Held by whoever borrows PyTorch's global generator and means to put it back."""
_SEED = 0x6E65746C6574  # one that no step would set
_CONTRACTIONS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}


@dataclass
class Trace:
    rows: int
    operations: list[Operation]
    inputs: list[list[TensorView]]  # of each input and target of the step: its one tensor, or the parts of its Bags
    results: list[TensorView | None]
    leaves: dict[int, Tensor]
    leaf_views: list[tuple[TensorView, int]]  # with the size of the storage, in elements
    watched: list[TensorView]
    sparse: list[bool]  # for each watched tensor: whether PyTorch would give it a sparse gradient
    scalars: list[float]
    literals: list[int] = field(default_factory=list)  # leaves that each step makes anew, as with `torch.tensor(0.)`

    def signature(self) -> str:
        """Everything that the generated code depends on."""
        steps = [(str(step.operator), step.arguments, step.options, step.results) for step in self.operations]
        return repr((steps, self.inputs, self.results, self.leaf_views, self.watched, self.sparse, self.literals))

    def repeats(self, other: "Trace") -> bool:
        return (self.signature(), self.scalars) == (other.signature(), other.scalars) and all(
            mine.data_ptr() == theirs.data_ptr() or torch.allclose(mine, theirs, 0, 0, equal_nan=True)
            for mine, theirs in zip(self.leaves.values(), other.leaves.values(), strict=True)
        )

    def multiplications(self) -> int:
        """The multiply-adds in the step's matrix products and convolutions."""
        count = 0
        for step in self.operations:
            if step.name in _CONTRACTIONS:
                count += _size(step.results[0]) * step.arguments[_CONTRACTIONS[step.name]].shape[-1]
            elif step.name == "recurrence":
                count += math.prod(step.arguments[2].shape[:2]) * sum(map(_size, step.arguments[3][:2]))
            elif step.name == "recurrence_backward":
                count += math.prod(step.arguments[2].shape[:2]) * _size(step.arguments[4])
            elif step.name == "convolution":
                count += _size(step.results[0]) * math.prod(step.arguments[1].shape[1:])
            elif step.name == "convolution_backward":
                count += _size(step.arguments[0]) * math.prod(step.arguments[2].shape[1:]) * 2
        return count

    def count(self, *prefixes: str) -> int:
        return sum(step.name.startswith(prefixes) for step in self.operations)

    def elements(self, prefix: str = "") -> int:
        """How many numbers the step's operations write, or those whose names start so."""
        return sum(_size(result) for step in self.operations if step.name.startswith(prefix) for result in step.results)


def _size(view: TensorView | None) -> int:
    return math.prod(view.shape or ()) if view else 0


def trace(
    step: Callable[..., Sequence[Tensor | None]],
    inputs: Sequence[Input],
    rows: Tensor,
    state: PythonState,
    watched: Sequence[Tensor] = (),
) -> Trace:
    """Record `step` on the given rows, and then on the same rows shifted, to see that it does the same again."""
    first = _trace_once(step, inputs, rows, state, watched)
    try:
        second = _trace_once(step, inputs, (rows + 1) % len(inputs[0]), state, watched)
    except (IndexError, RuntimeError):  # a bad label in a row that may never be trained on
        second = _trace_once(step, inputs, rows, state, watched)
    if not first.repeats(second):
        raise NotCompilable("the step does something different each time it is called")
    first.literals = [n for n, leaf in first.leaves.items() if leaf.data_ptr() != second.leaves[n].data_ptr()]
    return first


def _trace_once(
    step: Callable[..., Sequence[Tensor | None]],
    inputs: Sequence[Input],
    rows: Tensor,
    state: PythonState,
    watched: Sequence[Tensor],
) -> Trace:
    if torch.is_autocast_enabled("cpu"):
        raise NotCompilable("autocast is on")
    recorder, interceptor = Recorder(lift_scalars=True), Interceptor()
    batch = [x[rows] if isinstance(x, Bags) else x[rows].contiguous() for x in inputs]
    views = [_register(recorder, given) for given in batch]
    parameters = [recorder.view(tensor) for tensor in watched]
    with GLOBAL_RANDOMNESS, torch.random.fork_rng(devices=[]):
        generators = global_generators(state)
        torch.default_generator.manual_seed(_SEED)
        try:
            with interceptor, recorder:
                results = step(*batch)
            if interceptor.refusal:
                raise interceptor.refusal
            if torch.default_generator.initial_seed() != _SEED:
                raise NotCompilable("the step sets PyTorch's seed")
            if source := generators.changed():
                raise NotCompilable(f"the step draws {source}")
            if name := state.changed():
                raise NotCompilable(f"the step keeps state in Python (it changes {name})")
        finally:
            recorder.undo()
            state.restore()
            generators.restore()
    outputs = [None if result is None else recorder.view(result) for result in results]
    leaves = [(recorder.view(x), x.untyped_storage().nbytes() // x.element_size()) for x in recorder.leaves.values()]
    sparse = [interceptor.sparse.get(id(tensor), False) for tensor in watched]
    return Trace(
        len(rows), recorder.operations, views, outputs, recorder.leaves, leaves, parameters, sparse, recorder.scalars
    )


def _register(recorder: Recorder, given: Input) -> list[TensorView]:
    if isinstance(given, Tensor):
        return [recorder.view(given, made_here=True)]
    return [recorder.ragged(part) for part in given.parts()]
