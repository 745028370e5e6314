"""Turn a table's cells into values, by the specs that were stored with a model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.categories import MISSING, Categories
from netlet.columns.dates import YEAR_FIRST, to_dates
from netlet.columns.distinct import UNREADABLE, as_text
from netlet.columns.missing_codes import are_codes
from netlet.columns.notation import OTHER_SPELLING, OTHER_UNIT
from netlet.columns.remarks import code_finding, remark_findings
from netlet.columns.specs import ColumnSpec, holds_single_values, match_column
from netlet.columns.spellings import Spellings
from netlet.columns.vectors import to_vectors
from netlet.data.scratch import shelf
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import Finding, capped, counts_by_column, quoted

_WRITTEN = (pl.String, pl.Categorical, pl.Enum)


@dataclass
class Cells:
    """A table's values by column name. The counts hold only the columns that have such cells."""

    rows: int
    values: dict[str, Any] = field(default_factory=dict)  # as the parser of the column's kind gives them
    missing: dict[str, int] = field(default_factory=dict)  # blank, or a mark such as ? or #DIV/0!
    unreadable: dict[str, int] = field(default_factory=dict)  # something else that is not a number or a date
    bad_cells: dict[str, str] = field(default_factory=dict)  # the first of the unreadable, to show but never to save
    findings: list[Finding] = field(default_factory=list)  # anything else that a parser noticed

    def unreadable_finding(self) -> list[Finding]:
        found = counts_by_column("unreadable", "Cells that are not numbers or dates count as missing", self.unreadable)
        return [replace(each, private=f"One is {self.bad_cells[each.columns[0]]!r}.") for each in found]


@dataclass(frozen=True)
class Parsing:
    """What the parsers of one table's columns share."""

    spellings: Spellings
    keep: Callable[[np.ndarray], np.ndarray]  # moves a column's array to disk if the table is large
    findings: list[Finding]


Column = tuple[Any, np.ndarray, Counter[str] | None]
"""A column's values, which of its rows have none, and the cells among those that were unreadable rather than blank."""


def _numbers(cells: pl.Series, spec: ColumnSpec, parsing: Parsing) -> Column:
    """float64, with NaN where there is no value."""
    values, remarks = spec.notation.read_column(cells)
    if isinstance(cells.dtype, _WRITTEN):
        strays = remarks.get(OTHER_SPELLING, ())
        parsing.findings.extend(parsing.spellings.check_decimal(as_text(cells), spec.notation, strays))
    unreadable = None
    if remarks:
        parsing.findings.extend(remark_findings(spec, remarks, int(np.count_nonzero(~np.isnan(values)))))
        unreadable = remarks.get(UNREADABLE, Counter()) + remarks.get(OTHER_UNIT, Counter())
    if spec.missing_codes and (coded := are_codes(values, spec.missing_codes)).any():
        parsing.findings.append(code_finding(spec, int(coded.sum())))
        values = np.where(coded, np.nan, values)
    return parsing.keep(values), np.isnan(values), unreadable


def _dates(cells: pl.Series, spec: ColumnSpec, parsing: Parsing) -> Column:
    """The same, in seconds since 1970."""
    order = spec.spelling or YEAR_FIRST
    if isinstance(cells.dtype, _WRITTEN):
        order, doubts = parsing.spellings.later_order(as_text(cells), order)
        parsing.findings.extend(doubts)
    values, remarks = to_dates(cells, order)
    return parsing.keep(values), np.isnan(values), remarks.get(UNREADABLE)


def _categories(cells: pl.Series, spec: ColumnSpec, parsing: Parsing) -> Column:
    found = Categories.of(cells)
    return Categories(found.levels, parsing.keep(found.codes)), found.codes == MISSING, None


def _texts(cells: pl.Series, spec: ColumnSpec, parsing: Parsing) -> Column:
    """A series of strings, with "" for a blank."""
    texts = as_text(cells.fill_nan(None) if cells.dtype.is_float() else cells)
    texts = texts.fill_null("") if texts.null_count() else texts
    return texts, (texts == "").to_numpy(), None


def _vectors(cells: pl.Series, spec: ColumnSpec, parsing: Parsing) -> Column:
    """(rows, length) of float64, with NaN where there is no value."""
    values, bad = to_vectors(cells, spec.length)
    return values, np.isnan(values).all(1), bad


PARSERS = {"number": _numbers, "date": _dates, "category": _categories, "text": _texts, "vector": _vectors}


def parse_cells(frame: Table, specs: Sequence[ColumnSpec]) -> Cells:
    """The values of every column that is not ignored. Columns are found by name, and others are left alone."""
    used = [spec for spec in specs if spec.kind != "ignored"]
    parsed = Cells(frame.height)
    names = _find(frame, used)
    spellings = Spellings(frame, {names[spec.name]: spec.spelling for spec in used})
    parsing = Parsing(spellings, shelf(len(used), frame.height), parsed.findings)
    for spec in used:
        cells = frame.get_column(names[spec.name])
        if spec.kind != "vector" and not holds_single_values(cells):
            raise NetletError(f"Column {spec.name!r} should hold one {spec.kind} a row, but holds {cells.dtype}.")
        parsed.values[spec.name], absent, bad = PARSERS[spec.kind](cells, spec, parsing)
        unreadable = bad.total() if bad else 0
        if missing := int(np.count_nonzero(absent)) - unreadable:
            parsed.missing[spec.name] = missing
        if bad:
            parsed.unreadable[spec.name], parsed.bad_cells[spec.name] = unreadable, next(iter(bad))[:60]
    parsed.findings = capped(parsed.findings)
    return parsed


def parse_column(cells: pl.Series, spec: ColumnSpec) -> Any:
    """The values of a column by itself, such as the target."""
    return parse_cells(cells.to_frame(), [spec]).values[cells.name]


def _find(frame: Table, specs: Sequence[ColumnSpec]) -> dict[str, str]:
    """The table's name for each column."""
    columns = dict.fromkeys(frame.columns)
    wanted = dict.fromkeys(spec.name for spec in specs)
    spare = [name for name in columns if name not in wanted]
    found = {name: name if name in columns else match_column(name, spare) for name in wanted}
    if absent := [name for name, match in found.items() if match is None]:
        raise NetletError(
            f"The model needs the column{'s' * (len(absent) > 1)} {quoted(absent)}, "
            f"but the data has only {quoted(columns)}."
        )
    return {name: match or "" for name, match in found.items()}
