"""What the predictions do as the inputs change: the whole function of one or two numbers, or a column at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from netlet.columns.categories import MISSING
from netlet.columns.cells import Cells, parse_cells
from netlet.evaluation.results import HeldOut
from netlet.report import charts
from netlet.report.columns import by_importance
from netlet.report.page import Block, Chart
from netlet.report.wording import shorten

if TYPE_CHECKING:
    from netlet.models.estimators import Estimator

_MOST_COLUMNS = 5
_MOST_CURVES = 5
_MOST_LEVELS = 10
_STOPS = 16
_BACKGROUND = 64  # rows over which an effect is averaged
_TEXT_BACKGROUND = 8  # a row with a text costs far more to predict


def blocks(model: "Estimator", held: HeldOut) -> list[Block]:
    used = by_importance(model)
    names = [name for name in used if model.columns_[name] != "text"][:_MOST_COLUMNS]
    if not names:
        return []
    sample = held.sample[: held.random]
    cells = parse_cells(sample, [reading for reading in model.readings_ if reading.name in names])
    whole: list[Block] = []
    if len(used) <= 2 and len(cells.numbers) == len(used):
        whole += _whole_function(model, sample, cells, held.truth[held.sampled[: held.random]])
    return whole if whole and len(used) == 1 else whole + _one_at_a_time(model, sample, cells, names)


def _outputs(model: "Estimator", rows: pl.DataFrame) -> np.ndarray:
    """Probabilities or numbers. The rows are made up, so what the model notices in them is of no interest."""
    outputs, _ = model.fitted_.predict(rows, 1)
    return outputs


def _whole_function(model: "Estimator", sample: pl.DataFrame, cells: Cells, truth: np.ndarray) -> list[Block]:
    names, points = list(cells.numbers), np.column_stack(list(cells.numbers.values()))
    known = np.isfinite(points).all(axis=1)
    points, truth = points[known], truth[known]
    if not known.any():
        return []

    def function(grid: np.ndarray) -> np.ndarray:
        rows = sample[np.zeros(len(grid), int)]
        return _outputs(model, rows.with_columns(map(pl.Series, names, grid.T)))

    target = model.target_names_[0]
    if len(names) == 2 and model.task_ == "classification":
        return [charts.boundary(function, points, truth, list(model.classes_), x=names[0], y=names[1])]
    if len(names) == 2:
        return [
            charts.surface(lambda grid: function(grid)[:, 0], points, truth[:, 0], x=names[0], y=names[1], z=target)
        ]
    if model.task_ == "classification":
        return []  # the column's effect is the whole function
    across = np.linspace(points.min(), points.max(), 300)
    traces = (
        charts.dots(points, truth[:, 0], "held-out rows", colour=charts.GREY),
        charts.line(across, function(across[:, None])[:, 0], "model", colour=charts.BLUE),
    )
    return [charts.plot("The fitted line", *traces, x=names[0], y=target, wide=True)]


def _one_at_a_time(model: "Estimator", sample: pl.DataFrame, cells: Cells, names: Sequence[str]) -> list[Block]:
    """Partial dependence. The values tried are cells of the sample, so they are spelled as the model expects."""
    stops = {name: found for name in names if len((found := _stops(cells, name))[0]) > 1}
    if not stops:
        return []
    background = charts.spread(len(sample), _TEXT_BACKGROUND if model.kind_ == "text" else _BACKGROUND)
    trials = [
        sample[np.tile(background, len(rows))].with_columns(sample[name].gather(rows.repeat(len(background))))
        for name, (rows, _) in stops.items()
    ]
    outputs = _outputs(model, pl.concat(trials))
    means = outputs.reshape(-1, len(background), outputs.shape[1]).mean(axis=1)
    parts = np.split(means, np.cumsum([len(rows) for rows, _ in stops.values()])[:-1])
    return [_effect(model, name, stops[name][1], part, means) for name, part in zip(stops, parts, strict=True)]


def _stops(cells: Cells, name: str) -> tuple[np.ndarray, Any]:
    """Rows of the sample that cover a column's range, and their values in it."""
    if name in cells.categories:
        column = cells.categories[name]
        codes, first, counts = np.unique(column.codes, return_index=True, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return first[common], ["(blank)" if code == MISSING else column.levels[code] for code in codes[common]]
    values = (cells.numbers | cells.dates)[name]
    rows = np.argsort(values)[: np.isfinite(values).sum()]
    tail = len(rows) // 100
    rows = rows[tail : len(rows) - tail]
    rows = rows[charts.spread(len(rows), _STOPS)]
    rows = rows[np.unique(values[rows], return_index=True)[1]]
    return rows, values[rows].astype("datetime64[s]") if name in cells.dates else values[rows]


def _effect(model: "Estimator", name: str, values: Any, means: np.ndarray, everything: np.ndarray) -> Chart:
    """`everything` holds all the columns' effects. They share one scale, so that a small effect looks small."""
    target = shorten(model.target_names_[0], 16)
    if model.task_ == "classification":
        labels = [str(label) for label in model.classes_]
        outputs = [1] if len(labels) == 2 else np.argsort(-np.ptp(means, axis=0))[:_MOST_CURVES].tolist()
        quantity = f"chance of {target} = {shorten(labels[outputs[0]], 16)}"
    else:
        outputs, quantity = [0], f"predicted {target}"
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
