"""The target: which task it asks for, and its cells as class numbers or as numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.categories import MISSING, Categories, Vocabulary, canonical
from netlet.columns.cells import parse_cells
from netlet.columns.distinct import distinct_cells
from netlet.columns.numbers import to_number
from netlet.columns.specs import read_column
from netlet.data.marks import MISSING_MARKS
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.models.inputs import as_array, as_series, is_blank

MOST_CLASSES = 2_000
MOST_TARGETS = 1_000
CLASSIFICATION, REGRESSION = "classification", "regression"


@dataclass(frozen=True)
class Target:
    """What a model predicts."""

    names: list[str]
    classes: np.ndarray | None  # the labels as they were given, or None for numbers
    flat: bool = True  # whether predictions of numbers have the shape (n,) rather than (n, targets)

    @property
    def outputs(self) -> int:
        return len(self.names if self.classes is None else self.classes)

    def values(self, y: Any, beside: Table | None = None) -> tuple[np.ndarray, np.ndarray]:
        """New cells as this target's values, and which rows are not blank. An unknown label is class -1."""
        if self.classes is None:
            columns = _columns(y)
            if len(columns) != len(self.names):
                raise NetletError(f"The model predicts {len(self.names)} targets, but y has {len(columns)}.")
            named = {cells.name: cells for cells in columns}
            return _numbers(
                [named[name] for name in self.names] if named.keys() == set(self.names) else columns, beside
            )
        labels, codes = _labels(y)
        vocabulary = Vocabulary([canonical(label) for label in self.classes.tolist()])
        places = vocabulary.lookup(Categories([canonical(label) for label in labels.tolist()], codes))
        return np.maximum(places, -1).astype(np.int64), places != MISSING


def choose_task(y: Any, beside: Table | None = None) -> tuple[str, str]:
    """The task that a target column suggests, and why. The table `beside` it settles how numbers are spelled."""
    columns = _columns(y)
    if len(columns) > 1:
        return REGRESSION, "there are several targets"
    cells, name = columns[0], repr(columns[0].name)
    reading = read_column(cells, identifiers=False, beside=beside)
    if reading.kind != "number":
        return CLASSIFICATION, f"{name} holds labels"
    values = parse_cells(cells.to_frame(), [reading]).numbers[cells.name]
    values = values[~np.isnan(values)]
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= 2:
        return CLASSIFICATION, f"{name} has only two values"
    if (levels != levels.round()).any():
        return REGRESSION, f"{name} holds numbers with fractions"
    span = f"{name} holds {len(levels):,} different whole numbers from {levels[0]:,.0f} to {levels[-1]:,.0f}"
    # Class numbers run on from 0 or 1 and each is well used; counts and prices thin out toward one end.
    numbered = levels[0] in (0, 1) and levels[-1] - levels[0] + 1 == len(levels) and counts.min() >= counts.max() / 4
    if len(values) >= 3 * len(levels) and (
        len(levels) <= 10 or (numbered and len(levels) <= 100 and counts.min() >= 20)
    ):
        return CLASSIFICATION, f"{span}, which look like classes"
    return REGRESSION, f"{span}, which look like amounts"


def read_target(y: Any, classifies: bool, beside: Table | None) -> tuple[Target, np.ndarray, np.ndarray]:
    """Return the target, each row's class number or (rows, targets) numbers, and which rows are not blank."""
    if classifies:
        labels, codes = _labels(y)
        name = _names(y, 1)[0]
        if labels.dtype.kind == "f" and len(labels) > max(len(codes) / 2, 2) and (labels != labels.round()).any():
            raise NetletError(f"Unknown label type: {name!r} is continuous. Predict it with --task regression.")
        if len(labels) > MOST_CLASSES:
            raise NetletError(
                f"{name!r} has {len(labels):,} different values, and netlet takes at most {MOST_CLASSES:,} classes. "
                "If they are amounts, use --task regression."
            )
        return Target([name], labels), codes.astype(np.int64), codes != MISSING
    columns = _columns(y)
    if not 0 < len(columns) <= MOST_TARGETS:
        raise NetletError(f"There are {len(columns):,} targets, and netlet takes from 1 to {MOST_TARGETS:,}.")
    return Target([cells.name for cells in columns], None, len(shape_of(y)) == 1), *_numbers(columns, beside)


def shape_of(y: Any) -> tuple[int, ...]:
    return y.shape if hasattr(y, "shape") else as_array(y).shape


def _names(y: Any, count: int) -> list[str]:
    if hasattr(y, "columns"):
        return [str(name) for name in y.columns]
    return [str(getattr(y, "name", None) or "target")] if count == 1 else [f"target{index}" for index in range(count)]


def _columns(y: Any) -> list[pl.Series]:
    shape = shape_of(y)
    if len(shape) != 2:
        return [as_series(y, _names(y, 1)[0])]
    columns = [y[name] for name in y.columns] if hasattr(y, "columns") else as_array(y).T
    return [as_series(cells, name) for cells, name in zip(columns, _names(y, shape[1]), strict=True)]


def _numbers(columns: list[pl.Series], beside: Table | None) -> tuple[np.ndarray, np.ndarray]:
    numbers = []
    for cells in columns:
        parsed = parse_cells(cells.to_frame(), [read_column(cells, "number", beside=beside)])
        if parsed.unreadable.get(cells.name, 0) > len(cells) / 10:
            raise NetletError(
                f"{cells.name!r} cannot be predicted as a number: {parsed.unreadable[cells.name]:,} of its cells are "
                "not numbers. If they are labels, use --task classification."
            )
        numbers.append(parsed.numbers[cells.name])
    values = np.column_stack(numbers)
    if (np.abs(values) > 1e100).any():
        raise NetletError("The target holds numbers beyond 1e100. Predict their logarithm instead.")
    return values, ~np.isnan(values).any(1)


def _labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and each row's place among them or MISSING."""
    shape = shape_of(y)
    if len(shape) == 2 and shape[1] == 1:
        y = y[y.columns[0]] if hasattr(y, "columns") else as_array(y)[:, 0]
    elif len(shape) != 1:
        raise NetletError(f"A classifier takes one label for each row, but y has the shape {shape}.")
    if isinstance(y, pl.Series) and y.dtype in (pl.String, pl.Categorical, pl.Enum):  # spare an object for each row
        texts, places = distinct_cells(y.cast(pl.String))
        labels, merged = _merged(np.array(texts, object), np.bincount(places, minlength=len(texts)))
        return labels, merged[places]
    if isinstance(y, pl.Series):
        filled, given = y.is_not_null().to_numpy(), y.drop_nulls().to_numpy()
    elif hasattr(y, "notna"):
        filled, given = np.asarray(y.notna()), np.asarray(y.dropna())
    else:
        filled, given = np.ones(shape[0], bool), as_array(y)
    if given.dtype.kind == "c":
        raise NetletError("Complex data not supported as labels.")

    if given.dtype == object:
        index: dict[Any, int] = {}
        places = np.array([index.setdefault(label, len(index)) for label in given], np.int64)
        distinct = np.fromiter(index, object, len(index))
    else:
        distinct, places = np.unique(given, return_inverse=True)
    labels, merged = _merged(distinct, np.bincount(places, minlength=len(distinct)))
    codes = np.full(shape[0], MISSING)
    codes[filled] = merged[places]
    return labels, codes


def _merged(distinct: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop the blanks and join spellings such as "1" and "1.0 " under the commonest. Also map old places to new."""
    keys = ["" if is_blank(label) else canonical(label) for label in distinct.tolist()]
    proper = {key for key in keys if key and key.lower() not in MISSING_MARKS}
    if len(proper) > 1 and all(to_number(key, ".") is not None for key in proper):
        keys = [key if key in proper else "" for key in keys]  # among numbers, "NA" is a blank and no class
    commonest = {keys[place]: place for place in np.argsort(counts, kind="stable").tolist() if keys[place]}
    labels = distinct[list(commonest.values())]
    if labels.dtype == object and len(types := set(map(type, labels))) == 1 and np.dtype(types.pop()).kind in "biuf":
        labels = np.array(labels.tolist())
    try:
        order = np.argsort(labels, kind="stable")
    except TypeError:  # labels of several types
        order = np.argsort(list(commonest))
    new_places = dict(zip(commonest, np.argsort(order).tolist(), strict=True))
    return labels[order], np.array([new_places.get(key, MISSING) for key in keys], np.int64)
