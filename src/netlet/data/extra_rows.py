"""Leave out the rows of a table that are not data: blank ones, repeated headers, units and totals."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from netlet.data.layout import HEAD_ROWS, UNNAMED, filled, holds_numbers, is_missing, is_value
from netlet.data.notes import note, plural

_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|合计|总计)\s*:?", re.IGNORECASE)


def data_rows(chunks: Iterable[pl.DataFrame], source: str, blank_rows: bool) -> Iterator[pl.DataFrame]:
    """Chunks of text cells, with a note for what is left out. `blank_rows` keeps those that other rows follow."""
    left_out: Counter[str] = Counter()

    def without(chunk: pl.DataFrame, rows: pl.Series, kind: str) -> pl.DataFrame:
        if rows.is_empty():
            return chunk
        left_out[kind] += len(rows)
        return chunk.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(rows.implode()))

    def without_blank_end(chunk: pl.DataFrame) -> pl.DataFrame:
        blank = _rows_holding(chunk, [""] * chunk.width)
        at_end = blank == pl.int_range(chunk.height - len(blank), chunk.height, eager=True)
        return without(chunk, blank.filter(at_end), "blank row")

    held, is_whole = None, True
    for chunk in chunks:
        if chunk.width > 1 and not chunk.columns[0].isdigit():  # names such as 0, 1, 2 may be a row's values too
            header = ["" if name.startswith(UNNAMED) else name for name in chunk.columns]
            chunk = without(chunk, _rows_holding(chunk, header), "repeated header")
        blank = _rows_holding(chunk, [""] * chunk.width)
        if not blank_rows:
            chunk = without(chunk, blank, "blank row")
        if chunk.is_empty():
            continue
        if held is None:
            held = _without_first_extras(chunk, source)
        elif blank_rows and len(blank) == chunk.height:
            held = pl.concat([held, chunk])
        else:
            yield held
            held, is_whole = chunk, False
    if held is not None:
        held = without_blank_end(held)
        for place, rest, where in ((-1, slice(-1), "last"), (0, slice(1, None), "first")):
            if (place == -1 and _is_total(held, place)) or (is_whole and _adds_up(held, place)):
                note(source, f"the {where} row holds totals, and was left out.")
                held = without_blank_end(held[rest])
        yield held
    for kind, count in left_out.items():
        note(source, f"left out {plural(count, kind)}.")


def _without_first_extras(chunk: pl.DataFrame, source: str) -> pl.DataFrame:
    head = chunk.head(HEAD_ROWS)
    has_two = _is_units(head[1:]) and _is_units(pl.concat([head[:1], head[2:]]))
    if units := 2 if has_two else int(_is_units(head)):
        note(source, f"left out {plural(units, 'row')} of units or descriptions below the column names.")
        chunk = chunk[units:]
    if _is_total(chunk, 0):
        note(source, "the first row holds totals, and was left out.")
        chunk = chunk[1:]
    return chunk


def _rows_holding(chunk: pl.DataFrame, texts: list[str]) -> pl.Series:
    """The places of the rows with just these cells. In a lone column none counts, since a blank is a value there."""
    rows = None if chunk.width > 1 else pl.Series(dtype=pl.UInt32)
    # Each column narrows the suspects, so a clean table costs a look at one or two columns.
    for cells, text in zip(chunk.get_columns(), texts, strict=True):
        if rows is not None and rows.is_empty():
            break
        looked_at = cells if rows is None else cells.gather(rows)
        holds = (looked_at.str.strip_chars(" \t\u00a0\ufeff") == text).fill_null(not text)
        rows = holds.arg_true() if rows is None else rows.filter(holds)
    assert rows is not None
    return rows


def _is_units(head: pl.DataFrame) -> bool:
    if head.height < 5:
        return False
    first = [(cell or "").strip() for cell in head.row(0)]
    if any(map(is_value, first)):
        return False
    below = [cells.to_list() for cells in head[1:].get_columns()]
    above_numbers = [cell for cell, column in zip(first, below, strict=True) if holds_numbers(column)]
    units = [cell for cell in above_numbers if not is_missing(cell)]
    if any(not is_missing(cell) and cell in column for cell, column in zip(first, below, strict=True)):
        return False
    return len(units) >= 2 or (len(units) == 1 and head.width > 1 and filled(first) == filled(above_numbers))


def _is_total(chunk: pl.DataFrame, place: int) -> bool:
    """Whether a row's only word is one such as Total, which no other row has."""
    if chunk.height < 3:
        return False
    row = {name: cell.strip() for name, cell in chunk.row(place, named=True).items() if cell and cell.strip()}
    labels = [name for name, cell in row.items() if not is_value(cell) and not is_missing(cell)]
    if len(row) < 2 or len(labels) != 1 or not _TOTAL.fullmatch(row[labels[0]]):
        return False
    return (chunk[labels[0]].str.strip_chars() == row[labels[0]]).sum() == 1


def _adds_up(chunk: pl.DataFrame, place: int) -> bool:
    """Whether a row under any label, such as World, is the sum of the others in at least half of its numbers."""
    if chunk.height < 6 or all(is_value(cell or "") for cell in chunk.row(place)):
        return False
    totals = pl.Series(chunk.row(place), dtype=pl.String).cast(pl.Float64, strict=False)
    others, sums = chunk[1:] if place == 0 else chunk[:-1], 0
    for cells, total in zip(others.get_columns(), totals, strict=True):
        head = cells.head(HEAD_ROWS).cast(pl.Float64, strict=False)
        if total and (head > 0).sum() >= 5 and head.sum() <= total * (1 + 1e-9):  # which spares most a full pass
            sums += math.isclose(cells.cast(pl.Float64, strict=False).sum(), total) and head.n_unique() > 2
    return sums > 0 and sums >= totals.count() / 2
