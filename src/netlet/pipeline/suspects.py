"""Columns that would flatter a score: they give the target away, name repeated people or things, or tell the time."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np
import polars as pl

from netlet.batches import CODES, NUMBERS
from netlet.columns.categories import MISSING, Categories
from netlet.columns.entities import holds_labels, names_entities
from netlet.columns.specs import holds_single_values
from netlet.encoders.dates import TREND
from netlet.evaluation import checks
from netlet.evaluation.lags import History
from netlet.evaluation.leaks import find_leaks
from netlet.evaluation.series import find_series
from netlet.findings import Finding
from netlet.pipeline.dataset import Dataset
from netlet.sampling import subsample

MOST_ROWS, MOST_CELLS = 5_000, 2_000_000
HISTORY_TIMES, SHORTEST_HISTORY, LONGEST_HISTORY = 12, 30_000, 400_000
MOST_KEYS, MOST_OUTPUTS = 20, 8
FEWEST_ENTITIES, MOST_ENTITIES = 15, 1_000
TIME_NAMES = re.compile(r"(?i)(?<![a-z])(year|yr|month|week|day|date|time|timestamp|period)(?![a-z])|日期|时间")


def leaks(data: Dataset, rows: np.ndarray) -> tuple[list[Finding], dict[str, float]]:
    """In `rows`, which hold no copies. Also gives the share of the target that each column explains by itself."""
    if len(data.features.encoders) == 1:  # it is what the user means to predict from, however much it tells
        return [], {}
    rows = subsample(rows, _affordable_rows(data))
    return find_leaks(data.task, *_columns(data, rows), data.rows.target[rows], _too_early(data))


def repeated_entities(data: Dataset) -> str | None:
    """The column, if any, that names people or things whose several rows have like targets."""
    agreement = {name: _agreement(data, _numbered(data.X[name])) for name in _columns_that(data, names_entities)}
    return max(filter(agreement.get, agreement), key=agreement.__getitem__, default=None)


def time_order(data: Dataset) -> list[Finding]:
    clocks = {
        feature.column: data.batch[NUMBERS][:, place]
        for place, feature in enumerate(data.features.numbers)
        if feature.part == TREND or (not feature.part and TIME_NAMES.search(feature.column))
    }
    return checks.time_order(clocks, data.task.follows_itself(data.rows.target))


def _agreement(data: Dataset, entities: np.ndarray) -> float:
    """How much more of the target the entities explain than chance does, or 0 if that is little or in doubt."""
    sizes = np.bincount(entities)
    sizes[0] = 0
    repeated = np.flatnonzero(sizes > 1)
    if len(repeated) < FEWEST_ENTITIES or sizes[repeated].sum() < 0.25 * len(entities):
        return 0.0
    # A sample of rows would leave few of an entity's rows together.
    rows = subsample(np.flatnonzero(np.isin(entities, subsample(repeated, MOST_ENTITIES))), MOST_ROWS)
    bins = np.unique(entities[rows], return_inverse=True)[1]
    explained, random = data.task.explained(data.rows.target[rows]), np.random.default_rng(0)
    by_chance = [explained(random.permutation(bins)) for _ in range(30)]
    excess = explained(bins) - float(np.mean(by_chance))
    return excess if excess > max(0.05, 4 * float(np.std(by_chance))) else 0.0


def _columns_that(data: Dataset, suits: Callable[[pl.Series], bool]) -> list[str]:
    """Judged by their first rows. Those that are ignored or dropped count too."""
    columns = data.X.head(MOST_ROWS).get_columns() if data.features.columns else []
    return [cells.name for cells in columns if holds_single_values(cells) and suits(cells)]


def _numbered(cells: pl.Series) -> np.ndarray:
    """Equal cells get equal numbers, and a blank gets 0."""
    return Categories.of(cells).codes.astype(np.int64) - MISSING


def _affordable_rows(data: Dataset) -> int:
    return int(np.clip(MOST_CELLS // (len(data.features.numbers) + len(data.features.codes) or 1), 500, MOST_ROWS))


def _columns(data: Dataset, rows: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The numbers in their own units, and the categories."""
    features = data.features
    numbers = {
        feature.column: np.clip(values.astype(float) * feature.unit + feature.origin, -1e100, 1e100)
        for feature, values in zip(features.numbers, data.batch[NUMBERS][rows].T, strict=True)
        if feature.part in ("", TREND)
    }
    coded = zip(features.codes, features.blank_codes[:-1], data.batch[CODES][rows].T, strict=True)
    codes = {
        feature.column: np.where(values == blank, MISSING, values)
        for feature, blank, values in coded
        if not feature.part
    }
    return numbers, codes


def _too_early(data: Dataset) -> Callable[[list[str]], list[str]]:
    """Without a time, no column can be known to be a lag. With one, the history is built when a suspect needs it."""
    if (time := data.rows.time) is None:
        return list
    history = cache(lambda: _history(data, time))
    leaking = cache(lambda *columns: history().leaking(list(columns)))
    return lambda columns: leaking(*columns)


def _history(data: Dataset, time: np.ndarray) -> History:
    """The latest rows of some of the series. A sample would part each row from the one before."""
    rows = _latest(time)
    target = data.task.loss.dense(data.rows.target[rows], MOST_OUTPUTS, commonest=True).astype(float)
    keys, entities = (
        [_numbered(data.X[name].gather(rows)) for name in _columns_that(data, suits)[:MOST_KEYS]]
        for suits in (holds_labels, names_entities)
    )
    groups = [] if data.rows.groups is None else [np.unique(data.rows.groups[rows], return_inverse=True)[1]]
    series = find_series(groups + keys, groups + entities, time[rows], target)
    order = np.argsort(series, kind="stable")[-_affordable_rows(data) :]
    series = np.unique(series[order], return_inverse=True)[1]
    return History(series, time[rows[order]], target[order], *_columns(data, rows[order]))


def _latest(time: np.ndarray) -> np.ndarray:
    """Rows in time order, with several times for each series even if there are many series."""
    rows = np.argsort(time, kind="stable")[: np.count_nonzero(~np.isnan(time))][-LONGEST_HISTORY:]
    start = np.unique(time[rows])[-HISTORY_TIMES:][0]
    return rows[-max(int(np.sum(time[rows] >= start)), SHORTEST_HISTORY) :]
