"""Read a table from one file or from many, whole or in chunks.

Cells of text files come as strings, as written; `netlet.columns.specs` decides what they hold. Other formats
keep their own types.
"""

import glob
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path

import polars as pl

from netlet.data import limits
from netlet.data.delimited import DelimitedFile
from netlet.data.encodings import Decoder
from netlet.data.extra_rows import data_rows
from netlet.data.folders import shown
from netlet.data.layout import UNNAMED, plain_name
from netlet.data.notes import note_unread
from netlet.data.packing import NOTICE, file_format, open_text, text_format
from netlet.data.records import READERS
from netlet.data.stored import Table, hold
from netlet.errors import NetletError

CHUNK_BYTES = 16 << 20

_PARQUET_CHUNKS = 8  # read at once
_PART_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".jsonl"}
_OTHER_TABLES = {".xlsx", ".xls", ".xlsb", ".ods", ".json", ".txt", ".zip", ".gz", ".arff"}
_PACKING_DAMAGE = (EOFError, BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_DAMAGE = (*_PACKING_DAMAGE, pl.exceptions.PolarsError, pl.exceptions.PanicException)


@dataclass(frozen=True)
class TableOptions:
    sheet: str | None = None  # a name, or a number from 1
    header: bool = True
    encoding: str | None = None
    blank_rows: bool = False  # whether to keep those between others, so that predictions line up with the file


def read_table(path: str | os.PathLike[str], options: TableOptions | None = None) -> pl.DataFrame:
    """The same as `open_table`, in memory however large."""
    return pl.DataFrame(list(open_table(path, options).get_columns()))


def open_table(path: str | os.PathLike[str], options: TableOptions | None = None) -> Table:
    """The table in a file, in a folder of parts, or in the files that a pattern such as `parts/*.csv` matches."""
    table = hold(read_chunks(path, options))
    padding = {name for name in table.columns if name.startswith(UNNAMED) and _is_blank(table[name])}
    return table[[name for name in table.columns if name not in padding]] if padding else table


def read_chunks(
    path: str | os.PathLike[str], options: TableOptions | None = None, size: int = CHUNK_BYTES
) -> Iterator[pl.DataFrame]:
    """The same rows in order, in frames of about `size` bytes with the same columns. A workbook is one chunk."""
    files, options = table_files(path), options or TableOptions()
    if Path(path).is_dir():
        _note_other_files(Path(path), files)
    decoder = Decoder(str(path), options.encoding)
    names: list[str] = []
    rows = 0
    for file in files:
        try:
            for chunk in _file_chunks(file, options, decoder, size):
                names = names or chunk.columns
                if differing := set(names) ^ set(chunk.columns):
                    raise NetletError(f"its columns differ from those of {files[0]}, for one in {min(differing)!r}.")
                rows += chunk.height
                limits.check_cells(rows * chunk.width, limits.MAX_CELLS)
                if not chunk.is_empty():
                    yield chunk if chunk.columns == names else chunk[names]
        except NetletError as error:
            raise NetletError(f"Cannot read {file}: {error}") from error
        except _DAMAGE as error:
            raise NetletError(
                f"Cannot read {file}: it is damaged or cut short ({str(error).splitlines()[0]})."
            ) from error
        except OSError as error:
            raise NetletError(f"Cannot read {file}: {error.strerror or error}.") from error
    if not rows:
        raise NetletError(f"Cannot read {path}: it has column names but no rows of data.")


def table_files(path: str | os.PathLike[str]) -> list[Path]:
    """The files that make up a table, in the order of their names."""
    named = Path(path)
    if named.is_file():
        return [named]
    if named.is_dir():
        found = [file for file in named.iterdir() if _PART_SUFFIXES.intersection(map(str.lower, file.suffixes))]
    elif named.exists():
        raise NetletError(f"Cannot read {path}: it is a pipe or a device. Save the table to a file first.")
    else:
        found = [Path(match) for match in glob.glob(str(path))]
    hidden = (".", "_") if named.is_dir() else (".", "_SUCCESS", "_metadata", "_common_metadata")
    files = sorted(file for file in found if not file.is_dir() and not file.name.startswith(hidden))
    if not files:
        cause = "the folder holds no CSV, Parquet or JSON Lines files" if named.is_dir() else "there is no such file"
        raise NetletError(f"Cannot read {path}: {cause}.")
    return files


def is_delimited(file: Path) -> bool:
    """Whether a table's file is CSV or one of its relatives."""
    return file_format(file) not in ("workbook", "parquet") and text_format(file) == "delimited"


def _note_other_files(folder: Path, parts: list[Path]) -> None:
    others = [
        shown(entry.name)
        for entry in sorted(set(folder.iterdir()) - set(parts))
        if (entry.is_dir() or entry.suffix.lower() in _PART_SUFFIXES | _OTHER_TABLES)
        and not (entry.name.startswith(".") or NOTICE.fullmatch(entry.name))
    ]
    note_unread(folder, others, "since a table's parts are the CSV, Parquet and JSON Lines files directly in it")


def _file_chunks(file: Path, options: TableOptions, decoder: Decoder, size: int) -> Iterator[pl.DataFrame]:
    found = file_format(file)
    if found == "workbook":
        from netlet.data.workbooks import read_workbook

        yield read_workbook(file, options.sheet, options.header, options.blank_rows)
    elif found == "parquet":
        yield from _parquet_chunks(file, size)
    else:
        with open_text(file, decoder) as stream:
            if reader := READERS.get(text_format(file)):
                yield reader(stream, str(file), options.header)
            else:
                chunks = DelimitedFile(stream, str(file), options.header).chunks(size)
                yield from data_rows(chunks, str(file), options.blank_rows)


def _parquet_chunks(file: Path, size: int) -> Iterator[pl.DataFrame]:
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # or it panics at a zone such as +05:30
    table = pl.scan_parquet(file.resolve(), glob=False).drop("__index_level_0__", strict=False)  # pandas' row labels
    width = len(table.collect_schema())
    limits.check_columns(width)
    rows, step = table.select(pl.len()).collect().item(), max(1, size // (8 * width))
    limits.check_cells(rows * width, limits.MAX_CELLS)
    # Polars' own batches read ahead by whole row groups, which can fill memory.
    for start in range(0, rows, _PARQUET_CHUNKS * step):
        columns = table.slice(start, _PARQUET_CHUNKS * step).collect().get_columns()
        yield from pl.DataFrame([_in_named_zone(each).alias(plain_name(each.name)) for each in columns]).iter_slices(
            step
        )


def _in_named_zone(cells: pl.Series) -> pl.Series:
    """The same moments in UTC, if their zone is an offset that Polars has no name for."""
    is_offset = isinstance(cells.dtype, pl.Datetime) and (cells.dtype.time_zone or "").startswith(("+", "-"))
    return cells.dt.convert_time_zone("UTC") if is_offset else cells


def _is_blank(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and bool((cells.str.strip_chars() == "").all())
