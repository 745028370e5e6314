"""Runs training steps, on the native engine where it can and in PyTorch where it cannot."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from netlet.engine.bags import Input
from netlet.engine.lower.updating import Clipping
from netlet.engine.native import NativeTraining
from netlet.engine.shuffling import shuffled
from netlet.engine.targets import uses_bfloat16
from netlet.errors import NetletError, NotCompilable
from netlet.training.choosing import check_engine, fall_back, reason_to_stay
from netlet.training.devices import choose_device, move_training
from netlet.training.eager import Batch, EagerTraining, Schedule, seeded

Result = TypeVar("Result")
_MOST_COMPILATIONS = 8  # a round limit, not measured


class Trainer:
    """Trains `module` on rows of `inputs` and `targets`: each step minimises `loss(module(*inputs), *targets)`.

    On the CPU the tensors are not copied, so they may be rewritten in place between runs. With a `seed`, PyTorch's
    global random state is left alone. `planned_steps` lets `engine="auto"` leave very short jobs to PyTorch.
    """

    def __init__(
        self,
        module: nn.Module,
        inputs: Sequence[Input],
        targets: Sequence[Tensor],
        *,
        loss: Callable[..., Tensor],
        optimizer: torch.optim.Optimizer,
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
        move_training(module, loss, optimizer, self.device)
        self.inputs, self.targets = [x.to(self.device) for x in inputs], [y.to(self.device) for y in targets]
        self.batch_size, self._wanted, self._planned_steps = batch_size, engine, planned_steps
        self._seeds = None if seed is None else np.random.default_rng(seed)
        clipping = Clipping(clip_value, clip_norm)
        self.eager = EagerTraining(module, loss, optimizer, clipping)
        self._native = NativeTraining(
            module,
            loss,
            optimizer,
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
            self.refuse(f"the engine runs on the CPU, and the device is {self.device}", quietly=True)

    @property
    def engine(self) -> str:
        return "torch" if self.reason else "native"

    @property
    def precision(self) -> str:
        """That of the factors of large products. Only the engine uses bfloat16, and only where the processor has it."""
        return "bfloat16" if self._native.bfloat16 and not self.reason else "float32"

    def refuse(self, reason: str, *, quietly: bool = False) -> None:
        """Go on in PyTorch, unless the engine was demanded."""
        if not self.reason:
            self.reason = (
                reason if quietly and self._wanted == "auto" else fall_back(self._wanted, NotCompilable(reason))
            )

    def _seed(self) -> int:
        return int(self._seeds.integers(2**62) if self._seeds else torch.randint(2**62, (), device="cpu"))

    def shuffled(self, rows: np.ndarray, passes: int, schedule: Schedule | None = None) -> np.ndarray:
        """An order for `run`: a line of `rows` for each pass, shuffled unless that could make no difference."""
        if not self._is_native(rows):
            return np.random.default_rng(self._seed()).permuted(np.tile(rows, (passes, 1)), axis=1)
        if len(rows) <= self.batch_size and self._attempt(lambda: self._native.ignores_row_order(rows, schedule or {})):
            return np.broadcast_to(rows, (passes, len(rows)))
        return shuffled(rows, passes, self._seed())

    def run(self, order: np.ndarray, schedule: Schedule | None = None) -> np.ndarray:
        """Take one pass over each line of `order` (passes, rows), in batches, and return each step's loss.

        `schedule` maps an optimizer setting such as "lr" to its values, shaped (steps, parameter groups).
        Afterwards the module and the optimizer hold the trained state, and may be read or changed.
        """
        order, schedule = self._checked(order), {name: np.asarray(x) for name, x in (schedule or {}).items()}
        count = -(-order.shape[1] // self.batch_size) * len(order)
        if any(len(values) < count for values in schedule.values()):
            raise NetletError(f"the schedule must have a value for each of the {count} steps")
        losses = np.empty(0, np.float32)
        if count and self._is_native(order[0]):
            scheduled = {name: values[:count] for name, values in schedule.items()}
            taken = self._attempt(lambda: self._native.run(order, self.batch_size, scheduled, self._seed))
            losses = losses if taken is None else taken
        if len(losses) < count:
            # After a fault too: PyTorch meets the same bad label or index, and raises its own error.
            with seeded(None if self._seeds is None else self._seed()):
                rest = self.eager.run(
                    self._batches(order, len(losses)), {k: x[len(losses) :] for k, x in schedule.items()}
                )
            self.refuse("the data has values that only PyTorch accepts")
            losses = np.concatenate([losses, rest])
        return losses

    def _checked(self, order: np.ndarray) -> np.ndarray:
        order = np.atleast_2d(np.asarray(order))
        distinct = order[:1] if order.strides[0] == 0 else order
        rows = min(len(x) for x in [*self.inputs, *self.targets])
        if order.size and not 0 <= distinct.min() <= distinct.max() < rows:
            raise IndexError(f"the order names rows outside the {rows} that there are")
        return np.broadcast_to(np.ascontiguousarray(distinct, np.int64), order.shape)

    def _attempt(self, work: Callable[[], Result]) -> Result | None:
        try:
            return work()
        except NotCompilable as refusal:
            self.refuse(str(refusal))
            return None

    def _is_native(self, line: np.ndarray) -> bool:
        if not self._weighed and not self.reason:
            self._weighed = True
            self.reason = self._weigh(line)
        if self._wanted == "auto" and self._native.compilations > _MOST_COMPILATIONS:
            self.refuse("the step keeps changing between epochs")
        return not self.reason

    def _weigh(self, line: np.ndarray) -> str | None:
        trace = self._attempt(lambda: self._native.traced(line[: self.batch_size]))
        shapes = 1 + (len(line) > self.batch_size and len(line) % self.batch_size > 0)
        return reason_to_stay(trace, self._planned_steps, shapes) if trace else self.reason

    def _batches(self, order: np.ndarray, skipped: int) -> Iterator[Batch]:
        for line in order:
            batches = torch.tensor(line, device=self.device).split(self.batch_size)
            for rows in batches[skipped:]:
                yield [x[rows] for x in self.inputs], [y[rows] for y in self.targets]
            skipped = max(skipped - len(batches), 0)
