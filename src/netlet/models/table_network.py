"""How the default table network is sized and trained. `Settings.options` may set any field of `Hyperparameters`."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from netlet.errors import NetletError
from netlet.features.scaling import centres_and_spreads, thinned
from netlet.features.table import TableLayout
from netlet.models.recipe import Plan
from netlet.models.settings import Settings
from netlet.nets.table import TableInputs, TableNetwork
from netlet.training.epochs import Budget, make_optimizer, train_member
from netlet.training.folds import Job, Member, Progress


@dataclass(frozen=True)
class Hyperparameters:
    hidden: tuple[int, ...] = (128, 128, 128)
    activation: str = "silu"
    dropout: float = 0.1
    waves: int = 16  # cosines of each number, which are mixed down to `per_number` features
    frequency: float = 0.3
    per_number: int = 3
    per_category: int = 6
    lr: float = 0.005
    weight_decay: float = 0.2
    batch_size: int = 128
    epochs: int = 30
    fewest_steps: int = 800
    most_steps: int = 12_000
    checks: int = 24
    patience: int = 8


USUAL = Hyperparameters()
# The folds, and the kinds of member that are trained on each.
EFFORTS: dict[str, tuple[Plan, list[Hyperparameters]]] = {
    "quick": (
        Plan(folds=2, share=0.15),
        [replace(USUAL, hidden=(64, 64), waves=8, lr=0.01, epochs=15, fewest_steps=400, most_steps=4_000, checks=10)],
    ),
    "normal": (Plan(folds=5, share=0.2), [USUAL]),
    "best": (
        Plan(folds=8, share=0.125),
        [
            replace(USUAL, epochs=60, most_steps=40_000),
            replace(USUAL, epochs=45, most_steps=30_000, frequency=3.0, dropout=0.2),
            replace(USUAL, epochs=30, most_steps=20_000, frequency=0.05, hidden=(256, 256), lr=0.003),
        ],
    ),
}
MOST_WAVY_NUMBERS = 300
MOST_EPOCHS = 200


def variants(settings: Settings) -> list[Hyperparameters]:
    known = [field.name for field in fields(Hyperparameters)]
    if unknown := sorted(settings.options.keys() - set(known)):
        raise NetletError(f"A table network has no option {unknown[0]!r}. It has: {', '.join(known)}.")
    own = {name: getattr(settings, name) for name in ("hidden", "activation", "lr", "batch_size")}
    chosen = {**settings.options, **{name: value for name, value in own.items() if value is not None}}
    return [replace(variant, **chosen) for variant in EFFORTS[settings.effort][1]]


def plan(settings: Settings) -> Plan:
    return replace(EFFORTS[settings.effort][0], variants=len(variants(settings)))


def train(job: Job, report: Progress, layout: TableLayout, settings: Settings) -> Member:
    chosen = variants(settings)[job.variant]
    blueprint: dict[str, Any] = {
        "inputs": input_sizes(layout, chosen),
        "widths": [*map(int, chosen.hidden), job.outputs],
        "activation": chosen.activation,
        "dropout": chosen.dropout,
    }
    network = TableNetwork(**blueprint)
    generator = torch.Generator().manual_seed(job.seed)
    network.inputs.initialise(generator, chosen.frequency)
    network.layers.initialise(generator)
    fit_inputs(network.inputs, job)
    optimizer = _optimizer(network, chosen, settings)
    return train_member(job, report, network, blueprint, optimizer, _budget(job, chosen, settings), settings)


def input_sizes(layout: TableLayout, chosen: Hyperparameters) -> dict[str, int]:
    return {
        "numbers": len(layout.numbers),
        "blanks": layout.blank_count,
        "categories": len(layout.codes),
        "codes": layout.code_count,
        "waves": chosen.waves if len(layout.numbers) <= MOST_WAVY_NUMBERS else 0,
        "per_number": chosen.per_number,
        "per_category": chosen.per_category,
    }


def fit_inputs(inputs: TableInputs, job: Job) -> None:
    """Take the scales and the vocabulary from the job's training rows alone."""
    numbers, codes = (np.asarray(column) for column in job.inputs[:2])
    sample = numbers[thinned(job.fold.train, 50_000)]
    centres, spreads = centres_and_spreads(sample)
    counts = np.bincount(codes[thinned(job.fold.train, 2_000_000)].ravel(), minlength=len(inputs.trust))
    counts[0] = 0
    inputs.centre[:] = torch.from_numpy(centres)
    inputs.inverse_spread[:] = torch.from_numpy(1 / np.where(spreads > 1e-20, spreads, np.inf))
    inputs.saw_blank[:] = torch.from_numpy(np.isnan(sample[:, : inputs.blanks]).any(0))
    inputs.trust[:, 0] = torch.from_numpy(np.where(counts > 1, counts / (counts + 5), 0))


def _budget(job: Job, chosen: Hyperparameters, settings: Settings) -> Budget:
    rows = len(job.fold.train)
    # By the size of the whole table, and a power of two, so that all folds share one compiled step.
    batch_size = min(chosen.batch_size, len(job.target))
    if settings.batch_size is None:
        batch_size = 1 << (batch_size.bit_length() - 1)
    if settings.epochs is not None:
        return Budget(-(-settings.epochs * rows // batch_size), batch_size, min(settings.epochs, 100), None)
    epochs = min(max(chosen.epochs, chosen.fewest_steps * batch_size / rows), MOST_EPOCHS)
    epochs = max(min(epochs, chosen.most_steps * batch_size / rows), 1)
    return Budget(int(np.ceil(epochs * rows / batch_size)), batch_size, chosen.checks, chosen.patience)


def _optimizer(network: TableNetwork, chosen: Hyperparameters, settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer is not None:
        return make_optimizer(settings.optimizer, network.parameters(), settings.lr)
    scale = network.inputs.scale
    others: list[nn.Parameter] = [*network.layers.biases, *(p for p in network.inputs.parameters() if p is not scale)]
    groups: list[dict[str, Any]] = [
        {"params": list(network.layers.weights), "weight_decay": chosen.weight_decay},
        {"params": others, "weight_decay": 0.0},
        {"params": [scale], "lr": 20 * chosen.lr, "weight_decay": chosen.weight_decay / 10},
    ]
    return torch.optim.AdamW(groups, lr=chosen.lr, betas=(0.9, 0.95))
