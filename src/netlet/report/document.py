"""A fitted model's report: each module here turns the model's results into blocks, and this one sets them in order."""

import html
from typing import TYPE_CHECKING

from netlet.evaluation.results import HeldOut, Metrics
from netlet.report import classes, columns, effects, headline, mistakes, numbers, pictures, texts, training
from netlet.report.page import Block, Page, Section

if TYPE_CHECKING:
    from netlet.models.estimators import Estimator


def report_html(model: "Estimator", *, title: str = "", command: str = "", test_metrics: Metrics | None = None) -> str:
    """One page that needs no network. `title` names the data, and `command` is the line that repeats the run."""
    held = model.held_out_
    introduction = [headline.verdict(model)]
    sections = [Section("", headline.blocks(model, test_metrics))]
    if held is None:
        notes = ["A saved model holds no rows of its data, so the charts are only in the report written by training."]
    else:
        introduction.append("This page holds sample rows of the data, so share it as you would share the data.")
        notes = ["The page holds sample rows of the data. The model file holds none."]
        if held.weight is not None:
            notes.append("The scores at the top use the rows' weights. The charts count each row once.")
        answers = classes.blocks if model.task_ == "classification" else numbers.blocks
        sections.append(Section("Where it is right, and where it is wrong", answers(model, held)))
        sections.append(Section("The worst mistakes", _errors(model, held)))
    causes = columns.importance(model) + (_causes(model, held) if held else [])
    sections.append(Section("What drives the predictions", causes))
    sections.append(Section("How it was made", training.blocks(model, command) + columns.readings(model)))
    return Page(
        f"netlet report · {title}" if title else "netlet report", headline.title(model), introduction, sections, notes
    ).html()


def notebook_html(model: "Estimator") -> str:
    """The report in a frame, which keeps its styles and scripts apart from the notebook's."""
    style = "width: 100%; height: 720px; border: 1px solid #e2e6ee; border-radius: 8px"
    page = html.escape(report_html(model))
    return f'<iframe title="netlet report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _errors(model: "Estimator", held: HeldOut) -> list[Block]:
    if model.kind_ == "pictures":
        return pictures.errors(model, held)
    rows = mistakes.blocks(model, held) if set(model.columns_.values()) - {"text", "ignored"} else []
    return rows + (texts.errors(model, held) if model.kind_ == "text" else [])


def _causes(model: "Estimator", held: HeldOut) -> list[Block]:
    if model.kind_ == "pictures":
        return pictures.causes(model, held)
    return effects.blocks(model, held) + (texts.causes(model, held) if model.kind_ == "text" else [])
