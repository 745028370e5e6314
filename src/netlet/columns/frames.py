"""Whatever a Python user passes as X, turned into a Polars frame or `Pictures`."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.categories import canonical
from netlet.data.limits import MAX_COLUMNS
from netlet.data.pictures import as_pictures
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import quoted
from netlet.parallel.forks import refuse_lost_threads

MOST_SPARSE_CELLS = 200_000_000
_SEQUENCES = (list, tuple, np.ndarray)


def as_data(X: Any) -> tuple[Any, bool]:
    """Return `X` as netlet takes it, and whether its columns came with names."""
    refuse_lost_threads()
    if (pictures := as_pictures(X)) is not None:
        return pictures, False
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    if isinstance(X, Table):
        _check_width(X.shape)
        return X, True
    if isinstance(X, Mapping) and not hasattr(X, "toarray"):
        return pl.DataFrame([_as_column(values, str(name)) for name, values in X.items()]), True
    if hasattr(X, "iloc") and X.ndim == 2:
        _check_width(X.shape)
        if repeated := [name for name, count in Counter(map(str, X.columns.tolist())).items() if count > 1]:
            raise NetletError(f"Several columns are called {quoted(repeated)}. Give each its own name.")
        frame = pl.DataFrame(_one_row(X) or [as_series(values, str(name)) for name, values in X.items()])
        return frame, all(isinstance(name, str) for name in X.columns.tolist())
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        return as_data({name: [row.get(name) for row in X] for name in dict.fromkeys(key for row in X for key in row)})
    if hasattr(X, "toarray"):  # a sparse matrix
        _check_width(X.shape)
        if np.prod(X.shape, dtype=float) > MOST_SPARSE_CELLS:
            raise NetletError("X is too large a sparse matrix. Pass the texts or categories themselves instead.")
        X = X.toarray()

    if isinstance(X, str):
        raise NetletError("X is one string. Pass a list of texts, even for just one.")
    array = as_array(X)
    if array.ndim == 1 and (any(isinstance(cell, str) for cell in array) or all(map(is_blank, array))):
        return as_series(array, "text").cast(pl.String).to_frame(), False
    if array.ndim != 2:
        raise NetletError(
            f"X must have a row for each example and a column for each feature, but its shape is {array.shape}. "
            "Reshape your data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    _check_width(array.shape)
    return pl.DataFrame([as_series(values, f"x{index}") for index, values in enumerate(array.T)]), False


def is_one_row(X: Any, kinds: Mapping[str, str]) -> bool:
    """Whether `X` is a dictionary or a pandas Series with a single value for columns of these kinds."""
    if not (isinstance(X, dict) or (hasattr(X, "iloc") and X.ndim == 1)):
        return False
    known = [name for name in kinds if name in X]
    return bool(known) and all(
        np.ndim(X[name]) == 0 or (kinds[name] == "vector" and _is_vector(X[name])) for name in known
    )


def as_array(values: Any) -> np.ndarray:
    """An array in which a list's strings, numbers and blanks stay what they were."""
    if hasattr(values, "detach"):  # a tensor, which may need gradients or be on a GPU
        return values.numpy(force=True)
    return np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)


def as_series(values: Any, name: str) -> pl.Series:
    """One column of any library. Polars' own converter for pandas needs PyArrow, and fails on mixed cells."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "factorize") and not (isinstance(values.dtype, np.dtype) and values.dtype != object):
        return _from_pandas(values, name)
    array = as_array(values)
    if array.ndim != 1:
        raise NetletError(f"{name} must have one value for each row, but its shape is {array.shape}.")
    if array.dtype.kind == "c":
        raise NetletError(f"Complex data not supported: split {name!r} into its real and imaginary parts.")
    if array.dtype.kind in "Mm":
        return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]"))
    if array.dtype.kind in "biuf":
        return pl.Series(name, array.astype(float) if array.dtype in (np.float16, np.longdouble) else array)
    return _from_objects(array.tolist(), name)


def _as_column(values: Any, name: str) -> pl.Series:
    """A column of X, whose cells may be vectors."""
    if hasattr(values, "dtype") and getattr(values, "ndim", 1) == 2:
        values = list(as_array(values))
    if isinstance(values, list | tuple) and isinstance(next(iter(values), None), _SEQUENCES):
        return _from_objects(list(values), name)
    return as_series(values, name)


def _is_vector(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.ndim == 1 and cell.dtype.kind in "biuf"
    return isinstance(cell, _SEQUENCES) and all(each is None or isinstance(each, Real) for each in cell)


def _one_row(X: Any) -> list[pl.Series]:
    """A single row's cells. Taking each column out of a pandas frame would be most of the time of a prediction."""
    dtypes = X.dtypes.to_numpy()
    if len(X) != 1 or any(dtype.kind in "cm" for dtype in dtypes):
        return []
    return [
        as_series(np.array([cell], dtype), name)
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        else _from_objects([None if is_blank(cell) else cell], name)
        for name, dtype, cell in zip(map(str, X.columns.tolist()), dtypes, X.to_numpy(object)[0], strict=True)
    ]


def _from_pandas(values: Any, name: str) -> pl.Series:
    try:
        codes, distinct = values.factorize()
    except TypeError:  # lists or dictionaries in the cells
        return _from_objects(list(values), name)
    series = _from_objects([*distinct.tolist(), None], name).gather(codes)  # the code -1 is a blank
    if str(values.dtype) == "category":
        return series.cast(pl.String).cast(pl.Categorical)
    return series


def _from_objects(cells: list[Any], name: str) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if types <= {str} or types == {bool}:
        try:
            return pl.Series(name, cells, pl.Boolean if bool in types else pl.String)
        except UnicodeEncodeError:  # half an emoji, as in a text that was cut short
            return pl.Series(name, [cell and cell.encode(errors="replace").decode() for cell in cells], pl.String)
    if any(issubclass(kind, (*_SEQUENCES, dict, set)) for kind in types):
        if all(_is_vector(cell) or is_blank(cell) for cell in cells):
            vectors = [None if is_blank(cell) else np.asarray(cell, float).tolist() for cell in cells]
            return pl.Series(name, vectors, pl.List(pl.Float64))
        return pl.Series(name, cells, pl.Object)
    cells = [None if is_blank(cell) else cell for cell in cells]
    filled = [cell for cell in cells if cell is not None]
    if all(isinstance(cell, Real) and not isinstance(cell, bool) and abs(float(cell)) < 2**53 for cell in filled):
        return pl.Series(name, np.array(cells, dtype=float), nan_to_null=True)
    if all(isinstance(cell, date) for cell in filled):
        plain = [cell.astimezone(UTC).replace(tzinfo=None) if getattr(cell, "tzinfo", None) else cell for cell in cells]
        return pl.Series(name, np.array(plain, dtype="datetime64[us]"))
    return pl.Series(name, [cell if cell is None or isinstance(cell, str) else canonical(cell) for cell in cells])


def is_blank(cell: Any) -> bool:
    """None, NaN, and pandas' NaT and NA, which is neither equal nor unequal to itself."""
    if isinstance(cell, np.ndarray):
        return False
    return cell is None or not isinstance(same := cell == cell, bool | np.bool_) or not same


def _check_width(shape: tuple[int, ...]) -> None:
    if not shape[1]:
        raise NetletError(f"There are no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > MAX_COLUMNS:
        raise NetletError(f"There are {shape[1]:,} columns, and netlet takes at most {MAX_COLUMNS:,}.")
