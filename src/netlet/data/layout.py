"""Find the table among what people put around it: titles, units, empty rows and totals."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from netlet.data.marks import MISSING_MARKS

Row = Sequence[str]
HEAD_ROWS = 100  # enough to tell a file's layout
UNNAMED = "Unnamed: "

_log = logging.getLogger("netlet")
_VALUE = re.compile(r"\W{0,2}\d[\d\W]*(?:[eE][-+]?\d+)?")
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|合计|总计)\s*:?", re.IGNORECASE)


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Row]) -> int:
    """The place of the column names among a file's first rows, of which at least one is not empty."""
    counts = [filled(row) for row in rows]
    present = [place for place, count in enumerate(counts) if count]
    usual = sorted(counts[place] for place in present)[len(present) * 3 // 4]
    for place, following in zip(present, [*present[1:], None], strict=True):
        row = rows[place]
        if following is None:
            return place if counts[place] * 2 > usual else present[0]
        lacks_only_index = not row[0].strip() and counts[place] == len(rows[following]) - 1
        if counts[place] * 2 <= usual and not lacks_only_index:
            continue
        set_apart = following > place + 1 or counts[place] < counts[following] or row[0].startswith("#")
        if not (set_apart and _are_names(rows[following], rows[following + 1 :])):
            return place
    raise AssertionError("every row is empty")


def column_names(header: Row | None, width: int) -> list[str]:
    """Distinct names, none of them empty."""
    if header is None:
        return [f"column_{place + 1}" for place in range(width)]
    written = [cell.strip() or f"{UNNAMED}{place}" for place, cell in enumerate([*header, *[""] * width][:width])]
    # Polars would take a name between ^ and $ for a pattern.
    written = [f"{name} " if name[0] == "^" and name[-1] == "$" else name for name in written]
    taken, copies, names = set(written), dict.fromkeys(written, 0), []
    for name in written:
        unique = name
        while copies[name] and unique in taken:
            unique = f"{name}.{copies[name]}"
            copies[name] += 1
        copies[name] = copies[name] or 1
        taken.add(unique)
        names.append(unique)
    return names


def data_rows(chunks: Iterable[pl.DataFrame], source: str) -> Iterator[pl.DataFrame]:
    """Chunks of text cells without empty rows, repeated headers, a row of units first or a row of totals last."""
    held = None
    for chunk in map(_without_filler, chunks):
        if chunk.is_empty():
            continue
        if held is not None:
            yield held
        elif _is_units(chunk):
            _log.warning(f"{source}: the row below the column names holds units, and was left out.")
            chunk = chunk[1:]
        held = chunk
    if held is not None:
        if _is_total(held):
            _log.warning(f"{source}: the last row holds totals, and was left out.")
            held = held[:-1]
        yield held


def _are_names(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is all words, and stands above a column of numbers."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if len(set(cells)) < len(cells) or any(_VALUE.fullmatch(cell) or cell.lower() in MISSING_MARKS for cell in cells):
        return False
    columns = list(zip(*(other for other in below[:20] if len(other) == len(row)), strict=True))
    if any(name.strip() and name in column for name, column in zip(row, columns, strict=False)):
        return False
    return any(name.strip() and _holds_numbers(column) for name, column in zip(row, columns, strict=False))


def _holds_numbers(column: Iterable[str | None]) -> bool:
    cells = [cell.strip() for cell in column if cell and cell.strip().lower() not in MISSING_MARKS]
    return bool(cells) and all(_VALUE.fullmatch(cell) for cell in cells)


def _without_filler(chunk: pl.DataFrame) -> pl.DataFrame:
    if chunk.width < 2:
        return chunk
    # Each column narrows the suspects, so a clean table costs a look at one or two columns.
    empty = repeats = None
    for cells in chunk.get_columns():
        empty, repeats = _rows_holding(cells, "", empty), _rows_holding(cells, cells.name, repeats)
        if empty.is_empty() and repeats.is_empty():
            return chunk
    assert empty is not None and repeats is not None
    if chunk.columns[0].isdigit():  # names such as 0, 1, 2 may well be a row's values too
        repeats = repeats.clear()
    return chunk.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(pl.concat([empty, repeats]).implode()))


def _rows_holding(cells: pl.Series, text: str, among: pl.Series | None) -> pl.Series:
    looked_at = cells if among is None else cells.gather(among)
    holds = looked_at.fill_null("").str.strip_chars(" \t\u00a0\ufeff") == ("" if text.startswith(UNNAMED) else text)
    return holds.arg_true() if among is None else among.filter(holds)


def _is_units(chunk: pl.DataFrame) -> bool:
    first = [(cell or "").strip() for cell in chunk.row(0)]
    if chunk.height < 5 or any(_VALUE.fullmatch(cell) for cell in first):
        return False
    below = [cells.to_list() for cells in chunk[1:HEAD_ROWS].get_columns()]
    above_numbers = [cell for cell, column in zip(first, below, strict=True) if _holds_numbers(column)]
    units = [cell for cell in above_numbers if cell.lower() not in MISSING_MARKS]
    if any(cell.lower() not in MISSING_MARKS and cell in column for cell, column in zip(first, below, strict=True)):
        return False
    return len(units) >= 2 or (len(units) == 1 and chunk.width > 1 and filled(first) == filled(above_numbers))


def _is_total(chunk: pl.DataFrame) -> bool:
    last = {name: cell.strip() for name, cell in chunk.row(-1, named=True).items() if cell and cell.strip()}
    labels = [name for name, cell in last.items() if not _VALUE.fullmatch(cell)]
    if chunk.height < 3 or len(last) < 2 or len(labels) != 1 or not _TOTAL.fullmatch(last[labels[0]]):
        return False
    return (chunk[labels[0]].str.strip_chars() == last[labels[0]]).sum() == 1
