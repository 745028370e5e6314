"""How the model was trained, and how to train it again."""

from typing import TYPE_CHECKING

import numpy as np

from netlet.report import charts
from netlet.report.page import Block, Chart, Code
from netlet.training.folds import Curve

if TYPE_CHECKING:
    from netlet.models.estimators import Estimator

_MOST_CURVES = 5


def blocks(model: "Estimator", command: str) -> list[Block]:
    engine = "" if model.engine_ == "solver" else f", on the {model.engine_} engine"
    took = f" in {model.seconds_:.1f} s" if model.seconds_ else ""  # a model file does not keep it
    caption = f"Trained on {model.n_rows_:,} rows{took}{engine}. Scored by {model.scores_.method}."
    command = command or f"netlet.{model!r}.{model.held_out_.call if model.held_out_ else 'fit(...)'}"
    shown: list[Block] = [Code("To repeat this run", command, caption=caption, wide=True)]
    if model.held_out_ and model.held_out_.curves:
        loss = "log loss" if model.task_ == "classification" else "scaled squared error"
        shown.append(_learning(model.held_out_.curves, loss))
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
