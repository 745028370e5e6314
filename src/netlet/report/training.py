"""How the model was trained, and how to train it again."""

import numpy as np

from netlet.evaluation.results import Curve
from netlet.report import charts
from netlet.report.page import Block, Chart, Code
from netlet.report.view import View

_MOST_CURVES = 5


def blocks(view: View, command: str) -> list[Block]:
    result = view.result
    engine = "" if result.engine == "solver" else f", on the {result.engine} engine"
    took = f" in {result.seconds:.1f} s" if result.seconds else ""  # a model file does not keep it
    caption = f"Trained on {result.rows:,} rows{took}{engine}. Scored by {result.scores.method}."
    caption = " ".join(filter(None, [caption, result.about_blend, result.about_encoder]))
    shown: list[Block] = [Code("To repeat this run", command, caption=caption, wide=True)]
    if result.held_out and result.held_out.curves:
        shown.append(_learning(result.held_out.curves, view.task.loss.name))
    return shown


def _learning(curves: list[Curve], loss: str) -> Chart:
    traces = []
    for number, curve in enumerate(curves[:_MOST_CURVES]):
        for name, values, colour in [("training", curve.train, charts.BLUE), ("held out", curve.held, charts.ORANGE)]:
            draw = charts.line if len(values) > 1 else charts.dots
            traces.append(draw(curve.epochs[: len(values)], values, "" if number else name, colour=colour))
    scored = [curve for curve in curves[:_MOST_CURVES] if curve.held]
    kept = [np.interp(curve.kept, curve.epochs, curve.held) for curve in scored]
    traces.append(charts.dots([curve.kept for curve in scored], kept, "kept", colour="#1b2433"))
    caption = "A pair of lines for each network. Where the held-out loss turns up, the network has begun to memorise."
    return charts.plot("Learning curves", *traces, x="epoch", y=loss, caption=caption)
