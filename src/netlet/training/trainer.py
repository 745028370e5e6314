"""Runs training steps, on the native engine where it can and in PyTorch where it cannot."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from netlet.engine.bags import Input, tensors_of
from netlet.engine.lower.updating import Clipping
from netlet.engine.native import NativeTraining
from netlet.engine.shuffling import shuffled
from netlet.engine.targets import uses_bfloat16
from netlet.errors import NetletError, NotCompilable, Unprofitable
from netlet.training.choosing import TOO_SHORT, Estimate, check_engine, fall_back, worth_a_trace
from netlet.training.compiling import CompiledFunction
from netlet.training.devices import choose_device, move_training
from netlet.training.eager import Batch, Objective, Schedule, StepByStep, seeded
from netlet.training.optimizers import as_optimizers

_MOST_COMPILATIONS = 8  # a round limit, not measured


class Trainer:
    """Trains `module` on rows of `inputs` and `targets`: each step minimises `loss(module(*inputs), *targets)`.

    On the CPU the tensors are not copied, so they may be rewritten in place between runs. With a `seed`, PyTorch's
    global random state is left alone. `planned_steps` lets `engine="auto"` leave very short jobs to PyTorch.
    Without `inputs`, the batches are given to `run_batches`.
    """

    def __init__(
        self,
        module: nn.Module,
        inputs: Sequence[Input],
        targets: Sequence[Tensor],
        *,
        loss: Callable[..., Tensor],
        optimizer: torch.optim.Optimizer | Sequence[torch.optim.Optimizer],
        batch_size: int,
        engine: str = "auto",
        precision: str = "float32",
        device: str | torch.device | None = None,
        threads: int | None = None,
        seed: int | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        planned_steps: int | None = None,
    ) -> None:
        check_engine(engine)
        self.device = choose_device(device, module)
        optimizers = as_optimizers(optimizer)
        move_training(module, loss, optimizers, self.device)
        self.inputs, self.targets = [x.to(self.device) for x in inputs], [y.to(self.device) for y in targets]
        self.batch_size, self._wanted, self._planned_steps = batch_size, engine, planned_steps
        self._seeds = None if seed is None else np.random.default_rng(seed)
        clipping = Clipping(clip_value, clip_norm)
        self._stepwise = StepByStep(Objective(module, loss, clipping), optimizers)
        self._compiled_step: CompiledFunction | None = None
        self._native = NativeTraining(
            module,
            loss,
            optimizers,
            self.inputs,
            self.targets,
            clipping,
            threads or torch.get_num_threads(),
            uses_bfloat16(precision),
        )
        self._weighed = engine != "auto"
        self.reason: str | None = None
        """Why the steps run in PyTorch, if they do. It is settled by the first run."""
        if engine == "torch":
            self.reason = 'engine="torch" was asked for'
        elif self.device.type != "cpu":
            self._refuse(Unprofitable(f"the engine runs on the CPU, and the device is {self.device}"))
        elif self._stepwise.searches or not self.inputs:
            self._compile_each_step(precision)
        elif engine == "auto" and not worth_a_trace(planned_steps, self._step_size):
            self.reason = TOO_SHORT

    @property
    def engine(self) -> str:
        return "torch" if self.reason else "native"

    @property
    def precision(self) -> str:
        """That of the factors of large products. Only the engine uses bfloat16, and only where the processor has it."""
        return "bfloat16" if self._native.bfloat16 and not self.reason else "float32"

    def shuffled(self, rows: np.ndarray, passes: int) -> np.ndarray:
        """An order for `run`: a shuffled line of `rows` for each pass. Those of a single batch keep their order."""
        if len(rows) <= self.batch_size:
            return in_order(rows, passes)
        try:
            self._weigh(rows)
        except NotCompilable as refusal:
            if not refusal.once:
                self._refuse(refusal)
        if self.reason:
            return np.random.default_rng(self._seed()).permuted(np.tile(rows, (passes, 1)), axis=1)
        return shuffled(rows, passes, self._seed())

    def run(self, order: np.ndarray, schedule: Schedule | None = None) -> np.ndarray:
        """Take one pass over each line of `order` (passes, rows), in batches, and return each step's loss.

        `schedule` maps an optimizer setting such as "lr" to its values, shaped (steps, parameter groups).
        Afterwards the module and the optimizer hold the trained state, and may be read or changed.
        """
        order, schedule = self._checked(order), {name: np.asarray(x) for name, x in (schedule or {}).items()}
        count = self._count(order)
        if any(len(values) < count for values in schedule.values()):
            raise NetletError(f"the schedule must have a value for each of the {count} steps")
        return self._run(order, schedule, may_settle=True)

    def run_batches(self, batches: Iterator[Batch], schedule: Schedule | None = None) -> np.ndarray:
        with seeded(None if self._seeds is None else self._seed()):
            losses = self._stepwise.run(batches, schedule or {})
        if self._compiled_step:
            self.reason = self._compiled_step.reason
        return losses

    def _run(self, order: np.ndarray, schedule: Schedule, *, may_settle: bool) -> np.ndarray:
        count, losses = self._count(order), np.empty(0, np.float32)
        if self._wanted == "auto" and self._native.compilations > _MOST_COMPILATIONS:
            self._refuse(NotCompilable("the step keeps changing between epochs"))
        is_native = count and not self.reason and not self._compiled_step
        if is_native:
            try:
                self._weigh(order[0])
                losses = self._native.run(order, self.batch_size, _part(schedule, 0, count), self._seed)
            except NotCompilable as refusal:
                if refusal.once and may_settle:
                    return self._after_one_plain_step(order, schedule)
                self._refuse(refusal)
        if len(losses) < count:
            # After a fault too: PyTorch meets the same bad label or index, and raises its own error.
            rest = self.run_batches(self._batches(order, len(losses)), _part(schedule, len(losses), count))
            if is_native:
                self._refuse(NotCompilable("the data has values that only PyTorch accepts"))
            losses = np.concatenate([losses, rest])
        return losses

    def _after_one_plain_step(self, order: np.ndarray, schedule: Schedule) -> np.ndarray:
        """For a module that sets itself up from its first batch."""
        losses = self.run_batches(self._batches(order[:1, : self.batch_size], 0), schedule)
        for rest in (order[:1, self.batch_size :], order[1:]):
            later = self._run(rest, _part(schedule, len(losses), None), may_settle=False)
            losses = np.concatenate([losses, later])
        return losses

    def _count(self, order: np.ndarray) -> int:
        return -(-order.shape[1] // self.batch_size) * len(order)

    def _refuse(self, refusal: NotCompilable) -> None:
        """Go on in PyTorch, unless the engine was demanded."""
        self.reason = self.reason or fall_back(self._wanted, refusal)

    def _seed(self) -> int:
        return int(self._seeds.integers(2**62) if self._seeds else torch.randint(2**62, (), device="cpu"))

    def _compile_each_step(self, precision: str) -> None:
        """Where Python must run between steps, to make a batch or to search along a line."""
        calls = self._planned_steps
        if calls is not None and self._stepwise.searches:
            calls *= self._stepwise.optimizers[0].param_groups[0]["max_iter"]
        if self._wanted == "auto" and not worth_a_trace(calls, lambda: math.inf):
            self.reason = TOO_SHORT
        else:
            self._compiled_step = CompiledFunction(self._stepwise.function, self._wanted, precision, calls)
            self._stepwise.function = self._compiled_step

    def _weights(self) -> int:
        return sum(x.numel() for x in self._native.module.parameters() if not is_lazy(x))

    def _step_size(self) -> float:
        """A rough measure of a step's arithmetic. An input counts for many weights, as a convolution would use it."""
        numbers = sum(x.numel() for x in tensors_of(self.inputs)) / max(len(self.inputs[0]), 1)
        return min(self.batch_size, len(self.inputs[0])) * (self._weights() + 100 * numbers)

    def _checked(self, order: np.ndarray) -> np.ndarray:
        order = np.atleast_2d(np.asarray(order))
        distinct = order[:1] if order.strides[0] == 0 else order
        distinct = np.ascontiguousarray(distinct, np.int64)
        rows = min(len(x) for x in [*self.inputs, *self.targets])
        if order.size and distinct.view(np.uint64).max() >= rows:  # as which a negative number is huge
            raise IndexError(f"the order names rows outside the {rows} that there are")
        return distinct if len(distinct) == len(order) else in_order(distinct[0], len(order))

    def _weigh(self, line: np.ndarray) -> None:
        """Raises Unprofitable if the job is better left to PyTorch."""
        if not self._weighed and not self.reason and not self._compiled_step:
            shapes = 1 + (len(line) > self.batch_size and len(line) % self.batch_size > 0)
            self._native.traces(
                [line[: self.batch_size]], Estimate(self._planned_steps, shapes, weights=self._weights())
            )
            self._weighed = True

    def _batches(self, order: np.ndarray, skipped: int) -> Iterator[Batch]:
        for line in order:
            rows = torch.tensor(line, device=self.device)
            batches = rows.split(self.batch_size) if len(line) > self.batch_size else [rows]
            for rows in batches[skipped:]:
                yield [x[rows] for x in self.inputs], [y[rows] for y in self.targets]
            skipped = max(skipped - len(batches), 0)


def in_order(rows: np.ndarray, passes: int) -> np.ndarray:
    """An order for `Trainer.run` that has these rows, as they are, for each pass."""
    return rows[None] if passes == 1 else np.broadcast_to(rows, (passes, len(rows)))


def _part(schedule: Schedule, start: int, stop: int | None) -> Schedule:
    return {name: values[start:stop] for name, values in schedule.items()}
