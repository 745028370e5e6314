"""Read a table from one file or from many, whole or in chunks.

Cells of text files come as strings, as written; `netlet.columns.specs` decides what they hold. Parquet files and
workbooks keep their own types.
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
from netlet.data.layout import UNNAMED, data_rows
from netlet.data.packing import file_format, open_text
from netlet.data.stored import Table, hold
from netlet.errors import NetletError

CHUNK_BYTES = 16 << 20

_PARQUET_CHUNKS = 8  # read at once
_PART_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq"}
_DAMAGE = (EOFError, BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pl.exceptions.PolarsError)


@dataclass(frozen=True)
class TableOptions:
    sheet: str | None = None  # a name, or a number from 1
    header: bool = True
    encoding: str | None = None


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
    files = table_files(path)
    names: list[str] = []
    rows = 0
    for file in files:
        try:
            for chunk in _file_chunks(file, options or TableOptions(), size):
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
    files = sorted(file for file in found if file.is_file() and not file.name.startswith((".", "_")))
    if not files:
        cause = "the folder holds no CSV or Parquet files" if named.is_dir() else "there is no such file"
        raise NetletError(f"Cannot read {path}: {cause}.")
    return files


def _file_chunks(file: Path, options: TableOptions, size: int) -> Iterator[pl.DataFrame]:
    found = file_format(file)
    if found == "workbook":
        from netlet.data.workbooks import read_workbook

        yield read_workbook(file, options.sheet, options.header)
    elif found == "parquet":
        yield from _parquet_chunks(file, size)
    else:
        with open_text(file, options.encoding) as stream:
            yield from data_rows(DelimitedFile(stream, str(file), options.header).chunks(size), str(file))


def _parquet_chunks(file: Path, size: int) -> Iterator[pl.DataFrame]:
    table = pl.scan_parquet(file.resolve(), glob=False).drop("__index_level_0__", strict=False)  # pandas' row labels
    width = len(table.collect_schema())
    limits.check_columns(width)
    rows, step = table.select(pl.len()).collect().item(), max(1, size // (8 * width))
    limits.check_cells(rows * width, limits.MAX_CELLS)
    # Polars' own batches read ahead by whole row groups, which can fill memory.
    for start in range(0, rows, _PARQUET_CHUNKS * step):
        yield from table.slice(start, _PARQUET_CHUNKS * step).collect().iter_slices(step)


def _is_blank(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and bool((cells.str.strip_chars() == "").all())
