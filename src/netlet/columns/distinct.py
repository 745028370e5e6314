"""Work on a column's distinct cells in Python, and spread the results over its rows."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from netlet.data.marks import MISSING_MARKS

FEW_ROWS = 64  # up to here, Python is quicker than one more call into Polars
UNREADABLE = "unreadable"

Remarks = dict[str, Counter[str]]
"""For each remark that a parser made, such as UNREADABLE, the cells and how many rows hold each."""
Parsed = tuple[np.ndarray, Remarks]


def as_text(cells: pl.Series) -> pl.Series:
    """The cells as strings. Polars cannot cast a length of time to one."""
    dtype = cells.dtype
    if isinstance(dtype, pl.String):
        return cells
    if isinstance(dtype, pl.Duration):
        return cells.dt.to_string("iso")
    return without_zone(cells).cast(pl.String)


def without_zone(cells: pl.Series) -> pl.Series:
    """Moments in UTC, got without looking up their zone: Polars knows none called +05:30."""
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        return cells.to_physical().cast(pl.Datetime(cells.dtype.time_unit))
    return cells


def distinct_cells(cells: pl.Series) -> tuple[list, np.ndarray]:
    """Cells in order of appearance, and each row's index into them. A short column keeps its repeats."""
    if len(cells) <= FEW_ROWS:
        return cells.to_list(), np.arange(len(cells))
    distinct = cells.unique(maintain_order=True)
    if len(distinct) == 1:
        return distinct.to_list(), np.zeros(len(cells), dtype=np.int32)
    places = cells.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32), return_dtype=pl.Int32)
    return distinct.to_list(), places.to_numpy()


def even_sample(cells: pl.Series, size: int = 300) -> list:
    """Up to `size` cells that are not null, from all over the column, and always the same ones."""
    if len(cells) <= FEW_ROWS:
        return [cell for cell in cells.to_list() if cell is not None]
    present = cells.drop_nulls()
    if (rows := len(present)) <= size:
        return present.to_list()
    # Steps of the golden ratio fall in with no pattern in the rows.
    return [present.item(int(step * 0.6180339887 % 1 * rows)) for step in range(size)]


def complete(cells: pl.Series, parse: Callable[[str], tuple[float, str]], quick: np.ndarray | None = None) -> Parsed:
    """Parse the cells that a `quick` pass left as NaN, or all. `parse` gives a value, and a remark on it or ""."""
    if quick is not None:
        rows = np.flatnonzero(np.isnan(quick))
        if len(rows) == cells.null_count():
            return quick, {}
        rest, remarked = complete(cells if len(rows) == len(cells) else cells.gather(rows), parse)
        values = quick.copy()
        values[rows] = rest
        return values, remarked
    distinct, places = distinct_cells(cells)
    texts = [(cell or "").strip() for cell in distinct]
    parsed = [(np.nan, "") if text.lower() in MISSING_MARKS else parse(text) for text in texts]
    remarks: Remarks = {}
    if any(remark for _, remark in parsed):
        for text, (_, remark), count in zip(texts, parsed, np.bincount(places).tolist(), strict=True):
            if remark:
                remarks.setdefault(remark, Counter())[text] += count
    return np.array([value for value, _ in parsed], np.float64)[places], remarks
