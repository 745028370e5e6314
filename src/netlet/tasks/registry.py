"""The tasks by name, and which of them a target asks for."""

from typing import Any

import numpy as np

from netlet.columns.cells import parse_column
from netlet.columns.specs import Types, given_type, read_column
from netlet.data.stored import Table
from netlet.tasks.base import Task
from netlet.tasks.classification import Classification
from netlet.tasks.regression import Regression
from netlet.tasks.tagging import Tagging
from netlet.tasks.targets import target_columns

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, Tagging)}


def choose_task(y: Any, beside: Table | None = None, types: Types | None = None) -> tuple[type[Task], str]:
    """The task that a target column suggests, and why. The table `beside` it settles how numbers are spelled."""
    columns = target_columns(y)
    if len(columns) > 1:
        return Regression, "there are several targets"
    cells, name = columns[0], repr(columns[0].name)
    if kind := given_type(cells.name, types or {}):
        return Classification if kind == "category" else Regression, f"{name} has the type {kind}"
    if form := Tagging.recognise(cells):
        return Tagging, f"{name} holds {form}"
    spec = read_column(cells, identifiers=False, beside=beside)
    if spec.kind != "number":
        return Classification, f"{name} holds labels"
    values = parse_column(cells, spec)
    values = values[~np.isnan(values)]
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= 2:
        return Classification, f"{name} has only two values"
    if (levels != levels.round()).any():
        return Regression, f"{name} holds numbers with fractions"
    span = f"{name} holds {len(levels):,} different whole numbers from {levels[0]:,.0f} to {levels[-1]:,.0f}"
    # Class numbers run on from 0 or 1 and each is well used; counts and prices thin out toward one end.
    numbered = levels[0] in (0, 1) and levels[-1] - levels[0] + 1 == len(levels) and counts.min() >= counts.max() / 4
    if len(values) >= 3 * len(levels) and (
        len(levels) <= 10 or (numbered and len(levels) <= 100 and counts.min() >= 20)
    ):
        return Classification, f"{span}, which look like classes"
    return Regression, f"{span}, which look like amounts"
