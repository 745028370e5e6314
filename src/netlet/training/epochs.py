"""Training one member: shuffled batches, a warm-up and a linear decay, and checks on the held-out rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from netlet.training.folds import Job, Member, Progress
from netlet.training.prediction import predict
from netlet.training.stopping import Stopping, mean_loss
from netlet.training.trainer import Trainer

WARM_UP = 0.05
STEPS_A_RUN = 1_000  # between reports, which are when a job on another thread can be called off
OPTIMIZERS: dict[str, tuple[Any, dict[str, float]]] = {
    "sgd": (torch.optim.SGD, {"lr": 0.02, "momentum": 0.9}),
    "adam": (torch.optim.Adam, {"lr": 0.005}),
    "adamw": (torch.optim.AdamW, {"lr": 0.005}),
    "adagrad": (torch.optim.Adagrad, {"lr": 0.03}),
    "rmsprop": (torch.optim.RMSprop, {"lr": 0.002}),
}


class Hardware(Protocol):
    @property
    def engine(self) -> str: ...
    @property
    def device(self) -> str | None: ...


@dataclass(frozen=True)
class Budget:
    steps: int
    batch_size: int
    checks: int
    patience: int | None  # checks without a gain before training ends


def make_optimizer(name: str, parameters: Iterable[nn.Parameter], lr: float | None) -> torch.optim.Optimizer:
    kind, options = OPTIMIZERS[name]
    return kind(parameters, **{**options, "lr": lr or options["lr"]})


def train_member(
    job: Job,
    report: Progress,
    network: nn.Module,
    blueprint: dict[str, Any],
    optimizer: torch.optim.Optimizer,
    budget: Budget,
    hardware: Hardware,
) -> Member:
    """Each of the optimizer's groups peaks at its own learning rate."""
    trainer = Trainer(
        network,
        job.inputs,
        [job.target] if job.weight is None else [job.target, job.weight],
        loss=mean_loss,
        optimizer=optimizer,
        batch_size=budget.batch_size,
        engine=hardware.engine,
        device=hardware.device,
        threads=job.threads,
        seed=job.seed,
        planned_steps=budget.steps,
    )
    peaks = np.array([group["lr"] for group in optimizer.param_groups])
    done = (np.arange(budget.steps) + 0.5) / budget.steps
    rates = np.minimum(done / WARM_UP, (1 - done) / (1 - WARM_UP))[:, None] * peaks
    steps = max(round(budget.steps * job.stop), 1)
    edges = np.unique(np.linspace(0, steps, budget.checks + 1).astype(int))
    orders = _shuffled(job.fold.train, np.diff(edges) * budget.batch_size, np.random.default_rng(job.seed))

    held = [column[torch.from_numpy(job.fold.held)] for column in job.inputs]
    stopping, epochs_per_step = Stopping(job, budget.patience), budget.batch_size / len(job.fold.train)
    outputs = torch.empty(0, job.outputs)
    for (start, end), order in zip(pairwise(edges.tolist()), orders, strict=True):
        losses = []
        for first in range(start, end, STEPS_A_RUN):
            last = min(first + STEPS_A_RUN, end)
            piece = order[(first - start) * budget.batch_size : (last - start) * budget.batch_size]
            losses.append(trainer.run(piece, {"lr": rates[first:last]}))
            report(last / steps)
        if len(job.fold.held):
            engine = "torch" if trainer.engine == "torch" else "auto"
            outputs = predict(network, held, engine=engine, threads=job.threads)
        if stopping.check(network, outputs, end * epochs_per_step, np.concatenate(losses)):
            break
    return stopping.member(network, blueprint, budget.steps * epochs_per_step, trainer.engine, trainer.reason)


def _shuffled(
    rows: np.ndarray, lengths: Sequence[int] | np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Pieces of one shuffled epoch after another. Batches run across epochs, so that none is short."""
    waiting = rows[:0]
    for length in lengths:
        if (epochs := -((len(waiting) - length) // len(rows))) > 0:
            waiting = np.concatenate([waiting, random.permuted(np.tile(rows, (epochs, 1)), axis=1).ravel()])
        yield waiting[:length]
        waiting = waiting[length:]
