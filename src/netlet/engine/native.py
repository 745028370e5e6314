"""What the engine offers the rest of netlet: a module's training loop, or its forward pass, as native code."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from netlet.engine.bags import Bags, Input, tensors_of
from netlet.engine.ir.indexing import CURSOR, UNBOUNDED, Index
from netlet.engine.ir.program import Program, external
from netlet.engine.loading import compiled, leaf_memory, load_step
from netlet.engine.lower.lowering import LoweredTrace
from netlet.engine.lower.optimizers import Updates, check_plain, check_settings
from netlet.engine.lower.updating import Clipping, training_step
from netlet.engine.runtime.running import Loop, Step, input_memory, padded_order
from netlet.engine.targets import Target
from netlet.engine.trace.python_state import accumulator_hooks
from netlet.engine.trace.recording import dtype_name, gradients
from netlet.engine.trace.reuse import traced
from netlet.engine.trace.tracing import GLOBAL_RANDOMNESS, BatchStep, Judge, Trace
from netlet.engine.trace.watches import Guard
from netlet.errors import NotCompilable


class NativeTraining:
    """Trains in place, on PyTorch's own tensors. It traces again whenever the module or the loss has been changed."""

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[..., Tensor],
        optimizers: Sequence[torch.optim.Optimizer],
        inputs: Sequence[Input],
        targets: Sequence[Tensor],
        clipping: Clipping,
        threads: int,
        bfloat16: bool = False,
    ) -> None:
        self.module, self.loss, self.optimizers, self.clipping = module, loss, optimizers, clipping
        self.data, self.input_count = [*inputs, *targets], len(inputs)
        self.loop, self.threads, self.bfloat16 = Loop(), threads, bfloat16
        self._guard: Guard | None = None
        self._trained: list[int] = []  # the ids of the optimizers' parameters
        self._parameters: list[Tensor] = []
        self._buffers: list[Tensor] = []  # that the step writes to
        self._traces: dict[int, Trace] = {}
        self._steps: dict[tuple[int, Any], Step] = {}
        self._signatures: set[tuple[str, Any]] = set()

    @property
    def compilations(self) -> int:
        return len(self._signatures)

    def traces(self, batches: Sequence[np.ndarray], judge: Judge | None = None) -> list[Trace]:
        """The trace of one step for each of these batches, given by their rows."""
        for optimizer in self.optimizers:
            check_plain(optimizer)
        trained = [x for each in self.optimizers for group in each.param_groups for x in group["params"]]
        if not self._guard or list(map(id, trained)) != self._trained or not self._guard.holds():
            self._start_over(trained)
        for rows in batches:
            if len(rows) not in self._traces:
                self._traces[len(rows)] = self._trace(rows, trained, judge)
        return [self._traces[len(rows)] for rows in batches]

    def _start_over(self, trained: list[Tensor]) -> None:
        self._guard, self._traces, self._steps, self._buffers = None, {}, {}, []
        for optimizer in self.optimizers:
            check_settings(optimizer)
        # In the module's order, since that of a group made from a set would differ from run to run, and miss the cache.
        order = {id(x): number for number, x in enumerate(self.module.parameters())}
        self._parameters = sorted((x for x in trained if x.requires_grad), key=lambda x: order.get(id(x), len(order)))
        self._trained = list(map(id, trained))
        if len(set(self._trained)) < len(trained):
            raise NotCompilable("two optimizers share a parameter")
        if any(part.grad_fn or id(part) in self._trained for part in tensors_of(self.data)):
            raise NotCompilable("the data is itself trained, or computed from weights; detach it if it is not")
        if any(
            x._post_accumulate_grad_hooks or any(accumulator_hooks(x)[1]) for x in self._parameters if not is_lazy(x)
        ):
            raise NotCompilable("a weight has hooks on the accumulation of its gradient; use netlet.compile")

    def _trace(self, rows: np.ndarray, trained: list[Tensor], judge: Judge | None) -> Trace:
        frozen = tuple(x for x in trained if not x.requires_grad)
        roots = {"the module": self.module, "the loss": self.loss, "a weight": (tuple(self._parameters), frozen)}
        step = BatchStep(self._step, self.data, roots, self._parameters)
        state = step.snapshot()
        trace = traced(step, torch.tensor(rows), state, ("training", self.input_count), judge)
        for other in self._traces.values():
            if [place.key for place in other.rebound] != [place.key for place in trace.rebound]:
                raise NotCompilable("the short last batch sets other attributes than the full one")
            other.watch_assumptions(state)
        written = {trace.leaves[number].untyped_storage()._cdata for number in trace.written}
        self._buffers += [x for x in state.tensors if x.untyped_storage()._cdata in written]
        self._guard = trace.guard(state)
        return trace

    def _step(self, *batch: Input) -> list[Tensor | None]:
        with torch.enable_grad():
            value = self.loss(self.module(*batch[: self.input_count]), *batch[self.input_count :])
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise NotCompilable("the loss is not one number that depends on the parameters")
        return [value, *gradients(value, self._parameters)]

    def run(
        self, order: np.ndarray, batch_size: int, schedule: Mapping[str, np.ndarray], seed: Callable[[], int]
    ) -> np.ndarray:
        """The loss of each step. If the data has a fault, there are fewer, and the faulty step has changed nothing."""
        line, count = order[0], -(-order.shape[1] // batch_size) * len(order)
        short = len(line) % batch_size if len(line) > batch_size else 0
        traces = self.traces([line[:batch_size], line[-short:]] if short else [line[:batch_size]])
        steps, updates = self._prepare(traces, count, schedule)
        losses = np.empty(count, np.float32)
        rebound = [torch.empty_like(x.reader()(), memory_format=torch.contiguous_format) for x in traces[0].rebound]
        memory = input_memory(self.data) | updates.memory() | {"losses": losses}
        memory |= {f"rebound {number}": tensor for number, tensor in enumerate(rebound)}
        if any("seeds" in step.info.slots for step in steps):
            memory["seeds"] = np.random.default_rng(seed()).integers(2**32, size=count, dtype=np.uint32)
        self.loop.reset()
        try:
            self.loop.run(steps, memory, order)
        finally:
            if self.loop.done:
                updates.commit(self.loop.done)
                torch.autograd.graph.increment_version(self._buffers)
                for place, tensor in zip(traces[0].rebound, rebound, strict=True):
                    place.write(tensor)
        return losses[: self.loop.done]

    def _prepare(
        self, traces: list[Trace], count: int, schedule: Mapping[str, np.ndarray]
    ) -> tuple[list[Step], Updates]:
        """Compile what is missing for `count` steps. Nothing is changed yet."""
        used = [[result is not None for result in one.results[1 : 1 + len(one.watched)]] for one in traces]
        if used[0] != used[-1]:
            raise NotCompilable("the short last batch uses other parameters than the full one")
        trained = [parameter if use else None for parameter, use in zip(self._parameters, used[0], strict=True)]
        updates = Updates(self.optimizers, trained, count, schedule)
        signature = updates.signature(), self.clipping
        for one in traces:
            if (one.rows, signature) not in self._steps:
                updates.check_sparsity(one.sparse)
                self._signatures.add((one.digest, signature))
                self._steps[one.rows, signature] = load_step(
                    one,
                    repr(signature),
                    lambda x: training_step(x, updates, self.clipping),
                    self.threads,
                    self.bfloat16,
                )
        return [self._steps[one.rows, signature] for one in traces], updates


class NativeForward:
    """A module's output for any number of rows, computed in batches of one size from the module's current weights."""

    def __init__(
        self, module: nn.Module, example: Sequence[Input], batch_size: int, threads: int, judge: Judge | None = None
    ) -> None:
        def forward(*batch: Input) -> list[Tensor]:
            with torch.no_grad():
                output = module(*batch)
            if not isinstance(output, Tensor) or output.shape[:1] != (batch_size,) or output.dtype == torch.bool:
                raise NotCompilable("the module's output is not one tensor with a row for each input row")
            return [output]

        step = BatchStep(forward, example, {"the module": module})
        state = step.snapshot()
        self.trace = traced(step, torch.arange(batch_size) % len(example[0]), state, "forward", judge)
        if self.trace.rebound:
            raise NotCompilable(f"the module keeps state in Python (it changes {self.trace.rebound[0].name})")
        self.guard = self.trace.guard(state)
        (result,) = self.trace.results
        assert result and result.shape
        self.output = result.dtype, list(result.shape[1:])
        self._loop, self.threads = Loop(), threads
        self._step: Step | None = None

    def run(self, inputs: Sequence[Input]) -> Tensor | None:
        """None if the data has a fault."""
        self._step = self._step or load_step(self.trace, "forward", _forward_step, self.threads)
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
    if forward.trace.assumed:
        raise NotCompilable("the module reads a buffer's values in Python")
    text, info = compiled(forward.trace, _forward_step, target, 1)
    saved = {x.untyped_storage().data_ptr(): (name, x) for name, x in module.state_dict().items() if x.numel()}
    weights, constants = {}, {}
    for slot, storage in leaf_memory(forward.trace).items():
        if storage.data_ptr() in saved:
            name, tensor = saved[storage.data_ptr()]
            if not tensor.is_contiguous() or tensor.nbytes != storage.nbytes():
                raise NotCompilable(f"the weight {name} is not contiguous, or shares its memory with another")
            weights[slot] = name, dtype_name(tensor.dtype), list(tensor.shape)
        else:
            constants[slot] = torch.empty(0, dtype=torch.uint8).set_(storage).numpy().tobytes().hex()
    return text, {"step": info, "weights": weights, "constants": constants, "output": forward.output}


def _forward_step(trace: Trace) -> Program:
    lowered = LoweredTrace(trace)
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
