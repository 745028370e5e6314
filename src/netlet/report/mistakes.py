"""The held-out rows that the model got most wrong."""

from typing import TYPE_CHECKING, Any

import numpy as np

from netlet.columns.categories import canonical
from netlet.evaluation.results import HeldOut
from netlet.report.columns import by_importance
from netlet.report.page import Block, Table
from netlet.report.wording import cell, shorten

if TYPE_CHECKING:
    from netlet.models.estimators import Estimator

_MOST_COLUMNS = 12


def worst(held: HeldOut, most: int) -> np.ndarray:
    """Places in `held.sample`, from the largest loss down. A right class is no mistake, however unsure."""
    order = np.argsort(-held.losses[held.sampled], kind="stable")
    if held.truth.ndim == 1:
        order = order[(held.predicted[held.sampled].argmax(1) != held.truth[held.sampled])[order]]
    return order[:most]


def typical(held: HeldOut, most: int) -> np.ndarray:
    """Places in the random part of `held.sample`, taking the classes in turn."""
    places = np.random.default_rng(0).permutation(held.random)
    if held.truth.ndim == 1:
        classes = held.truth[held.sampled[places]]
        turns = np.tril(classes[:, None] == classes).sum(axis=1)
        places = places[np.lexsort((classes, turns))]
    return places[:most]


def label(model: "Estimator", held: HeldOut, place: int, separator: str = " · ") -> str:
    answer = _outcome(model, held, place)
    truth, predicted = (shorten(cell(answer[key]), 30) for key in ("True", "Predicted"))
    sure = f" ({answer['Sure']})" if "Sure" in answer else ""
    return f"true: {truth}{separator}said: {predicted}{sure}"


def _outcome(model: "Estimator", held: HeldOut, place: int) -> dict[str, Any]:
    """The truth and the answer for one row of `held.sample`."""
    truth, predicted = held.truth[held.sampled[place]], held.predicted[held.sampled[place]]
    if held.truth.ndim == 1:
        names = model.classes_
        return {
            "True": str(names[truth]),
            "Predicted": str(names[predicted.argmax()]),
            "Sure": f"{predicted.max():.0%}",
        }
    target = np.argmax(np.abs(predicted - truth) / (held.truth[held.sampled].std(0) + 1e-30))
    which = {"Target": model.target_names_[target]} if len(truth) > 1 else {}
    return which | {"True": float(truth[target]), "Predicted": float(predicted[target])}


def blocks(model: "Estimator", held: HeldOut) -> list[Block]:
    places = worst(held, 10)
    if not len(places):
        return []
    names = by_importance(model)[:_MOST_COLUMNS]
    outcomes = [_outcome(model, held, place) for place in places]
    rows = [
        [int(held.rows[held.sampled[place]]) + 1, *answer.values(), *map(canonical, cells)]
        for place, answer, cells in zip(places, outcomes, held.sample[places, names].rows(), strict=True)
    ]
    caption = "Check these rows: a confident mistake is often a wrong label. Row 1 is the first row of data."
    return [Table("", ["Row", *outcomes[0], *names], rows, caption=caption, wide=True)]
