"""A table's columns: how each was read, and how much each matters."""

from dataclasses import replace
from itertools import islice
from typing import Any

from netlet.model.coefficients import coefficients
from netlet.report import charts
from netlet.report.page import Block, Table
from netlet.report.view import View
from netlet.terms import term
from netlet.wording import span

_MOST_BARS = 15
_MOST_LISTED = 200
_MOST_OUTPUTS = 10


def by_importance(view: View) -> list[str]:
    return sorted(view.features.used_columns, key=lambda name: -view.result.importances.get(name, 0))


def importance(view: View) -> list[Block]:
    shown: list[Block] = []
    names = by_importance(view)
    if len(names) > 1 and any(view.result.importances.values()):
        top = names[:_MOST_BARS]
        caption = "How much worse the held-out predictions get when a column is shuffled."
        if len(top) < len(names):
            caption += f" The top {len(top)} of {len(names):,}."
        shares = [100 * view.result.importances.get(name, 0) for name in top]
        chart = charts.bars("Column importance", top, shares, x="share of the total, %", caption=caption)
        shown.append(replace(chart, narrow=True))
    if stated := coefficients(view.model):
        shown.append(_coefficients(view, stated))
    return shown


def _coefficients(view: View, stated: dict[str, dict[str, float]]) -> Table:
    terms, intervals = list(next(iter(stated.values()))), view.result.coefficient_intervals
    columns: list[list[Any]] = [["Term", *terms]]
    for output in list(stated)[:_MOST_OUTPUTS]:
        columns.append([view.task.quantity(output), *stated[output].values()])
        if intervals:
            columns.append(["95% interval", *(span(*ends) for ends in intervals[output].values())])
    header, *rows = islice(zip(*columns, strict=True), _MOST_LISTED + 1)
    caption = "In the columns' own units."
    if intervals:
        caption += " Where an interval holds 0, the data does not settle which way the term acts."
    return Table("Coefficients", header, rows, caption=caption + _left_out(len(terms), "terms"))


def specs(view: View) -> list[Block]:
    if not view.features.specs:
        return []
    # In a table too wide to list, the columns with something to say come first.
    listed = view.features.specs
    if len(listed) > _MOST_LISTED:
        listed = sorted(listed, key=lambda spec: not (spec.reason or spec.note))[:_MOST_LISTED]
    rows = [[spec.name, spec.kind, "; ".join(filter(None, [spec.reason, spec.note]))] for spec in listed]
    caption = f"Change one with {term('types= or drop=', '--type COLUMN=KIND or --drop COLUMN')}."
    caption += _left_out(len(view.features.specs), "columns")
    return [Table("How each column was read", ["Column", "Read as", "Note"], rows, caption=caption)]


def _left_out(count: int, things: str) -> str:
    return f" Here are {_MOST_LISTED} of the {count:,} {things}." if count > _MOST_LISTED else ""
