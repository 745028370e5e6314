"""Columns whose cells are the paths of picture files."""

import os
from pathlib import Path

import numpy as np
import polars as pl

from netlet.columns.distinct import as_text, even_sample
from netlet.data.marks import MISSING_MARKS
from netlet.data.notes import note
from netlet.data.pictures import Pictures, is_picture, read_all

_FEW_PICTURES = 10
_NAMED_SHARE = 0.9  # of the filled cells


def picture_names(cells: pl.Series) -> list[str]:
    """A sample of the cells if they are named like picture files, and otherwise none."""
    if cells.dtype != pl.String:
        return []
    sample = [name for cell in even_sample(cells, 30) if (name := _cleaned(cell))]
    names = list(filter(is_picture, sample))
    return names if len(names) >= _NAMED_SHARE * len(sample) else []


def lists_pictures(cells: pl.Series, folder: Path = Path()) -> bool:
    """Names of which none leads to a file are only names, and a few pictures that keep recurring are categories."""
    exist = any(os.path.isfile(folder / name) for name in picture_names(cells))
    return exist and cells.n_unique() > min(_FEW_PICTURES, cells.count() / 2)


def note_missing(column: str, paths: list[str]) -> None:
    if not any(map(os.path.isfile, paths)):
        note(
            f"Column {column!r}", f"its cells look like paths of pictures, but files such as {paths[0]} are not there."
        )


def within(cells: pl.Series, folder: Path) -> pl.Series:
    """The paths as seen from here, if they were written as seen from `folder`."""
    names = map(_cleaned, as_text(cells))
    return pl.Series(cells.name, [str(folder / name) if name else None for name in names], pl.String)


def read_listed(cells: pl.Series) -> tuple[Pictures, np.ndarray]:
    """A picture for each cell, and which cells are blank. Those get a black picture."""
    names = list(map(_cleaned, as_text(cells)))
    distinct = list(filter(None, dict.fromkeys(names)))
    found = read_all(list(map(Path, distinct)), distinct)
    places = {name: place for place, name in enumerate([*distinct, ""])}
    black = np.zeros_like(found.arrays[0]) if distinct else np.zeros((1, 8, 8), np.uint8)
    every = Pictures([*found.arrays, black], [*distinct, ""], originals=[*(found.originals or []), None])
    return every[np.array([places[name] for name in names], int)], np.array([not name for name in names], bool)


def _cleaned(cell: str | None) -> str:
    """With the slashes that every system reads, and "" for a blank."""
    name = (cell or "").strip().replace("\\", "/")
    return "" if name.lower() in MISSING_MARKS else name
