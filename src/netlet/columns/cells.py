"""Turn a table's cells into values, by the specs that were stored with a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.categories import MISSING, Categories
from netlet.columns.dates import to_dates
from netlet.columns.numbers import to_numbers, without_unit
from netlet.columns.specs import ColumnSpec, holds_single_values, match_column
from netlet.columns.spellings import Spellings
from netlet.data.scratch import shelf
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import Finding, quoted


@dataclass
class Cells:
    """A table's values by column name. The counts hold only the columns that have such cells."""

    rows: int
    values: dict[str, Any] = field(default_factory=dict)  # as the parser of the column's kind gives them
    missing: dict[str, int] = field(default_factory=dict)  # blank, or a mark such as ? or #DIV/0!
    unreadable: dict[str, int] = field(default_factory=dict)  # something else that is not a number or a date
    findings: list[Finding] = field(default_factory=list)  # anything else that a parser noticed


@dataclass(frozen=True)
class Parsing:
    """What the parsers of one table's columns share."""

    spellings: Spellings
    keep: Callable[[np.ndarray], np.ndarray]  # moves a column's array to disk if the table is large
    findings: list[Finding]


Parsed = tuple[Any, np.ndarray, int]
"""A column's values, which of its rows have none, and how many of those were unreadable rather than blank."""


def _numbers(cells: pl.Series, spec: ColumnSpec, parsing: Parsing) -> Parsed:
    """float64, with NaN where there is no value."""
    cells = without_unit(cells, spec.unit)
    values, unreadable = to_numbers(cells, parsing.spellings.decimal(cells, spec.spelling or "."))
    return parsing.keep(values), np.isnan(values), unreadable


def _dates(cells: pl.Series, spec: ColumnSpec, parsing: Parsing) -> Parsed:
    """The same, in seconds since 1970."""
    values, unreadable = to_dates(cells, parsing.spellings.date_order(cells, spec.spelling))
    return parsing.keep(values), np.isnan(values), unreadable


def _categories(cells: pl.Series, spec: ColumnSpec, parsing: Parsing) -> Parsed:
    found = Categories.of(cells)
    return Categories(found.levels, parsing.keep(found.codes)), found.codes == MISSING, 0


def _texts(cells: pl.Series, spec: ColumnSpec, parsing: Parsing) -> Parsed:
    """A series of strings, with "" for a blank."""
    texts = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    texts = texts.fill_null("") if texts.null_count() else texts
    return texts, (texts == "").to_numpy(), 0


PARSERS = {"number": _numbers, "date": _dates, "category": _categories, "text": _texts}


def parse_cells(frame: Table, specs: Sequence[ColumnSpec]) -> Cells:
    """The values of every column that is not ignored. Columns are found by name, and others are left alone."""
    used = [spec for spec in specs if spec.kind != "ignored"]
    parsed = Cells(frame.height)
    parsing = Parsing(Spellings(frame), shelf(len(used), frame.height), parsed.findings)
    for spec, cells in zip(used, _find(frame, used), strict=True):
        if not holds_single_values(cells):
            raise NetletError(f"Column {spec.name!r} should hold one {spec.kind} a row, but holds {cells.dtype}.")
        parsed.values[spec.name], absent, unreadable = PARSERS[spec.kind](cells, spec, parsing)
        if missing := int(np.count_nonzero(absent)) - unreadable:
            parsed.missing[spec.name] = missing
        if unreadable:
            parsed.unreadable[spec.name] = unreadable
    return parsed


def parse_column(cells: pl.Series, spec: ColumnSpec) -> Any:
    """The values of a column by itself, such as the target."""
    return parse_cells(cells.to_frame(), [spec]).values[cells.name]


def _find(frame: Table, specs: Sequence[ColumnSpec]) -> Iterator[pl.Series]:
    columns = dict.fromkeys(frame.columns)
    wanted = dict.fromkeys(spec.name for spec in specs)
    spare = [name for name in columns if name not in wanted]
    found = {name: name if name in columns else match_column(name, spare) for name in wanted}
    if absent := [name for name, match in found.items() if match is None]:
        raise NetletError(
            f"The model needs the column{'s' * (len(absent) > 1)} {quoted(absent)}, "
            f"but the data has only {quoted(columns)}."
        )
    return (frame.get_column(found[spec.name] or "") for spec in specs)
