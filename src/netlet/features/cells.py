"""Turn a table's cells into values, by the readings that were stored with a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from netlet.data.scratch import shelf
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.features.categories import MISSING, Categories
from netlet.features.columns import Reading, holds_single_values, match_column, quoted
from netlet.features.dates import to_dates
from netlet.features.numbers import to_numbers, without_unit
from netlet.features.spellings import Spellings


@dataclass
class Cells:
    """A table's values by column name. The counts hold only the columns that have such cells."""

    rows: int
    numbers: dict[str, np.ndarray] = field(default_factory=dict)  # float64, NaN where there is no value
    dates: dict[str, np.ndarray] = field(default_factory=dict)  # the same, in seconds since 1970
    categories: dict[str, Categories] = field(default_factory=dict)
    texts: dict[str, pl.Series] = field(default_factory=dict)  # "" where blank
    missing: dict[str, int] = field(default_factory=dict)  # blank, or a mark such as ? or #DIV/0!
    unreadable: dict[str, int] = field(default_factory=dict)  # something else that is not a number or a date


def parse_cells(frame: Table, readings: Sequence[Reading]) -> Cells:
    """The values of every column that is not ignored. Columns are found by name, and others are left alone."""
    used = [reading for reading in readings if reading.kind != "ignored"]
    parsed = Cells(frame.height)
    spellings, keep = Spellings(frame), shelf(len(used), frame.height)
    for reading, cells in zip(used, _find(frame, used), strict=True):
        name, unreadable = reading.name, 0
        if not holds_single_values(cells):
            raise NetletError(f"Column {name!r} should hold one {reading.kind} a row, but holds {cells.dtype}.")
        if reading.kind == "number":
            cells = without_unit(cells, reading.unit)
            values, unreadable = to_numbers(cells, spellings.decimal(cells, reading.spelling or "."))
            parsed.numbers[name], absent = keep(values), np.isnan(values)
        elif reading.kind == "date":
            values, unreadable = to_dates(cells, spellings.date_order(cells, reading.spelling))
            parsed.dates[name], absent = keep(values), np.isnan(values)
        elif reading.kind == "category":
            found = Categories.of(cells)
            parsed.categories[name], absent = Categories(found.levels, keep(found.codes)), found.codes == MISSING
        else:
            parsed.texts[name] = _to_texts(cells)
            absent = (parsed.texts[name] == "").to_numpy()
        if missing := int(np.count_nonzero(absent)) - unreadable:
            parsed.missing[name] = missing
        if unreadable:
            parsed.unreadable[name] = unreadable
    return parsed


def _find(frame: Table, readings: Sequence[Reading]) -> Iterator[pl.Series]:
    columns = dict.fromkeys(frame.columns)
    wanted = dict.fromkeys(reading.name for reading in readings)
    spare = [name for name in columns if name not in wanted]
    found = {name: name if name in columns else match_column(name, spare) for name in wanted}
    if absent := [name for name, match in found.items() if match is None]:
        raise NetletError(
            f"The model needs the column{'s' * (len(absent) > 1)} {quoted(absent)}, "
            f"but the data has only {quoted(columns)}."
        )
    return (frame.get_column(found[reading.name] or "") for reading in readings)


def _to_texts(cells: pl.Series) -> pl.Series:
    texts = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    return texts.fill_null("") if texts.null_count() else texts
