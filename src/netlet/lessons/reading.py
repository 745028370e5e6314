"""The lessons' data files, read with the same care as any user's."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from netlet.columns.cells import parse_cells
from netlet.columns.specs import find_column, read_columns
from netlet.data.idx import read_idx
from netlet.data.packing import open_text
from netlet.data.tables import TableOptions, read_table
from netlet.errors import NetletError

if TYPE_CHECKING:
    from torch import Tensor


def read_csv(path: Path, numbers: Sequence[str], words: Sequence[str] = (), *, member: str = "") -> pl.DataFrame:
    """Columns of numbers and of words, null where blank. `member` names the table in a zip archive of several."""
    table = _read_member(path, member) if member and path.suffix == ".zip" else read_table(path)
    table = table.select(table[find_column(name, table.columns, str(path))].alias(name) for name in [*numbers, *words])
    return pl.DataFrame(_numbers(table[list(numbers)]), nan_to_null=True).with_columns(table[name] for name in words)


def read_points(path: Path) -> np.ndarray:
    """Points (n, 2) from a file of two columns, with or without a header, or from data.csv in a folder."""
    path = path / "data.csv" if path.is_dir() else path
    points = np.column_stack(list(_numbers(read_table(path, TableOptions(header=False))).values()))
    points = points[np.isfinite(points).all(axis=1)]  # a header reads as NaN
    if points.shape[1] != 2 or len(np.unique(points[:, 0])) < 5:
        raise NetletError(f"{path} must have two columns of numbers, x and y, with at least five different x.")
    return points


def read_lines(path: Path) -> list[str]:
    with open_text(path) as file:
        return list(file)


def read_pictures(paths: Sequence[Path]) -> list["Tensor"]:
    """IDX files of pictures (n, 28, 28), which stay bytes, each followed by the file of their labels."""
    import torch

    tensors = []
    for pixel_file, label_file in zip(paths[::2], paths[1::2], strict=True):
        pixels, labels = read_idx(pixel_file), read_idx(label_file)
        if labels.ndim != 1 or pixels.shape != (len(labels), 28, 28):
            raise NetletError(f"{pixel_file} must hold a 28 x 28 picture for each label, but holds {pixels.shape}.")
        tensors += [torch.tensor(pixels), torch.tensor(labels).long()]
    return tensors


def _numbers(table: pl.DataFrame) -> dict[str, np.ndarray]:
    return parse_cells(table, read_columns(table, dict.fromkeys(table.columns, "number"))).values


def _read_member(path: Path, member: str) -> pl.DataFrame:
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
            return read_table(archive.extract(member, folder))
    except (KeyError, zipfile.BadZipFile) as error:
        raise NetletError(f"{path} is not a zip archive with {member} in it.") from error
