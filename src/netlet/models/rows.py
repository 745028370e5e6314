"""What is known of each row besides its features: target, weight, group and time."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.categories import Categories, canonical
from netlet.columns.cells import parse_cells
from netlet.columns.specs import find_column, match_column, read_column
from netlet.data.scratch import spill
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import quoted
from netlet.models.inputs import as_series
from netlet.models.targets import Target


@dataclass(frozen=True)
class Rows:
    places: np.ndarray  # in the X that the user gave
    target: np.ndarray  # (n,) class numbers or (n, targets) numbers
    weight: np.ndarray | None  # for training and for scoring
    groups: np.ndarray | None = None  # numbered from 0
    time: np.ndarray | None = None  # numbers, NaN where blank
    emphasis: np.ndarray | None = None  # the class weights, for training only

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        columns: list[Any] = [getattr(self, field.name) for field in fields(self)]
        columns = [None if column is None else spill(column[rows]) for column in columns]
        return Rows(*columns)

    @property
    def classifies(self) -> bool:
        return self.target.ndim == 1

    @property
    def training_weight(self) -> np.ndarray | None:
        if self.weight is None or self.emphasis is None:
            return self.emphasis if self.weight is None else self.weight
        return self.weight * self.emphasis

    def weighted(self) -> "Rows":
        """The rows that count: one whose weight is 0 might as well not be there."""
        rows = self if (weight := self.training_weight) is None else self[weight > 0]
        if not len(rows):
            raise NetletError(
                "There are no rows with a target: the data is empty, or every target is blank, NaN or inf."
            )
        return rows

    def learnable(self, target: Target) -> "Rows":
        rows = self.weighted()
        if rows.classifies and rows.target.min() == rows.target.max():
            raise NetletError(f"{target.names[0]!r} has only one class, and a classifier needs at least two.")
        if len(rows) == 1:
            raise NetletError("There is only 1 sample, and a model needs at least two.")
        return rows


def read_rows(
    X: Any,
    target: np.ndarray,
    weight: Any,
    groups: Any = None,
    time: Any = None,
    types: Mapping[str, str] | None = None,
) -> tuple[Rows, bool]:
    """Also return whether the times are dates. Each of the others is a value for every row, or a column's name."""
    table = X if isinstance(X, Table) else None

    def column(given: Any, role: str, option: str) -> pl.Series:
        if isinstance(given, str):
            return X[find_column(given, [] if table is None else table.columns, option)]
        if len(cells := as_series(given, role)) != len(X):
            raise NetletError(f"X has {len(X):,} rows, but {role} has {len(cells):,}.")
        return cells

    if len(target) != len(X):
        raise NetletError(f"X has {len(X):,} rows, but y has {len(target):,}.")
    rows, dated = Rows(np.arange(len(X)), target, None), False
    if weight is not None:
        rows = replace(rows, weight=_weights(column(weight, "sample_weight", "--weight"), table))
    if groups is not None:
        rows = replace(rows, groups=_groups(column(groups, "groups", "--group")))
    if time is not None:
        cells = column(time, "time", "--time")
        kinds = types or {}
        times, dated = _times(cells, kinds.get(match_column(cells.name, kinds) or ""), table)
        rows = replace(rows, time=times)
    return rows, dated


def weigh_classes(rows: Rows, target: Target, class_weight: str | Mapping[Any, float] | None) -> Rows:
    if class_weight is None:
        return rows
    if target.classes is None:
        raise NetletError("class_weight is for classification. To weight the rows of a regression, use sample_weight.")
    if class_weight == "balanced":
        sizes = np.bincount(rows.target, rows.weight, target.outputs)
        return replace(rows, emphasis=1 / np.where(sizes > 0, sizes, 1)[rows.target])
    if not isinstance(class_weight, Mapping) or not all(0 <= value < np.inf for value in class_weight.values()):
        raise NetletError(f"class_weight must be 'balanced' or map labels to weights of at least 0: {class_weight!r}.")
    given = {canonical(label): value for label, value in class_weight.items()}
    labels = [canonical(label) for label in target.classes.tolist()]
    # A fold of a search may lack a class, so an extra label is a mistake only if another label has no weight.
    if (strangers := given.keys() - set(labels)) and set(labels) - given.keys():
        raise NetletError(f"class_weight names {quoted(sorted(strangers))}, but the classes are {quoted(labels)}.")
    return replace(rows, emphasis=np.array([given.get(label, 1.0) for label in labels], float)[rows.target])


def _weights(cells: pl.Series, beside: Table | None) -> np.ndarray:
    weights = parse_cells(cells.to_frame(), [read_column(cells, "number", beside=beside)]).numbers[cells.name]
    if not (weights >= 0).all():
        first = np.flatnonzero(~(weights >= 0))[0]
        raise NetletError(f"Weights must be numbers of at least 0, but row {first + 1} of {cells.name!r} is not.")
    if not weights.any():
        raise NetletError("The sample weights are all zero: at least one must be above zero.")
    return weights


def _groups(cells: pl.Series) -> np.ndarray:
    """A row whose group is blank is a group by itself."""
    groups = Categories.of(cells)
    codes = groups.codes.astype(np.int64)
    codes[codes < 0] = len(groups.levels) + np.arange(np.count_nonzero(codes < 0))
    return codes


def _times(cells: pl.Series, kind: str | None, beside: Table | None) -> tuple[np.ndarray, bool]:
    """The times as numbers, and whether they are dates, in seconds since 1970."""
    reading = read_column(cells, kind if kind != "ignored" else None, identifiers=False, beside=beside)
    if reading.kind not in ("number", "date"):
        reading = read_column(cells, "number", beside=beside)
    parsed = parse_cells(cells.to_frame(), [reading])
    times = (parsed.dates | parsed.numbers)[cells.name]
    if np.isnan(times).mean() > 0.5:
        raise NetletError(f"The time column {cells.name!r} must hold dates or numbers, but most of its cells do not.")
    return times, reading.kind == "date"
