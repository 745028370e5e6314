"""Training one member: shuffled batches, a warm-up and a linear decay, and checks on the held-out rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from netlet.training.folds import Job, Member, Progress
from netlet.training.optimizers import new_optimizer
from netlet.training.prediction import Predictor
from netlet.training.stopping import Stopping, mean_loss
from netlet.training.trainer import Trainer

WARM_UP = 0.05
STEPS_A_RUN = 1_000  # between reports, which are when a job on another thread can be called off
SHARING_MEMBERS = 5  # how many, roughly, one compiled forward pass serves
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
    crowding: float = 1.0  # above 1, the checks lie closer together at the start
    always_compiles: bool = False  # however few the steps, as where many members will share the code
    smoothing: float = 0.0  # of class labels

    @classmethod
    def of_epochs(cls, epochs: int, rows: int, batch_size: int) -> "Budget":
        """All of the epochs that the user asked for."""
        return cls(-(-epochs * rows // batch_size), batch_size, min(epochs, 100), None)


def make_optimizer(name: str, parameters: Iterable[nn.Parameter], lr: float | None) -> torch.optim.Optimizer:
    kind, options = OPTIMIZERS[name]
    return new_optimizer(kind, parameters, **{**options, "lr": lr or options["lr"]})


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
        job.targets,
        loss=partial(mean_loss, smoothing=budget.smoothing),
        optimizer=optimizer,
        batch_size=budget.batch_size,
        engine=hardware.engine,
        device=hardware.device,
        threads=job.threads,
        seed=job.seed,
        planned_steps=None if budget.always_compiles else budget.steps,
    )
    peaks = np.array([group["lr"] for group in optimizer.param_groups])
    done = (np.arange(budget.steps) + 0.5) / budget.steps
    rates = np.minimum(done / WARM_UP, (1 - done) / (1 - WARM_UP))[:, None] * peaks
    steps = max(round(budget.steps * job.stop), 1)
    edges = np.unique((np.linspace(0, 1, budget.checks + 1) ** budget.crowding * steps).round().astype(int))
    deck = Deck(job.fold.train, np.random.default_rng(job.seed))
    predictor = Predictor(network, threads=job.threads, planned_calls=budget.checks * SHARING_MEMBERS)

    held = [column[torch.from_numpy(job.fold.held)] for column in job.inputs]
    stopping, epochs_per_step = Stopping(job, budget.patience), budget.batch_size / len(job.fold.train)
    outputs = torch.empty(0, job.outputs)
    for start, end in pairwise(edges.tolist()):
        losses = []
        for first in range(start, end, STEPS_A_RUN):
            last = min(first + STEPS_A_RUN, end)
            losses.append(trainer.run(deck.deal((last - first) * budget.batch_size), {"lr": rates[first:last]}))
            report(last / steps)
        if len(job.fold.held):
            if trainer.engine == "torch":
                predictor.engine = "torch"
            outputs = predictor(held)
        if stopping.check(network, outputs, end * epochs_per_step, np.concatenate(losses)):
            break
    return stopping.member(network, blueprint, budget.steps * epochs_per_step, trainer.engine, trainer.reason)


class Deck:
    """Deals one shuffled epoch after another. Batches run across epochs, so that none is short."""

    def __init__(self, rows: np.ndarray, random: np.random.Generator) -> None:
        self.rows, self.random, self.dealt = rows.astype(np.uint32), random, len(rows)

    def deal(self, count: int) -> np.ndarray:
        hand, filled = np.empty(count, np.int64), 0
        while filled < count:
            if self.dealt == len(self.rows):
                self.random.shuffle(self.rows)
                self.dealt = 0
            piece = self.rows[self.dealt : self.dealt + count - filled]
            hand[filled : filled + len(piece)] = piece
            filled, self.dealt = filled + len(piece), self.dealt + len(piece)
        return hand
