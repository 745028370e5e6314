"""The members of an ensemble: the rows that each learns from, the job that trains it, and what comes back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor, nn

from netlet.engine.bags import Input

Progress = Callable[[float], object]
"""Told the share of the work that is done, from 0 to 1. It raises to call the work off."""


@dataclass(frozen=True)
class Fold:
    """Row numbers to train on and to hold out. A fold that trains on everything holds out nothing.

    The held-out rows come in parts. Whatever is chosen for a part (the stopping epoch, the members' weights, the
    calibration) is chosen on its advisers, which are other parts, so no row has a say in its own score.
    """

    train: np.ndarray
    held: np.ndarray
    parts: np.ndarray  # each held-out row's part
    advisers: np.ndarray  # (parts, parts) of bool: line p marks the parts that choose for part p

    @property
    def scored(self) -> np.ndarray:
        """Which held-out rows count. A part that advises itself, as the earliest in time must, does not."""
        return ~self.advisers.diagonal()[self.parts]

    @classmethod
    def whole(cls, rows: int) -> "Fold":
        return cls(np.arange(rows), np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 0), bool))


@dataclass(frozen=True)
class Job:
    """One network to train. `inputs`, `target` and `weight` cover every row; `fold` says which to use."""

    inputs: Sequence[Input]
    target: Tensor  # int64 (rows,) class numbers, or float32 (rows, targets) standardised by the training rows
    weight: Tensor | None  # float32 (rows,), mean 1 over the training rows
    outputs: int  # classes or targets
    fold: Fold
    seed: int
    variant: int = 0  # which of the recipe's kinds of member
    threads: int = 1
    stop: float = 1.0  # with nothing held out: the share of the schedule after which the folds did best
    blocks: np.ndarray | None = None  # each row's group, or else its time, for a recipe that splits the rows again

    @property
    def classifies(self) -> bool:
        return not self.target.is_floating_point()

    @property
    def targets(self) -> list[Tensor]:
        """What a loss takes after the network's output."""
        return [self.target] if self.weight is None else [self.target, self.weight]

    def weights(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weight is None else self.weight.numpy()[rows].astype(float)


@dataclass
class Curve:
    """A member's mean losses as it learned, in the units of `Job.target`."""

    epochs: list[float] = field(default_factory=list)
    train: list[float] = field(default_factory=list)
    held: list[float] = field(default_factory=list)
    kept: float = 0.0  # the epoch whose weights were kept


@dataclass
class Member:
    """A trained network, which maps the inputs to (rows, outputs) logits or standardised targets."""

    network: nn.Module
    blueprint: dict[str, Any]  # JSON, from which the recipe builds the network again
    held_outputs: list[np.ndarray]  # for all held-out rows: as chosen for each part, then by the kept weights
    curve: Curve = field(default_factory=Curve)
    stop: float = 1.0  # the share of the schedule at which the weights were kept
    engine: str = "torch"
    reason: str | None = None
