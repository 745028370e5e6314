"""What is known of each row besides its features: target, weight, group and time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.categories import Categories
from netlet.columns.cells import parse_column
from netlet.columns.frames import as_series
from netlet.columns.specs import find_column, given_type, read_column
from netlet.data.scratch import spill
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.terms import option


@dataclass(frozen=True)
class Roles:
    """Each gives a value for every row, or names a column of X."""

    sample_weight: Any = None
    groups: Any = None
    time: Any = None


@dataclass(frozen=True)
class Rows:
    places: np.ndarray  # in the X that the user gave
    target: np.ndarray  # as the task encodes it
    weight: np.ndarray | None  # for training and for scoring
    groups: np.ndarray | None = None  # numbered from 0
    time: np.ndarray | None = None  # numbers, NaN where blank
    emphasis: np.ndarray | None = None  # the class weights, for training only
    dated: bool = False  # whether the times are seconds since 1970

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        taken: Any = {name: spill(each[rows]) for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **taken)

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


def read_rows(X: Any, target: np.ndarray, roles: Roles, types: Mapping[str, str]) -> Rows:
    table = X if isinstance(X, Table) else None

    def column(role: str) -> pl.Series:
        if isinstance(given := getattr(roles, role), str):
            return X[find_column(given, [] if table is None else table.columns, option(role))]
        if len(cells := as_series(given, role)) != len(X):
            raise NetletError(f"X has {len(X):,} rows, but {role} has {len(cells):,}.")
        return cells

    if len(target) != len(X):
        raise NetletError(f"X has {len(X):,} rows, but y has {len(target):,}.")
    rows = Rows(np.arange(len(X)), target, None)
    if roles.sample_weight is not None:
        rows = replace(rows, weight=_weights(column("sample_weight"), types, table))
    if roles.groups is not None:
        rows = replace(rows, groups=group_numbers(column("groups")))
    if roles.time is not None:
        cells = column("time")
        times, dated = _times(cells, given_type(cells.name, types), table)
        rows = replace(rows, time=times, dated=dated)
    return rows


def _weights(cells: pl.Series, types: Mapping[str, str], beside: Table | None) -> np.ndarray:
    kind = given_type(cells.name, types) or ""
    weights = parse_column(cells, read_column(cells, kind if kind.startswith("number") else "number", beside=beside))
    if not (weights >= 0).all():
        first = np.flatnonzero(~(weights >= 0))[0]
        raise NetletError(f"Weights must be numbers of at least 0, but row {first + 1} of {cells.name!r} is not.")
    if not weights.any():
        raise NetletError("The sample weights are all zero: at least one must be above zero.")
    return weights


def group_numbers(cells: pl.Series) -> np.ndarray:
    """A row whose group is blank is a group by itself."""
    groups = Categories.of(cells)
    codes = groups.codes.astype(np.int64)
    codes[codes < 0] = len(groups.levels) + np.arange(np.count_nonzero(codes < 0))
    return codes


def _times(cells: pl.Series, kind: str | None, beside: Table | None) -> tuple[np.ndarray, bool]:
    """The times as numbers, and whether they are dates, in seconds since 1970."""
    spec = read_column(cells, kind if kind != "ignored" else None, identifiers=False, beside=beside)
    if spec.kind not in ("number", "date"):
        spec = read_column(cells, "number", beside=beside)
    times = parse_column(cells, spec)
    if np.isnan(times).mean() > 0.5:
        raise NetletError(f"The time column {cells.name!r} must hold dates or numbers, but most of its cells do not.")
    return times, spec.kind == "date"
