"""The learner for pictures: a small convolutional network, from scratch."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netlet.batches import Batch
from netlet.encoders.preprocessor import Preprocessor
from netlet.errors import NetletError
from netlet.learners.base import Job, Learner, Plan, Trained, new_network
from netlet.learners.loop import Run, Schedule, Stage, mean_loss, named_optimizer, train_network
from netlet.learners.pictures.augmenting import AugmentingSampler
from netlet.learners.pictures.options import SUBJECT, PictureOptions, design, linear
from netlet.nets.pictures import Layer, PictureNetwork
from netlet.parallel.workers import Progress, unwatched
from netlet.sampling import subsample
from netlet.settings import Settings
from netlet.tasks.base import Task
from netlet.tasks.losses import Loss
from netlet.training.optimizers import new_optimizer

WARM_UP = 0.1
SHORTEST = 1 / 4  # of the planned steps, for pictures that prove easy
HARD = 0.23  # the share of the first loss that is left after the warm-up, from which all the steps are taken
SETTLING_STEPS = 40  # that batch norm's running statistics need
SOFTENING = 1.5
BASELINE_STEPS = 2_000


class PictureLearner(Learner):
    subject = SUBJECT

    @staticmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool:
        return features.only_pictures

    def design(self, batch: Batch) -> tuple[Plan, Sequence[PictureOptions]]:
        if self.settings.adds_terms:
            raise NetletError("Polynomial and sinusoid features are for tables, not for pictures.")
        self.input = self.features.encoders[0].input_name
        count, *self.shape = batch[self.input].shape
        return design(self.shape, count, not self.task.hints.suffers_noise, self.settings)

    def train(self, job: Job, progress: Progress) -> Trained:
        return self._train(job, progress, self.settings.optimizer)

    def baseline(self, job: Job) -> np.ndarray:
        trained = self._train(
            replace(job, options=linear(self.shape, len(job.target), BASELINE_STEPS)), unwatched, None
        )
        return np.stack(trained.held_outputs)[job.fold.parts, np.arange(len(job.fold.held))]

    def _train(self, job: Job, progress: Progress, optimizer_name: str | None) -> Trained:
        chosen: PictureOptions = job.options
        config = {
            "type": "pictures",
            "shape": self.shape,
            "layers": [list(map(int, Layer(*layer))) for layer in chosen.layers],
            "hidden": list(map(int, chosen.hidden)),
            "outputs": self.task.outputs,
            "activation": chosen.activation,
            "anywhere": bool(chosen.anywhere),
            "mirrors": bool(chosen.mirrors),
            "normalises": bool(chosen.batch_size >= 8),
        }
        network, sample = new_network(config), job.batch[self.input][subsample(job.fold.train, 500)]
        network.initialise(torch.Generator().manual_seed(job.seed), torch.from_numpy(sample))
        optimizer = _optimizer(network, chosen, optimizer_name, self.settings.lr)
        schedule = PictureSchedule(
            steps=math.ceil(chosen.epochs * len(job.fold.train) / chosen.batch_size),
            batch_size=chosen.batch_size,
            checks=3 if chosen.adapts else 10 if network.layers else 20,
            always_compiles=True,
            smoothing=chosen.smoothing * self.task.hints.smooths_labels,
            # Convolutions are best once the rate has fallen to zero, and a choice by few rows only adds noise.
            keeps_last=bool(network.layers),
            precision="bfloat16",  # which costs no accuracy in `benchmarks/pictures.py`
            moves=chosen.moves,
            adapts=chosen.adapts,
            settles=bool(network.layers or network.dense),
        )
        return train_network(self, job, progress, network, config, [self.input], optimizer, schedule)


@dataclass(frozen=True, kw_only=True)
class PictureSchedule(Schedule):
    moves: float
    adapts: bool
    settles: bool  # whether there is a batch norm

    def sampler(self, columns: list[Any], job: Job) -> AugmentingSampler:
        return AugmentingSampler(columns, job.fold.train, job.seed, self.batch_size)

    def objective(self, loss: Loss) -> Callable[..., Tensor]:
        return partial(_smoothed_loss, loss, self.smoothing) if self.smoothing else super().objective(loss)

    def stages(self, run: Run, sampler: AugmentingSampler, stop: float) -> Iterator[Stage]:
        steps, sampler.strength = self.steps, self.moves
        done = warm_up = math.ceil(WARM_UP * steps * (SHORTEST if self.adapts else 1))
        losses, idle = run(np.arange(0.5, warm_up) / warm_up), 0
        if self.adapts:
            left = losses[-len(losses) // 3 :].mean(dtype=float) / max(losses[:3].mean(dtype=float), 1e-9)
            steps = math.ceil(steps * np.clip(np.nan_to_num(left / HARD) ** 2, SHORTEST, 1))
        for end in np.unique(
            np.linspace(0, steps * stop, self.checks + 1)[1:].round().clip(warm_up).astype(int)
        ).tolist():
            sampler.strength = self.moves if end < steps else 0  # it ends on the pictures as they are
            losses = np.append(losses, run((steps - np.arange(done, end)) / max(steps - warm_up, 1)))
            if self.settles:
                sampler.strength = 0
                idle += len(run(np.zeros(max(SETTLING_STEPS - end - idle, 0))))
            yield end, steps, losses
            losses, done = losses[:0], end


def _smoothed_loss(
    loss: Loss, smoothing: float, output: Tensor, target: Tensor, weight: Tensor | None = None
) -> Tensor:
    """The gradient of a loss with smoothed labels, and the value of the plain one, to compare with held-out rows.

    Smoothing leaves a network too unsure, so it applies to softened outputs.
    """
    smoothed = mean_loss(loss, output / SOFTENING, target, weight, smoothing)
    return smoothed - smoothed.detach() + mean_loss(loss, output.detach(), target, weight)


def _optimizer(
    network: PictureNetwork, chosen: PictureOptions, name: str | None, lr: float | None
) -> torch.optim.Optimizer:
    if name is not None:
        return named_optimizer(name, network.parameters(), lr)
    groups = [
        {"params": [each for each in network.parameters() if each.ndim > 1], "weight_decay": chosen.weight_decay},
        {"params": [each for each in network.parameters() if each.ndim == 1], "weight_decay": 0.0},
    ]
    return new_optimizer(torch.optim.AdamW, groups, lr=chosen.lr, betas=(0.8, 0.95))
