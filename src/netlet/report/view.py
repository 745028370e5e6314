"""A fit's result as the report looks at it. Each task has a view of its own, for what depends on the kind of target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from netlet.evaluation.results import HeldOut
from netlet.model.member import RunOptions
from netlet.pipeline.result import FitResult
from netlet.report.page import Block

Function = Callable[[np.ndarray], np.ndarray]


class View(ABC):
    """A `row` is a place in the arrays of `held`."""

    verdict: ClassVar[str]  # what the model does, with a place for the main metric's value
    guess: ClassVar[str]  # what the constant baseline does
    best_score: ClassVar[float | None]  # of the main metric, where more is better
    blue_words: ClassVar[str]  # what they do

    def __init__(self, result: FitResult) -> None:
        self.result, self.model = result, result.model
        self.task, self.features = result.model.task, result.model.preprocessor
        self.names = list(map(str, self.task.labels))

    @property
    def held(self) -> HeldOut:
        assert self.result.held_out
        return self.result.held_out

    def predict(self, rows: Any) -> np.ndarray:
        """The rows are made up or known, so what the model notices in them is of no interest."""
        return self.model.predict(rows, RunOptions(1, self.result.settings.engine))[0].values

    def picture_title(self) -> str | None:
        return None

    @abstractmethod
    def answers(self) -> list[Block]:
        """Where the model is right, and where it is wrong."""

    @abstractmethod
    def outcome(self, row: int) -> dict[str, Any]:
        """The columns "True" and "Predicted" for one row, with any others."""

    @abstractmethod
    def label(self, row: int) -> list[str]:
        """The same in a few words."""

    def are_wrong(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows), bool)

    def sorts(self, rows: np.ndarray) -> np.ndarray:
        """A number for each row. Examples take the sorts in turn."""
        return np.zeros(len(rows), int)

    def main_outputs(self, most: int) -> list[int]:
        return list(range(self.task.outputs))[:most]

    def explained(self, predicted: np.ndarray) -> list[str]:
        """What the marks in a text with this prediction stand for, if that needs saying."""
        return []

    @abstractmethod
    def effect(self, means: np.ndarray) -> tuple[list[int], str]:
        """Which outputs to draw of these (values, outputs) mean predictions, and what the first one is."""

    def whole_function(self, function: Function, points: np.ndarray, truth: np.ndarray, axes: list[str]) -> list[Block]:
        """A picture of a model of one or two numbers."""
        return []
