"""Write a table of predictions, so that the user's cells stay as they were and no file is ever half written."""

import gzip
import os
import re
import sys
from collections.abc import Container, Iterable, Iterator
from datetime import date, datetime
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, cast

import polars as pl

from netlet.data.notes import note, plural
from netlet.errors import NetletError
from netlet.system import replacing

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_576, 16_384, 32_767
_ROW_GROUP = 50_000
_UNWRITTEN_SUFFIXES = {".xls", ".xlsb", ".xlsm", ".ods", ".zip", ".bz2", ".xz", ".json", ".jsonl", ".netlet", ".html"}
_PLAIN_NUMBER = r"^(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*)\.[0-9]*[1-9])$"
_NUMERAL = r"^\W*\d[\d\WeE]*$"
_SHEET_DIGITS = 15
_FORMULA = r"^\s*[=+@-]"
_HARMLESS = r"^\s*(?:[-+]\p{Sc}?[\d.,\s]+(?:[eE][-+]?\d+)?%?|[=+@\s-]+)$"  # a signed number, or signs alone


def check_table_format(path: Path) -> None:
    if path.suffix.lower() in _UNWRITTEN_SUFFIXES:
        raise NetletError(f"Cannot write {path}: a table is written as .csv, .tsv, .csv.gz, .xlsx or .parquet.")


def beside(table: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
    """The table as it was, then the added columns. One whose name is taken gets a free one."""
    theirs, taken = set(table.columns), {*table.columns, *added.columns}
    renamed = {}
    for name in (name for name in added.columns if name in theirs):
        renamed[name] = free_name(name, taken)
        taken.add(renamed[name])
    return table.hstack(added.rename(renamed))


def free_name(wanted: str, taken: Container[str]) -> str:
    """The name itself, or else with the first free ending: _2, _3..."""
    return next(name for name in chain([wanted], (f"{wanted}_{number}" for number in count(2))) if name not in taken)


def write_table(chunks: Iterable[pl.DataFrame], path: Path | None, verbatim: Container[str] = ()) -> None:
    """Write chunks with the same columns in the format that the suffix names, or as CSV to standard output.

    In a CSV file, text that a spreadsheet would run is marked as text, except in the `verbatim` columns.
    """
    if path is None:
        _write_text(chunks, sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    suffix = path.suffix.lower()
    separator = "\t" if ".tsv" in map(str.lower, path.suffixes) else ","
    with replacing(path) as scratch:
        if suffix == ".xlsx":
            _write_workbook(chunks, scratch)
        elif suffix in (".parquet", ".pq"):
            _write_parquet(iter(chunks), scratch)
        else:
            with gzip.open(scratch, "wb", compresslevel=3) if suffix == ".gz" else scratch.open("wb") as file:
                _write_text(_without_formulas(chunks, verbatim, path), cast(IO[bytes], file), separator)


def _without_formulas(chunks: Iterable[pl.DataFrame], verbatim: Container[str], path: Path) -> Iterator[pl.DataFrame]:
    marked = 0
    for number, chunk in enumerate(chunks):
        columns = []
        for cells in chunk.get_columns():
            if cells.name not in verbatim and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
                cells, formulas = _as_text(cells.cast(pl.String))
                marked += formulas
            if cells.name not in verbatim:
                name, formulas = _as_text(pl.Series([cells.name]))
                cells = cells.alias(free_name(name.item(), chunk.columns)) if formulas else cells
                marked += formulas * (number == 0)
            columns.append(cells)
        yield pl.DataFrame(columns)
    if marked:
        note(path, f"put ' before {plural(marked, 'cell')} that a spreadsheet would run as a formula.")


def _as_text(cells: pl.Series) -> tuple[pl.Series, int]:
    """The cells with an apostrophe before each formula, and how many those are."""
    is_formula = cells.str.contains(_FORMULA).fill_null(False)
    if not is_formula.any():
        return cells, 0
    is_formula &= ~cells.str.contains(_HARMLESS)
    return ("'" + cells).zip_with(is_formula, cells).alias(cells.name), int(is_formula.sum())


def _write_text(chunks: Iterable[pl.DataFrame], file: IO[bytes], separator: str) -> None:
    for number, chunk in enumerate(chunks):
        for start in range(0, chunk.height, 100_000):
            rows = _flat(chunk.slice(start, 100_000))
            file.write(rows.write_csv(separator=separator, include_header=number == start == 0).encode())


def _write_parquet(chunks: Iterator[pl.DataFrame], path: Path) -> None:
    from polars.io.plugins import register_io_source

    first = next(chunks)
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            for chunk in chain([first], chunks):  # in short slices, since each thread holds some
                yield from chunk.iter_slices(_ROW_GROUP // 2)
        except Exception as error:  # Polars would wrap it in one of its own
            failures.append(error)

    try:
        register_io_source(source, schema=first.schema).sink_parquet(path, row_group_size=_ROW_GROUP)
    except pl.exceptions.ComputeError as error:
        if code := re.search(r"os error (\d+)", str(error)):  # such as a full disk
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        if "transport error" in str(error):  # the same in a page's header, where Polars drops the cause
            raise OSError("the disk is full or failing") from error
        raise
    if failures:
        raise failures[0]


def _write_workbook(chunks: Iterable[pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    options = {
        "constant_memory": True,
        "default_date_format": "yyyy-mm-dd",
        "nan_inf_to_errors": True,
    }
    try:
        # The rows wait in temporary files. After a failure they are deleted, and not packed as the book's `with` would.
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            book = xlsxwriter.Workbook(path, options | {"tmpdir": folder})
            sheet = book.add_worksheet("predictions")
            moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
            for row, cells in enumerate(_sheet_rows(chunks)):
                for column, cell in enumerate(cells):
                    _write_cell(sheet, (row, column), cell, moment)
            book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _sheet_rows(chunks: Iterable[pl.DataFrame]) -> Iterator[Iterable[object]]:
    rows = 1
    for number, chunk in enumerate(chunks):
        rows += chunk.height
        if rows > _SHEET_ROWS or chunk.width > _SHEET_COLUMNS:
            raise NetletError(
                f"A sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns at most. Write .csv or .parquet."
            )
        if number == 0:
            yield chunk.columns
        yield from zip(*map(_sheet_cells, _flat(chunk).get_columns()), strict=True)


def _sheet_cells(cells: pl.Series) -> list[object]:
    """Numerals become numbers only if a sheet would show all of the column's as written: not 007, 1.50 or 1,5."""
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:  # a sheet's dates have no zone
        return cells.cast(pl.String).to_list()
    if not (cells.dtype in (pl.String, pl.Decimal) or cells.dtype.is_integer()):
        return cells.to_list()
    texts = cells.cast(pl.String)
    plain = texts.str.contains(_PLAIN_NUMBER) | (cells.dtype == pl.Decimal)
    plain &= texts.str.count_matches(r"\d") <= _SHEET_DIGITS
    if (texts.str.contains(_NUMERAL) & ~plain).any():
        return texts.to_list()
    return [float(text) if is_plain else text for text, is_plain in zip(texts, plain, strict=True)]


def _write_cell(sheet: Any, place: tuple[int, int], cell: object, moment: object) -> None:
    """Text is written as text, whatever it starts with."""
    if cell is None or cell != cell:
        return
    if isinstance(cell, bool):
        sheet.write_boolean(*place, cell)
    elif isinstance(cell, date) and cell.year >= 1900:
        sheet.write_datetime(*place, cell, moment if isinstance(cell, datetime) else None)
    elif isinstance(cell, float):
        sheet.write_number(*place, cell)
    elif len(text := str(cell)) > _SHEET_CELL_LENGTH:
        raise NetletError(f"Row {place[0]:,} has a text too long for a sheet's cell. Write .csv or .parquet.")
    elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take this for its own markup
        sheet.write_rich_string(*place, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(*place, text)


def _flat(table: pl.DataFrame) -> pl.DataFrame:
    """The table with its lists, records, bytes and durations as text, since only Parquet can hold them."""
    return table.with_columns(
        pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
        for cells in table.get_columns()
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration)
    )
