"""The first step of a fit: the user's X and y, read, encoded, and cut down to the rows that count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.frames import as_data
from netlet.columns.remarks import assumptions, unused_amounts
from netlet.columns.specs import ColumnSpec, Types, find_column, read_columns
from netlet.data.stored import Table
from netlet.encoders.base import Batch
from netlet.encoders.preprocessor import Preprocessor
from netlet.errors import NetletError
from netlet.evaluation.checks import blank_targets
from netlet.findings import Finding, capped
from netlet.pipeline.rows import Roles, Rows, read_rows
from netlet.settings import Settings
from netlet.tasks.base import Task
from netlet.terms import option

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
        task.check(rows.target)
        dropped = [*settings.drop, *(name for name in (roles.sample_weight, roles.groups) if isinstance(name, str))]
        X = X if len(rows) == len(X) else X[rows.places]
        features, batch, findings = _encoded(X, named, _input_types(settings, task, X), dropped)
        findings += task.reading_findings(y, training=True)
        return cls(X, rows, task, features, batch, findings + blank_targets(int(np.sum(~filled)), task.names))

    def without(self, columns: Sequence[str], settings: Settings) -> "Dataset":
        unused = [name for name in self.features.columns if name in columns or name not in self.features.used_columns]
        features, batch, _ = _encoded(self.X, self.features.named, _input_types(settings, self.task, self.X), unused)
        return replace(self, features=features, batch=batch)


def _input_types(settings: Settings, task: Task, X: Any) -> Types:
    """Without those that only name a target."""
    columns = X.columns if isinstance(X, Table) else []
    return {name: kind for name, kind in settings.types.items() if name in columns or name not in task.names}


def _encoded(X: Any, named: bool, types: Types, dropped: list[str]) -> tuple[Preprocessor, Batch, list[Finding]]:
    specs = _specs(X, types, dropped) if isinstance(X, Table) else []
    findings = assumptions(specs)
    for spec in specs:
        if spec.reason in WHY_IGNORED:
            kind, cause = WHY_IGNORED[spec.reason]
            findings.append(Finding(kind, [spec.name], f"{spec.name!r} {cause}, so it is ignored."))
    findings += capped(unused_amounts(spec, X[spec.name]) for spec in specs if spec.reason == "unreadable")
    if specs and all(spec.kind == "ignored" for spec in specs):
        causes = " ".join(finding.message for finding in findings[:5])
        raise NetletError(f"No column is left to learn from. {causes}".strip())
    features, batch, noticed = Preprocessor.fit(X, specs, named)
    return features, batch, findings + noticed


def _specs(X: Table, given: Types, dropped: list[str]) -> list[ColumnSpec]:
    types = {**given, **{find_column(name, X.columns, option("drop")): "ignored" for name in dropped}}
    specs = read_columns(X, types)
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
