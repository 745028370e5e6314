"""Work on a column's distinct cells in Python, and spread the results over its rows."""

from collections.abc import Callable

import numpy as np
import polars as pl

from netlet.data.marks import MISSING_MARKS

FEW_ROWS = 64  # up to here, Python is quicker than one more call into Polars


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


def complete(values: np.ndarray, cells: pl.Series, parse: Callable[[str], float | None]) -> tuple[np.ndarray, int]:
    """Parse the cells that a quick pass left as NaN. Also counts those that are neither values nor missing."""
    rows = np.flatnonzero(np.isnan(values))
    distinct, places = distinct_cells(cells if len(rows) == len(cells) else cells.gather(rows))
    blank = [cell is None or cell.strip().lower() in MISSING_MARKS for cell in distinct]
    parsed = [np.nan if missing else parse(cell) for cell, missing in zip(distinct, blank, strict=True)]
    values = values.copy()
    values[rows] = np.array(parsed, dtype=np.float64)[places]
    return values, int(np.array([value is None for value in parsed])[places].sum()) if None in parsed else 0
