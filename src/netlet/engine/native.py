"""What the engine offers the rest of netlet: a module's training loop, or its forward pass, as native code."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from netlet.engine.bags import Bags, Input, tensors_of
from netlet.engine.indexing import CURSOR, UNBOUNDED, Index
from netlet.engine.lowering import LoweredTrace
from netlet.engine.optimizers import Updates, trained_parameters
from netlet.engine.program import Program, outside
from netlet.engine.python_state import PythonState
from netlet.engine.recording import gradients
from netlet.engine.running import Loop, Memory, Step
from netlet.engine.tracing import Trace, trace
from netlet.engine.updating import Clipping, training_step
from netlet.errors import NotCompilable


def _column_memory(columns: Sequence[Input]) -> dict[str, Memory]:
    memory: dict[str, Memory] = {}
    for number, column in enumerate(columns):
        if isinstance(column, Bags):
            column.check()
        for part, tensor in enumerate(tensors_of([column])):
            memory[f"column {number} {part}"] = tensor.detach().resolve_neg().contiguous()
    return memory


class NativeTraining:
    """Trains in place, on PyTorch's own tensors. It traces again whenever the module or the loss has been changed."""

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[..., Tensor],
        optimizer: torch.optim.Optimizer,
        inputs: Sequence[Input],
        targets: Sequence[Tensor],
        clipping: Clipping,
        threads: int,
    ) -> None:
        self.module, self.loss, self.optimizer, self.clipping = module, loss, optimizer, clipping
        self.columns, self.inputs = [*inputs, *targets], len(inputs)
        self.loop, self.threads = Loop(), threads
        self._state: PythonState | None = None
        self._parameters: list[Tensor] = []
        self._traces: dict[int, Trace] = {}
        self._steps: dict[tuple[int, str], Step] = {}
        self._signatures: set[str] = set()

    @property
    def compilations(self) -> int:
        return len(self._signatures)

    def traced(self, rows: np.ndarray) -> Trace:
        """The trace of one step on a batch of this many rows."""
        parameters = trained_parameters(self.optimizer)
        if not self._state or self._state.changed() or list(map(id, parameters)) != list(map(id, self._parameters)):
            if any(part.grad_fn or id(part) in map(id, parameters) for part in tensors_of(self.columns)):
                raise NotCompilable("the data is itself trained, or computed from weights; detach it if it is not")
            self._state = PythonState({"the module": self.module, "the loss": self.loss, "a weight": tuple(parameters)})
            self._parameters, self._traces, self._steps = parameters, {}, {}
        if len(rows) not in self._traces:
            self._traces[len(rows)] = trace(self._step, self.columns, torch.tensor(rows), self._state, parameters)
        return self._traces[len(rows)]

    def _step(self, *batch: Input) -> list[Tensor | None]:
        with torch.enable_grad():
            value = self.loss(self.module(*batch[: self.inputs]), *batch[self.inputs :])
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise NotCompilable("the loss is not one number that depends on the parameters")
        return [value, *gradients(value, self._parameters)]

    def prepare(
        self, line: np.ndarray, batch_size: int, count: int, schedule: Mapping[str, np.ndarray]
    ) -> tuple[list[Step], Updates]:
        """Compile what is missing for `count` steps over lines like this one. Nothing is changed yet."""
        short = len(line) % batch_size if len(line) > batch_size else 0
        traces = [self.traced(line[:batch_size])] + ([self.traced(line[-short:])] if short else [])
        used = [[result is not None for result in one.results[1:]] for one in traces]
        if used[0] != used[-1]:
            raise NotCompilable("the short last batch uses other parameters than the full one")
        trained = [parameter if use else None for parameter, use in zip(self._parameters, used[0], strict=True)]
        updates = Updates(self.optimizer, trained, count, schedule)
        signature = updates.signature() + repr(self.clipping)
        for one in traces:
            if (one.rows, signature) not in self._steps:
                updates.check_sparsity(one.sparse)
                self._signatures.add(one.signature() + signature)
                self._steps[one.rows, signature] = Step(
                    one, signature, lambda x: training_step(x, updates, self.clipping), self.threads
                )
        return [self._steps[one.rows, signature] for one in traces], updates

    def ignores_row_order(self, rows: np.ndarray, schedule: Mapping[str, np.ndarray]) -> bool:
        steps, _ = self.prepare(rows, len(rows), 1, {name: x[:1] for name, x in schedule.items()})
        return steps[0].facts.ignores_row_order

    def run(
        self, order: np.ndarray, batch_size: int, schedule: Mapping[str, np.ndarray], seed: Callable[[], int]
    ) -> np.ndarray:
        """The loss of each step. If the data has a fault, there are fewer, and the faulty step has changed nothing."""
        count = -(-order.shape[1] // batch_size) * len(order)
        steps, updates = self.prepare(order[0], batch_size, count, schedule)
        losses = np.empty(count, np.float32)
        memory = _column_memory(self.columns) | updates.memory() | {"losses": losses}
        if any("seeds" in step.facts.slots for step in steps):
            memory["seeds"] = np.random.default_rng(seed()).integers(2**32, size=count, dtype=np.uint32)
        self.loop.reset()
        try:
            self.loop.run(steps, memory, order)
        finally:
            updates.commit(self.loop.done)
        return losses[: self.loop.done]


class NativeForward:
    """A module's output for any number of rows, computed in batches of one size from the module's current weights."""

    def __init__(self, module: nn.Module, example: Sequence[Input], batch_size: int, threads: int) -> None:
        def forward(*batch: Input) -> list[Tensor]:
            with torch.no_grad():
                output = module(*batch)
            if not isinstance(output, Tensor) or output.shape[:1] != (batch_size,) or output.dtype == torch.bool:
                raise NotCompilable("the module's output is not one tensor with a row for each input row")
            return [output]

        self.state = PythonState({"the module": module})
        self.trace = trace(forward, example, torch.arange(batch_size) % len(example[0]), self.state)
        self._loop, self.threads = Loop(), threads
        self._step: Step | None = None

    def run(self, columns: Sequence[Input]) -> Tensor | None:
        """None if the data has a fault."""
        self._step = self._step or Step(self.trace, "forward", _forward_step, self.threads)
        if "seeds" in self._step.facts.slots:
            raise NotCompilable("the module draws random numbers in evaluation mode")
        rows, batch, (result,) = len(columns[0]), self.trace.rows, self.trace.results
        assert result and result.shape
        order = np.arange(-(-rows // batch) * batch)[None] % rows  # the last batch is filled up with the first rows
        output = torch.empty(order.size, *result.shape[1:], dtype=getattr(torch, result.dtype))
        self._loop.reset()
        self._loop.run([self._step], _column_memory(columns) | {"output": output}, order)
        return output[:rows] if self._loop.done * batch == order.size else None


def _forward_step(traced: Trace) -> Program:
    lowered = LoweredTrace(traced)
    (result,) = lowered.results
    assert result
    if lowered.changes_buffers:
        raise NotCompilable("the module changes its buffers in evaluation mode")
    output = outside("output", [UNBOUNDED, *result.shape[1:]], result.dtype)
    # Kept, so that the last layer is laid out for its arithmetic and not for the output.
    kept = lowered.program.compute(result.shape, result.at, kept=True)
    lowered.program.put(output, kept, lambda place: [Index.of(CURSOR) + place[0], *place[1:]])
    return lowered.program
