"""How one network of a table's ensemble is sized and trained."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from netlet.features.table import TableLayout
from netlet.models.settings import Settings
from netlet.models.table_efforts import Hyperparameters, variants
from netlet.models.table_start import start
from netlet.nets.table import TableNetwork
from netlet.training.epochs import Budget, make_optimizer, train_member
from netlet.training.folds import Job, Member, Progress
from netlet.training.optimizers import new_optimizer

MOST_EMBEDDED_NUMBERS = 300
USUAL_BATCH, USUAL_WIDTH = 128, 96  # for which the steps and the rates are stated
MANY_INPUTS = 250
SMALL_TABLE, DOUBTFUL_ROWS = 10_000, 5
LARGE_TABLE = 40_000  # rows, from which batches are twice the usual size
# Training rows, and the multiple of the stated steps that they get. Between these, it follows a power law.
GROWTH = {300: 0.2, 4_000: 1, 20_000: 2.8, 120_000: 22, 1_000_000: 80, 10_000_000: 250}
CROWDING = 1.4  # of the checks, since a noisy table is at its best within a few epochs


def train(job: Job, report: Progress, layout: TableLayout, settings: Settings) -> Member:
    chosen = variants(settings)[job.variant]
    blueprint: dict[str, Any] = {
        "inputs": _input_sizes(layout, chosen),
        "widths": [*map(int, chosen.hidden), job.outputs],
        "activation": chosen.activation,
        "dropout": chosen.dropout * (1 if job.classifies else chosen.regression_dropout),
    }
    network = TableNetwork(**blueprint)
    start(network, job, chosen)
    optimizer = _optimizer(network, chosen, settings)
    return train_member(job, report, network, blueprint, optimizer, _budget(job, chosen, settings), settings)


def _input_sizes(layout: TableLayout, chosen: Hyperparameters) -> dict[str, int]:
    return {
        "numbers": len(layout.numbers),
        "blanks": layout.blank_count,
        "categories": len(layout.codes),
        "codes": layout.code_count,
        "waves": chosen.waves,
        "ramps": chosen.gentle_ramps + chosen.steep_ramps,
        "per_number": chosen.per_number if len(layout.numbers) <= MOST_EMBEDDED_NUMBERS else 0,
        "per_category": chosen.per_category,
    }


def _budget(job: Job, chosen: Hyperparameters, settings: Settings) -> Budget:
    rows = len(job.fold.train)
    # By the size of the whole table, and a power of two, so that all folds share one compiled step.
    wanted = chosen.batch_size or USUAL_BATCH * (1 if len(job.target) < LARGE_TABLE else 2)
    batch_size = min(wanted, len(job.target))
    if chosen.batch_size is None:
        batch_size = 1 << (batch_size.bit_length() - 1)
    if settings.epochs is not None:
        return Budget.of_epochs(settings.epochs, rows, batch_size)
    multiple = np.exp(np.interp(np.log(rows), np.log([*GROWTH]), np.log([*GROWTH.values()])))
    steps = math.ceil(max(chosen.steps * multiple * USUAL_BATCH / wanted, rows / batch_size))
    return Budget(
        steps,
        batch_size,
        chosen.checks,
        chosen.patience,
        CROWDING,
        always_compiles=True,
        smoothing=_smoothing(len(job.target)),
    )


def _smoothing(rows: int) -> float:
    """As if a few labels were wrong. A network that learns a small table by heart is otherwise sure beyond repair."""
    return 2.0 ** round(math.log2(min(DOUBTFUL_ROWS / rows, 0.1))) if rows < SMALL_TABLE else 0.0


def _optimizer(network: TableNetwork, chosen: Hyperparameters, settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer is not None:
        return make_optimizer(settings.optimizer, network.parameters(), settings.lr)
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
    if shapes := inputs.shapes:
        add([shapes.frequencies, shapes.phases, shapes.of_waves], chosen.wave_rate)
        add([shapes.of_ramps], chosen.ramp_rate)
    if inputs.categories:
        add([inputs.embeddings], chosen.category_rate)
    return new_optimizer(torch.optim.AdamW, groups, betas=(0.9, 0.95))
