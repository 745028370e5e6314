"""How a classifier did, class by class."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from netlet.evaluation.results import HeldOut
from netlet.report import charts
from netlet.report.page import Block, Chart, Table

if TYPE_CHECKING:
    from netlet.models.estimators import Estimator

_MOST_LISTED = 50
_MOST_CURVES = 6
_MOST_RANKED = 20_000


def blocks(model: "Estimator", held: HeldOut) -> list[Block]:
    names = [str(name) for name in model.classes_]
    answers = held.predicted.argmax(1)
    curves = [*_rankings(held, names), _calibration(held, answers, names)]
    return [
        charts.confusion(held.truth, answers, names),
        per_class(held.truth, answers, names),
        *(replace(chart, narrow=True) for chart in curves),
    ]


def per_class(truth: np.ndarray, answers: np.ndarray, names: list[str]) -> Table:
    real, said, right = (
        np.bincount(rows, minlength=len(names)).tolist() for rows in (truth, answers, truth[truth == answers])
    )
    rows = [
        [
            names[i],
            real[i],
            _share(right[i], said[i]),
            _share(right[i], real[i]),
            _share(2 * right[i], said[i] + real[i]),
        ]
        for i in charts.commonest(truth, len(names), _MOST_LISTED)
    ]
    caption = "Precision: how often it is right when it names the class. Recall: how much of the class it finds."
    if len(rows) < len(names):
        caption += f" These are the {len(rows)} commonest of {len(names):,} classes."
    return Table("Each class", ["Class", "Rows", "Precision", "Recall", "F1"], rows, caption=caption)


def _share(part: int, whole: int) -> str | None:
    return f"{part / whole:.1%}" if whole else None


def _rankings(held: HeldOut, names: list[str]) -> list[Chart]:
    rows = np.random.default_rng(0).permutation(len(held.truth))[:_MOST_RANKED]
    truth = held.truth[rows]
    operating, precise = [], []
    for index in [1] if len(names) == 2 else charts.commonest(truth, len(names), _MOST_CURVES):
        member, chance = truth == index, held.predicted[rows, index]
        if member.any() and not member.all():
            colour = charts.BLUE if len(names) == 2 else charts.class_colour(index, len(names))
            false_alarms, found, _ = roc_curve(member, chance)
            precision, recall, _ = precision_recall_curve(member, chance, drop_intermediate=True)
            operating.append(charts.line(false_alarms, found, names[index], colour=colour, most=300))
            precise.append(charts.line(recall[:-1], precision[:-1], names[index], colour=colour, most=300))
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


def _calibration(held: HeldOut, answers: np.ndarray, names: list[str]) -> Chart:
    if len(names) == 2:
        chance, happened, event = held.predicted[:, 1], held.truth == 1, f"“{names[1]}”"
    else:
        chance, happened, event = held.predicted.max(1), held.truth == answers, "its answer"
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
