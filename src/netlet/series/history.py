"""A table's rows as series: whose each is, when, and what is wrong with their times."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import polars as pl

from netlet.columns.categories import UNSEEN, Categories, Vocabulary
from netlet.columns.specs import holds_single_values
from netlet.encoders.dates import DAY, PARTS
from netlet.errors import NetletError
from netlet.findings import counted, quoted
from netlet.series.clock import HOUR
from netlet.terms import option

FAR_GAP = 50  # steps for each time beyond it
_MOST_KEYS_TRIED = 12


@dataclass(frozen=True)
class Rows:
    places: np.ndarray  # in their table
    series: np.ndarray
    moments: np.ndarray
    values: np.ndarray
    steps: np.ndarray  # on the clock, once that is known

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(self, **{name: values[chosen] for name, values in vars(self).items()})

    def __len__(self) -> int:
        return len(self.places)

    def in_order(self) -> Self:
        return self[np.lexsort((self.values, self.moments, self.series))]

    def repeats(self, times: np.ndarray) -> np.ndarray:
        """Of rows in order, those with the same series and time as the row before."""
        return np.flatnonzero((np.diff(self.series) == 0) & (np.diff(times) == 0)) + 1


def number_series(keys: pl.DataFrame, rows: int, later: pl.DataFrame, later_rows: int) -> list[np.ndarray]:
    """Each row's series in the order of the keys, for a table and for a later one, where a new series gets -1."""
    numbers, unseen = np.zeros(rows + later_rows, np.int64), np.zeros(later_rows, bool)
    for cells, more in zip(keys, later, strict=True):
        if not holds_single_values(cells):
            raise NetletError(f"Column {cells.name!r} should name a series, but holds {cells.dtype}.")
        found = Categories.of(cells)
        added = Vocabulary(found.levels).lookup(Categories.of(more))
        padded = [level.zfill(20) if level.isdecimal() else level for level in found.levels]
        ranks = np.r_[np.argsort(np.argsort(np.array(padded, object))) + 1, 0, 0]  # for UNSEEN and MISSING too
        numbers = np.unique(numbers * len(ranks) + ranks[np.r_[found.codes, added]], return_inverse=True)[1]
        unseen |= added == UNSEEN
    return [numbers[:rows], np.where(unseen, -1, numbers[rows:])]


def check_repeats(rows: Rows, table: pl.DataFrame, time: str, keys: list[str], target: str, dated: bool) -> None:
    """Refuse a time that occurs twice in a series, unless it is the hour that the clocks repeat."""
    repeats = rows.repeats(rows.moments)
    if not len(repeats) or (dated and _are_clock_changes(rows, repeats)):
        return
    example = str(table[time][int(rows.places[repeats[0]])])[:60]
    others = [each.name for each in table if each.name not in (time, target, *keys) and holds_single_values(each)]
    some = table[np.sort(rows.places)[:200_000]]
    others = sorted(
        (name for name in others if some[name].n_unique() <= len(some) / 2), key=lambda x: some[x].n_unique()
    )
    tried = ([*keys, *names] for count in (1, 2) for names in combinations(others[:_MOST_KEYS_TRIED], count))
    enough = next((names for names in tried if some.n_unique([time, *names]) == len(some)), None)
    advice = (
        f"add {option('series', enough)}"
        if enough
        else f"name the columns that tell them apart with {option('series')}"
    )
    raise NetletError(
        f"Times repeat in {time!r}{f' for the same {quoted(keys)}' if keys else ''}: {counted(len(repeats), 'row')}, "
        f"such as {example!r}. If the table holds several series, {advice}. Otherwise add up or remove such rows."
    )


def _are_clock_changes(rows: Rows, repeats: np.ndarray) -> bool:
    """Clocks go back by an hour at night, once a year, and in the spring or autumn months."""
    seconds = rows.moments[repeats].astype(np.int64)
    days, hours = np.unique(seconds // DAY), np.unique(seconds // HOUR)
    gaps = rows.moments[np.minimum(repeats + 1, len(rows) - 1)] - rows.moments[repeats]
    return bool(
        np.isin(PARTS["hour"](seconds), (23, 0, 1, 2, 3)).all()
        and np.isin(PARTS["month"](seconds) + 1, (2, 3, 4, 9, 10, 11)).all()
        and len(hours) <= 3 * len(days)  # series may lie in neighbouring zones
        and (np.diff(days) > 1).all()
        and (np.diff(repeats) > 1).all()
        and 0 < np.median(gaps) <= HOUR
    )


def far_off(steps: np.ndarray) -> np.ndarray:
    """Which rows are the few that a long gap parts from all others, as a mistyped year does."""
    distinct = np.unique(steps)
    gaps, before = np.diff(distinct), np.arange(1, len(distinct))
    if len(gaps) < 4:
        return np.zeros(len(steps), bool)
    beyond = np.minimum(before, len(distinct) - before)
    usual = np.quantile(gaps, 0.9, method="lower")
    parts = (beyond <= max(2, len(distinct) // 100)) & (gaps > usual * np.minimum(FAR_GAP * beyond, 2 * len(distinct)))
    early, late = np.flatnonzero(parts & (before == beyond)), np.flatnonzero(parts & (before > beyond))
    first, last = distinct[early[-1] + 1 if len(early) else 0], distinct[late[0] if len(late) else -1]
    return (steps < first) | (steps > last)
