"""Charts, as the JSON that plotly.js draws. Plotly's Python objects would add a second to every run.

Plotly reads labels as a small dialect of HTML, so every label passes through `_text`, and none is ever put in a hover
template. Names sit at numbered ticks, or else "007" and "7" would merge and "2020-01" would become a date.
"""

import html
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netlet.report.page import Chart
from netlet.wording import number, shorten

Trace = dict[str, Any]

COLOURS = ("#2f6fde", "#e8833a", "#2a9d78", "#c8467c", "#7d5bd0", "#b39414", "#2aa5c4", "#8c6248", "#d2453d", "#5c8a2c")
BLUE, ORANGE = COLOURS[:2]
GREY = "#8b95a5"
MOST_POINTS = 1500
MOST_CLASSES = 20
_GRID = 80
_BLUES = [[0, "#f6f9fe"], [0.15, "#cfdffa"], [1, "#1f55b5"]]


def evenly(count: int, most: int = MOST_POINTS) -> np.ndarray:
    """At most `most` positions, evenly spread over `count`, the ends included."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def plot(
    title: str, *traces: Trace, x: str = "", y: str = "", log_y: bool = False, caption: str = "", wide: bool = False
) -> Chart:
    """Any `line`, `dots`, `band` and `curve` on one pair of axes."""
    scale = {"type": "log", "exponentformat": "power", "minorloglabels": "none"} if log_y else {}
    layout = {"xaxis": _axis(x), "yaxis": _axis(y) | scale, "colorway": COLOURS}
    return Chart(title, list(traces), layout, caption=caption, wide=wide)


def line(
    x: ArrayLike,
    y: ArrayLike,
    name: str = "",
    *,
    colour: str | None = None,
    dashed: bool = False,
    most: int = MOST_POINTS,
) -> Trace:
    style = {"color": colour, "width": 1.5 if dashed else 2, "dash": "dash" if dashed else "solid"}
    return _scatter(x, y, name, most) | {"mode": "lines", "line": style}


def dots(x: ArrayLike, y: ArrayLike, name: str = "", *, colour: str | None = None, joined: bool = False) -> Trace:
    crowded = np.asarray(x).size > 300
    marker = {"color": colour, "size": 5 if crowded else 7, "opacity": 0.45 if crowded else 0.85}
    return _scatter(x, y, name) | {"mode": "lines+markers" if joined else "markers", "marker": marker}


def band(x: ArrayLike, lower: ArrayLike, upper: ArrayLike, name: str = "") -> Trace:
    x, lower, upper = (np.asarray(values)[evenly(np.asarray(x).size)] for values in (x, lower, upper))
    outline = {"x": _values(np.r_[x, x[::-1]]), "y": _values(np.r_[upper, lower[::-1]])}
    style = {"mode": "none", "fill": "toself", "fillcolor": BLUE + "2e", "hoverinfo": "skip"}
    return _named(name) | outline | style


def curve(losses: ArrayLike, name: str = "", *, colour: str | None = None, points: int = 200) -> Trace:
    """A loss for each step, smoothed by averaging runs of steps."""
    values = np.asarray(losses, float)
    runs = np.array_split(np.arange(len(values)), min(points, len(values)))
    return line([run.mean() + 1 for run in runs], [values[run].mean() for run in runs], name, colour=colour)


def bars(
    title: str, names: Sequence[Any], values: ArrayLike, *, x: str = "", caption: str = "", wide: bool = False
) -> Chart:
    """A bar for each name, from the top down; negative ones are orange."""
    lengths = np.asarray(values, float)
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": _values(lengths),
        "y": list(range(len(names))),
        "width": min(0.75, len(names) / 9),
        "marker": {"color": [ORANGE if length < 0 else BLUE for length in lengths]},
        "hovertext": [f"{_text(name)}: {number(length)}" for name, length in zip(names, lengths, strict=True)],
        "hoverinfo": "text",
    }
    layout = {"xaxis": _axis(x), "yaxis": _ticks("", names, downward=True), "height": max(200, 22 * len(names) + 70)}
    return Chart(title, [trace], layout, caption=caption, wide=wide)


def histogram(title: str, values: np.ndarray, *, x: str, caption: str = "") -> Chart:
    """Counts in up to 40 bins. The outer bins take the far tails, so that one wild value cannot flatten the rest."""
    counts, edges = np.histogram(
        np.clip(values, *np.quantile(values, [0.002, 0.998])), bins=min(40, int(len(values) ** 0.5) + 4)
    )
    trace = {"type": "bar", "x": _values((edges[:-1] + edges[1:]) / 2), "y": counts.tolist(), "hoverinfo": "x+y"}
    return Chart(
        title,
        [trace],
        {"xaxis": _axis(x), "yaxis": _axis("rows"), "bargap": 0.06, "colorway": COLOURS},
        caption=caption,
    )


def confusion(truth: ArrayLike, predicted: ArrayLike, names: Sequence[Any]) -> Chart:
    """How often each true class was given each answer. Classes are positions in `names`."""
    truth, predicted = np.asarray(truth), np.asarray(predicted)
    shown = commonest(truth, len(names), MOST_CLASSES)
    place = np.full(len(names), len(shown))
    place[shown] = np.arange(len(shown))
    counts = np.zeros((len(shown) + 1, len(shown) + 1), int)
    np.add.at(counts, (place[truth], place[predicted]), 1)
    rows = [names[index] for index in shown]
    columns = rows if len(rows) == len(names) else [*rows, "(another)"]
    counts = counts[: len(rows), : len(columns)]
    trace = {
        "type": "heatmap",
        "z": _values(counts / counts.sum(axis=1, keepdims=True).clip(1)),
        "zmin": 0,
        "zmax": 1,
        "colorscale": _BLUES,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "text": [[f"{count:,}" if count else "" for count in row] for row in counts],
        "texttemplate": "%{text}",
        "hovertext": [
            [f"{_text(row)} → {_text(column)}: {counts[i, j]:,}" for j, column in enumerate(columns)]
            for i, row in enumerate(rows)
        ],
        "hoverinfo": "text",
    }
    layout = {
        "xaxis": _ticks("predicted", columns),
        "yaxis": _ticks("true", rows, downward=True),
        "height": max(320, 24 * len(rows) + 140),
    }
    caption = "Each row is a true class, and the diagonal holds the right answers."
    if len(rows) < len(names):
        caption += f" These are the {len(rows)} commonest of {len(names):,} classes."
    return Chart("Confusion matrix", [trace], layout, caption=caption, wide=len(rows) > 12)


def class_colour(index: int, count: int) -> str | None:
    """The same colour for a class in every chart, where there are enough colours to go round."""
    return COLOURS[index] if count <= len(COLOURS) else None


def commonest(classes: np.ndarray, count: int, most: int) -> np.ndarray:
    """The `most` commonest of `count` numbered classes, in their own order."""
    return np.sort(np.argsort(-np.bincount(classes, minlength=count), kind="stable")[:most])


def boundary(
    probabilities: Callable[[np.ndarray], ArrayLike],
    points: ArrayLike,
    classes: ArrayLike,
    names: Sequence[Any],
    *,
    x: str,
    y: str,
) -> Chart:
    """`points` (n, 2) over the regions where `probabilities`, a function of such points, favours each class."""
    points, classes = np.asarray(points), np.asarray(classes)
    across, up, grid = _grid(points, _GRID)
    shares = np.asarray(probabilities(grid), float).reshape(_GRID, _GRID, -1)
    regions, marks = [], []
    for index, colour in zip(commonest(classes, len(names), len(COLOURS)), COLOURS, strict=False):
        lead = shares[..., index] - np.delete(shares, index, axis=-1).max(axis=-1)
        regions.append(
            {"type": "contour", "x": _values(across), "y": _values(up), "z": lead.round(3).tolist()}
            | {"contours": {"type": "constraint", "operation": "<", "value": 0}, "fillcolor": colour + "26"}
            | {"line": {"color": colour, "width": 1}, "hoverinfo": "skip", "showlegend": False}
        )
        marks.append(dots(points[classes == index, 0], points[classes == index, 1], str(names[index]), colour=colour))
        marks[-1]["marker"] |= {"size": 5 if len(points) > 300 else 7, "opacity": 0.75}
    layout = {
        "xaxis": _axis(x) | {"range": [across[0], across[-1]]},
        "yaxis": _axis(y) | {"range": [up[0], up[-1]]},
        "height": 440,
    }
    caption = "The shading is the model's answer at each place, and the dots are the true classes."
    return Chart("Decision boundary", regions + marks, layout, caption=caption)


def surface(
    function: Callable[[np.ndarray], ArrayLike], points: ArrayLike, heights: ArrayLike, *, x: str, y: str, z: str
) -> Chart:
    """`points` (n, 2) at their `heights`, with the surface that `function` of such points makes."""
    chosen = evenly(len(np.asarray(heights)))
    points, heights = np.asarray(points)[chosen], np.asarray(heights)[chosen]
    across, up, grid = _grid(points, 40)
    sheet = {"x": _values(across), "y": _values(up), "z": _values(np.asarray(function(grid)).reshape(len(up), -1))}
    cloud = {"x": _values(points[:, 0]), "y": _values(points[:, 1]), "z": _values(heights)}
    traces: list[Trace] = [
        sheet | {"type": "surface", "colorscale": _BLUES, "opacity": 0.8, "showscale": False, "hoverinfo": "x+y+z"},
        cloud | {"type": "scatter3d", "mode": "markers", "marker": {"size": 3, "color": ORANGE}, "hoverinfo": "x+y+z"},
    ]
    view = {"aspectmode": "cube", "camera": {"eye": {"x": 1.2, "y": -1.8, "z": 0.6}, "center": {"z": -0.12}}}
    scene = {"xaxis": _axis(x), "yaxis": _axis(y), "zaxis": _axis(z)} | view
    layout = {"scene": scene, "height": 460, "showlegend": False, "margin": dict.fromkeys("lrtb", 0)}
    return Chart("The fitted surface", traces, layout, caption="Drag to turn it. The dots are true values.")


def _grid(points: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two axes of a square grid a little wider than `points`, and its nodes row by row."""
    low, high = np.quantile(points.astype(float), [0.002, 0.998], axis=0)
    margin = np.where(high > low, high - low, 1) * 0.06
    across, up = np.linspace(low - margin, high + margin, side).T
    return across, up, np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)


def _scatter(x: ArrayLike, y: ArrayLike, name: str, most: int = MOST_POINTS) -> Trace:
    x, y = np.ravel(np.asarray(x)), np.ravel(np.asarray(y))
    chosen = evenly(len(x), most)
    hover = {"hoverinfo": "x+y+name" if name else "x+y"}
    return _named(name) | hover | {"x": _values(x[chosen]), "y": _values(y[chosen])}


def _named(name: str) -> Trace:
    return {"type": "scatter", "name": _text(name, 32), "showlegend": bool(name)}


def _axis(title: str) -> dict[str, Any]:
    return {"title": {"text": _text(title, 48)}}


def _ticks(title: str, names: Sequence[Any], *, downward: bool = False) -> dict[str, Any]:
    ends = [-0.5, len(names) - 0.5]
    return _axis(title) | {
        "tickvals": list(range(len(names))),
        "ticktext": [_text(name, 22) for name in names],
        "range": ends[::-1] if downward else ends,
        "showgrid": False,
        "showline": False,
        "ticks": "",
        "ticklabeloverflow": "allow",
    }


def _text(label: object, length: int = 60) -> str:
    return html.escape(shorten(label, length), quote=False)


def _values(array: np.ndarray) -> list[Any]:
    """An array as JSON values: moments as text, numbers to the digits that a chart can show, and gaps as null."""
    if array.dtype.kind == "M":
        return np.datetime_as_string(array, unit="ms").tolist()
    array = array.astype(float)
    finite = array[np.isfinite(array)]
    # A small spread around a large value, such as seconds since 1970, needs every digit.
    digits = 15 if finite.size and np.ptp(finite) < 0.01 * np.abs(finite).max() else 6
    flat = [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in array.flat]
    return np.array(flat, object).reshape(array.shape).tolist()
