"""Whether a column's cells are amounts, and in what notation."""

import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from netlet.columns.distinct import UNREADABLE, even_sample
from netlet.columns.durations import SECONDS
from netlet.columns.missing_codes import are_codes, missing_codes
from netlet.columns.notation import OTHER_UNIT, PLACEHOLDER, WHOLE, Notation
from netlet.columns.numbers import is_bound, to_number, unit_of
from netlet.columns.privacy import is_personal
from netlet.columns.units import CURRENCIES, CURRENCY, MILLIONS, PERCENT, TIME, singular

_MOST_LEVELS = 10  # of a scale such as 0, 1, 2, 3+
_MOST_PLACEHOLDERS = 4
_FEWEST_REPEATS = 3  # of a placeholder, which is saved with the model and so must not be one row's own

_MEASURES = "|".join(["[kmµc]?[gml]|lbs?|oz|mi|miles?|ft|sq|sqft|[kmgt]i?b|k?wh?|mph|years?|yrs?|months?", *SECONDS])
_HEDGES = "about|approx|around|ca|over|under|from|up"
_USUAL_WORD = re.compile(f"(?i:{_MEASURES}|{_HEDGES}|to|per|an?|[ap]m|k|b|million|billion)")
_FIGURE = r"\d[\d.,]*"
_SIGN_OF_AN_AMOUNT = re.compile(
    rf"(?:{CURRENCY}) ?-?\d|\d ?(?:%|{CURRENCY})"
    rf"|^(?i:~|≈|{_HEDGES})\.?(?: to)? ?\d"
    rf"|^{_FIGURE} ?(?i:{_MEASURES})(?:$|[\s/.+–-])"
    rf"|^{_FIGURE}(?: ?[–±] ?| - | to ){_FIGURE}|^{_FIGURE}-{_FIGURE} ?(?i:k|{_MEASURES})$"
    r"|^\d+:\d\d$|^\d+[.,]\d+ ?[^\d.,]+$"
)


@dataclass(frozen=True)
class Amounts:
    """A training column, read as numbers."""

    notation: Notation  # whose decimal mark is "" if nothing showed one
    codes: tuple[float, ...]  # for missing
    values: np.ndarray
    unreadable: Counter[str]
    has_placeholders: bool

    @property
    def readable_share(self) -> float:
        readable = np.count_nonzero(~np.isnan(self.values))
        return readable / (readable + self.unreadable.total()) if self.unreadable else 1

    def are_levels(self, sample: Collection[str]) -> bool:
        """Whether the column is a scale such as 0, 1, 2 and "3+" or "many", whose odd cell is no typing slip."""
        partly_open = 0 < sum(cell.endswith("+") for cell in sample) < len(sample)
        return bool(self.unreadable or self.has_placeholders or partly_open) and not _are_varied(self.values)


def learn_amounts(cells: pl.Series, mark: str, *, keep_codes: bool) -> Amounts:
    """Find a column's notation. `mark` is its decimal mark, or "" if it shows none."""
    unit = TIME if cells.dtype in (pl.Duration, pl.Time) else ""
    if cells.dtype == pl.String:
        unit = _usual_unit(dict.fromkeys(cell.strip() for cell in even_sample(cells, 40)))
    # The scale must come from cells in the column's own unit, so this first one lets no percentage cross over.
    values, remarks = Notation(mark or ".", unit, 0 if unit else np.inf).read_column(cells)
    unreadable = remarks.get(UNREADABLE, Counter())
    placeholders = _placeholders_among(unreadable) if unreadable and _are_varied(values) else ()
    for cell in placeholders:
        del unreadable[cell]
    codes = () if keep_codes or unit in (PERCENT, TIME) else missing_codes(values)
    if codes:
        values = np.where(are_codes(values, codes), np.nan, values)
    notation = Notation(mark or ".", unit, _scale_of(values), placeholders)
    others = remarks.get(OTHER_UNIT, Counter())
    unreadable.update({cell: rows for cell, rows in others.items() if np.isnan(notation.read(cell)[0])})
    if not mark:
        notation = replace(notation, decimal=WHOLE if unit != TIME and _are_large_and_whole(values) else "")
    return Amounts(notation, codes, values, unreadable, bool(placeholders) or PLACEHOLDER in remarks)


def look_like_amounts(sample: Collection[str]) -> bool:
    """Whether distinct cells were meant as amounts, readable or not. Bare digits beside AB123 are codes."""
    figures = [cell for cell in sample if any(map(str.isdigit, cell))]
    telling = [cell for cell in figures if not cell.isdigit()]
    return len(figures) > len(sample) / 2 and sum(map(_is_like_an_amount, telling)) >= 0.6 * len(telling)


def _usual_unit(sample: Collection[str]) -> str:
    """The unit of most numbers among these stripped cells. Over a third are enough against plain numbers."""
    units = [unit for unit in map(unit_of, sample) if unit is not None]
    named = [unit for unit in units if unit]
    if any(re.fullmatch(r"\d+[.,]\d+m", cell) for cell in sample) and any(
        re.search(r"\d[kK]$", cell) for cell in sample
    ):
        return MILLIONS
    if len(named) <= len(units) / 3:
        return ""
    lengths = [SECONDS[unit] for unit in named if unit in SECONDS]
    timed = len(lengths) + named.count(TIME)
    if timed > len(named) / 2 and (TIME in named or len(set(lengths)) > 1):
        return TIME
    money = [unit for unit in named if unit in CURRENCIES]
    commonest = Counter(map(singular, money if len(money) > len(named) / 3 else named)).most_common(1)[0][0]
    return next(unit for unit in named if singular(unit) == commonest)


def _scale_of(values: np.ndarray) -> float:
    """A power of two that is two to four times the largest value, and so gives away no cell."""
    largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
    return 2.0 ** min(math.frexp(largest)[1] + 1, 1000)


def _are_varied(values: np.ndarray) -> bool:
    """Whether numbers measure something, rather than being the levels of a scale."""
    present = values[~np.isnan(values)][:100_000]
    distinct = len(np.unique(present))
    return distinct > _MOST_LEVELS or distinct > max(len(present) / 2, 3)


def _placeholders_among(unreadable: Counter[str]) -> tuple[str, ...]:
    """The few short texts, such as ND or withheld, that many rows have in place of a number."""
    repeated = [cell for cell, rows in unreadable.items() if rows >= _FEWEST_REPEATS]
    words = [cell for cell in repeated if len(cell) <= 30 and not any(map(str.isdigit, cell)) and not is_personal(cell)]
    lettered = sum(len(word) == 1 and word.isalpha() for word in words) > 1  # A, B and C continue 1, 2 and 3
    return () if lettered or len(words) > _MOST_PLACEHOLDERS else tuple(sorted(words))


def _are_large_and_whole(values: np.ndarray) -> bool:
    first = values[:10_000][~np.isnan(values[:10_000])]
    return bool(len(first) and (first == np.round(first)).all() and np.mean(np.abs(first) >= 1000) >= 0.5)


def _is_like_an_amount(cell: str) -> bool:
    if to_number(cell, ".") is not None or is_bound(cell):
        return True
    if len(cell) > 40 or not _SIGN_OF_AN_AMOUNT.search(cell):
        return False
    # A product's name with a size in it has other words, and mostly starts with one.
    rest = re.sub(CURRENCY, " ", cell)
    others = [word.start() for word in re.finditer(r"[^\W\d_]+", rest) if not _USUAL_WORD.fullmatch(word[0])]
    return 0 not in others and len(others) <= (2 if rest.startswith(" ") else 1)
