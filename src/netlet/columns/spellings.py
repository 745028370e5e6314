"""Settle what 1,234 and 01/02/2024 mean: by the column's other cells, then by the table's other columns."""

import re
from functools import cached_property

import polars as pl

from netlet.columns.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, distinct_days, order_evidence
from netlet.columns.distinct import FEW_ROWS, even_sample
from netlet.columns.numbers import marked, marked_sample, shown_decimal, to_number
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.terms import option

WHOLE = "whole"  # the spelling of a column that held only large whole numbers, where any mark separates thousands

_ROWS_TO_ASK = 2000  # of the other columns
_DATES_TO_OVERRULE = 5  # distinct dates that prove a file's order to be other than the stored one
_WHOLE_UNDER_1000 = re.compile(r"\D*\d{2,3}\D*")


class Spellings:
    """What one table shows of the way that it was written."""

    def __init__(self, frame: Table) -> None:
        self._frame = frame

    def decimal(self, cells: pl.Series, stored: str) -> str:
        """The decimal mark of a column that a model has met before."""
        written = cells.dtype == pl.String
        if written and len(cells) > FEW_ROWS and (mark := shown_decimal(marked(even_sample(cells, 16)))):
            return mark  # most columns tell at a glance
        sample = marked_sample(cells) if written else []
        if not sample:
            return "." if stored == WHOLE else stored
        mark = shown_decimal(sample) or self._table_decimal or _decimal_by_grouping(cells, sample)
        return mark or (_not_the_mark_in(sample) if stored == WHOLE else stored)

    def first_decimal(self, cells: pl.Series) -> tuple[str, str]:
        """The decimal mark of a new column, and a note if it had to be assumed."""
        if mark := self.decimal(cells, ""):
            return mark, ""
        unclear = _unclear(marked_sample(cells)) if cells.dtype == pl.String else []
        if not unclear:
            return self._table_decimal or ".", ""
        return ".", (
            f"In {cells.name!r}, 1.234 was read as a fraction and 1,234 as over a thousand, since no cell tells. "
            f"If the file has decimal commas, add {option('types', {cells.name: 'number:comma'})}."
        )

    def date_order(self, cells: pl.Series, stored: str) -> str:
        """The order of a column's dates. A few rows never overrule a stored order; without one, doubt is an error."""
        if cells.dtype != pl.String:
            return stored
        day_first, month_first, unclear = order_evidence(distinct_days(cells))
        shown = DAY_FIRST if day_first > month_first else MONTH_FIRST if month_first > day_first else ""
        if stored != YEAR_FIRST:
            return (
                shown
                if max(day_first, month_first) >= _DATES_TO_OVERRULE and not min(day_first, month_first)
                else stored
            )
        if min(day_first, month_first) > 0.1 * max(day_first, month_first):
            raise NetletError(
                f"Column {cells.name!r} mixes dates that have the day first with dates that have the month first. "
                "Write them all one way, best as YYYY-MM-DD."
            )
        if shown or not unclear:
            return shown or stored
        if order := self._table_order or (DAY_FIRST if "." in unclear[:3] else ""):
            return order
        raise NetletError(
            f"In column {cells.name!r}, {unclear} could have the day or the month first, and no other date tells. "
            f"Write the dates as YYYY-MM-DD, or train with {option('types', {cells.name: 'date:day-first'})} "
            "or date:month-first."
        )

    @cached_property
    def _written(self) -> list[pl.Series]:
        return [cells for cells in self._frame.head(_ROWS_TO_ASK).get_columns() if cells.dtype == pl.String]

    @cached_property
    def _table_decimal(self) -> str:
        marks = set()
        for cells in self._written[:200]:
            sample = marked_sample(cells)
            # A stray "1,2" in a column of words is no evidence.
            if sum(to_number(text, ".") is not None for text in sample) > len(sample) / 2:
                marks.add(shown_decimal(sample) or _decimal_by_grouping(cells, sample))
        marks.discard("")
        return marks.pop() if len(marks) == 1 else ""

    @cached_property
    def _table_order(self) -> str:
        day_first, month_first, _ = order_evidence(day for cells in self._written for day in distinct_days(cells))
        return "" if bool(day_first) == bool(month_first) else DAY_FIRST if day_first else MONTH_FIRST


def _decimal_by_grouping(cells: pl.Series, sample: list[str]) -> str:
    """Among cells such as 950, a mark that always has three digits after it separates thousands."""
    if len(set(_unclear(sample))) < 5 or not any(_WHOLE_UNDER_1000.fullmatch(cell) for cell in even_sample(cells)):
        return ""
    return _not_the_mark_in(sample)


def _not_the_mark_in(sample: list[str]) -> str:
    return "." if "," in sample[0] else ","


def _unclear(sample: list[str]) -> list[str]:
    return [text for text in sample if to_number(text, ".") != to_number(text, ",")]
