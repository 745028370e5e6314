"""What one kind of data must supply. Splitting, scoring, calibration and the model file are the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor, nn

from netlet.columns.specs import ColumnSpec
from netlet.engine.bags import Input
from netlet.evaluation.results import Finding
from netlet.models.settings import Settings
from netlet.training.folds import Job, Member, Progress
from netlet.training.prediction import predict

# Imported on first use, so that a table never waits for a picture library.
RECIPES = {
    "table": "netlet.models.tables:TableRecipe",
    "text": "netlet.models.texts:TextRecipe",
    "pictures": "netlet.models.pictures:PictureRecipe",
}


@dataclass
class Examples:
    """Rows as the networks take them, with what was noticed in reading them."""

    inputs: list[Input]
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """Which members to train. Each variant is trained on each fold, and the variants are weighted by their losses."""

    folds: int = 5  # held-out sets, which never overlap; with one fold and no refit, its rows are not learned from
    share: float = 0.2  # of the rows in each held-out set, at most 1 / folds
    variants: int = 1
    refits: int = 0  # members of each variant to train on all rows, which are then saved instead of the folds'
    most_held: int = 20_000  # rows in each held-out set


class Recipe(ABC):
    """Reads one kind of data and trains networks on it. It can be pickled, and holds no rows.

    `prepare` sees every row but no target, and fixes only how cells are spelled and numbered. Whatever is fitted to
    the data, such as scales or word weights, is fitted in `train` on `job.fold.train` and kept in the network.
    """

    name: ClassVar[str]

    def __init__(self, settings: Settings, readings: Sequence[ColumnSpec] = ()) -> None:
        self.settings, self.readings = settings, readings

    @property
    def columns(self) -> dict[str, str]:
        """Each column's kind: number, category, date, text or ignored."""
        return {reading.name: reading.kind for reading in self.readings}

    @property
    def used_columns(self) -> dict[str, str]:
        return {reading.name: reading.kind for reading in self.readings if reading.kind != "ignored"}

    @abstractmethod
    def prepare(self, X: Any) -> Examples:
        """Learn how to read `X`, and encode it."""

    @abstractmethod
    def encode(self, X: Any) -> Examples:
        """Encode new rows in the way that `prepare` learned."""

    @abstractmethod
    def fingerprints(self, X: Any, examples: Examples) -> np.ndarray:
        """An integer for each row, equal for rows that are copies."""

    def repeats_by_chance(self, examples: Examples, distinct: np.ndarray) -> bool:
        """Whether so few rows are possible that equal ones are no copies. `distinct` numbers one row of each sort."""
        return False

    @abstractmethod
    def plan(self, examples: Examples, outputs: int, classifies: bool) -> Plan: ...

    @abstractmethod
    def train(self, job: Job, report: Progress) -> Member:
        """Train one member. Jobs run side by side, so all randomness must come from `job.seed`."""

    @abstractmethod
    def baseline(self, job: Job) -> np.ndarray:
        """A linear model's outputs for the held-out rows, after learning from the training rows."""

    @abstractmethod
    def build(self, blueprint: dict[str, Any]) -> nn.Module:
        """A member's network, ready for its saved weights."""

    def outputs(self, ensemble: nn.Module, inputs: Sequence[Input], threads: int) -> Tensor:
        """Run the fitted `nets.ensemble.Ensemble`, or one member. A recipe that knows a faster way overrides this."""
        return predict(ensemble, inputs, engine="torch" if self.settings.engine == "torch" else "auto", threads=threads)

    def places(self) -> dict[str, list[tuple[int, slice | None]]]:
        """Where each column lies, as (input number, its columns or None for all), to measure its importance."""
        return {}

    def inspect(self, examples: Examples, target: np.ndarray, rows: np.ndarray) -> list[Finding]:
        """Look for leaks in `rows`, which hold no copies. `target` is (n,) class numbers or (n, targets) numbers."""
        return []

    def clocks(self, examples: Examples) -> dict[str, np.ndarray]:
        """The columns that may tell the time, as numbers, to notice rows that are in time order."""
        return {}

    def coefficients(self, network: nn.Module) -> dict[str, np.ndarray] | None:
        """For a linear member: each term's effect on its outputs, with the constant under "intercept"."""
        return None

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """What `prepare` learned, as JSON and arrays."""

    @classmethod
    @abstractmethod
    def restore(cls, settings: Settings, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self: ...


def recipe_class(name: str) -> type[Recipe]:
    module, _, attribute = RECIPES[name].partition(":")
    return getattr(import_module(module), attribute)
