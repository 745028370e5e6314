"""One number as people write it: either decimal mark, thousands marks, brackets, a unit and a multiplier."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from netlet.columns.distinct import FEW_ROWS, even_sample
from netlet.columns.durations import to_seconds
from netlet.columns.evidence import Evidence
from netlet.columns.units import CURRENCIES, CURRENCY, PERCENT, SHORTENED, TIME, factor

OTHER_MARK = {".": ",", ",": "."}

_DIGITS = re.compile(r"[-+]?[\d.,]+")
_QUOTES = re.compile(r"^'|^=(?=\")|\"")
_CURRENCY = re.compile(rf"\s*({CURRENCY})(?![^\W\d_]|/)\s*")
_NEGATIVE = re.compile(r"\((.+)\)|(.*\d)-|[−–](.+)")
_SUFFIX = re.compile(r"(.*[\d.)-])\+?(\s*)(%|(?:°|[^\W\d_])(?:[^\W\d_]|/){0,9}\.?)")
_SPELLINGS = {
    ".": re.compile(r"[-+]?(?=\.?\d)(?:\d*|[1-9]\d{0,2}(?:[,\s'’]\d{2,3})*[,\s'’]\d{3})(?:\.\d*)?(?:[eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?=,?\d)(?:\d*|[1-9]\d{0,2}(?:[.\s'’]\d{3})+)(?:,\d*)?(?:[eE][-+]?\d+)?"),
}
_UNCLEAR = re.compile(r"(?:^|[^\d.,]|\D\.)[1-9]\d{0,2}[.,]\d{3}(?:$|[^\d.,])")
_GROUP_MARKS = {".": re.compile(r"[,\s'’]"), ",": re.compile(r"[.\s'’]")}
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋％", "0123456789.,-+%")
_LONGEST = 400  # characters; a float printed in full is shorter


class Amount(NamedTuple):
    """A cell taken apart. Whether `digits` are a number is not yet known."""

    digits: str
    unit: str = ""
    factor: float = 1

    def fits(self, decimal: str) -> bool:
        return bool(_SPELLINGS[decimal].fullmatch(self.digits))

    def mark(self, preferred: str) -> str:
        """The decimal mark to read it with, or "" if it is no number. Only digits such as 1,234 fit both."""
        return preferred if self.fits(preferred) else OTHER_MARK[preferred] if self.fits(OTHER_MARK[preferred]) else ""

    def value(self, decimal: str) -> float:
        value = float(_GROUP_MARKS[decimal].sub("", self.digits).replace(",", "."))
        if self.factor != 1:
            value = float(f"{value * self.factor:.15g}")  # 4.1 times a million is not quite whole
        return value / 100 if self.unit == PERCENT else value


def to_amount(cell: str, unit: str = "") -> Amount:
    """Take apart a stripped cell. Its column's `unit` tells what the letter in 5m or 5K stands for."""
    if len(cell) > _LONGEST:
        return Amount("")
    if _DIGITS.fullmatch(cell):
        return Amount(cell)
    if unit and _DIGITS.fullmatch(digits := cell.removesuffix(unit).rstrip()):
        return Amount(digits, unit)
    text = _QUOTES.sub("", cell if cell.isascii() else cell.translate(_FULL_WIDTH)).removesuffix("+")
    currency = ""
    if sign := _CURRENCY.search(text):
        text, currency = text[: sign.start()] + text[sign.end() :], sign[1]
    text = _signed(text)
    if not (suffix := _SUFFIX.fullmatch(text)):
        return Amount(text, currency)
    digits, word = _signed(suffix[1]), suffix[3].removesuffix(".")
    if times := factor(word, spaced=bool(suffix[2]), shortened=bool(currency) or unit in SHORTENED):
        return Amount(digits, currency, times)
    return Amount(digits, f"{word} {currency}".rstrip())


def to_number(cell: str, decimal: str) -> float | None:
    """The cell's value, or None. A unit that is a word, as in 12 kg, needs a column to agree with it."""
    amount = to_amount(cell.strip())
    if not (mark := amount.mark(decimal)):
        return to_seconds(cell.strip())
    return amount.value(mark) if amount.unit in ("", PERCENT) or amount.unit in CURRENCIES else None


def unit_of(cell: str) -> str | None:
    """The unit of a stripped cell, or None if it is no number."""
    amount = to_amount(cell)
    return amount.unit if amount.mark(".") else None if to_seconds(cell) is None else TIME


def is_bound(cell: str) -> bool:
    """Whether the cell is one such as <=5, which withholds its number."""
    return cell.startswith(tuple("<>≤≥")) and unit_of(cell[1:].lstrip("= ")) is not None


def decimal_evidence(cells: pl.Series) -> Evidence:
    """What a sample of a text column shows of its decimal mark."""
    if len(cells) > FEW_ROWS:
        glance = _evidence(even_sample(cells, 16))
        if glance.count(glance.shown) > len(glance.unclear) + 1:  # most columns tell at once
            return glance
        if glance == Evidence() and cells.cast(pl.Int64, strict=False).null_count() == cells.null_count():
            return glance  # only whole numbers, which is quicker to see than that no cell has a mark
        cells = cells.filter(cells.str.contains("[.,]"))
    return _evidence(even_sample(cells, 100))


def may_be_unclear(cells: pl.Series) -> bool:
    """False if a short text column surely has no cell such as 1,234, which fits both marks."""
    return len(cells) > FEW_ROWS or any(cell and _UNCLEAR.search(cell) for cell in cells.to_list())


def unclear_numbers(cells: pl.Series) -> list[str]:
    """Some cells that fit both marks, however rare they are in a text column."""
    return _evidence(even_sample(cells.filter(cells.str.contains(_UNCLEAR.pattern)))).unclear


def _evidence(cells: Iterable[str]) -> Evidence:
    evidence, others = Evidence(), 0
    marked = [cell.strip() for cell in dict.fromkeys(cells) if "." in cell or "," in cell]
    for cell in marked:
        amount = to_amount(cell)
        point, comma = amount.fits("."), amount.fits(",")
        if point != comma:
            evidence.add(cell, "." if point else ",")
        elif not point:
            others += 1
        elif "." in amount.digits or "," in amount.digits:
            evidence.add(cell, "")
    if others > len(marked) / 2:  # "1,2" among words is no proof
        evidence.proofs.clear()
    return evidence


def _signed(text: str) -> str:
    negative = _NEGATIVE.fullmatch(text)
    return f"-{negative[negative.lastindex or 0]}" if negative else text
