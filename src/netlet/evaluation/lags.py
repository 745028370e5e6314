"""Telling a column that knows the past, or merely follows a trend, from one that knows the target ahead of time.

Over time, anything that drifts seems to explain anything else that does. So the check is on changes from one row of a
series to the next: do the target's present and later changes explain the column's, beyond what its earlier ones do?
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netlet.columns.roles import name_words
from netlet.evaluation.series import FEW_TIES
from netlet.tasks.base import ranks

LAG_NAMES = re.compile(r"\b(?:lag(?:ged)?|last|prev(?:ious)?|prior|past|yesterday|ago)\d*\b|去年|上[年月周期]|昨")
RECENT, LONGEST_LAG = 12, 400  # rows of a series
FEWEST_CHANGES = 8
EXACT = 1e-4  # of a variance, which rounding may leave unexplained


class Knows(Enum):
    PAST = auto()  # it can be worked out from earlier targets and the time
    TREND = auto()  # it drifts as the target does, and no more
    AHEAD = auto()


@dataclass(frozen=True)
class History:
    """A stretch of time, sorted by series and then by time."""

    series: np.ndarray  # numbered from 0
    time: np.ndarray
    target: np.ndarray  # (rows, outputs)
    numbers: Mapping[str, np.ndarray]
    codes: Mapping[str, np.ndarray]

    def leaking(self, columns: list[str]) -> list[str]:
        """Of columns that give the target away together, those that will not be known in time."""
        knows = {name: self._knows(name) for name in columns}
        if len(columns) == 1:
            return columns if Knows.AHEAD in knows.values() else []
        lags = [name for name in columns if knows[name] is Knows.PAST]
        others = [name for name in columns if name not in lags]
        return others if not lags or self._completed(lags, columns) else []

    def _completed(self, lags: list[str], columns: list[str]) -> bool:
        """Whether the other columns supply nearly all that the lags leave open: a change does, and a cause does not."""
        if not self.numbers.keys() >= set(columns):
            return True
        for scaled in (np.asarray, _logarithm):
            some, every = ([scaled(self.numbers[name]) for name in names] for names in (lags, columns))
            if any(_unexplained(scaled(values), some, every).further < 0.025 for values in self.target.T):
                return True
        return False

    def _knows(self, name: str) -> Knows:
        # A name counts only where the rows do not show the past that it speaks of.
        named = bool(LAG_NAMES.search(name_words(name))) and not (self._persists and self._ordered)
        if not (named or self._persists):
            return Knows.AHEAD
        verdicts = {self._verdict(view, each, named) for each in self.target.T for view in self._views(name, each)}
        if Knows.AHEAD in verdicts:
            return Knows.AHEAD
        return Knows.PAST if named or Knows.PAST in verdicts else Knows.TREND

    def _views(self, name: str, target: np.ndarray) -> list[np.ndarray]:
        if name in self.codes:
            _, levels = np.unique(self.codes[name], return_inverse=True)
            return [(np.bincount(levels, target) / np.bincount(levels))[levels]]
        blank = np.isnan(self.numbers[name])
        return [self.numbers[name], blank.astype(float)] if blank.any() else [self.numbers[name]]

    def _verdict(self, values: np.ndarray, target: np.ndarray, named: bool) -> Knows:
        steps, changes = self._change(target), self._change(values)
        # So that a panel's largest series do not decide alone. Short ones cannot tell a column's own scale.
        scale = self._scale(changes if self._reach >= RECENT else steps)
        steps, changes = steps / self._scale(steps), changes / scale
        lags, leads = self._shifts(changes, steps)
        past = [self._change(self.time) / scale, 1 / scale, *(self._shifted(steps, lag) for lag in lags)]
        left = _unexplained(changes, past, [*past, *(self._shifted(steps, lead) for lead in leads)])
        if left.freedom < FEWEST_CHANGES:
            return Knows.TREND if named else Knows.AHEAD
        beyond_chance = np.exp(-max(0.15, 4 / left.freedom**0.5))
        if left.first > EXACT**2 and left.further < (EXACT if named else beyond_chance):
            return Knows.AHEAD
        return Knows.PAST if left.first < 0.1 else Knows.TREND

    def _shifts(self, changes: np.ndarray, steps: np.ndarray) -> tuple[set[int], set[int]]:
        """The recent past and the present, and a farther shift each way if the column resembles the target there."""
        likeness, reach = np.abs(self._correlations(changes, steps)), self._reach
        later, earlier = likeness[reach - min(RECENT, reach // 2) : reach + 1][::-1], likeness[reach + 1 :]
        lags, leads = set(range(1, min(RECENT, reach // 3 + 1) + 1)), {0}
        if later.max() > max(earlier.max(), 0.5):
            leads.add(-int(later.argmax()))
        if earlier.max() > max(0.7 * later.max(), 0.3):
            lags.add(1 + int(earlier.argmax()))
        return lags, leads

    @cached_property
    def _ordered(self) -> bool:
        """Whether the rows of a series have times of their own."""
        return bool(np.mean(self._change(self.time) == 0) < FEW_TIES)

    @cached_property
    def _persists(self) -> bool:
        """Whether earlier targets tell much of a later one. If not, no lag can explain it."""
        ranked = map(ranks, self.target.T)
        return any(self._correlations(each, each)[self._reach + 1 :].max() > 0.6 for each in ranked)

    @cached_property
    def _reach(self) -> int:
        """The longest shift that leaves enough rows of a series to compare."""
        return int(np.clip(np.median(np.bincount(self.series)[self.series]) // 2 - 1, 1, LONGEST_LAG))

    def _correlations(self, values: np.ndarray, other: np.ndarray) -> np.ndarray:
        """With `other` as it was from `-_reach` to `_reach` rows earlier in the series, by Fourier transform."""
        gap = min(self._reach, 10 * len(values) // (self.series[-1] + 1))  # keeps the series apart
        places = np.arange(len(values)) + self.series * gap
        size = 1 << int(places[-1] + 2 * self._reach).bit_length()

        def sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            left, right = (np.fft.rfft(np.bincount(places, each, size)) for each in (first, second))
            return np.fft.irfft(left * right.conj())[np.arange(-self._reach, self._reach + 1)]

        has_values, has_other = ~np.isnan(values), ~np.isnan(other)
        values = np.nan_to_num(values - np.nansum(values) / max(has_values.sum(), 1))
        other = np.nan_to_num(other - np.nansum(other) / max(has_other.sum(), 1))
        lengths = np.abs(sums(values**2, has_other) * sums(has_values, other**2))
        return sums(values, other) / np.sqrt(lengths + lengths.max() * 1e-6 + 1e-300)

    def _scale(self, changes: np.ndarray) -> np.ndarray:
        """For each row, the usual size of a change in its series."""
        sizes = np.bincount(self.series, np.nan_to_num(np.abs(changes))) / np.bincount(self.series)
        return sizes[self.series] + (np.median(sizes) / 100 or sizes.mean() / 100 or 1)

    def _shifted(self, values: np.ndarray, lag: int) -> np.ndarray:
        source = np.arange(len(values)) - lag
        inside = np.clip(source, 0, len(values) - 1)
        return np.where((source == inside) & (self.series[inside] == self.series), values[inside], np.nan)

    def _change(self, values: np.ndarray) -> np.ndarray:
        return values - self._shifted(values, 1)


class _Unexplained(NamedTuple):
    first: float  # the share of the variance that some terms leave
    further: float  # the share of that which all terms leave
    freedom: int  # the rows that have no blank, less the terms


def _unexplained(values: np.ndarray, some: list[np.ndarray], every: list[np.ndarray]) -> _Unexplained:
    whole = ~np.isnan([values, *every]).any(0)
    values, rows = values[whole], int(whole.sum())
    if rows < len(every) + 3:
        return _Unexplained(1.0, 1.0, 0)
    variances, rounding = [], 1e-12 * np.square(values).mean() + 1e-300
    for terms in ([], some, every):
        table = np.column_stack([np.ones(rows), *(term[whole] - term[whole].mean() for term in terms)])
        table /= np.linalg.norm(table, axis=0) + 1e-300
        errors = values - table @ np.linalg.lstsq(table, values)[0]
        variances.append(errors @ errors / (rows - table.shape[1]) + rounding)
    return _Unexplained(variances[1] / variances[0], variances[2] / variances[1], rows - len(every))


def _logarithm(values: np.ndarray) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan))
