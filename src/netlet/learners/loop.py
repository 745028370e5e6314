"""The one loop that trains a member: shuffled batches at scheduled learning rates, and checks on the held-out rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from netlet.batches import as_tensor, take
from netlet.learners.base import Job, Trained
from netlet.learners.stopping import EarlyStopping
from netlet.model.member import Member, RunOptions
from netlet.nets.registry import Config
from netlet.parallel.workers import Progress
from netlet.settings import Settings
from netlet.tasks.base import Task
from netlet.tasks.losses import Loss
from netlet.training.optimizers import new_optimizer
from netlet.training.prediction import predict
from netlet.training.trainer import Trainer

WARM_UP = 0.05
MANY_HELD = 200  # rows, whose checks repay compiling a network that is not always compiled
OPTIMIZERS: dict[str, tuple[Any, dict[str, float]]] = {
    "sgd": (torch.optim.SGD, {"lr": 0.02, "momentum": 0.9}),
    "adam": (torch.optim.Adam, {"lr": 0.005}),
    "adamw": (torch.optim.AdamW, {"lr": 0.005}),
    "adagrad": (torch.optim.Adagrad, {"lr": 0.03}),
    "rmsprop": (torch.optim.RMSprop, {"lr": 0.002}),
}
Run = Callable[[np.ndarray], np.ndarray]
"""Takes a step for each of some learning rates, given as shares of the peak, and returns their losses."""
Stage = tuple[int, int, np.ndarray]
"""The steps that are done and that are planned, and the losses since the last stage."""


class BatchSampler:
    """Draws one shuffled epoch after another. Batches run across epochs, so that none is short."""

    most_steps = 1_000  # at a time, between which a job on another thread can be called off

    def __init__(self, columns: list[Any], rows: np.ndarray, seed: int, batch_size: int) -> None:
        self.columns, self.batch_size = columns, batch_size
        self.random = np.random.default_rng(seed)
        self._rows, self._used = rows.astype(np.uint32), len(rows)

    def draw(self, steps: int) -> np.ndarray:
        """The rows of `columns` for the next steps."""
        order, filled = np.empty(steps * self.batch_size, np.int64), 0
        while filled < len(order):
            if self._used == len(self._rows):
                self.random.shuffle(self._rows)
                self._used = 0
            piece = self._rows[self._used : self._used + len(order) - filled]
            order[filled : filled + len(piece)] = piece
            filled, self._used = filled + len(piece), self._used + len(piece)
        return order


@dataclass(frozen=True)
class Schedule:
    """A warm-up and a linear decay."""

    steps: int
    batch_size: int
    checks: int
    patience: int | None = None  # checks without a gain before training ends
    crowding: float = 1.0  # above 1, the checks lie closer together at the start
    always_compiles: bool = False  # however few the steps, as where many members will share the code
    smoothing: float = 0.0  # of class labels
    keeps_last: bool = False  # rather than the weights that did best
    precision: str = "float32"

    @classmethod
    def of_epochs(cls, epochs: int, rows: int, batch_size: int) -> "Schedule":
        """All of the epochs that the user asked for."""
        return cls(-(-epochs * rows // batch_size), batch_size, min(epochs, 100))

    def sampler(self, columns: list[Any], job: Job) -> BatchSampler:
        return BatchSampler(columns, job.fold.train, job.seed, self.batch_size)

    def objective(self, loss: Loss) -> Callable[..., Tensor]:
        return partial(mean_loss, loss, smoothing=self.smoothing)

    def stages(self, run: Run, sampler: Any, stop: float) -> Iterator[Stage]:
        """Train up to the share `stop` of the steps, pausing for each check."""
        done = (np.arange(self.steps) + 0.5) / self.steps
        rates = np.minimum(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        edges = np.linspace(0, 1, self.checks + 1) ** self.crowding * max(round(self.steps * stop), 1)
        for start, end in pairwise(np.unique(edges.round().astype(int)).tolist()):
            yield end, self.steps, run(rates[start:end])


def mean_loss(loss: Loss, output: Tensor, target: Tensor, weight: Tensor | None = None, smoothing: float = 0) -> Tensor:
    losses = loss.of_tensors(output, target, smoothing)
    return (losses if weight is None else losses * weight).mean()


def named_optimizer(name: str, parameters: Iterable[nn.Parameter], lr: float | None) -> torch.optim.Optimizer:
    kind, options = OPTIMIZERS[name]
    return new_optimizer(kind, parameters, **{**options, "lr": lr or options["lr"]})


class Training(Protocol):
    """What the loop needs of a learner."""

    settings: Settings
    task: Task


def train_network(
    learner: Training,
    job: Job,
    progress: Progress,
    network: nn.Module,
    config: Config,
    inputs: Sequence[str],
    optimizer: torch.optim.Optimizer,
    schedule: Schedule,
) -> Trained:
    """`inputs` names the network's arguments. Each of the optimizer's groups peaks at its own learning rate."""
    arguments = {name: job.batch[name] for name in inputs}
    columns = [*arguments.values(), job.target, *([] if job.weight is None else [job.weight])]
    sampler = schedule.sampler(list(map(as_tensor, columns)), job)
    trainer = Trainer(
        network,
        sampler.columns[: len(inputs)],
        sampler.columns[len(inputs) :],
        loss=schedule.objective(learner.task.loss),
        optimizer=optimizer,
        batch_size=schedule.batch_size,
        engine=learner.settings.engine,
        precision=schedule.precision,
        device=learner.settings.device,
        threads=job.threads,
        seed=job.seed,
        planned_steps=None if schedule.always_compiles else schedule.steps,
    )
    sampler.columns = [*trainer.inputs, *trainer.targets]  # which may now be on another device
    peaks, taken = [group["lr"] for group in optimizer.param_groups], 0

    def run(rates: np.ndarray) -> np.ndarray:
        nonlocal taken
        losses = [np.empty(0, np.float32)]
        for start in range(0, len(rates), sampler.most_steps):
            some = rates[start : start + sampler.most_steps]
            losses.append(trainer.run(sampler.draw(len(some)), {"lr": np.outer(some, peaks)}))
            taken += len(some)
            progress(min(taken / (schedule.steps * job.stop), 1))
        return np.concatenate(losses)

    def held_outputs() -> np.ndarray:
        if not len(job.fold.held):
            return np.empty((0, learner.task.outputs), np.float32)
        member = Member.of(network, config, inputs)
        if trainer.engine == "native" and (member.always_compiled or len(job.fold.held) >= MANY_HELD):
            return member.outputs(held, RunOptions(job.threads, "native"))
        return predict(network, [as_tensor(held[name]) for name in inputs], engine="torch").numpy(force=True)

    held, epochs_a_step = take(arguments, job.fold.held), schedule.batch_size / len(job.fold.train)
    stopping, planned = EarlyStopping(job, learner.task.loss, schedule.patience, schedule.keeps_last), schedule.steps
    for done, planned, losses in schedule.stages(run, sampler, job.stop):  # noqa: B007
        if stopping.check(network, held_outputs(), done * epochs_a_step, losses):
            break
    stopping.restore(network)
    stop = stopping.curve.kept / (planned * epochs_a_step)
    return Trained(
        Member.of(network, config, inputs), stopping.outputs, trainer.engine, trainer.reason, stopping.curve, stop
    )
