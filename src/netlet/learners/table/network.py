"""How a table's networks are sized and trained."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from netlet.batches import NUMBERS, TABLE, Batch
from netlet.encoders.preprocessor import Preprocessor
from netlet.learners.base import Job, Learner, Plan, Trained, new_network
from netlet.learners.loop import Schedule, named_optimizer, train_network
from netlet.learners.table.initialising import initialise
from netlet.learners.table.linear import linear_baseline
from netlet.learners.table.link import is_skewed, with_log_link
from netlet.learners.table.options import EFFORTS, TableOptions
from netlet.nets.registry import Config
from netlet.nets.table import TableNetwork
from netlet.parallel.workers import Progress
from netlet.settings import Settings
from netlet.tasks.base import Task
from netlet.training.optimizers import new_optimizer

ROWS_FOR_ALL_FOLDS = 35_000  # a larger table gains more from long training than from many folds
MOST_DROPOUT = 0.9
MOST_EMBEDDED_NUMBERS = 300
USUAL_BATCH, USUAL_WIDTH = 128, 96  # for which the steps and the rates are stated
MANY_INPUTS = 250
SMALL_TABLE, DOUBTFUL_ROWS = 10_000, 5
ROWS_FOR_BFLOAT16 = 3_000  # with fewer, the products are too little of a fit for it to matter
LARGE_TABLE = 40_000  # rows, from which batches are twice the usual size
# Training rows, and the multiple of the stated steps that they get. Between these, it follows a power law.
GROWTH = {300: 0.2, 4_000: 1, 20_000: 2.4, 120_000: 22, 1_000_000: 80, 10_000_000: 250}
CROWDING = 1.4  # of the checks, since a noisy table is at its best within a few epochs


class TableLearner(Learner):
    subject = "a table's network"
    tunable = True

    @staticmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool:
        return True

    def design(self, batch: Batch) -> tuple[Plan, Sequence[TableOptions]]:
        plan, variants = EFFORTS[self.settings.effort]
        folds = min(plan.folds, max(math.ceil(plan.folds * ROWS_FOR_ALL_FOLDS / len(batch[NUMBERS])), 2))
        return replace(plan, folds=folds), [self.settings.applied_to(each, self.subject) for each in variants]

    def train(self, job: Job, progress: Progress) -> Trained:
        chosen: TableOptions = job.options
        network = new_network(config := self._config(chosen))
        share = chosen.regression_dropout if self.task.hints.suffers_noise else 1
        network.layers.dropout = min(chosen.dropout * share, MOST_DROPOUT)
        initialise(network, job, self.task)
        optimizer, schedule = _optimizer(network, chosen, self.settings), _schedule(job, chosen, self.settings)
        whole, config, schedule = self.complete(network, config, job, schedule)
        return train_network(self, job, progress, whole, config, TABLE, optimizer, schedule)

    def complete(
        self, table: TableNetwork, config: Config, job: Job, schedule: Schedule
    ) -> tuple[nn.Module, Config, Schedule]:
        """The network with any parts that are not trained by steps."""
        if job.options.log_link and self.task.loss.is_quadratic and is_skewed(job):
            return with_log_link(table, config, job, schedule)
        return table, config, schedule

    def baseline(self, job: Job) -> np.ndarray:
        return linear_baseline(self, job, job.fold.held)

    def _config(self, chosen: TableOptions) -> Config:
        numbers = self.features.numbers
        sizes = {
            "numbers": len(numbers),
            "blanks": sum(feature.has_blanks for feature in numbers),
            "categories": len(self.features.codes),
            "codes": self.features.blank_codes[-1],
            "frequencies": chosen.frequencies,
            "bins": chosen.quantile_bins + chosen.jump_bins,
            "per_number": chosen.per_number if len(numbers) <= MOST_EMBEDDED_NUMBERS else 0,
            "per_category": chosen.per_category,
        }
        widths = [*map(int, chosen.hidden), self.task.outputs]
        sizes = {name: int(size) for name, size in sizes.items()}
        return {"type": "table", "inputs": sizes, "widths": widths, "activation": chosen.activation}


def _schedule(job: Job, chosen: TableOptions, settings: Settings) -> Schedule:
    rows = len(job.fold.train)
    # By the size of the whole table, and a power of two, so that all folds share one compiled step.
    wanted = chosen.batch_size or USUAL_BATCH * (1 if len(job.target) < LARGE_TABLE else 2)
    batch_size = min(wanted, len(job.target))
    if chosen.batch_size is None:
        batch_size = 1 << (batch_size.bit_length() - 1)
    if settings.epochs is not None:
        return Schedule.of_epochs(settings.epochs, rows, batch_size)
    multiple = np.exp(np.interp(np.log(rows), np.log([*GROWTH]), np.log([*GROWTH.values()])))
    steps = math.ceil(max(chosen.steps * multiple * USUAL_BATCH / wanted, rows / batch_size))
    smoothing = _smoothing(len(job.target))
    precision = "bfloat16" if len(job.target) >= ROWS_FOR_BFLOAT16 else "float32"
    return Schedule(
        steps,
        batch_size,
        chosen.checks,
        chosen.patience,
        CROWDING,
        always_compiles=True,
        smoothing=smoothing,
        precision=precision,
    )


def _smoothing(rows: int) -> float:
    """As if a few labels were wrong. A network that learns a small table by heart is otherwise sure beyond repair."""
    return 2.0 ** round(math.log2(min(DOUBTFUL_ROWS / rows, 0.1))) if rows < SMALL_TABLE else 0.0


def _optimizer(network: TableNetwork, chosen: TableOptions, settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer is not None:
        return named_optimizer(settings.optimizer, network.parameters(), settings.lr)
    groups: list[dict[str, Any]] = []

    def add(parameters: list[nn.Parameter], rate: float, decay: float = 0.0) -> None:
        groups.append({"params": parameters, "lr": rate * chosen.lr, "weight_decay": decay})

    inputs, (first, *later) = network.inputs, network.layers.weights
    damping = max(inputs.width / USUAL_WIDTH, 0.125) ** chosen.width_damping
    add([first], 1 / damping, chosen.weight_decay * damping)
    add(later, 1, chosen.weight_decay)
    add(list(network.layers.biases), 1)
    # Among very many inputs, freely moving scales pick out those that fit by chance.
    add([inputs.scale], chosen.scale_rate / max(inputs.width / MANY_INPUTS, 1) ** 2, chosen.scale_decay)
    if embedding := inputs.number_embedding:
        add([embedding.frequencies, embedding.phases, embedding.periodic_weights], chosen.periodic_rate)
        add([embedding.bin_weights], chosen.bin_rate)
    if inputs.categories:
        add([inputs.category_embedding], chosen.category_rate)
    return new_optimizer(torch.optim.AdamW, groups, betas=(0.9, 0.95))
