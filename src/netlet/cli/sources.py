"""The forms that DATA takes. A new form is a branch in `read_source`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import polars as pl

from netlet.cli.options import Files
from netlet.columns.numbers import to_number
from netlet.columns.specs import find_column, match_column
from netlet.data.layout import column_names
from netlet.data.picture_folders import Album, read_album
from netlet.data.stored import Table
from netlet.data.tables import TableOptions, is_delimited, open_table, table_files
from netlet.data.texts import Corpus, read_labelled_texts
from netlet.encoders.preprocessor import Preprocessor
from netlet.errors import NetletError
from netlet.model.matching import matched

Purpose = Literal["train", "evaluate", "predict"]


@dataclass
class DataSource:
    path: Path
    X: Any  # what an estimator takes; a table still holds its target
    rows: Table  # what predictions are written beside
    files: Sequence[Path]  # never to be overwritten
    labels: pl.Series | None = None  # for the forms that carry them outside a column
    is_delimited: bool = False  # whether the rows come from CSV, to which they go back unchanged

    def column(self, name: str, option: str) -> str:
        """The column that an option names. Without a header, its number will do."""
        if name.isdecimal() and name not in self.rows.columns and f"column_{name}" in self.rows.columns:
            return f"column_{name}"
        try:
            return find_column(name, self.rows.columns, option)
        except NetletError as error:
            numbered = any(to_number(column, ".") is not None for column in self.rows.columns)
            hint = " If the first row is data, add --no-header." if numbered or name.startswith("column_") else ""
            raise NetletError(f"{self.path}: {error}{hint}") from None

    def columns(self, names: Sequence[str] | None, option: str) -> list[str]:
        """The same for a repeated option, whose values may also be lists such as a,b."""
        parts = [[name] if match_column(name, self.rows.columns) else name.split(",") for name in names or []]
        return list(dict.fromkeys(self.column(name, option) for part in parts for name in part))

    def inputs_for(self, features: Preprocessor) -> Any:
        """The inputs to predict from. A file without a header may lack the target, which shifts its columns."""
        X, columns = self.X, features.columns
        if isinstance(X, Table) and columns:
            if X.columns == column_names(None, len(columns)):
                X = X.rename(dict(zip(X.columns, columns, strict=True)))
            elif all(re.fullmatch(r"column_\d+", name) and name not in X.columns for name in columns):
                raise NetletError(
                    f"The model was trained on a file without a header. If {self.path} has none, add --no-header."
                )
        return matched(X, features)

    def split(self, targets: Sequence[str] | None, option: str = "--target") -> tuple[Any, pl.Series | Table]:
        """The inputs and the labels."""
        if self.labels is not None:
            return self.X, self.labels
        if not targets:
            listed = "".join(f"\n  {name}" for name in self.rows.columns[:200])
            more = f"\n  and {self.rows.width - 200:,} more" if self.rows.width > 200 else ""
            raise NetletError(f"Name the column to predict with --target. {self.path} has these:{listed}{more}")
        names = self.columns(targets, option)
        if len(names) == self.rows.width:
            raise NetletError(f"{self.path} has no column besides the target to predict it from.")
        inputs = self.rows[[name for name in self.rows.columns if name not in names]]
        return inputs, self.rows[names[0]] if len(names) == 1 else self.rows[names]


def read_source(path: Path, files: Files, purpose: Purpose) -> DataSource:
    """`purpose` is for the forms that keep training and test rows in one folder."""
    if album := read_album(path, training=purpose == "train", labelled=purpose != "predict"):
        return _picture_source(path, album)
    if purpose != "predict" and (corpus := read_labelled_texts(path, files.encoding, training=purpose == "train")):
        return text_source(path, corpus)
    table = open_table(
        path, TableOptions(files.sheet, not files.no_header, files.encoding, blank_rows=purpose == "predict")
    )
    parts = table_files(path)
    return DataSource(path, table, table, parts, is_delimited=all(map(is_delimited, parts)))


def text_source(path: Path, corpus: Corpus) -> DataSource:
    return DataSource(
        path, corpus.rows[["text"]], corpus.rows, corpus.files, corpus.rows.get_column("label", default=None)
    )


def _picture_source(path: Path, album: Album) -> DataSource:
    names = album.pictures.names
    rows = pl.DataFrame({"file": names} if names else {"picture": range(len(album.pictures))})
    labels = None if album.labels is None else pl.Series("label", album.labels)
    return DataSource(path, album.pictures, rows if labels is None else rows.with_columns(labels), album.files, labels)
