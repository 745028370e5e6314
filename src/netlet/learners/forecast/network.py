"""Training the networks and the linear model that forecast every step of every series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netlet.batches import CODES
from netlet.evaluation.splits import Fold
from netlet.learners.base import Job, Trained, new_network
from netlet.learners.loop import Schedule, train_network
from netlet.model.forecast import CHUNK, LARGEST_OUTPUT, step_factors
from netlet.parallel.workers import Progress
from netlet.series.features import CONTEXT, INPUTS, SIGNALS, Examples, Features
from netlet.series.layout import Layout
from netlet.settings import Settings
from netlet.tasks.base import Task
from netlet.tasks.losses import Loss
from netlet.tasks.regression import Regression
from netlet.training.optimizers import new_optimizer

BATCH = 256
STEPS_AN_ORIGIN = 4  # that are drawn, since much of their inputs is shared
FULL_RATE_VALUES = 25_000  # with fewer, the learning rate falls as their root
LINEAR_ROWS, LINEAR_ROUNDS = 20_000, 3
RECENCY = 0.5  # the chance of drawing an origin grows with this power of its rank in time
MIRRORED = 0.3  # of the examples, which are turned upside down, so that a past run of luck is not taken for a rule
LINEAR_PENALTY = 400.0  # in values of the history


@dataclass(frozen=True)
class ForecastOptions:
    """Chosen by backtests on the sets that docs/benchmarks/forecasts.md lists for that."""

    backtests: int = 3
    hidden: Sequence[int] = (96, 96)
    networks: int = 1  # for each power
    steps: int = 4_000  # for 100,000 values of history
    examples: int = 150_000  # at most
    lr: float = 1e-2
    weight_decay: float = 0.5
    dropout: float = 0.25


EFFORTS = {
    "quick": ForecastOptions(backtests=2, steps=700, examples=40_000),
    "normal": ForecastOptions(),
    "best": ForecastOptions(backtests=4, hidden=(128, 128), networks=3, steps=6_000, examples=400_000),
}


class AbsoluteSchedule(Schedule):
    def objective(self, loss: Loss) -> Callable[..., Tensor]:
        return _absolute_error


def _absolute_error(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).abs().mean()


class ForecastLearner:
    """Its rows are pairs of an origin and a later step. A job's `blocks` are the cells that its rows forecast."""

    def __init__(self, settings: Settings, layout: Layout) -> None:
        self.settings, self.options = settings, EFFORTS[settings.effort]
        self.task: Task = Regression([layout.target.name], flat=True)
        self.known_codes, self.past_codes = layout.known.blank_codes[-1], layout.past.blank_codes[-1]

    def jobs(self, features: Features, seed: int) -> tuple[list[Job], np.ndarray]:
        """The networks to train on a history, and the coefficients of its linear model."""
        options, random = self.options, np.random.default_rng(seed)
        origins, targets = _draw(features, options.examples, random)
        chunks = [slice(start, start + CHUNK // 4) for start in range(0, max(len(origins), 1), CHUNK // 4)]
        examples = Examples.joined([features.of(origins[rows], targets[rows]) for rows in chunks])
        rows = np.flatnonzero(examples.scale > 0)
        target = features.scaled(examples, targets).clip(-LARGEST_OUTPUT, LARGEST_OUTPUT).astype(np.float32)
        some = random.permutation(rows)[:LINEAR_ROWS]
        coefficients = _linear(examples[some], target[some], len(np.unique(targets[some])))
        signs = np.where(random.random(len(target)) < MIRRORED, -1, 1).astype(np.float32)
        examples.batch[SIGNALS][:] *= signs[:, None]
        target *= signs
        job = Job(
            examples.batch, target[:, None], None, np.zeros(1), Fold.of_training(rows), 0, options, blocks=targets
        )
        seeds = random.integers(2**31, size=options.networks if len(rows) >= BATCH // 4 else 0)
        return [replace(job, seed=int(each)) for each in seeds], coefficients

    def train(self, job: Job, progress: Progress) -> Trained:
        chosen: ForecastOptions = job.options
        config: dict[str, Any] = {
            "type": "forecast",
            "signals": job.batch[SIGNALS].shape[1],
            "context": job.batch[CONTEXT].shape[1],
            "categories": job.batch[CODES].shape[1],
            "codes": self.known_codes + self.past_codes,
            "hidden": list(chosen.hidden),
        }
        network = new_network(config)
        network.layers.initialise(torch.Generator().manual_seed(job.seed))
        network.layers.dropout = chosen.dropout
        # Every value is forecast from many origins, so it is the values that a network could learn by heart.
        values = len(np.unique(np.asarray(job.blocks)))
        lr = chosen.lr * min(values / FULL_RATE_VALUES, 1) ** 0.5
        optimizer = new_optimizer(
            torch.optim.AdamW, network.parameters(), lr=lr, weight_decay=chosen.weight_decay, betas=(0.9, 0.95)
        )
        steps = int(np.clip(chosen.steps * (values / 100_000) ** 0.6, 10, 2 * chosen.steps))
        schedule = AbsoluteSchedule(steps, BATCH, checks=1, always_compiles=True)
        return train_network(self, job, progress, network, config, INPUTS, optimizer, schedule)


def _draw(features: Features, most: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Origins with a value, each with some later cells that have one."""
    panel, horizon = features.panel, features.recipe.horizon
    cells = panel.observed[panel.observed < panel.lasts[panel.series[panel.observed]]]
    count = min(most, len(cells) * min(horizon, 24)) // min(STEPS_AN_ORIGIN, horizon)
    by_time = cells[np.argsort(panel.steps[cells], kind="stable")]
    ranks = ((np.arange(count) + random.random(count)) / max(count, 1)) ** (1 / (1 + RECENCY))
    origins = np.repeat(np.sort(by_time[(ranks * len(cells)).astype(int)]), min(STEPS_AN_ORIGIN, horizon))
    targets = origins + random.integers(1, horizon + 1, len(origins))
    usable = ~np.isnan(panel.at(panel.values, targets, origins))
    return origins[usable], targets[usable]


def _linear(examples: Examples, target: np.ndarray, values: int) -> np.ndarray:
    """Least absolute errors, by reweighted ridge regression. Without evidence it gives the simple forecast."""
    factors, signals = step_factors(examples), examples.batch[SIGNALS]
    coefficients, used = np.zeros((factors.shape[1], signals.shape[1]), np.float32), signals.any(0)
    if not used.any():
        return coefficients
    design = (factors[:, :, None] * signals[:, None, used]).reshape(len(target), -1)
    errors = target
    penalty = LINEAR_PENALTY * len(target) / values * np.eye(design.shape[1])
    for _ in range(LINEAR_ROUNDS):
        weighted = design.T / np.maximum(np.abs(errors), 0.3 * np.abs(errors).mean() + 1e-6)
        solved = np.linalg.solve(weighted @ design + penalty, weighted @ target).astype(np.float32)
        errors = target - design @ solved
    coefficients[:, used] = solved.reshape(len(coefficients), -1)
    return coefficients
