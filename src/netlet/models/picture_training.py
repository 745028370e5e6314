"""Training one member on pictures, which stay bytes until a batch needs them."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from netlet.features.augmenting import moved
from netlet.models.picture_design import Design
from netlet.models.settings import Settings
from netlet.nets.pictures import PictureNetwork
from netlet.sampling import subsample
from netlet.training.epochs import Deck, make_optimizer
from netlet.training.folds import Job, Member, Progress
from netlet.training.optimizers import new_optimizer
from netlet.training.prediction import Predictor
from netlet.training.stopping import Stopping, mean_loss
from netlet.training.trainer import Trainer

WARM_UP = 0.1
SHORTEST = 1 / 4  # of the planned steps, for pictures that prove easy
HARD = 0.23  # the share of the first loss that is left after the warm-up, from which all the steps are taken
SETTLING_STEPS = 40  # that batch norm's running statistics need
MANY_HELD = 200  # pictures, whose checks repay compiling the forward pass
STAGED_BYTES = 1 << 20
SOFTENING = 1.5


def train(job: Job, report: Progress, design: Design, settings: Settings) -> Member:
    pixels = job.inputs[0]
    assert isinstance(pixels, Tensor)
    blueprint = design.blueprint(tuple(pixels.shape[1:]), job.outputs)
    network = PictureNetwork(**blueprint)
    network.initialise(torch.Generator().manual_seed(job.seed), pixels[subsample(job.fold.train, 500)])
    course = _Course(job, report, network, design, settings)

    warm_up = math.ceil(WARM_UP * course.planned * (SHORTEST if design.adapts else 1))
    losses = course.run(np.arange(0.5, warm_up) / warm_up, design.moves)
    if design.adapts:
        left = losses[-len(losses) // 3 :].mean() / max(losses[:3].mean(), 1e-9)
        course.planned = math.ceil(course.planned * np.clip(np.nan_to_num(left / HARD) ** 2, SHORTEST, 1))
    steps, done, epochs_per_step = course.planned, warm_up, design.batch_size / len(job.fold.train)

    checks = 3 if design.adapts else 10 if design.layers else 20
    engine = course.trainer.engine if len(job.fold.held) >= MANY_HELD else "torch"
    predictor = Predictor(network, engine=engine, threads=job.threads)
    held, stopping = pixels[job.fold.held], Stopping(job)
    for end in np.unique(np.linspace(0, steps * job.stop, checks + 1)[1:].round().clip(warm_up).astype(int)).tolist():
        moves = design.moves if end < steps else 0  # it ends on the pictures as they are
        losses = np.append(losses, course.run((steps - np.arange(done, end)) / max(steps - warm_up, 1), moves))
        if design.hidden or design.layers:
            course.run(np.zeros(max(SETTLING_STEPS - course.taken, 0)), 0)
        if design.layers:  # it is best once the rate has fallen to zero, and a choice by few rows only adds noise
            stopping.best[:] = np.inf
        outputs = predictor(held) if len(held) else torch.empty(0, job.outputs)
        stopping.check(network, outputs, end * epochs_per_step, losses)
        losses, done = losses[:0], end
    return stopping.member(network, blueprint, steps * epochs_per_step, course.trainer.engine, course.trainer.reason)


class _Course:
    """Takes steps on one shuffled epoch after another. A few batches at a time are copied out, and may be moved."""

    def __init__(self, job: Job, report: Progress, network: PictureNetwork, design: Design, settings: Settings) -> None:
        self.columns = [torch.as_tensor(job.inputs[0]), *job.targets]
        self.random = np.random.default_rng(job.seed)
        self.deck = Deck(job.fold.train, self.random)
        self.batch_size, self.report = design.batch_size, report
        self.taken, self.planned = 0, math.ceil(design.epochs * len(job.fold.train) / self.batch_size)
        self.most_steps = max(STAGED_BYTES // (self.columns[0][0].numel() * self.batch_size), 8)
        staged = [each.new_zeros(self.most_steps * self.batch_size, *each.shape[1:]) for each in self.columns]
        optimizer = _optimizer(network, design, settings)
        self.peaks = [group["lr"] for group in optimizer.param_groups]
        self.trainer = Trainer(
            network,
            staged[:1],
            staged[1:],
            loss=partial(_smoothed_loss, design.smoothing) if job.classifies and design.smoothing else mean_loss,
            optimizer=optimizer,
            batch_size=self.batch_size,
            engine=settings.engine,
            device=settings.device,
            threads=job.threads,
            seed=job.seed,
        )

    def run(self, rates: np.ndarray, moves: float) -> np.ndarray:
        """A step for each of `rates`, which are shares of the peak. Return their losses."""
        losses = [np.empty(0)]
        for start in range(0, len(rates), self.most_steps):
            some = rates[start : start + self.most_steps]
            rows = torch.from_numpy(self.deck.deal(len(some) * self.batch_size))
            pixels, *targets = (column.index_select(0, rows) for column in self.columns)
            batches = [moved(pixels, moves, self.random) if moves else pixels, *targets]
            for staged, values in zip([*self.trainer.inputs, *self.trainer.targets], batches, strict=True):
                torch.as_tensor(staged)[: len(rows)] = values
            losses.append(self.trainer.run(np.arange(len(rows)), {"lr": np.outer(some, self.peaks)}))
            self.taken += len(some)
            self.report(min(self.taken / self.planned, 1))
        return np.concatenate(losses)


def _smoothed_loss(smoothing: float, output: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """The gradient of a loss with smoothed labels, and the value of the plain one, to compare with held-out rows.

    Smoothing leaves a network too unsure, so it applies to softened outputs.
    """
    loss = mean_loss(output / SOFTENING, target, weight, smoothing)
    return loss - loss.detach() + mean_loss(output.detach(), target, weight)


def _optimizer(network: PictureNetwork, design: Design, settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer is not None:
        return make_optimizer(settings.optimizer, network.parameters(), settings.lr)
    groups = [
        {"params": [each for each in network.parameters() if each.ndim > 1], "weight_decay": design.weight_decay},
        {"params": [each for each in network.parameters() if each.ndim == 1], "weight_decay": 0.0},
    ]
    return new_optimizer(torch.optim.AdamW, groups, lr=design.lr, betas=(0.8, 0.95))
