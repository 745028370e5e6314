"""Numbers as people write them: either decimal mark, thousands marks, currency signs, per cent and brackets."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from netlet.columns.distinct import FEW_ROWS, complete, even_sample

_CURRENCY = r"(?:(?:US|R|[ACS])?\$|[€£¥￥₹₩₽元]|USD|EUR|GBP|CHF|CNY|RMB|JPY|INR)"
_DECORATION = re.compile(rf"^'|^=(?=\")|\"|\s*{_CURRENCY}\s*|\s*%$")
_NEGATIVE = re.compile(r"\((.+)\)|(.*\d)-|[−–](.+)")
_SPELLINGS = {
    ".": re.compile(r"[-+]?(?=\.?\d)(?:\d*|[1-9]\d{0,2}(?:[,\s'’]\d{2,3})*[,\s'’]\d{3})(?:\.\d*)?(?:[eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?=,?\d)(?:\d*|[1-9]\d{0,2}(?:[.\s'’]\d{3})+)(?:,\d*)?(?:[eE][-+]?\d+)?"),
}
_GROUP_MARKS = {".": re.compile(r"[,\s'’]"), ",": re.compile(r"[.\s'’]")}
_OTHER = {".": ",", ",": "."}
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋", "0123456789.,-+")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?((?:°|[^\W\d_])(?:[^\W\d_]|/){0,9})")
_LONGEST = 400  # characters; a float printed in full is shorter


def to_number(cell: str, decimal: str) -> float | None:
    """The cell's value, or None. Only a cell such as 1,234, which fits both marks, depends on `decimal`."""
    if len(cell) > _LONGEST:
        return None
    text = _bare(cell)
    for mark in (decimal, _OTHER[decimal]):
        if _SPELLINGS[mark].fullmatch(text):
            value = float(_GROUP_MARKS[mark].sub("", text).replace(",", "."))
            return value / 100 if "%" in cell else value
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)
    return None


def to_numbers(cells: pl.Series, decimal: str = ".") -> tuple[np.ndarray, int]:
    """A column as float64 with NaN for what is missing, infinite or unreadable, and the count of the unreadable."""
    unreadable = 0
    if cells.dtype == pl.String:
        values = _plain_numbers(cells, decimal)
        if np.count_nonzero(np.isnan(values)) > cells.null_count():
            values, unreadable = complete(values, cells, lambda cell: _number_or_truth(cell, decimal))
    elif cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        values = cells.cast(pl.Float64).to_numpy()
    elif cells.dtype == pl.Duration:
        values = cells.dt.total_microseconds().to_numpy() / 1e6
    else:
        return to_numbers(cells.cast(pl.String), decimal)
    infinite = np.isinf(values)
    return (np.where(infinite, np.nan, values) if np.count_nonzero(infinite) else values), unreadable


def shared_unit(sample: list[str]) -> str:
    """The unit, as in "12 kg", if many cells end in one and it is always the same."""
    units = [match[1] for match in map(_WITH_UNIT.fullmatch, sample) if match]
    return units[0] if len(units) > len(sample) / 3 and len(set(units)) == 1 else ""


def without_unit(cells: pl.Series, unit: str) -> pl.Series:
    return cells.str.strip_chars_end().str.strip_suffix(unit) if unit and cells.dtype == pl.String else cells


def marked_sample(cells: pl.Series) -> list[str]:
    """Some of the text cells that hold a point or a comma, without signs of currency and the like."""
    if len(cells) > FEW_ROWS:
        cells = cells.filter(cells.str.contains("[.,]"))
    return marked(even_sample(cells, 100))


def marked(cells: Iterable[str]) -> list[str]:
    return [_bare(cell) for cell in cells if len(cell) < _LONGEST and ("." in cell or "," in cell)]


def shown_decimal(sample: Iterable[str]) -> str:
    """The decimal mark that most of a `marked_sample` needs, or "" if its cells fit both."""
    votes = sum(bool(_SPELLINGS[","].fullmatch(text)) - bool(_SPELLINGS["."].fullmatch(text)) for text in sample)
    return "" if votes == 0 else "," if votes > 0 else "."


def _bare(cell: str) -> str:
    text = _DECORATION.sub("", (cell if cell.isascii() else cell.translate(_FULL_WIDTH)).strip())
    negative = _NEGATIVE.fullmatch(text)
    return f"-{negative[negative.lastindex or 0]}" if negative else text


def _number_or_truth(cell: str, decimal: str) -> float | None:
    return {"true": 1.0, "false": 0.0}.get(cell.strip().lower(), to_number(cell, decimal))


def _plain_numbers(cells: pl.Series, decimal: str) -> np.ndarray:
    """The quick pass, which reads only digits and a decimal mark."""
    if len(cells) <= FEW_ROWS:
        return cells.cast(pl.Float64, strict=False).to_numpy() if decimal == "." else np.full(len(cells), np.nan)
    if decimal == ",":
        cells = cells.str.replace_many([",", "."], [".", ","])
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() - cells.null_count() > len(cells) // 10:
        values = cells.str.strip_chars().cast(pl.Float64, strict=False)
    return values.to_numpy()
