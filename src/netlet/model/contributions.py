"""What each column adds to each prediction, in the form that SHAP's plots take."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.cells import parse_cells
from netlet.columns.specs import match_column
from netlet.data.stored import Table
from netlet.findings import Finding
from netlet.model.member import RunOptions
from netlet.model.model import Model
from netlet.model.shapley import ShapleyValues


@dataclass(frozen=True)
class Contributions:
    """`values.sum(1) + base_values` are the predictions. The fields are arguments of `shap.Explanation`."""

    values: np.ndarray  # (rows, columns, outputs), or (rows, columns) where predictions are (rows,) numbers
    base_values: np.ndarray  # (rows, outputs) or (rows,), the same in each row
    data: np.ndarray  # (rows, columns) of cells: floats if all columns hold numbers, and otherwise objects
    feature_names: list[str]  # the columns of training, in their order; one that is ignored contributes 0
    output_names: list[str] | None


def contributions(model: Model, X: Table, options: RunOptions) -> tuple[Contributions, list[Finding]]:
    """`X` has been matched to the model. The findings are those of predicting."""
    shapley, features = ShapleyValues(model, options), model.preprocessor
    batch, findings = model.encode(X, options)
    used, base, _ = shapley.of(batch)
    places = {name: place for place, name in enumerate(features.columns)}
    values = np.zeros((len(used), len(places), len(base)))
    values[:, [places[name] for name in shapley.columns]] = used
    bases, names = np.tile(base, (len(used), 1)), list(map(str, model.task.labels))
    if getattr(model.task, "flat", False):
        return Contributions(values[..., 0], bases[:, 0], _cells(model, X), list(places), None), findings
    return Contributions(values, bases, _cells(model, X), list(places), names), findings


def _cells(model: Model, X: Table) -> np.ndarray:
    kinds = model.preprocessor.columns
    numbers = parse_cells(X, [spec for spec in model.preprocessor.specs if spec.kind == "number"]).values
    cells: Any = np.full(
        (len(X), len(kinds)), np.nan, float if set(kinds.values()) <= {"number", "ignored"} else object
    )
    for place, (name, kind) in enumerate(kinds.items()):
        if name in numbers:
            cells[:, place] = numbers[name]
        elif kind not in ("ignored", "vector") and (
            found := match_column(name, X.columns if isinstance(X, Table) else [])
        ):
            cells[:, place] = X[found].cast(pl.String).to_list()
    return cells
