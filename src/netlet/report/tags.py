"""How a model of tags did, tag by tag."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from netlet.report import charts
from netlet.report.classes import calibration, precision_recall_f1
from netlet.report.page import Block, Chart, Table
from netlet.report.view import View
from netlet.tasks.tag_metrics import average_precision
from netlet.tasks.tagging import Tagging
from netlet.wording import shorten

_MOST_LISTED = 50
_MOST_EFFECTS = 5
_MOST_BARS = 10
_THRESHOLDS = np.linspace(0.02, 0.98, 49)


class TagView(View):
    verdict = "has a micro-F1 of {}, where 1 means that no tag was missed and none was given wrongly"
    guess = "Always giving the commonest tags"
    best_score = 1.0
    blue_words = "speak for the tag named above them"
    task: Tagging

    @cached_property
    def truth(self) -> np.ndarray:
        return self.held.truth > 0

    @cached_property
    def chosen(self) -> np.ndarray:
        return self.task.chosen(self.held.predicted)

    def picture_title(self) -> str:
        return f"Giving pictures any of {len(self.names):,} tags"

    def answers(self) -> list[Block]:
        reliability = calibration(self.held.predicted.ravel(), self.truth.ravel(), "a tag")
        return [self._per_tag(), *(replace(x, narrow=True) for x in (self._thresholds(), reliability, *self._errors()))]

    def outcome(self, row: int) -> dict[str, Any]:
        return {"True": self._listed(self.truth[row]), "Predicted": self._listed(self.chosen[row])}

    def label(self, row: int) -> list[str]:
        truth, chosen = self.truth[row], self.chosen[row]
        parts = {"found": truth & chosen, "missed": truth & ~chosen, "wrongly gave": chosen & ~truth}
        said = [f"{verb}: {shorten(self._listed(tags), 60)}" for verb, tags in parts.items() if tags.any()]
        return said or ["rightly gave no tag"]

    def are_wrong(self, rows: np.ndarray) -> np.ndarray:
        return (self.truth[rows] != self.chosen[rows]).any(1)

    def sorts(self, rows: np.ndarray) -> np.ndarray:
        return self.truth[rows].argmax(1)

    def main_outputs(self, most: int) -> list[int]:
        return np.argsort(-self.truth.sum(0), kind="stable")[:most].tolist()

    def explained(self, predicted: np.ndarray) -> list[str]:
        return [f"blue: {shorten(self.names[predicted.argmax()], 30)}"]

    def effect(self, means: np.ndarray) -> tuple[list[int], str]:
        outputs = np.argsort(-np.ptp(means, axis=0))[:_MOST_EFFECTS].tolist()
        return outputs, f"chance of {shorten(self.names[outputs[0]], 30)}"

    def _listed(self, tags: np.ndarray) -> str:
        return ", ".join(self.names[place] for place in np.flatnonzero(tags)) or "(no tag)"

    def _per_tag(self) -> Table:
        rows = []
        for tag in self.main_outputs(_MOST_LISTED):
            has, given = self.truth[:, tag], self.chosen[:, tag]
            area = average_precision(has, self.held.predicted[:, tag], np.ones(len(has)))[0] if has.any() else None
            counts = (int(each.sum()) for each in (has, given, has & given))
            rows.append([self.names[tag], *precision_recall_f1(*counts), area and f"{area:.1%}"])
        caption = "Precision: how often it is right when it gives the tag. Recall: how much of the tag it finds."
        if len(rows) < len(self.names):
            caption += f" These are the {len(rows)} commonest of {len(self.names):,} tags."
        header = ["Tag", "Rows", "Precision", "Recall", "F1", "Average precision"]
        return Table("Each tag", header, rows, caption=caption, wide=True)

    def _thresholds(self) -> Chart:
        edges = np.r_[_THRESHOLDS, np.inf]
        chances = self.held.predicted
        said, right = (np.histogram(each, edges)[0][::-1].cumsum()[::-1] for each in (chances, chances[self.truth]))
        real, threshold = max(self.truth.sum(), 1), self.task.threshold
        return charts.plot(
            "The threshold",
            charts.line(_THRESHOLDS[said > 0], right[said > 0] / said[said > 0], "precision"),
            charts.line(_THRESHOLDS, right / real, "recall"),
            charts.line(_THRESHOLDS, 2 * right / (said + real), "micro-F1"),
            charts.line(np.full(2, threshold), [0, 1], colour=charts.GREY, dashed=True),
            x="probability above which a tag is given",
            caption=f"The model gives each tag whose probability is above {threshold}, the dashed line.",
        )

    def _errors(self) -> list[Chart]:
        counts = (self.truth != self.chosen).sum(0)
        worst = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_BARS)]
        names, caption = [self.names[tag] for tag in worst], "Rows in which the tag was missed, or given wrongly."
        return [charts.bars("The most mistakes", names, counts[worst], x="rows", caption=caption)] if names else []
