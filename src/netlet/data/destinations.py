"""Where a command may write: never over its inputs, and over another file only if that is of the same sort."""

import csv
import gzip
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from netlet.data.packing import file_format
from netlet.errors import NetletError
from netlet.system import check_folder_of
from netlet.terms import option, term

_START = 1 << 16  # bytes
_COPY = r"(?:_\d+)?"  # the ending of a name that was taken
_ADDED_COLUMNS = re.compile(
    rf"(?:\0prediction{_COPY}(?:\0p_[^\0]*){{2,}}|\0prediction(_[^\0]*)?\0lower(_[^\0]*)?\0upper(_[^\0]*)?)"
    rf"(?:\0reasons{_COPY})?\Z"
)


@dataclass(frozen=True)
class Sort:
    """A sort of file that netlet writes."""

    name: str
    includes: Callable[[Path], bool]


def check_output(path: Path, sort: Sort, inputs: Iterable[Path] = (), *, force: bool = False) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would destroy something."""
    if path.is_dir():
        raise NetletError(f"Cannot write {path}: it is a folder. Give a file name.")
    if path.exists() and not path.is_file():
        raise NetletError(f"Cannot write {path}: it is a pipe or a device. Give a file name.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise NetletError(f"Cannot write {path}: it is an input of this command. Choose another name with --out.")
    check_folder_of(path)
    if not os.access(path.resolve().parent, os.W_OK | os.X_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise NetletError(f"Cannot write {path}: permission denied.")
    if path.exists() and path.stat().st_size and not force and not sort.includes(path):
        raise NetletError(
            f"Cannot write {path}: it exists, and is not {sort.name}. "
            f"Choose another name with {option('out')}, or replace it with {term('force=True', '--force')}."
        )


def companion(model: Path, suffix: str) -> Path:
    """The file beside a model that belongs to it. `churn.v1` and `churn.v2` have one each."""
    return model.parent / ((model.stem if model.suffix.lower() == ".netlet" else model.name) + suffix)


def table_with(columns: Sequence[str]) -> Sort:
    return Sort("a table with the same columns", lambda path: _header(path) == list(columns))


def _starting(name: str, pattern: bytes) -> Sort:
    def includes(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(_START), re.DOTALL))

    return Sort(name, includes)


def _header(path: Path) -> list[str]:
    """The column names of a table that netlet wrote. Another file may give anything, or none."""
    try:
        found = file_format(path)
        if found == "parquet":
            return list(pl.scan_parquet(path.resolve(), glob=False).collect_schema())
        if found == "workbook":
            import fastexcel

            book = fastexcel.read_excel(path.read_bytes())
            if len(book.sheet_names) > 1:  # the user has built on it
                return []
            return book.load_sheet(0, n_rows=0).to_polars().columns
        with (gzip.open if found == "gzip" else open)(path, "rt", encoding="utf-8", newline="") as file:
            return next(csv.reader(file, delimiter="\t" if ".tsv" in map(str.lower, path.suffixes) else ","))
    except (Exception, pl.exceptions.PanicException):  # whatever cannot be read so is not netlet's
        return []


MODEL = _starting("a netlet model", rb'.{8}\{"__metadata__":\{.*"netlet"')
FORECAST_MODEL = _starting("a netlet forecasting model", rb'.{8}\{"__metadata__":\{"netlet":.{,40}"forecast')
REPORT = _starting("a netlet report", rb"\s*<!doctype html>.*<title>[^<]* \xc2\xb7 netlet report")
LESSON_PAGE = _starting("a lesson's page", rb"\s*<!doctype html>.*<title>[^<]* \xc2\xb7 netlet lesson")
ONNX_MODEL = _starting("a model that netlet exported", rb"\x08.*netlet/")
SEARCH = _starting("a netlet search", rb'\{\s*"digest":')
PREDICTIONS = Sort(
    "a file of netlet's predictions", lambda path: bool(_ADDED_COLUMNS.search("\0".join(["", *_header(path)])))
)
