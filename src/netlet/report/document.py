"""A fit's report: each module here turns the result into blocks, and this one sets them in order."""

import html
from typing import Any

from netlet.evaluation.results import Metrics
from netlet.pipeline.result import FitResult
from netlet.report import columns, effects, headline, mistakes, pictures, texts, training
from netlet.report.classes import ClassView
from netlet.report.numbers import NumberView
from netlet.report.page import Page, Section
from netlet.report.tags import TagView
from netlet.report.view import View

VIEWS: dict[str, type[View]] = {"classification": ClassView, "regression": NumberView, "multilabel": TagView}
# Each of these gives blocks for the kinds of column that it knows, and none for others.
MISTAKES = [mistakes.rows, texts.errors, pictures.errors]
CAUSES = [effects.blocks, texts.causes, pictures.causes]


def render(result: FitResult, title: str, command: str, test_metrics: Metrics | None = None) -> str:
    """One page that needs no network. `title` names the data, and `command` is the line that repeats the run."""
    view = VIEWS[result.model.task.name](result)
    introduction, causes = [headline.verdict(view)], columns.importance(view)
    sections = [Section("", headline.blocks(view, test_metrics))]
    if result.held_out is None:
        notes = ["A saved model holds no rows of its data, so the charts are only in the report written by training."]
    else:
        introduction.append("This page holds sample rows of the data, so share it as you would share the data.")
        notes = ["The page holds sample rows of the data. The model file holds none."]
        if result.held_out.weight is not None:
            notes.append("The scores at the top use the rows' weights. The charts count each row once.")
        sections.append(Section("Where it is right, and where it is wrong", view.answers()))
        sections.append(Section("The worst mistakes", [block for part in MISTAKES for block in part(view)]))
        causes += [block for part in CAUSES for block in part(view)]
    sections.append(Section("What drives the predictions", causes))
    sections.append(Section("How it was made", training.blocks(view, command) + columns.specs(view)))
    label = f"netlet report · {title}" if title else "netlet report"
    return Page(label, headline.title(view), introduction, sections, notes).html()


def report_html(model: Any, *, title: str = "", command: str = "", test_metrics: Metrics | None = None) -> str:
    """The page for a fitted estimator."""
    return render(model._result, title, command or f"netlet.{model!r}.{model._call}", test_metrics)


def notebook_html(model: Any) -> str:
    return framed(report_html(model))


def framed(page: str) -> str:
    """A report in a frame, which keeps its styles and scripts apart from the notebook's."""
    style = "width: 100%; height: 720px; border: 1px solid #e2e6ee; border-radius: 8px"
    page = html.escape(page)
    return f'<iframe title="netlet report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
