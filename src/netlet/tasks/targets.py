"""The columns of a `y` from any library."""

from typing import Any

import polars as pl

from netlet.columns.frames import as_array, as_series


def shape_of(y: Any) -> tuple[int, ...]:
    return y.shape if hasattr(y, "shape") else as_array(y).shape


def only_column(y: Any) -> Any:
    """The cells of a `y` that may be a frame or a matrix of one column."""
    if len(shape_of(y)) != 2:
        return y
    return y[y.columns[0]] if hasattr(y, "columns") else as_array(y)[:, 0]


def target_names(y: Any, count: int) -> list[str]:
    if hasattr(y, "columns"):
        return [str(name) for name in y.columns]
    return [str(getattr(y, "name", None) or "target")] if count == 1 else [f"target{index}" for index in range(count)]


def target_columns(y: Any) -> list[pl.Series]:
    shape = shape_of(y)
    if len(shape) != 2:
        return [as_series(y, target_names(y, 1)[0])]
    columns = [y[name] for name in y.columns] if hasattr(y, "columns") else as_array(y).T
    return [as_series(cells, name) for cells, name in zip(columns, target_names(y, shape[1]), strict=True)]
