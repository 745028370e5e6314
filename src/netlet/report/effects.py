"""What the predictions do as the inputs change: the whole function of one or two numbers, or a column at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.categories import MISSING, Categories
from netlet.columns.cells import parse_cells
from netlet.report import charts
from netlet.report.columns import by_importance
from netlet.report.page import Block, Chart
from netlet.report.view import View
from netlet.wording import shorten

_MOST_COLUMNS = 5
_DRAWN = ("number", "category", "date")
_FEW_NUMBERS = (["number"], ["number", "number"])
_MOST_LEVELS = 10
_STOPS = 16
_BACKGROUND = 64  # rows over which an effect is averaged
_SMALL_BACKGROUND = 8  # a row with a text or a picture costs far more to predict


def blocks(view: View) -> list[Block]:
    used, kinds = by_importance(view), view.features.shown_as
    names = [name for name in used if kinds[name] in _DRAWN][:_MOST_COLUMNS]
    if not names:
        return []
    sample = view.held.sample[: view.held.random]
    values = parse_cells(sample, [spec for spec in view.features.specs if spec.name in names]).values
    whole = _whole_function(view, sample, values) if [kinds[name] for name in used] in _FEW_NUMBERS else []
    return whole if whole and len(used) == 1 else whole + _one_at_a_time(view, sample, values, names)


def _whole_function(view: View, sample: pl.DataFrame, values: dict[str, Any]) -> list[Block]:
    points, truth = np.column_stack(list(values.values())), view.held.truth[view.held.sampled[: len(sample)]]
    known = np.isfinite(points).all(axis=1)

    def function(grid: np.ndarray) -> np.ndarray:
        return view.predict(sample[np.zeros(len(grid), int)].with_columns(map(pl.Series, values, grid.T)))

    return view.whole_function(function, points[known], truth[known], list(values)) if known.any() else []


def _one_at_a_time(view: View, sample: pl.DataFrame, values: dict[str, Any], names: Sequence[str]) -> list[Block]:
    """Partial dependence. The values tried are cells of the sample, so they are spelled as the model expects."""
    kinds = view.features.shown_as
    stops = {name: found for name in names if len((found := _stops(values[name], kinds[name]))[0]) > 1}
    if not stops:
        return []
    background = charts.evenly(len(sample), _BACKGROUND if view.features.kind == "table" else _SMALL_BACKGROUND)
    trials = [
        sample[np.tile(background, len(rows))].with_columns(sample[name].gather(rows.repeat(len(background))))
        for name, (rows, _) in stops.items()
    ]
    outputs = view.predict(pl.concat(trials))
    means = outputs.reshape(-1, len(background), outputs.shape[1]).mean(axis=1)
    parts = np.split(means, np.cumsum([len(rows) for rows, _ in stops.values()])[:-1])
    return [_effect(view, name, stops[name][1], part, means) for name, part in zip(stops, parts, strict=True)]


def _stops(values: Any, kind: str) -> tuple[np.ndarray, Any]:
    """Rows of the sample that cover a column's range, and their values in it."""
    if kind == "category":
        values = values if isinstance(values, Categories) else Categories.of(pl.Series(values))
        codes, first, counts = np.unique(values.codes, return_index=True, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return first[common], ["(blank)" if code == MISSING else values.levels[code] for code in codes[common]]
    rows = np.argsort(values)[: np.isfinite(values).sum()]
    tail = len(rows) // 100
    rows = rows[tail : len(rows) - tail]
    rows = rows[charts.evenly(len(rows), _STOPS)]
    rows = rows[np.unique(values[rows], return_index=True)[1]]
    return rows, values[rows].astype("datetime64[s]") if kind == "date" else values[rows]


def _effect(view: View, name: str, values: Any, means: np.ndarray, everything: np.ndarray) -> Chart:
    """`everything` holds all the columns' effects. They share one scale, so that a small effect looks small."""
    labels, (outputs, quantity) = view.names, view.effect(means)
    first, others = means[:, outputs[0]], everything[:, outputs[0]]
    scale = {"autorangeoptions": {"include": [float(others.min()), float(others.max())]}}
    if isinstance(values, list):
        order = np.argsort(-first)
        chart = charts.bars("", [values[i] for i in order], first[order], x=quantity)
        chart.layout["xaxis"] |= scale
    elif len(outputs) == 1:
        chart = charts.plot("", charts.dots(values, first, joined=True), x=name, y=quantity)
        chart.layout["yaxis"] |= scale
    else:
        lines = (
            charts.line(values, means[:, i], labels[i], colour=charts.class_colour(i, len(labels)))
            for i in sorted(outputs)
        )
        chart = charts.plot("", *lines, x=name, y="probability")
    caption = "The average prediction if every row had this value."
    return replace(chart, title=f"The effect of {shorten(name, 60)}", caption=caption, narrow=True)
