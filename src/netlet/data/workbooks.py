"""Spreadsheets (.xlsx, .xls, .xlsb, .ods) as frames whose columns keep the types that they have in the sheet."""

import re
import zipfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from netlet.data import limits
from netlet.data.extra_rows import data_rows
from netlet.data.layout import HEAD_ROWS, column_names, filled, find_header
from netlet.data.notes import note
from netlet.errors import NetletError

_NUMBER = r"^-?(?:0|[1-9]\d{0,14})(?:\.\d*[1-9])?$"
_DAY_ZERO = "1899-12-31 "  # what a time of day is stored with


def read_workbook(path: Path, sheet: str | None, header: bool, blank_rows: bool) -> pl.DataFrame:
    _check_extent(path)
    try:
        book = fastexcel.read_excel(path.read_bytes())
        name, texts = _choose_sheet(book, sheet, path)
        numbers = book.load_sheet(name, header_row=None, dtypes="float").to_polars()
        texts = pl.DataFrame([_with_durations(cells, book, name) for cells in texts.get_columns()])
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise NetletError(f"it is a damaged or password-protected workbook ({cause}).") from error
    limits.check_columns(texts.width)
    head = [[cell or "" for cell in row] for row in texts.head(HEAD_ROWS).rows()]
    if not any(map(filled, head)):
        raise NetletError(f"its sheet {name!r} is empty.")
    names, start = find_header(head, str(path)) if header else (None, 0)
    cells = pl.DataFrame([_exact(*pair) for pair in zip(texts.get_columns(), numbers.get_columns(), strict=True)])
    cells.columns = column_names(names, texts.width)
    table = next(data_rows([cells[start:]], str(path), blank_rows), cells.clear())
    return pl.DataFrame([_typed(column) for column in table.get_columns()])


def _check_extent(path: Path) -> None:
    """One stray cell far from the rest makes the reader allocate everything between them."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for part in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(part) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner and _area([(corner[1], corner[2])]) > limits.MAX_SHEET_CELLS:
                # That corner may be a cell with a format and no value, which the reader passes over.
                values = re.finditer(rb'<c\b[^>]*? r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!\s*</c>)', archive.read(part))
                limits.check_cells(_area((cell[1], cell[2]) for cell in values), limits.MAX_SHEET_CELLS)


def _area(cells: Iterable[tuple[bytes, bytes]]) -> int:
    """How many cells it takes from A1 to reach all these, given by their letters and row numbers."""
    columns = rows = 0
    for letters, row in cells:
        columns = max(columns, sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))))
        rows = max(rows, int(row))
    return columns * rows


def _choose_sheet(book: fastexcel.ExcelReader, wanted: str | None, path: Path) -> tuple[str, pl.DataFrame]:
    """The sheet that was asked for by name or number, or else the first that is a table rather than a few notes."""
    names = book.sheet_names
    if wanted is not None:
        known = {str(number): name for number, name in enumerate(names, 1)} | {name.casefold(): name for name in names}
        if wanted.casefold() not in known:
            raise NetletError(f"it has no sheet {wanted!r}. Its sheets are {', '.join(map(repr, names))}.")
        names = [known[wanted.casefold()]]
    seen = {}
    for name in names:
        sheet = book.load_sheet(name, header_row=None, dtypes="string")
        if sheet.visible == "visible" or len(names) == 1:
            seen[name] = sheet.to_polars()
            if sheet.width > 1 and sheet.height > 10:
                break
    chosen = max(seen, key=lambda name: seen[name].width * seen[name].height)
    if len(names) > 1:
        note(path, f"read the sheet {chosen!r}. --sheet chooses among {', '.join(map(repr, names))}.")
    return chosen, seen[chosen]


def _with_durations(cells: pl.Series, book: fastexcel.ExcelReader, sheet: str) -> pl.Series:
    """The reader gives 30 hours in the format [h]:mm as a moment in 1900. Write such cells as 30:00:00."""
    early = cells.str.contains(r"^19[0-2]\d-\d\d-\d\d ").arg_true()
    if early.is_empty():
        return cells
    load = partial(book.load_sheet, sheet, header_row=None, use_columns=lambda column: column.name == cells.name)
    lengths = load(skip_rows=0, dtypes="duration").to_polars().to_series()  # with any blank rows above the cells
    above = len(lengths) - len(cells)
    if load(skip_rows=above + early[0], n_rows=1).to_polars().dtypes != [pl.Duration]:
        return cells
    lengths = lengths[above:]
    rest = lengths.dt.total_milliseconds().cast(pl.Datetime("ms")).dt.to_string(":%M:%S%.f")
    return (lengths.dt.total_hours().cast(pl.String) + rest).zip_with(lengths.is_not_null(), cells).alias(cells.name)


def _exact(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """The cells as text, with the digits that the reader rounds away after the ninth decimal."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers) & texts.str.contains(_NUMBER)
    return numbers.cast(pl.String).zip_with(rounded.fill_null(False), texts).alias(texts.name)


def _typed(cells: pl.Series) -> pl.Series:
    """The column as numbers or dates, if every cell is one. A mixed column stays text."""

    def every_cell(pattern: str) -> bool:
        return bool(cells.str.contains(pattern).all())

    if cells.null_count() == len(cells):
        return cells
    if every_cell(r"^-?(?:0|[1-9]\d{0,14})$"):
        return cells.cast(pl.Int64)
    if every_cell(rf"{_NUMBER}|^-?\d(?:\.\d+)?e-\d+$"):
        return cells.cast(pl.Float64)
    if every_cell("^(?:true|false)$"):
        return cells == "true"
    if every_cell(f"^{_DAY_ZERO}"):
        return cells.str.strip_prefix(_DAY_ZERO)
    moments = cells.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
    if moments.null_count() > cells.null_count():
        return cells
    return moments.cast(pl.Date) if every_cell(" 00:00:00$") else moments
