"""How a regressor did: its predictions, errors and intervals beside the truth."""

from typing import Any

import numpy as np

from netlet.evaluation.results import HeldOut
from netlet.report import charts
from netlet.report.page import Block, Chart, Table
from netlet.report.view import Function, View
from netlet.tasks.evidence import Prediction
from netlet.tasks.regression import Regression
from netlet.wording import number, shorten

_MOST_TARGETS = 3
_MOST_LISTED = 50
_MOST_MOMENTS = 600


class NumberView(View):
    verdict = "is typically off by {}"
    guess = "Always guessing the average"
    best_score = None
    blue_words = "raise the prediction"
    task: Regression

    def answers(self) -> list[Block]:
        names, metrics = self.names, self.result.scores.metrics
        lower, upper = self.task.bounds(Prediction(self.held.predicted, self.held.batch))
        shown: list[Block] = []
        if len(names) > 1:
            rows = [[name, *(metrics.get(f"{key}[{name}]") for key in ("rmse", "mae", "r2"))] for name in names]
            header, caption = ["Target", "RMSE", "MAE", "R²"], "The figures at the top are the means of these."
            shown.append(Table("Each target", header, rows[:_MOST_LISTED], caption=caption, wide=True))
        for target, name in enumerate(names[:_MOST_TARGETS]):
            for chart in _charts(self.held, target, (lower[:, target], upper[:, target]), name):
                chart.title += f": {name}" if len(names) > 1 else ""
                shown.append(chart)
        return shown

    def outcome(self, row: int) -> dict[str, Any]:
        truth, predicted = self.held.truth[row], self.held.predicted[row]
        target = np.argmax(np.abs(predicted - truth) / self.model.scaler.unit)
        which = {"Target": self.names[target]} if len(truth) > 1 else {}
        return which | {"True": float(truth[target]), "Predicted": float(predicted[target])}

    def label(self, row: int) -> list[str]:
        outcome = self.outcome(row)
        return [f"true: {number(outcome['True'])}", f"said: {number(outcome['Predicted'])}"]

    def effect(self, means: np.ndarray) -> tuple[list[int], str]:
        return [0], f"predicted {shorten(self.names[0], 16)}"

    def whole_function(self, function: Function, points: np.ndarray, truth: np.ndarray, axes: list[str]) -> list[Block]:
        target, heights = self.names[0], truth[:, 0]
        if len(axes) == 2:
            return [charts.surface(lambda grid: function(grid)[:, 0], points, heights, x=axes[0], y=axes[1], z=target)]
        across = np.linspace(points.min(), points.max(), 300)
        dots = charts.dots(points, heights, "held-out rows", colour=charts.GREY)
        line = charts.line(across, function(across[:, None])[:, 0], "model", colour=charts.BLUE)
        return [charts.plot("The fitted line", dots, line, x=axes[0], y=target, wide=True)]


def _charts(held: HeldOut, target: int, bounds: tuple[np.ndarray, np.ndarray], name: str) -> list[Chart]:
    truth, predicted = held.truth[:, target], held.predicted[:, target]
    residuals = truth - predicted
    ends = [predicted.min(), predicted.max()]
    shown = [
        charts.plot(
            "Predicted against true",
            charts.dots(truth, predicted),
            charts.line([truth.min(), truth.max()], [truth.min(), truth.max()], colour=charts.GREY, dashed=True),
            x=f"true {name}",
            y="predicted",
            caption="A perfect model would put every dot on the dashed line.",
        ),
        charts.plot(
            "Residuals",
            charts.dots(predicted, residuals),
            charts.line(ends, [0, 0], colour=charts.GREY, dashed=True),
            x="predicted",
            y="true − predicted",
            caption="A bend is a pattern missed. A funnel means that errors grow.",
        ),
        charts.histogram("The errors", residuals, x="true − predicted", caption="Narrow and centred on zero is good."),
        _intervals(truth, predicted, *bounds, name),
    ]
    if held.time is not None:
        shown.insert(0, _forecast(held.time, truth, predicted, bounds, name))
    return shown


def _intervals(truth: np.ndarray, predicted: np.ndarray, lower: np.ndarray, upper: np.ndarray, name: str) -> Chart:
    inside = (lower <= truth) & (truth <= upper)
    rows = np.argsort(predicted)[charts.evenly(len(truth), 200)]
    place = np.arange(1, len(rows) + 1)
    return charts.plot(
        "90% intervals",
        charts.band(place, lower[rows], upper[rows], "interval"),
        charts.dots(place[inside[rows]], truth[rows][inside[rows]], "truth inside", colour=charts.BLUE),
        charts.dots(place[~inside[rows]], truth[rows][~inside[rows]], "outside", colour=charts.ORANGE),
        x=f"{len(rows)} rows, in order of prediction",
        y=name,
        caption=f"They hold the truth for {inside.mean():.1%} of the held-out rows.",
    )


def _forecast(
    time: np.ndarray, truth: np.ndarray, predicted: np.ndarray, bounds: tuple[np.ndarray, np.ndarray], name: str
) -> Chart:
    """Rows that share a moment are averaged, and so are neighbouring moments when there are too many to draw."""
    moments, places = np.unique(time, return_inverse=True)
    width = -(-len(moments) // _MOST_MOMENTS)
    moments, places = moments[::width], places // width
    counts = np.bincount(places)
    # Folds may leave long stretches unscored, and a line drawn across one would be made up.
    steps = np.diff(moments).astype(float)
    gaps = np.flatnonzero(steps > max(10 * np.median(steps), steps.sum() / 50)) + 1 if len(steps) else np.zeros(0, int)

    def line(values: np.ndarray, label: str, colour: str) -> charts.Trace:
        means = np.insert(np.bincount(places, values) / counts, gaps, np.nan)
        draw = charts.line if len(moments) > 10 else charts.dots
        return draw(np.insert(moments, gaps, moments[gaps]), means, label, colour=colour)

    traces = [line(truth, "truth", charts.GREY), line(predicted, "forecast", charts.BLUE)]
    caption = "Each forecast was learned from earlier rows only."
    if counts.max() > 1:  # the mean of many rows is far surer than one row, so a row's interval would mislead
        caption += f" A point is the mean of up to {counts.max():,} rows."
    else:
        lower, upper = (end[np.argsort(time)] for end in bounds)
        for run in np.split(np.arange(len(moments)), gaps):
            traces.insert(0, charts.band(moments[run], lower[run], upper[run], "" if run[0] else "90% interval"))
    return charts.plot("Forecast against truth", *traces, y=name, caption=caption, wide=True)
