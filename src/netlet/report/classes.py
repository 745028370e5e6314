"""How a classifier did, class by class."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from netlet.evaluation.results import HeldOut
from netlet.report import charts
from netlet.report.page import Block, Chart, Table
from netlet.report.threshold import slider
from netlet.report.view import Function, View
from netlet.tasks.classification import Classification
from netlet.wording import shorten

_MOST_LISTED = 50
_MOST_CURVES, _MOST_EFFECTS = 6, 5
_MOST_RANKED = 20_000


class ClassView(View):
    verdict = "is right {} of the time"
    guess = "Always guessing the commonest class"
    best_score = 1.0
    blue_words = "speak for the class named above them"
    task: Classification

    @cached_property
    def decided(self) -> np.ndarray:
        return self.task.decided(self.held.predicted)

    def picture_title(self) -> str:
        return f"Sorting pictures into {len(self.names):,} classes"

    def answers(self) -> list[Block]:
        held, names, answers = self.held, self.names, self.decided
        curves = (*_rankings(held, names, self._positive), _calibration(held, names, self._positive))
        tables = [charts.confusion(held.truth, answers, names), per_class(held.truth, answers, names)]
        return [*slider(self), *tables, *(replace(chart, narrow=True) for chart in curves)]

    @property
    def _positive(self) -> int:
        """The one of two classes that charts are drawn for."""
        return self.task.watched[0] if self.task.watched else 1

    def outcome(self, row: int) -> dict[str, Any]:
        truth, answer = self.held.truth[row], self.decided[row]
        sure = f"{self.held.predicted[row, answer]:.0%}"
        return {"True": self.names[truth], "Predicted": self.names[answer], "Sure": sure}

    def label(self, row: int) -> list[str]:
        truth, answer, sure = (shorten(each, 30) for each in self.outcome(row).values())
        return [f"true: {truth}", f"said: {answer} ({sure})"]

    def are_wrong(self, rows: np.ndarray) -> np.ndarray:
        """A right class is no mistake, however unsure."""
        return self.decided[rows] != self.held.truth[rows]

    def sorts(self, rows: np.ndarray) -> np.ndarray:
        return self.held.truth[rows]

    def main_outputs(self, most: int) -> list[int]:
        return charts.commonest(self.held.truth, len(self.names), most).tolist()

    def explained(self, predicted: np.ndarray) -> list[str]:
        return [f"blue: {shorten(self.names[self.task.decided(predicted.reshape(1, -1))[0]], 30)}"]

    def effect(self, means: np.ndarray) -> tuple[list[int], str]:
        outputs = [1] if len(self.names) == 2 else np.argsort(-np.ptp(means, axis=0))[:_MOST_EFFECTS].tolist()
        return outputs, f"chance of {shorten(self.task.names[0], 16)} = {shorten(self.names[outputs[0]], 16)}"

    def whole_function(self, function: Function, points: np.ndarray, truth: np.ndarray, axes: list[str]) -> list[Block]:
        """Of one number, the column's effect is the whole function."""
        return [charts.boundary(function, points, truth, self.names, x=axes[0], y=axes[1])] if len(axes) == 2 else []


def per_class(truth: np.ndarray, answers: np.ndarray, names: list[str]) -> Table:
    real, said, right = (
        np.bincount(rows, minlength=len(names)).tolist() for rows in (truth, answers, truth[truth == answers])
    )
    shown = charts.commonest(truth, len(names), _MOST_LISTED)
    rows = [[names[i], *precision_recall_f1(real[i], said[i], right[i])] for i in shown]
    caption = "Precision: how often it is right when it names the class. Recall: how much of the class it finds."
    if len(rows) < len(names):
        caption += f" These are the {len(rows)} commonest of {len(names):,} classes."
    return Table("Each class", ["Class", "Rows", "Precision", "Recall", "F1"], rows, caption=caption)


def precision_recall_f1(real: int, said: int, right: int) -> list[Any]:
    """A table's cells, after the count of rows, for a label that was `said` so often."""
    return [real, _share(right, said), _share(right, real), _share(2 * right, said + real)]


def _share(part: int, whole: int) -> str | None:
    return f"{part / whole:.1%}" if whole else None


def _rankings(held: HeldOut, names: list[str], positive: int) -> list[Chart]:
    rows = np.random.default_rng(0).permutation(len(held.truth))[:_MOST_RANKED]
    truth = held.truth[rows]
    operating, precise = [], []
    for index in [positive] if len(names) == 2 else charts.commonest(truth, len(names), _MOST_CURVES):
        member, chance = truth == index, held.predicted[rows, index]
        if member.any() and not member.all():
            colour = charts.BLUE if len(names) == 2 else charts.class_colour(index, len(names))
            ranks = np.unique(-chance, return_inverse=True)[1]
            hits, false_alarms = (np.bincount(ranks, each).cumsum() for each in (member, ~member))
            recall = hits / hits[-1]
            operating.append(
                charts.line(
                    np.r_[0, false_alarms / false_alarms[-1]], np.r_[0, recall], names[index], colour=colour, most=300
                )
            )
            precise.append(charts.line(recall, hits / (hits + false_alarms), names[index], colour=colour, most=300))
    if not operating:
        return []
    which = f" For the {_MOST_CURVES} commonest classes." if len(names) > _MOST_CURVES else ""
    return [
        charts.plot(
            "ROC",
            *operating,
            charts.line([0, 1], [0, 1], colour=charts.GREY, dashed=True),
            x="share of others wrongly flagged",
            y="share of the class found",
            caption=f"Nearer the top left is better. The dashed line is chance.{which}",
        ),
        charts.plot(
            "Precision and recall",
            *precise,
            x="recall",
            y="precision",
            caption=f"Finding more of a class costs precision. Nearer the top right is better.{which}",
        ),
    ]


def _calibration(held: HeldOut, names: list[str], positive: int) -> Chart:
    if len(names) == 2:
        return calibration(held.predicted[:, positive], held.truth == positive, f"“{names[positive]}”")
    return calibration(held.predicted.max(1), held.truth == held.predicted.argmax(1), "the likeliest class")


def calibration(chance: np.ndarray, happened: np.ndarray, event: str) -> Chart:
    # Bins of equal width, each with enough rows for its share to mean something.
    bins = np.minimum(chance * 10, 9).astype(int)
    counts = np.bincount(bins)
    filled = counts > min(9, len(bins) // 30)
    said, seen = (np.bincount(bins, values)[filled] / counts[filled] for values in (chance, happened))
    return charts.plot(
        "Calibration",
        charts.dots(said, seen, joined=True),
        charts.line([0, 1], [0, 1], colour=charts.GREY, dashed=True),
        x=f"probability given to {event}",
        y="how often that was true",
        caption="On the dashed line, a probability of 80% comes true 80% of the time.",
    )
