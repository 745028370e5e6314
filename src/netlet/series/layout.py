"""How a model reads a table of series, and the reading itself: from rows to a panel and the steps to forecast."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from netlet.batches import CODES, NUMBERS, Batch
from netlet.columns.cells import parse_cells
from netlet.columns.remarks import assumptions
from netlet.columns.specs import ColumnSpec, find_column, given_type, match_column, read_column, read_columns
from netlet.encoders.preprocessor import Preprocessor
from netlet.errors import NetletError
from netlet.findings import Finding, counted, quoted
from netlet.series.clock import Clock
from netlet.series.grid import Grid, place_rows
from netlet.series.history import Rows
from netlet.series.panel import Panel
from netlet.series.times import time_spec
from netlet.settings import Settings
from netlet.terms import option

MOST_COLUMNS = 100  # besides the target, the time and the keys


@dataclass(frozen=True)
class Reading:
    """A table as a panel, and what is to be forecast."""

    panel: Panel
    keys: pl.DataFrame  # a row for each series; without key columns it is empty
    targets: np.ndarray  # (series, horizon) cells
    times: pl.Series  # of the targets, in the time column's form
    findings: list[Finding]


@dataclass(frozen=True)
class Layout:
    target: ColumnSpec
    time: ColumnSpec
    keys: list[str]
    clock: Clock
    known: Preprocessor  # of the columns that are known in advance
    past: Preprocessor  # of those whose past alone is used, and the ignored ones

    @property
    def uses(self) -> dict[str, str]:
        """What each other column is for: "known", "past" or "ignored"."""
        past = {name: "ignored" if kind == "ignored" else "past" for name, kind in self.past.columns.items()}
        return dict.fromkeys(self.known.columns, "known") | past

    @classmethod
    def fit(
        cls,
        table: pl.DataFrame,
        future: pl.DataFrame | None,
        target: str,
        time: str,
        series: Sequence[str],
        horizon: int,
        settings: Settings,
    ) -> tuple[Self, Reading]:
        target = find_column(target, table.columns, option("target"))
        time = find_column(time, table.columns, option("time"))
        keys = list(dict.fromkeys(find_column(name, table.columns, option("series")) for name in series))
        if len({target, time, *keys}) < 2 + len(keys):
            raise NetletError(
                f"{option('target')}, {option('time')} and {option('series')} must name different columns."
            )
        types = {find_column(name, table.columns, option("types")): kind for name, kind in settings.types.items()}
        types |= {find_column(name, table.columns, option("drop")): "ignored" for name in settings.drop}
        specs = _target_spec(table, target, types), time_spec(table[time], given_type(time, types), table)
        grid = place_rows(table, future, *specs, keys, horizon, None)
        history = (
            table.drop(target, time, *keys)[grid.history.places] if table.width > 2 + len(keys) else pl.DataFrame()
        )
        others = _other_specs(history, types)
        given = {spec.name: _given_share(grid, spec) for spec in others if spec.kind != "ignored"}
        known = [spec for spec in others if given.get(spec.name, 0) >= 0.5]
        past = [spec for spec in others if spec not in known]
        (ahead, _, noticed), (behind, _, more) = (Preprocessor.fit(history, each, True) for each in (known, past))
        findings = [*assumptions([*specs, *others]), *noticed, *more]
        if few := [name for name, share in given.items() if 0 < share < 0.5]:
            text = f"Only the past of {quoted(few)} is used, since under half of the steps to forecast have a value."
            findings.append(Finding("future", few, text))
        layout = cls(*specs, keys, grid.clock, ahead, behind)
        reading = layout._read(grid, is_training=True)
        return layout, replace(
            reading, findings=list({each.text: each for each in reading.findings + findings}.values())
        )

    def read(self, table: pl.DataFrame, future: pl.DataFrame | None, horizon: int) -> Reading:
        """Newer history, or other series."""
        needed = [self.target.name, self.time.name, *self.keys]
        table = table.rename({find_column(name, table.columns, "The model's columns"): name for name in needed})
        grid = place_rows(table, future, self.target, self.time, self.keys, horizon, self.clock)
        if absent := [spec.name for spec in self.known.specs if not _given_share(grid, spec)]:
            raise NetletError(
                f"The model needs {quoted(absent)} for the steps to forecast. Give them with {option('future')}, or "
                f"in last rows whose {self.target.name!r} is blank."
            )
        return self._read(grid, is_training=False)

    def _read(self, grid: Grid, is_training: bool) -> Reading:
        history, findings = grid.table[grid.history.places], list(grid.findings)
        batches = []
        for features in (self.known, self.past):
            batch, noticed = features.transform(history)
            batches.append(_blank_batch(batch, grid.edges[-1]))
            _enter(batches[-1], grid.cells(grid.history), batch)
            findings += [] if is_training else noticed
        for frame, rows in grid.ahead if self.known.specs else ():
            batch, noticed = self.known.transform(_with_columns(frame, rows, self.known))
            _enter(batches[0], grid.cells(rows), batch)
            findings += [each for each in noticed if each.kind != "new_blank"]
        if partial := [spec.name for spec in self.known.specs if _given_share(grid, spec) < 1]:
            text = f"Some steps to forecast have no value for {quoted(partial)}, and get a typical one."
            findings.append(Finding("future", partial, text))
        panel = Panel(grid.clock, grid.edges, grid.steps, grid.values, *batches)
        return Reading(panel, grid.keys, grid.targets, grid.times, findings)

    def state(self) -> dict[str, Any]:
        plain = {name: asdict(getattr(self, name)) for name in ("target", "time", "clock")}
        return plain | {"keys": self.keys, "known": self.known.state(), "past": self.past.state()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        target, time = ColumnSpec(**state["target"]), ColumnSpec(**state["time"])
        known, past = Preprocessor.restore(state["known"]), Preprocessor.restore(state["past"])
        return cls(target, time, state["keys"], Clock(**state["clock"]), known, past)


def _target_spec(table: pl.DataFrame, name: str, types: Mapping[str, str]) -> ColumnSpec:
    cells, kind = table[name], types.get(name, "number")
    if kind.startswith("number") and not (cells.dtype.is_temporal() and cells.dtype != pl.Duration):
        spec = read_column(cells, kind, beside=table)
        if spec.kind == "number" and parse_cells(cells.to_frame(), [spec]).unreadable.get(name, 0) <= cells.count() / 2:
            return spec
    raise NetletError(f"The target {name!r} must hold numbers, since only numbers can be forecast.")


def _other_specs(history: pl.DataFrame, types: Mapping[str, str]) -> list[ColumnSpec]:
    if not history.width:
        return []
    # Beside a column that is sure to be read, counters and identifiers get no second look.
    sure = pl.Series("\0", np.arange(len(history)) % 2 == 0)
    specs = read_columns(history.with_columns(sure), {name: types[name] for name in history.columns if name in types})
    specs = [
        spec if spec.kind in ("number", "category", "ignored") else ColumnSpec(spec.name, "ignored", "unsupported")
        for spec in specs[:-1]
    ]
    if (count := sum(spec.kind != "ignored" for spec in specs)) > MOST_COLUMNS:
        raise NetletError(
            f"There are {counted(count, 'other column')}, and a forecast takes at most {MOST_COLUMNS}. Leave some "
            f"out with {option('drop')}. If each is a series, stack them, and use {option('series')}."
        )
    return specs


def _given_share(grid: Grid, spec: ColumnSpec) -> float:
    """Of the steps to forecast for series that are still running, the share for which a column has a value."""
    given = np.zeros(grid.edges[-1], bool)
    for frame, rows in grid.ahead:
        if name := match_column(spec.name, frame.columns):
            values = parse_cells(frame[rows.places, [name]], [spec]).values[spec.name]
            given[grid.cells(rows)] |= ~np.isnan(values) if spec.kind == "number" else values.codes >= 0
    return float(given[grid.targets[grid.running]].mean())


def _with_columns(frame: pl.DataFrame, rows: Rows, features: Preprocessor) -> pl.DataFrame:
    absent = [name for name in features.columns if not match_column(name, frame.columns)]
    return frame[rows.places].with_columns(pl.lit(None, pl.String).alias(name) for name in absent)


def _blank_batch(like: Batch, cells: int) -> Batch:
    numbers = np.full((cells, like[NUMBERS].shape[1]), np.nan, np.float32)
    return {NUMBERS: numbers, CODES: np.zeros((cells, like[CODES].shape[1]), np.int32)}


def _enter(whole: Batch, cells: np.ndarray, part: Batch) -> None:
    whole[NUMBERS][cells] = np.where(np.isnan(part[NUMBERS]), whole[NUMBERS][cells], part[NUMBERS])
    whole[CODES][cells] = part[CODES]
