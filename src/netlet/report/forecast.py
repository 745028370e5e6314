"""A forecast's report: each series with its forecast and backtests, the errors, and what the model found."""

import numpy as np

from netlet.columns.categories import canonical
from netlet.findings import counted
from netlet.pipeline.forecast.result import ForecastResult, Shown
from netlet.pipeline.forecast.scoring import NAIVE
from netlet.report import charts
from netlet.report.page import Block, Code, Figures, Notices, Page, Picker, Ranking, Section
from netlet.series.times import as_datetimes
from netlet.wording import metric_name, metric_value, number, shorten

_MEANINGS = {
    "mae": "The average size of an error",
    "rmse": "The typical error; large ones count more",
    "mase": "Errors over each series' usual change in a season; all series count alike",
    "coverage": "The share of true values inside the 90% intervals",
}
_GRAVE = {"baseline": "Weak result", "extreme_time": "Extreme times", "horizon": "Short history"}
_MOST_POINTS = 80_000  # of history, in all series together
_INK = "#465063"


def render(result: ForecastResult, title: str, command: str) -> str:
    """One page that needs no network. `title` names the data, and `command` is the line that repeats the run."""
    model, scores = result.model, result.scores
    own, naive = number(scores.metrics["mae"]), number(scores.baselines[NAIVE]["mae"])
    introduction = [
        f"In backtests on {counted(scores.rows, 'forecast')}, the model was off by {own} on average. The seasonal "
        f"naive forecast, which repeats the last {'season' if model.seasons else 'value'}, was off by {naive}."
    ]
    if result.shown:
        introduction.append("This page holds the history of the series, so share it as you would share the data.")
        notes = ["The page holds rows of the data. The model file holds none."]
    else:
        notes = ["A saved model holds no rows of its data, so the series are only in the report written by training."]
    took = f" in {result.seconds:.1f} s" if result.seconds else ""
    caption = (
        f"Learned from {counted(result.rows, 'value')} of {result.series:,} series{took}. Scored by {scores.method}."
    )
    sections = [
        Section("", [_figures(result), *([_series(result, result.shown)] if result.shown else [])]),
        Section("How good it is", [_errors(result), _ranking(result)]),
        Section("What it found", [_found(result), _notices(result)]),
        Section("How it was made", [Code("To repeat this run", command, caption=caption, wide=True)]),
    ]
    heading = f"Forecasting {shorten(model.layout.target.name, 80)}, {counted(model.horizon, 'step')} ahead"
    return Page(f"netlet report · {title}" if title else "netlet report", heading, introduction, sections, notes).html()


def _figures(result: ForecastResult) -> Figures:
    metrics = result.scores.metrics
    shown = [
        (metric_name(key), metric_value(key, metrics[key]), text) for key, text in _MEANINGS.items() if key in metrics
    ]
    return Figures("", shown, wide=True)


def _ranking(result: ForecastResult) -> Ranking:
    scores = result.scores
    key = "mase" if result.series > 1 and "mase" in scores.metrics else "mae"
    values = {"This model": scores.metrics[key], "Seasonal naive": scores.baselines[NAIVE][key]}
    longest = max(values.values()) or 1
    entries = [(name, value / longest, number(value), name == "This model") for name, value in values.items()]
    return Ranking(
        "Against the baseline", entries, caption=f"{metric_name(key)} on the same forecasts. Shorter is better."
    )


def _errors(result: ForecastResult) -> Block:
    steps = result.by_step["step"]
    draw = charts.line if len(steps) > 1 else charts.dots
    chart = charts.plot(
        "Error by step",
        draw(steps, result.by_step["mae"], "this model", colour=charts.BLUE),
        draw(steps, result.by_step["naive_mae"], NAIVE, colour=charts.GREY),
        x="steps ahead",
        y="mean absolute error",
        caption="In the backtests. The intervals widen with it.",
    )
    chart.layout["yaxis"]["rangemode"] = "tozero"
    return chart


def _found(result: ForecastResult) -> Notices:
    facts = {**result.facts, "Blend": ", ".join(f"{name} {share:.0%}" for name, share in result.model.shares.items())}
    return Notices("The model", [(f"{name}:", shorten(text, 2_000), False) for name, text in facts.items()])


def _notices(result: ForecastResult) -> Notices:
    notices = [
        (f"{_GRAVE.get(each.kind, metric_name(each.kind))}.", shorten(each.message, 600), each.kind in _GRAVE)
        for each in sorted(result.findings, key=lambda each: each.kind not in _GRAVE)
    ]
    return Notices("What to know about the data", notices or [("", "The checks found nothing wrong.", False)])


def _series(result: ForecastResult, shown: Shown) -> Picker:
    keys, layout = shown.reading.keys, result.model.layout
    points = int(np.clip(_MOST_POINTS // len(shown.series), 4 * result.model.horizon, 8 * result.model.horizon))
    rows = keys[shown.series].rows() if keys.width else [()]
    names = [" / ".join(canonical(cell) or "(blank)" for cell in row) for row in rows]
    choices = [
        (shorten(name, 80), _traces(shown, at, max(points, 60))) for name, at in zip(names, shown.series, strict=True)
    ]
    caption = "Each backtest starts from what was known at its time. Drag to zoom."
    if len(choices) < result.series:
        caption += f" These are the {len(choices):,} largest of {result.series:,} series."
    chart = charts.plot("", x=layout.time.name, y=layout.target.name)
    label = shorten(" / ".join(layout.keys), 80)
    return Picker("The forecast", [], chart.layout | {"height": 400}, False, label, choices, caption=caption, wide=True)


def _traces(shown: Shown, series: int, points: int) -> list[charts.Trace]:
    panel, ahead = shown.reading.panel, shown.reading.targets[series]

    def times(cells: np.ndarray) -> np.ndarray:
        moments = panel.clock.moments(panel.steps[cells])
        return moments if panel.clock.unit == "number" else as_datetimes(moments)

    def draw(cells: np.ndarray, values: np.ndarray, name: str, colour: str) -> charts.Trace:
        """Dots as well where values stand alone, as between gaps."""
        if len(cells) < 8 or np.isnan(values).mean() > 0.2:
            return charts.dots(times(cells), values, name, colour=colour, joined=True)
        trace = charts.line(times(cells), values, name, colour=colour, most=4 * charts.MOST_POINTS)
        return trace | {"line": trace["line"] | {"width": 1.2 if len(history) > 400 else 1.8}}

    last = panel.lasts[series]
    history = np.arange(max(panel.edges[series], last - min(points, 4 * charts.MOST_POINTS) + 1), last + 1)
    predicted, lower, upper = shown.forecast[:, -3:].slice(series * len(ahead), len(ahead)).to_numpy().T
    traces = [draw(history, panel.values[history], "history", _INK)]
    own = (panel.series[shown.origins] == series) & (shown.targets >= history[0])
    for place, origin in enumerate(np.unique(shown.origins[own])):
        rows = own & (shown.origins == origin)
        trace = draw(shown.targets[rows], shown.predicted[rows], "" if place else "backtests", charts.ORANGE)
        traces.append(trace | {"legendgroup": "backtests"})
    band = charts.band(times(ahead), lower, upper, "90% interval")
    if len(ahead) == 1:  # it has no area
        band |= {"mode": "lines", "line": {"color": charts.BLUE + "55", "width": 8}}
    return [*traces, band, draw(ahead, predicted, "forecast", charts.BLUE)]
