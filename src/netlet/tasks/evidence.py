"""Predictions with the inputs that they were made from, and what a task may learn from the held-out ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from netlet.batches import Batch, take


@dataclass(frozen=True)
class Prediction:
    values: np.ndarray  # (rows, outputs)
    batch: Batch  # the shared inputs, on which it may depend how sure each value is

    def __getitem__(self, rows: slice | np.ndarray) -> "Prediction":
        return Prediction(self.values[rows], take(self.batch, rows))


@dataclass(frozen=True)
class CategoryEffect:
    place: int  # among the codes
    first: int  # of its codes
    counts: np.ndarray  # of the rows that have each of them
    variance: np.ndarray  # (outputs,) by which predictions change when the category is unknown


@dataclass(frozen=True)
class Ahead:
    """How far in time held-out rows lay beyond their training rows."""

    distances: np.ndarray
    folds: np.ndarray
    clock: int | None  # the time's place among the numbers, in whose unit the distances then are
    latest: float  # of all rows


@dataclass(frozen=True)
class Evidence:
    truth: np.ndarray
    prediction: Prediction
    category_effects: Callable[[], Iterator[CategoryEffect]]  # which takes more predictions
    ahead: Ahead | None
