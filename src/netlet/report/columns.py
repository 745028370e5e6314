"""A table's columns: how each was read, and how much each matters."""

from dataclasses import replace
from typing import TYPE_CHECKING

from netlet.report import charts
from netlet.report.page import Block, Table

if TYPE_CHECKING:
    from netlet.models.estimators import Estimator

_MOST_BARS = 15
_MOST_LISTED = 200
_MOST_OUTPUTS = 10


def by_importance(model: "Estimator") -> list[str]:
    return sorted(model.fitted_.recipe.used_columns, key=lambda name: -model.importances_.get(name, 0))


def importance(model: "Estimator") -> list[Block]:
    shown: list[Block] = []
    names = by_importance(model)
    if len(names) > 1 and any(model.importances_.values()):
        top = names[:_MOST_BARS]
        caption = "How much worse the held-out predictions get when a column is shuffled."
        if len(top) < len(names):
            caption += f" The top {len(top)} of {len(names):,}."
        shares = [100 * model.importances_.get(name, 0) for name in top]
        chart = charts.bars("Column importance", top, shares, x="share of the total, %", caption=caption)
        shown.append(replace(chart, narrow=True))
    if coefficients := model.coefficients_:
        outputs = list(coefficients)[:_MOST_OUTPUTS]
        terms = list(coefficients[outputs[0]])
        rows = [[term, *(coefficients[output].get(term) for output in outputs)] for term in terms[:_MOST_LISTED]]
        caption = "In the columns' own units." + _left_out(len(terms), "terms")
        shown.append(Table("Coefficients", ["Term", *map(str, outputs)], rows, caption=caption))
    return shown


def readings(model: "Estimator") -> list[Block]:
    if not model.readings_:
        return []
    # In a table too wide to list, the columns with something to say come first.
    listed = model.readings_
    if len(listed) > _MOST_LISTED:
        listed = sorted(listed, key=lambda reading: not (reading.reason or reading.note))[:_MOST_LISTED]
    rows = [[reading.name, reading.kind, "; ".join(filter(None, [reading.reason, reading.note]))] for reading in listed]
    caption = "Change one with --type COLUMN=KIND or --drop COLUMN." + _left_out(len(model.readings_), "columns")
    return [Table("How each column was read", ["Column", "Read as", "Note"], rows, caption=caption)]


def _left_out(count: int, things: str) -> str:
    return f" Here are {_MOST_LISTED} of the {count:,} {things}." if count > _MOST_LISTED else ""
