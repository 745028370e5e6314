"""A column of numbers, read by the notation that training found. No cell's value depends on another cell."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from netlet.columns.distinct import FEW_ROWS, UNREADABLE, Parsed, as_text, complete
from netlet.columns.durations import SECONDS, to_seconds
from netlet.columns.numbers import OTHER_MARK, Amount, is_bound, to_amount
from netlet.columns.units import CURRENCIES, PERCENT, SHORTENED, TIME, same_unit

WHOLE = "whole"  # the spelling of a column that held only large whole numbers, and showed no mark

# Remarks on cells that have no value,
PLACEHOLDER, OTHER_UNIT = "placeholder", "other unit"
# and on cells that have one.
ASSUMED_UNIT, ASSUMED_THOUSANDS, OTHER_SPELLING = "assumed unit", "assumed thousands", "other spelling"

_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_TRUTH = {"true": "1", "false": "0"}
_GROUPED = r"^-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?$"


@dataclass(frozen=True)
class Notation:
    decimal: str = "."  # or WHOLE
    unit: str = ""
    scale: float = 0  # a round number above all that training saw. With 0, signs of per cent or currency go unchecked.
    placeholders: tuple[str, ...] = ()

    def read_column(self, cells: pl.Series) -> Parsed:
        """Float64, with NaN for what is missing, infinite or unreadable."""
        dtype = cells.dtype
        if isinstance(dtype, pl.String):
            values, remarks = complete(cells, self.read, self._quick_pass(cells) if len(cells) > FEW_ROWS else None)
        elif dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            values, remarks = cells.cast(pl.Float64).to_numpy(), {}
            if self.unit == PERCENT:  # fractions, unless they are whole or too large to be
                doubtful = np.abs(values) > (0 if dtype.is_integer() else self.scale)
                values, remarks = complete(cells.cast(pl.String), self.read, np.where(doubtful, np.nan, values))
        elif dtype == pl.Duration and self._seconds:
            values, remarks = cells.dt.total_microseconds().to_numpy() / 1e6 / self._seconds, {}
        else:
            return self.read_column(as_text(cells))
        infinite = np.isinf(values)
        return (np.where(infinite, np.nan, values) if np.count_nonzero(infinite) else values), remarks

    def read(self, cell: str) -> tuple[float, str]:
        """A stripped cell's value, and a remark on it or ""."""
        if not self.unit and (plain := _PLAIN.fullmatch(cell)) and (self.decimal == "." or not plain[1]):
            return float(cell), ""
        amount = to_amount(_TRUTH.get(cell.lower(), cell), self.unit)
        mark, remark = self._mark(amount)
        if mark:
            value = amount.value(mark)
            verdict = self._unit_remark(amount, value)
            if verdict != OTHER_UNIT:
                return value, verdict or remark
        seconds = to_seconds(cell)
        # By itself, 5m may as well be metres, so a single word does not make times of a column in m or in no unit.
        if seconds is not None and self._seconds and (not mark or self.unit not in ("", "m")):
            return seconds / self._seconds, ""
        if mark or seconds is not None:
            return np.nan, OTHER_UNIT
        return np.nan, PLACEHOLDER if cell in self.placeholders or is_bound(cell) else UNREADABLE

    @property
    def _seconds(self) -> float:
        """The seconds in one of the column's units, or 0 if it holds no times."""
        if self.unit == TIME or not (self.unit or self.scale):
            return 1
        return SECONDS.get(self.unit, 0)

    def _mark(self, amount: Amount) -> tuple[str, str]:
        if self.decimal != WHOLE:
            mark = amount.mark(self.decimal)
            return mark, OTHER_SPELLING if mark == OTHER_MARK[self.decimal] else ""
        thousands = "." in amount.digits and amount.factor == 1 and amount.fits(".") and amount.fits(",")
        if thousands and (not self.scale or abs(amount.value(",")) <= 4 * self.scale):
            return ",", ASSUMED_THOUSANDS
        return amount.mark("."), ""

    def _unit_remark(self, amount: Amount, value: float) -> str:
        unit = amount.unit
        if same_unit(unit, self.unit):
            return ""
        if not unit:
            if self.unit == PERCENT and value:
                return ASSUMED_UNIT if abs(value) <= self.scale else OTHER_UNIT
            multiplied = amount.factor != 1 and self.unit not in SHORTENED  # 5k among 800m
            return OTHER_UNIT if multiplied or (self.unit == TIME and value) else ""
        if self.unit or (unit != PERCENT and unit not in CURRENCIES):
            return OTHER_UNIT
        if not self.scale:
            return ""
        # Among plain numbers, 10% is 0.1 only if they were fractions.
        return OTHER_UNIT if unit == PERCENT and self.scale > 4 else ASSUMED_UNIT

    def _quick_pass(self, cells: pl.Series) -> np.ndarray:
        """Polars reads the cells that are just digits, marks and the column's unit. The rest stay NaN."""
        if self.unit == TIME:
            return np.full(len(cells), np.nan)
        text = cells
        if self.unit in CURRENCIES and cells.head(FEW_ROWS).str.starts_with(self.unit).any():
            text = text.str.strip_prefix(self.unit)
        elif self.unit:
            text = text.str.strip_suffix(self.unit).str.strip_chars_end()
        if self.decimal == ",":
            text = text.str.replace_many([",", "."], [".", ","])
        values = _floats(text).to_numpy()
        if self.unit == PERCENT:
            return np.where(cells.str.ends_with(PERCENT).fill_null(False).to_numpy(), values / 100, np.nan)
        if self.decimal == WHOLE:  # where the point in 1.234 may be a thousands mark
            small = np.flatnonzero((values < 1000) & (values > -1000))
            if len(pointed := small[text.gather(small).str.contains(".", literal=True).to_numpy()]):
                values = values.copy()
                values[pointed] = np.nan
        return values


def _floats(text: pl.Series) -> pl.Series:
    """With more effort only where many cells need it."""

    def many_left() -> bool:
        return values.null_count() - text.null_count() > len(text) // 10

    values = text.cast(pl.Float64, strict=False)
    if many_left():
        text = text.str.strip_chars()
        values = text.cast(pl.Float64, strict=False)
    if many_left() and (grouped := text.str.contains(_GROUPED)).any():
        values = text.str.replace_all(",", "", literal=True).cast(pl.Float64, strict=False).zip_with(grouped, values)
    return values
