"""Putting a table's rows on an even grid, and deciding which steps of each series to forecast."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from netlet.columns.cells import parse_cells
from netlet.columns.specs import ColumnSpec, find_column
from netlet.errors import NetletError
from netlet.findings import Finding, counted
from netlet.series.clock import Clock, find_clock
from netlet.series.history import Rows, check_repeats, far_off, number_series
from netlet.series.panel import ratio
from netlet.series.times import Times
from netlet.settings import COUNT
from netlet.terms import option

MOST_HORIZON = 20_000
MOST_CELLS = 50_000_000  # steps of all series, with their gaps and forecasts
FREE_CELLS, MOST_STEPS_A_ROW = 1_000_000, 50  # beyond the first, the second limits how much of a grid may be gaps
LARGEST_VALUE = 1e100
_TIMES_TO_TELL_A_STEP = 8
_YEAR_10000 = 253_402_300_800


@dataclass(frozen=True)
class Grid:
    table: pl.DataFrame
    clock: Clock
    keys: pl.DataFrame  # of each series
    history: Rows  # those with a value, in order
    ahead: list[tuple[pl.DataFrame, Rows]]  # rows that fall on a step to forecast, with the table that has them
    firsts: np.ndarray  # each series' first step
    edges: np.ndarray
    targets: np.ndarray  # (series, horizon) cells to forecast
    times: pl.Series  # of those
    running: np.ndarray  # for each series, whether it has not ended long ago
    findings: list[Finding]

    def cells(self, rows: Rows) -> np.ndarray:
        return self.edges[rows.series] + rows.steps - self.firsts[rows.series]

    @property
    def steps(self) -> np.ndarray:
        return np.arange(self.edges[-1]) + np.repeat(self.firsts - self.edges[:-1], np.diff(self.edges))

    @property
    def values(self) -> np.ndarray:
        """Rows that share a step are averaged."""
        cells, count = self.cells(self.history), self.edges[-1]
        return ratio(np.bincount(cells, self.history.values, count), np.bincount(cells, minlength=count), np.nan)


def place_rows(
    table: pl.DataFrame,
    future: pl.DataFrame | None,
    target: ColumnSpec,
    time: ColumnSpec,
    keys: list[str],
    horizon: int,
    clock: Clock | None,
) -> Grid:
    """`clock` is that of a saved model, if there is one."""
    if not COUNT.holds(horizon):
        raise NetletError(f"{option('horizon')} must be {COUNT.wording}, not {horizon!r}.")
    if horizon > MOST_HORIZON:
        raise NetletError(f"{option('horizon')} is {horizon:,}, and the limit is {MOST_HORIZON:,} steps.")
    later = table.clear() if future is None else future
    later = later.rename({find_column(name, later.columns, option("future")): name for name in [time.name, *keys]})
    times, parsed = Times.read(table[time.name], time), parse_cells(table, [target])
    values = np.where(np.isfinite(parsed.values[target.name]), parsed.values[target.name], np.nan)
    if (np.abs(values) > LARGEST_VALUE).any():
        raise NetletError(f"The values of {target.name!r} must lie within ±{LARGEST_VALUE:g}.")
    series, later_series = number_series(table.select(keys), len(table), later.select(keys), len(later))
    everything, findings = _rows(series, times.moments, values), parsed.findings + parsed.unreadable_finding()

    def leave_out(rows: Rows, wrong: np.ndarray, kind: str, reason: str) -> Rows:
        if wrong.any():
            text = f"Left out {counted(int(wrong.sum()), 'row')} whose {time.name!r} {reason}."
            cell = table[time.name][int(rows.places[wrong.argmax()])]
            findings.append(Finding(kind, [time.name], text, "" if cell is None else f"One is {str(cell)[:60]!r}."))
        return rows[~wrong]

    rows = everything[~np.isnan(values)]
    rows = leave_out(rows, np.isnan(rows.moments), "unreadable", "is blank or cannot be read").in_order()
    if not len(rows):
        raise NetletError(f"No row has both a time in {time.name!r} and a number in {target.name!r}.")
    check_repeats(rows, table, time.name, keys, target.name, times.dated)
    clock = _settled_clock(rows, times, clock)
    steps, counts = clock.steps(rows.moments)
    rows = leave_out(replace(rows, steps=steps), ~counts, "time", f"is off the model's step of {clock.name}")
    if not len(rows):
        raise NetletError(f"No time in {time.name!r} falls on the model's step of {clock.name}.")
    rows = leave_out(rows, far_off(rows.steps), "extreme_time", "lies far from all others, as if mistyped")
    if shared := len(rows.repeats(rows.steps)):
        text = f"{counted(shared, 'row')} fell on the same step as another, as when clocks go back, and were averaged."
        findings.append(Finding("time", [time.name], text))

    present, begins = np.unique(rows.series, return_index=True)
    if not np.isin(np.r_[series[~np.isnan(times.moments)], later_series], present).all():
        findings.append(Finding("series", keys, f"A series with no value of {target.name!r} yet gets no forecast."))
    rows = replace(rows, series=np.searchsorted(present, rows.series))
    blank = _on_clock(everything[np.isnan(values)], clock, present)
    given = _rows(later_series, Times.read(later[time.name], time, times).moments, np.full(len(later), np.nan))
    given = _on_clock(given, clock, present)
    check_repeats(given, later, time.name, keys, target.name, times.dated)

    ends = np.r_[begins[1:], len(rows)] - 1
    firsts, lasts = rows.steps[begins], rows.steps[ends]
    origins, running = _origins(lasts, [blank, given], horizon)
    _check_size(origins - firsts + 1, len(rows), horizon, clock)
    moments = clock.moments((origins[:, None] + np.arange(1, horizon + 1)).ravel()).reshape(-1, horizon)
    if times.dated and moments.max() >= _YEAR_10000:
        raise NetletError(f"{horizon:,} steps of {clock.name} go past the year 9999. Lower {option('horizon')}.")
    written, moments = times.written(moments + _own_offsets(rows, begins, ends, clock)[:, None], clock)
    wanted = np.maximum(clock.steps(moments.ravel())[0].reshape(moments.shape), origins[:, None] + 1)
    edges = np.r_[0, np.cumsum(wanted.max(1) - firsts + 1)]

    def within(rows: Rows) -> Rows:
        return rows[(rows.steps > origins[rows.series]) & (rows.steps <= wanted.max(1)[rows.series])]

    if future is not None and not len(within(given)):
        raise NetletError(
            f"No row of {option('future')} is for a series and a step to forecast. Those start at {written[0]}."
        )
    ahead = [(frame, within(each)) for frame, each in ((table, blank), (later, given)) if len(within(each))]
    names = table[rows.places[begins], keys] if keys else pl.DataFrame()
    findings += _describe(rows, lasts - firsts + 1, running, time.name, keys)
    targets = wanted + (edges[:-1] - firsts)[:, None]
    return Grid(table, clock, names, rows, ahead, firsts, edges, targets, written, running, findings)


def _rows(series: np.ndarray, moments: np.ndarray, values: np.ndarray) -> Rows:
    return Rows(np.arange(len(series)), series, moments, values, np.zeros(len(series), np.int64))


def _on_clock(rows: Rows, clock: Clock, present: np.ndarray) -> Rows:
    """The rows that have a step and one of the `present` series, which are numbered anew."""
    rows = rows[~np.isnan(rows.moments) & np.isin(rows.series, present)]
    steps, counts = clock.steps(rows.moments)
    return replace(rows, steps=steps, series=np.searchsorted(present, rows.series))[counts].in_order()


def _settled_clock(rows: Rows, times: Times, saved: Clock | None) -> Clock:
    name, pairs = times.cells.name, np.count_nonzero(np.diff(rows.series) == 0)
    found = find_clock(rows.moments, rows.series, times.dated)
    if saved:
        differs = found and not np.isclose(found.size, saved.size, rtol=0.01)
        if found and (differs or found.unit != saved.unit) and pairs >= _TIMES_TO_TELL_A_STEP:
            raise NetletError(f"The model learned steps of {saved.name}, but {name!r} has steps of {found.name}.")
        return saved
    if not pairs:
        raise NetletError(f"No series has two times in {name!r}. Check {option('time')} and {option('series')}.")
    if not found:
        raise NetletError(
            f"The times in {name!r} are not evenly spaced, so there is no next step. Add the rows up by hour, day, "
            "week or month first."
        )
    return found


def _origins(lasts: np.ndarray, ahead: list[Rows], horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """The step after which each series is forecast, and whether the series is still running.

    That is the table's last step, unless the series has ended, or its rows ahead are just those after its own end.
    """
    end, reaches = lasts.max(), lasts.copy()
    for rows in ahead:
        np.maximum.at(reaches, rows.series, rows.steps)
    has_own = (reaches == lasts + horizon) & (reaches > end).any()
    running = has_own | (end - lasts <= horizon) | (reaches >= end)
    return np.where(running & ~has_own, end, lasts), running


def _own_offsets(rows: Rows, begins: np.ndarray, ends: np.ndarray, clock: Clock) -> np.ndarray:
    """How far each series lies off the clock, as one that is counted on Fridays does among Mondays."""
    last, before = (rows.moments[at] - clock.moments(rows.steps[at]) for at in (ends, np.maximum(ends - 1, begins)))
    return np.where((last == before) & (np.abs(last) < clock.seconds / 2), last, 0)


def _check_size(lengths: np.ndarray, rows: int, horizon: int, clock: Clock) -> None:
    cells = lengths.sum(dtype=float)
    if cells > max(FREE_CELLS, MOST_STEPS_A_ROW * rows):
        raise NetletError(
            f"At steps of {clock.name}, the {rows:,} rows are spread over {cells:,.0f} steps, nearly all of them gaps. "
            "Look for mistyped times, or add the rows up by a longer step."
        )
    if (cells := cells + len(lengths) * horizon) > MOST_CELLS:
        raise NetletError(f"The series and their forecasts have {cells:,.0f} steps, and the limit is {MOST_CELLS:,}.")


def _describe(rows: Rows, lengths: np.ndarray, running: np.ndarray, time: str, keys: list[str]) -> list[Finding]:
    findings = []
    if gaps := int(lengths.sum()) - len(rows) + len(rows.repeats(rows.steps)):
        text = (
            f"The history has no value at {gaps:,} of its {lengths.sum():,} steps. They count as unknown; if they mean "
            "zero, add rows that say so."
        )
        findings.append(Finding("gaps", [time], text))
    if ended := int((~running).sum()):
        text = (
            f"{ended:,} of the {len(running):,} series ended more than a horizon before the others. Their forecasts "
            "are for the steps after their own ends."
        )
        findings.append(Finding("ended", keys, text))
    return findings
