"""Test rows that the model has already seen in training."""

from typing import Any

import numpy as np
import polars as pl

from netlet.columns.categories import Categories
from netlet.columns.cells import parse_cells
from netlet.columns.specs import ColumnSpec
from netlet.data.pictures import Pictures
from netlet.data.stored import Table
from netlet.encoders.preprocessor import Preprocessor
from netlet.findings import Finding, counted
from netlet.model.model import Model
from netlet.pipeline.copies.finding import equal_rows, find_copies
from netlet.pipeline.copies.sets import set_sizes
from netlet.pipeline.dataset import Dataset
from netlet.pipeline.rows import Roles, Rows
from netlet.sampling import subsample

MOST_TRAINING_ROWS, MOST_TEST_ROWS = 1_000_000, 100_000
MOST_BY_CHANCE = 0.5  # the share of training rows with a copy
LEAST_SHARE = 0.01  # of the test rows; fewer cannot move a score by much


def find_overlap(model: Model, training: tuple[Any, Any], test: tuple[Any, Any], roles: Roles) -> list[Finding]:
    """`training` and `test` are each an X, matched to the model, and its y."""
    old, old_target = _labelled(model, *training, MOST_TRAINING_ROWS)
    new, new_target = _labelled(model, *test, MOST_TEST_ROWS)
    specs = [ColumnSpec(spec.name, spec.kind) for spec in model.preprocessor.specs if spec.kind != "ignored"]
    X = pl.concat([old, new]) if specs else Pictures([*old.arrays, *new.arrays])
    features, batch, _ = Preprocessor.fit(X, specs, model.preprocessor.named)
    # The search only asks whether there are groups or times.
    places = np.arange(len(X))
    groups, time = (None if role is None else places for role in (roles.groups, roles.time))
    rows = Rows(places, np.concatenate([old_target, new_target]), None, groups, time)
    data = Dataset(X, rows, model.task, features, batch, [])

    copies = find_copies(data)
    originals = equal_rows(data) if copies.originals is None else copies.originals
    # New rows repeat training rows as often as those repeat each other, unless the data was copied wholesale.
    by_chance = float(np.mean(set_sizes(originals[: len(old)]) > 1))
    if copies.together and by_chance > MOST_BY_CHANCE:
        by_chance = 0.0
    seen = int(np.sum(originals[len(old) :] < len(old)))
    noise = np.sqrt(by_chance * (1 - by_chance) * (1 / len(new) + 2 / len(old)))
    if seen / len(new) < by_chance + 3 * noise + LEAST_SHARE:
        return []
    message = (
        f"Copies or near copies of training rows make up {seen:,} of the {counted(len(new), 'row')} checked "
        f"({seen / len(new):.0%}). The model has seen those, so the test score may flatter it."
    )
    return [Finding("test_overlap", [], message)]


def _labelled(model: Model, X: Any, y: Any, most: int) -> tuple[Any, np.ndarray]:
    """The columns that the model uses and the target, of at most `most` rows that have one."""
    is_table = isinstance(X, Table)
    target, filled = model.task.encode(y, X if is_table else None)
    rows = subsample(np.flatnonzero(filled), most)
    if not is_table:
        return X[rows], target[rows]
    values, kinds = parse_cells(X[rows], model.preprocessor.specs).values, model.preprocessor.columns
    return pl.DataFrame({name: _plain(each, kinds[name]) for name, each in values.items()}), target[rows]


def _plain(values: Any, kind: str) -> pl.Series:
    """A column's parsed values as cells again, which are the same however each file spelled them."""
    if isinstance(values, Categories):
        return pl.Series([None, *values.levels], dtype=pl.String).gather(values.codes + 1)
    return pl.Series((values * 1000).astype("datetime64[ms]") if kind == "date" else values)
