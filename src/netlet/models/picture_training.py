"""Training one member on pictures, which stay bytes until a batch needs them."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from netlet.features.augmenting import moved
from netlet.features.scaling import thinned
from netlet.models.picture_design import Design
from netlet.models.settings import Settings
from netlet.nets.pictures import PictureNetwork
from netlet.training.epochs import make_optimizer
from netlet.training.folds import Job, Member, Progress
from netlet.training.prediction import Predictor
from netlet.training.stopping import Stopping, mean_loss
from netlet.training.trainer import Trainer

WARM_UP = 0.1
UNMOVED = 0.1  # the last share of the steps, which see the pictures as they are
SHORTEST = 1 / 3  # of the planned steps, for pictures that prove easy
HARD = 0.25  # the share of the first loss that is left after the warm-up, from which all the steps are taken
SETTLING_STEPS = 40  # that batch norm's running statistics need
STAGED_BYTES = 1 << 20
SHARPNESS = 1.5


def train(job: Job, report: Progress, design: Design, settings: Settings) -> Member:
    pixels = job.inputs[0]
    assert isinstance(pixels, Tensor)
    blueprint = design.blueprint(tuple(pixels.shape[1:]), job.outputs)
    network = PictureNetwork(**blueprint)
    network.initialise(torch.Generator().manual_seed(job.seed), pixels[thinned(job.fold.train, 500)])
    course = _Course(job, network, design, settings)

    planned = steps = math.ceil(design.epochs * len(job.fold.train) / design.batch_size)
    warm_up = math.ceil(WARM_UP * planned * (SHORTEST if design.adapts else 1))
    checks = 4 if design.adapts else 10 if design.layers else 20
    predictor = Predictor(network, engine=course.predicting, threads=job.threads, planned_calls=checks)
    held, stopping = pixels[job.fold.held], Stopping(job)
    losses = course.run(np.arange(0.5, warm_up) / warm_up, design.moves)
    if design.adapts:
        left = losses[-len(losses) // 3 :].mean() / max(losses[:3].mean(), 1e-9)
        steps = round(planned * np.clip(np.nan_to_num(left / HARD), SHORTEST, 1))
    done = warm_up
    for end in np.unique(np.linspace(0, steps * job.stop, checks + 1)[1:].round().clip(warm_up).astype(int)).tolist():
        while done < end:
            upcoming = np.arange(done, min(done + course.most_steps, end))
            moves = design.moves * (done < (1 - UNMOVED) * steps)
            losses = np.append(losses, course.run((steps - upcoming) / (steps - warm_up), moves))
            done += len(upcoming)
            report(done / (steps * job.stop))
        if design.hidden or design.layers:
            course.run(np.zeros(max(SETTLING_STEPS - course.steps, 0)), 0)
        if design.layers:  # it is best once the rate has fallen to zero, and a choice by few rows only adds noise
            stopping.best[:] = np.inf
        outputs = predictor(held) if len(held) else torch.empty(0, job.outputs)
        stopping.check(network, outputs, done * design.batch_size / len(job.fold.train), losses)
        losses = losses[:0]
    epochs = steps * design.batch_size / len(job.fold.train)
    return stopping.member(network, blueprint, epochs, course.trainer.engine, course.trainer.reason)


class _Course:
    """Takes steps on one shuffled epoch after another. A few batches at a time are copied out, and may be moved."""

    def __init__(self, job: Job, network: PictureNetwork, design: Design, settings: Settings) -> None:
        self.columns = [torch.as_tensor(job.inputs[0]), job.target, *([] if job.weight is None else [job.weight])]
        self.rows, self.waiting, self.random = job.fold.train, job.fold.train[:0], np.random.default_rng(job.seed)
        self.batch_size, self.steps = design.batch_size, 0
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
        self.predicting = "torch" if settings.engine == "torch" else "auto"

    def run(self, rates: np.ndarray, moves: float) -> np.ndarray:
        """A step for each of `rates`, which are shares of the peak. Return their losses."""
        losses = [np.empty(0)]
        for start in range(0, len(rates), self.most_steps):
            some = rates[start : start + self.most_steps]
            rows = torch.from_numpy(self._draw(len(some) * self.batch_size))
            pixels, *targets = (column.index_select(0, rows) for column in self.columns)
            batches = [moved(pixels, moves, self.random) if moves else pixels, *targets]
            for staged, values in zip([*self.trainer.inputs, *self.trainer.targets], batches, strict=True):
                torch.as_tensor(staged)[: len(rows)] = values
            losses.append(self.trainer.run(np.arange(len(rows)), {"lr": np.outer(some, self.peaks)}))
        self.steps += len(rates)
        return np.concatenate(losses)

    def _draw(self, count: int) -> np.ndarray:
        while len(self.waiting) < count:
            self.waiting = np.concatenate([self.waiting, self.random.permutation(self.rows)])
        drawn, self.waiting = self.waiting[:count], self.waiting[count:]
        return drawn


def _smoothed_loss(smoothing: float, output: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """The gradient of a loss with smoothed labels, and the value of the plain one, to compare with held-out rows.

    Smoothing leaves a network too unsure, so it applies to softened outputs.
    """
    smoothed = functional.cross_entropy(output / SHARPNESS, target, reduction="none", label_smoothing=smoothing)
    loss = (smoothed if weight is None else smoothed * weight).mean()
    return loss - loss.detach() + mean_loss(output.detach(), target, weight)


def _optimizer(network: PictureNetwork, design: Design, settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer is not None:
        return make_optimizer(settings.optimizer, network.parameters(), settings.lr)
    groups = [
        {"params": [each for each in network.parameters() if each.ndim > 1], "weight_decay": design.weight_decay},
        {"params": [each for each in network.parameters() if each.ndim == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=design.lr, betas=(0.8, 0.95))
