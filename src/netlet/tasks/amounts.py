"""Reading targets that are numbers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from netlet.columns.cells import parse_cells
from netlet.columns.specs import ColumnSpec, Types, given_type, read_column
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import Finding
from netlet.terms import term


def amounts_spec(cells: pl.Series, beside: Table | None, types: Types) -> ColumnSpec:
    spec = read_column(cells, given_type(cells.name, types) or "number", beside=beside)
    if spec.kind != "number":
        raise NetletError(f"{cells.name!r} cannot be predicted as a number: it needs one a row, and the type number.")
    return spec


def read_amounts(columns: list[pl.Series], specs: Sequence[ColumnSpec]) -> tuple[np.ndarray, np.ndarray]:
    """(rows, targets) values, and which rows have them all."""
    parsed = parse_cells(pl.DataFrame(columns), specs)
    for name, count in parsed.unreadable.items():
        if count > parsed.rows / 10:
            raise NetletError(
                f"{name!r} cannot be predicted as a number: {count:,} of its cells are not numbers, such as "
                f"{parsed.bad_cells[name]!r}. If they are labels, "
                f"use {term('netlet.Classifier', '--task classification')}."
            )
    values = np.column_stack(list(parsed.values.values()))
    if (np.abs(values) > 1e100).any():
        raise NetletError("The target holds numbers beyond 1e100. Predict their logarithm instead.")
    return values, ~np.isnan(values).any(1)


def amounts_findings(columns: list[pl.Series], specs: Sequence[ColumnSpec]) -> list[Finding]:
    parsed = parse_cells(pl.DataFrame(columns), specs)
    return parsed.findings + parsed.unreadable_finding()
