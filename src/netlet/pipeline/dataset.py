"""The first step of a fit: the user's X and y, read, encoded, and cut down to the rows that count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from netlet.batches import NUMBERS, TABLE, Batch
from netlet.columns.frames import as_data
from netlet.columns.remarks import assumptions, unused_amounts
from netlet.columns.specs import ColumnSpec, Types, find_column, match_column, read_column, read_columns
from netlet.data.stored import Table
from netlet.encoders.preprocessor import Preprocessor
from netlet.errors import NetletError
from netlet.evaluation.checks import blank_targets, stray_times
from netlet.findings import Finding, capped
from netlet.pipeline.refining import Refiner
from netlet.pipeline.rows import Roles, Rows, read_rows
from netlet.sampling import subsample
from netlet.settings import Settings
from netlet.tasks.base import Task
from netlet.terms import option

COMPARED_ROWS = 500  # to find the column that tells the time
WHY_IGNORED = {
    "identifier": ("identifier", "names each row rather than describes it"),
    "row counter": ("identifier", "only counts the rows"),
    "constant": ("ignored", "has the same value in every row"),
    "empty": ("ignored", "is empty"),
    "unsupported": ("ignored", "holds objects, or lists that are not numbers of one length"),
}


@dataclass(frozen=True)
class Dataset:
    X: Any  # a frame, or pictures
    rows: Rows
    task: Task
    features: Preprocessor
    batch: Batch
    findings: list[Finding]  # from reading it

    @classmethod
    def read(cls, X: Any, y: Any, task_type: type[Task], roles: Roles, settings: Settings) -> "Dataset":
        X, named = as_data(X)
        table = X if isinstance(X, Table) else None
        task, target, filled = task_type.fit(y, table, settings.types)
        rows = read_rows(X, target, roles, settings.types)[filled]
        del target  # a number for each of what may be millions of rows
        if settings.class_weight is not None:
            rows = replace(rows, emphasis=task.emphasis(settings.class_weight, rows.target, rows.weight))
        rows = rows.weighted()
        slips, noticed = task.slips(rows.target, rows.places, table)
        time = _column_of(roles.time, table) or _equal_column(rows, table)
        if rows.time is not None:
            strays, of_strays = stray_times(rows.time, time, rows.places)
            slips, noticed = slips | strays, noticed + of_strays
        rows = rows[~slips] if slips.any() else rows
        task = task.settled(rows.target, extrapolates=rows.time is not None or settings.model == "linear")
        task = task.with_stakes(settings.cost, rows.target, rows.weight)
        X = X if len(rows) == len(X) else X[rows.places]
        dropped = [*settings.drop, *(name for name in (roles.sample_weight, roles.groups) if isinstance(name, str))]
        refine = _refiner(settings, task, rows, time)
        features, batch, findings = _encoded(X, named, _input_types(settings, task, X), dropped, time, refine)
        findings += task.reading_findings(y, training=True)
        columns = {"time": time or _clock(features, batch, rows), "groups": _column_of(roles.groups, table)}
        features = replace(features, roles={role: name for role, name in columns.items() if name})
        return cls(X, rows, task, features, batch, noticed + findings + blank_targets(int(np.sum(~filled)), task.names))

    def plain(self) -> "Dataset":
        """For the checks, which take the features of different columns for different facts about a row."""
        features, batch = self.features.plain(self.batch)
        return replace(self, features=features, batch=batch)

    def without(self, columns: Sequence[str], settings: Settings) -> "Dataset":
        old = self.features
        unused = [name for name in old.columns if name in columns or name not in old.used_columns]
        types, time = _input_types(settings, self.task, self.X), old.roles.get("time")
        features, batch, _ = _encoded(
            self.X, old.named, types, unused, time, _refiner(settings, self.task, self.rows, time)
        )
        pretrained = {each.column: each for each in old.encoders if each.pretrained}  # which are not run again
        encoders = [pretrained.get(each.column, each) for each in features.encoders]
        batch = {**self.batch, **{name: batch[name] for name in TABLE}}
        return replace(self, features=replace(features, encoders=encoders, roles=old.roles), batch=batch)


def _refiner(settings: Settings, task: Task, rows: Rows, time: str | None) -> Refiner | None:
    """The linear model's coefficients are meant to be read, so it takes each column as it stands."""
    return None if settings.model == "linear" else Refiner.of(task, rows.target, time)


def _input_types(settings: Settings, task: Task, X: Any) -> Types:
    """Without those that only name a target."""
    columns = X.columns if isinstance(X, Table) else []
    return {name: kind for name, kind in settings.types.items() if name in columns or name not in task.names}


def _column_of(given: Any, table: Table | None) -> str | None:
    """The column that a role names, or that its series is named after."""
    name = given if isinstance(given, str) else getattr(given, "name", None)
    return match_column(name, table.columns) if table is not None and isinstance(name, str) else None


def _equal_column(rows: Rows, table: Table | None) -> str | None:
    """The column that holds times that were given as plain values. It may look like a mere count of the rows."""
    if rows.time is None or table is None:
        return None
    some = subsample(np.arange(len(rows)), COMPARED_ROWS)
    numbers = (cells for cells in table[rows.places[some]].get_columns() if cells.dtype.is_numeric())
    return next((cells.name for cells in numbers if np.array_equal(cells, rows.time[some])), None)


def _clock(features: Preprocessor, batch: Batch, rows: Rows) -> str | None:
    """The column that moves exactly with times that were given as plain values."""
    if rows.time is None or not features.numbers:
        return None
    some = subsample(np.flatnonzero(~np.isnan(rows.time)), COMPARED_ROWS)
    numbers, time = (each - each.mean(0) for each in (batch[NUMBERS][some].astype(float), rows.time[some]))
    agrees = np.flatnonzero(time @ numbers > 0.9999 * np.linalg.norm(time) * np.linalg.norm(numbers, axis=0))
    return features.numbers[agrees[0]].column if len(agrees) else None


def _encoded(
    X: Any, named: bool, types: Types, dropped: list[str], time: str | None, refine: Refiner | None
) -> tuple[Preprocessor, Batch, list[Finding]]:
    specs = _specs(X, types, dropped, time) if isinstance(X, Table) else []
    findings = assumptions(specs)
    for spec in specs:
        if spec.reason in WHY_IGNORED:
            kind, cause = WHY_IGNORED[spec.reason]
            findings.append(Finding(kind, [spec.name], f"{spec.name!r} {cause}, so it is ignored."))
    findings += capped(unused_amounts(spec, X[spec.name]) for spec in specs if spec.reason == "unreadable")
    if specs and all(spec.kind == "ignored" for spec in specs):
        causes = " ".join(finding.message for finding in findings[:5])
        raise NetletError(f"No column is left to learn from. {causes}".strip())
    features, batch, noticed = Preprocessor.fit(X, specs, named, refine)
    return features, batch, findings + noticed


def _specs(X: Table, given: Types, dropped: list[str], time: str | None) -> list[ColumnSpec]:
    types = {**given, **{find_column(name, X.columns, option("drop")): "ignored" for name in dropped}}
    specs = read_columns(X, types)
    # A count of the rows is no input, unless it is the time.
    specs = [
        read_column(X[x.name], "number", beside=X) if (x.name, x.reason) == (time, "row counter") else x for x in specs
    ]
    used = [spec for spec in specs if spec.kind != "ignored"]
    if [spec.kind for spec in used] == ["category"] and not given and _are_phrases(X.head(1000)[used[0].name]):
        return read_columns(X, {**types, used[0].name: "text"})
    return specs


def _are_phrases(cells: pl.Series) -> bool:
    """Short or often repeated texts look like categories. With no other column, they are better learned as texts."""
    if cells.dtype != pl.String:
        return False
    wordy = cells.str.contains(r"\w\W*\s\S+\s+\W*\w|\p{Han}{4}").sum()
    return cells.name == "text" or (cells.n_unique() > 10 and 2 * wordy > cells.count())
