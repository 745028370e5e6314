"""What the engine offers the rest of netlet: a module's training loop, or its forward pass, as native code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netlet.engine.bags import Bags, Input, tensors_of
from netlet.engine.compiler import compile_step
from netlet.engine.ir.indexing import CURSOR, UNBOUNDED, Index
from netlet.engine.ir.program import Program, external
from netlet.engine.lower.lowering import LoweredTrace
from netlet.engine.lower.optimizers import Updates, trained_parameters
from netlet.engine.lower.updating import Clipping, training_step
from netlet.engine.runtime import jit
from netlet.engine.runtime.running import Loop, Step, StepInfo, input_memory, padded_order
from netlet.engine.targets import Target
from netlet.engine.trace.python_state import PythonState
from netlet.engine.trace.recording import dtype_name, gradients
from netlet.engine.trace.tracing import GLOBAL_RANDOMNESS, Trace, trace
from netlet.errors import NotCompilable


def _compiled(traced: Trace, lower: Callable[[Trace], Program], target: Target, threads: int) -> tuple[str, StepInfo]:
    try:
        return compile_step(lower(traced), replace(target, threads=threads))
    except RecursionError:
        raise NotCompilable("the step has too long a chain of operations") from None


def _leaf_memory(traced: Trace) -> dict[str, torch.UntypedStorage]:
    leaves = {f"leaf {number}": leaf for number, leaf in traced.leaves.items()}
    leaves["scalars"] = torch.tensor(traced.scalars, dtype=torch.float32)
    return {slot: leaf.untyped_storage() for slot, leaf in leaves.items()}


def _load_step(
    traced: Trace, signature: str, lower: Callable[[Trace], Program], threads: int, bfloat16: bool = False
) -> Step:
    def write(target: Target) -> tuple[str, dict[str, Any]]:
        text, info = _compiled(traced, lower, replace(target, bfloat16=bfloat16), threads)
        return text, {"step": info}

    return Step(
        jit.load(f"{torch.__version__} {threads} {bfloat16} {traced.signature()} {signature}", write),
        _leaf_memory(traced),
    )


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
        bfloat16: bool = False,
    ) -> None:
        self.module, self.loss, self.optimizer, self.clipping = module, loss, optimizer, clipping
        self.data, self.input_count = [*inputs, *targets], len(inputs)
        self.loop, self.threads, self.bfloat16 = Loop(), threads, bfloat16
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
            if any(part.grad_fn or id(part) in map(id, parameters) for part in tensors_of(self.data)):
                raise NotCompilable("the data is itself trained, or computed from weights; detach it if it is not")
            self._state = PythonState({"the module": self.module, "the loss": self.loss, "a weight": tuple(parameters)})
            self._parameters, self._traces, self._steps = parameters, {}, {}
        if len(rows) not in self._traces:
            self._traces[len(rows)] = trace(self._step, self.data, torch.tensor(rows), self._state, parameters)
        return self._traces[len(rows)]

    def _step(self, *batch: Input) -> list[Tensor | None]:
        with torch.enable_grad():
            value = self.loss(self.module(*batch[: self.input_count]), *batch[self.input_count :])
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
                self._steps[one.rows, signature] = _load_step(
                    one, signature, lambda x: training_step(x, updates, self.clipping), self.threads, self.bfloat16
                )
        return [self._steps[one.rows, signature] for one in traces], updates

    def ignores_row_order(self, rows: np.ndarray, schedule: Mapping[str, np.ndarray]) -> bool:
        steps, _ = self.prepare(rows, len(rows), 1, {name: x[:1] for name, x in schedule.items()})
        return steps[0].info.ignores_row_order

    def run(
        self, order: np.ndarray, batch_size: int, schedule: Mapping[str, np.ndarray], seed: Callable[[], int]
    ) -> np.ndarray:
        """The loss of each step. If the data has a fault, there are fewer, and the faulty step has changed nothing."""
        count = -(-order.shape[1] // batch_size) * len(order)
        steps, updates = self.prepare(order[0], batch_size, count, schedule)
        losses = np.empty(count, np.float32)
        memory = input_memory(self.data) | updates.memory() | {"losses": losses}
        if any("seeds" in step.info.slots for step in steps):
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
        (result,) = self.trace.results
        assert result and result.shape
        self.output = result.dtype, list(result.shape[1:])
        self._loop, self.threads = Loop(), threads
        self._step: Step | None = None

    def run(self, inputs: Sequence[Input]) -> Tensor | None:
        """None if the data has a fault."""
        self._step = self._step or _load_step(self.trace, "forward", _forward_step, self.threads)
        (dtype, shape), rows = self.output, len(inputs[0])
        order = padded_order(rows, self.trace.rows)
        output = torch.empty(order.size, *shape, dtype=getattr(torch, dtype))
        self._loop.reset()
        self._loop.run([self._step], input_memory(inputs) | {"output": output}, order[None])
        return output[:rows] if self._loop.done * self.trace.rows == order.size else None


@torch.inference_mode(False)  # whatever the caller has set, since a forward pass may take gradients
def standalone_forward(
    build: Callable[[], nn.Module], example: Sequence[np.ndarray | Bags], batch_size: int, target: Target
) -> tuple[str, dict[str, Any]]:
    """The LLVM text of a module's forward pass on one thread, and all that is needed to run it without the module."""
    with GLOBAL_RANDOMNESS, torch.random.fork_rng(devices=[]):  # or later draws would depend on what the cache holds
        module = build()
    batch = [x[:batch_size] for x in example]
    tensors = [x.map(torch.tensor) if isinstance(x, Bags) else torch.tensor(x.copy()) for x in batch]
    forward = NativeForward(module, tensors, batch_size, 1)
    text, info = _compiled(forward.trace, _forward_step, target, 1)
    saved = {x.untyped_storage().data_ptr(): (name, x) for name, x in module.state_dict().items() if x.numel()}
    weights, constants = {}, {}
    for slot, storage in _leaf_memory(forward.trace).items():
        if storage.data_ptr() in saved:
            name, tensor = saved[storage.data_ptr()]
            if not tensor.is_contiguous() or tensor.nbytes != storage.nbytes():
                raise NotCompilable(f"the weight {name} is not contiguous, or shares its memory with another")
            weights[slot] = name, dtype_name(tensor.dtype), list(tensor.shape)
        else:
            constants[slot] = torch.empty(0, dtype=torch.uint8).set_(storage).numpy().tobytes().hex()
    return text, {"step": info, "weights": weights, "constants": constants, "output": forward.output}


def _forward_step(traced: Trace) -> Program:
    lowered = LoweredTrace(traced)
    (result,) = lowered.results
    assert result
    if lowered.changes_buffers:
        raise NotCompilable("the module changes its buffers in evaluation mode")
    output = external("output", [UNBOUNDED, *result.shape[1:]], result.dtype)
    # Materialized, so that the last layer is laid out for its arithmetic and not for the output.
    kept = lowered.program.compute(result.shape, result.at, materialize=True)
    lowered.program.put(output, kept, lambda place: [Index.of(CURSOR) + place[0], *place[1:]])
    if any(buffer.slot == "seeds" for kernel in lowered.program.kernels for buffer in kernel.read):
        raise NotCompilable("the module draws random numbers in evaluation mode")
    return lowered.program
