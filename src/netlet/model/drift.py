"""Noticing that new rows are unlike the training rows.

Each input is summarised by the shares of its rows in a few bins. The bins' edges lie on a coarse grid, so that no cell
can be read back from them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from netlet.batches import CODES, NUMBERS, Batch
from netlet.encoders.preprocessor import Preprocessor
from netlet.findings import Finding, counted
from netlet.sampling import subsample
from netlet.tasks.base import ranks

BINS = 8
FENCE = 3  # times the range of nearly all values, beyond which a value is far out
GRID = 16  # edges in the unit of a number, which is about its interquartile range
FEWEST_IN_LEVEL = 10  # rows; rarer levels share a bin with unknown ones, since new rows have fewer of them by chance
FEWEST_ROWS, MOST_ROWS = 20, 2_000  # fewer show no distribution, and more show no more
LEAST_IMPORTANCE = 0.01
LEAST_CHANGE = 0.25  # the share of the rows that must have moved to other bins, beyond chance
MOST_DESCRIBED = 4
MOST_ALIKE = 20  # rows; beyond this, even a change of units would go unnoticed


@dataclass(frozen=True)
class Summary:
    """The bins of a number are: far below, those between `edges`, far above, and blank.

    Those of a category are: rare or unknown, the `levels`, any other, and blank.
    """

    column: str
    importance: float
    edges: list[float]
    levels: list[int]  # codes
    common: list[int]
    shares: list[float]
    alike: float = 1.0  # how many rows tell no more than one, since those of a group are alike (the design effect)


@dataclass(frozen=True)
class DriftMonitor:
    features: Preprocessor
    summaries: Sequence[Summary]  # the most important first
    rows: int  # that they were made from

    @classmethod
    def fit(
        cls, features: Preprocessor, batch: Batch, importances: Mapping[str, float], groups: np.ndarray | None = None
    ) -> "DriftMonitor":
        """A column whose importance is not known is the only one."""
        rows, summaries = subsample(np.arange(len(batch[NUMBERS])), 10 * MOST_ROWS), []
        for column in importances or features.places:
            values = _signal(features, batch, column, rows)
            edges, levels, common = list[float](), list[int](), list[int]()
            if values.dtype.kind == "f":
                edges = _edges(values[~np.isnan(values)])
            else:
                codes, counts = np.unique(values[values > 0], return_counts=True)
                common = codes[np.argsort(-counts, kind="stable")][: np.sum(counts >= FEWEST_IN_LEVEL)].tolist()
                levels, common = common[:BINS], common[BINS:]
            shares = _shares(values, edges, levels, common).round(4).tolist()
            alike = 1.0 if groups is None else _design_effect(values, groups[rows])
            summaries.append(Summary(column, importances.get(column, 1.0), edges, levels, common, shares, alike))
        return cls(features, sorted(summaries, key=lambda each: -each.importance), len(rows))

    def findings(self, batch: Batch) -> list[Finding]:
        if (rows := len(batch[NUMBERS])) < FEWEST_ROWS:
            places, low, high, summaries = self._fences
            values = batch[NUMBERS][:, places]
            far = np.flatnonzero(((values < low) | (values > high)).all(0) & (rows > 0))
            changes = {summaries[at].column: "is far outside the range of the training rows" for at in far}
        else:
            sample = subsample(np.arange(rows), MOST_ROWS)
            changes = {each.column: change for each in self._watched if (change := self._change(each, batch, sample))}
        if not changes:
            return []
        described = "; ".join(f"{column!r} {change}" for column, change in list(changes.items())[:MOST_DESCRIBED])
        if len(changes) > MOST_DESCRIBED:
            described += f"; and {counted(len(changes) - MOST_DESCRIBED, 'more column')} changed"
        order = ", the most important first" * (len(changes) > 1)
        text = f"These rows are unlike the training rows, so the score may not hold for them{order}: {described}."
        return [Finding("drift", [column for column in changes if column in self.features.columns], text)]

    @cached_property
    def _watched(self) -> list[Summary]:
        return [each for each in self.summaries if each.importance >= LEAST_IMPORTANCE]

    @cached_property
    def _fences(self) -> tuple[Any, ...]:
        """For the plain numbers that never lay far out in training."""
        tame = [each for each in self._watched if each.edges and not each.shares[0] and not each.shares[-2]]
        tame = [each for each in tame if _is_measured(self.features, each.column)]
        places = np.array([self.features.places[each.column][NUMBERS][0] for each in tame], int)
        return places, *(np.array([each.edges[end] for each in tame], np.float32) for end in (0, -1)), tame

    def _change(self, summary: Summary, batch: Batch, rows: np.ndarray) -> str:
        """What has changed, in words, or nothing."""
        values = _signal(self.features, batch, summary.column, rows)
        old, new = np.array(summary.shares), _shares(values, summary.edges, summary.levels, summary.common)
        seen, known = len(values) / summary.alike, self.rows / summary.alike
        # The mean and three standard deviations of what chance moves, for two samples of these sizes.
        chance = (0.4 * np.sqrt(np.count_nonzero(old)) + 1) * np.sqrt(1 / seen + 1 / known)
        moved = np.abs(new - old).sum() / 2 > max(LEAST_CHANGE, LEAST_CHANGE / 2 + chance)
        # Against the filled cells alone: of a date or a text, all that is known is whether it is filled.
        usual = old[new.argmax()] / max(old[:-1].sum(), 1e-9)
        rarely_all = min(0.97, 1e-6 ** (1 / min(seen, known)))  # below this share, all rows are no accident
        stuck = (values == values[0]).all() and (summary.edges or values[0] > 0) and usual < rarely_all
        ends = [0, -2] if summary.edges else []
        far = new[ends].sum() > 3 * old[ends].sum() + min(max(0.03, 3 / seen, 3 / known), 0.9)
        blanker = new[-1] - old[-1] > max(LEAST_CHANGE, 2 * np.sqrt(1 / seen + 1 / known))
        emptied = new[-1] == 1 and old[-1] < rarely_all
        if blanker or emptied or (moved and np.abs(new - old).argmax() == len(new) - 1):
            return f"has no usable value in {new[-1]:.0%} of them, against {old[-1]:.0%} in training"
        if stuck:
            return "has the same value in all of them"
        if far:
            return f"is far outside its usual range in {new[ends].sum():.0%} of them, as if in other units"
        if not moved:
            return ""
        if not summary.edges:
            return "has other categories, or the same ones in other proportions"
        rise = (old.cumsum() - new.cumsum())[:-1].sum() / len(old)
        return f"is mostly {'higher' if rise > 0 else 'lower'}" if abs(rise) > 0.08 else "is spread differently"


def _is_measured(features: Preprocessor, column: str) -> bool:
    """Whether it is a number or a vector, whose first number is watched. Times are meant to move on."""
    places = features.places[column][NUMBERS]
    return bool(places) and features.columns[column] not in ("date", "category") and places[0] != features.clock


def _signal(features: Preprocessor, batch: Batch, column: str, rows: np.ndarray) -> np.ndarray:
    """Numbers with NaN for a blank, or codes with -1 for a blank."""
    numbers, codes = features.places[column].values()
    if numbers and features.columns[column] != "category":
        values = batch[NUMBERS][rows, numbers[0]]
        return values if _is_measured(features, column) else values * 0
    if codes:
        values = batch[CODES][rows, codes[0]]
        return np.where(values == features.blank_codes[codes[0]], -1, values)
    encoder = next(each for each in features.encoders if each.column == column)
    return encoder.signal(batch[encoder.input_name], rows)


def _design_effect(values: np.ndarray, groups: np.ndarray) -> float:
    """How many times the variance of the values' mean rank is what it would be for independent rows (Kish, 1965)."""
    centred, places = ranks(values) - 0.5, np.unique(groups, return_inverse=True)[1]
    effect = np.square(np.bincount(places, centred)).sum() / (np.square(centred).sum() + 1e-12)
    return round(float(np.clip(effect, 1, MOST_ALIKE)), 1)


def _edges(values: np.ndarray) -> list[float]:
    low, *inner, high = np.quantile(values, [0.01, *np.arange(1, BINS) / BINS, 0.99]) if len(values) else np.zeros(3)
    reach = FENCE * (high - low or 1)
    cuts = np.array([low - reach, *inner, high + reach], float)
    # A little above and a little below each, so that a value that many rows share has a bin of its own.
    shared = [cut for cut in inner if np.mean(values == cut) > 1 / BINS] if len(values) else []
    steps = np.r_[np.floor(cuts * GRID) + 1, np.ceil(np.multiply(shared, GRID)) - 1]
    return (np.unique(steps - 0.37) / GRID).tolist()


def _shares(values: np.ndarray, edges: list[float], levels: list[int], common: list[int]) -> np.ndarray:
    if edges:
        bins, count = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values)), len(edges) + 2
    else:
        named = (values[:, None] == levels) @ np.arange(1, len(levels) + 1)
        count = len(levels) + 3
        bins = np.select([values < 0, np.isin(values, common)], [count - 1, count - 2], named)
    return np.bincount(bins, minlength=count) / len(values)
