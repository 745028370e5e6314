"""Dates as people write them, as seconds since 1970. A time with a zone is taken in UTC."""

import re
from datetime import UTC, date, datetime

import numpy as np
import polars as pl

from netlet.columns.distinct import FEW_ROWS, UNREADABLE, Parsed, as_text, complete, without_zone
from netlet.columns.durations import clock_seconds
from netlet.columns.evidence import Evidence

YEAR_FIRST, DAY_FIRST, MONTH_FIRST = "year-first", "day-first", "month-first"

_MONTH_NAMES = [
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
]
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
}
_TIME = re.compile(
    r"(?:T|,?\s+)(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[ap]\.?m\.?)?)\s*(?:Z|UTC|GMT)?(?:([-+])([01]\d):?([0-5]\d)?)?$",
    re.IGNORECASE,
)
_FILLERS = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+|(?<=\d)(?:st|nd|rd|th)\b|\s(?:of|de)(?=\s)")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/年]|\.(?=\d+\.))(\d{1,2})(?:[-/.月](\d{1,2})日?|月)?")
_YEAR_LAST = re.compile(r"(\d{1,2})(?:[-/]|\. ?)(\d{1,2})(?:[-/]|\. ?)(\d{4}|\d\d)")
_MONTH_AND_YEAR = re.compile(r"(\d{1,2})[-/]((?:19|20)\d\d)")
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])|Q([1-4])[- /](\d{4})")
_WEEK = re.compile(r"((?:19|20)\d\d)[- ]?W(\d\d?)(?:-?([1-7]))?")  # ISO 8601's
_YEAR_AFTER_TIME = re.compile(r"( \d\d:\d\d:\d\d(?: \S+)?)( \d{4})$")  # as Unix tools write it
_DIGITS_ONLY = re.compile(r"(\d{4})(?:(\d\d)(\d\d)?)?")
_SERIAL = re.compile(r"[1-6]\d{4}(?:\.\d+)?")  # a spreadsheet's count of days, left when a cell loses its format
_SERIAL_OF_1970 = 25_569
_QUICK_FORMATS = {
    YEAR_FIRST: ("%Y-%m-%d", "%Y/%m/%d"),
    DAY_FIRST: ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"),
    MONTH_FIRST: ("%m/%d/%Y", "%m-%d-%Y"),
}
_QUICK_TIMES = ("", " %H:%M:%S%.f", "T%H:%M:%S%.f", "T%H:%M:%S%.fZ", " %H:%M", " %I:%M:%S %p")
_QUICK_FIELDS = {
    "%Y": "[1-9][0-9]{3}",
    "%M": "[0-9]{2}",
    "%S": "[0-9]{2}",
    "%.f": r"(?:\.[0-9]+)?",
    "%p": "[AP]M",
    ".": r"\.",
}


def to_date(cell: str, order: str) -> float | None:
    """The cell's moment, or None. Only a cell such as 01/02/2024, with the year last, depends on `order`."""
    text = cell.strip()
    seconds: float | None = 0.0
    if len(text) > 60:
        return None
    if _SERIAL.fullmatch(text):
        return round((float(text) - _SERIAL_OF_1970) * 86400)
    if late := _YEAR_AFTER_TIME.search(text):
        text = text[: late.start()] + late[2] + late[1]
    if clock := _TIME.search(text):
        text, seconds = text[: clock.start()], _seconds(clock)
    parts = _year_month_day(text, order)
    if parts is None or seconds is None:
        return None
    year, month, day = (int(part or 1) for part in parts)
    if year < 100:
        year += 2000 if year < 69 else 1900
    try:
        return datetime(year, month, day, tzinfo=UTC).timestamp() + seconds
    except ValueError:
        return None


def is_date(cell: str) -> bool:
    return to_date(cell, DAY_FIRST) is not None


def to_dates(cells: pl.Series, order: str = YEAR_FIRST) -> Parsed:
    """A column as float64 seconds, with NaN for what is missing or unreadable."""

    def parse(cell: str) -> tuple[float, str]:
        moment = to_date(cell, order)
        return (np.nan, UNREADABLE) if moment is None else (moment, "")

    if cells.dtype in (pl.Date, pl.Datetime):
        return without_zone(cells).cast(pl.Datetime("us")).cast(pl.Int64).to_numpy() / 1e6, {}
    if cells.dtype != pl.String:
        cells = as_text(cells).str.strip_suffix(".0")
    return complete(cells, parse, _quick_dates(cells, order))


def order_evidence(cells: pl.Series) -> Evidence:
    """What the distinct dates with the year last show of the order of day and month."""
    if len(cells) > FEW_ROWS:
        if not _YEAR_LAST.match(cells[0] or ""):  # so there are probably none, which is quick to see
            cells = cells.filter(cells.str.contains(r"^\s*\d\d?[-/.]"))
        cells = cells.str.strip_chars_start().str.slice(0, 10).drop_nulls().unique(maintain_order=True)
        cells = cells.filter(cells.str.contains(f"^{_YEAR_LAST.pattern}"))
    evidence = Evidence()
    for cell in dict.fromkeys(cells.to_list()):
        if cell and (parts := _YEAR_LAST.match(cell.strip())):
            first, second = int(parts[1]), int(parts[2])
            if first != second and 1 <= min(first, second) <= 12 and max(first, second) <= 31:
                evidence.add(parts[0], DAY_FIRST if first > 12 else MONTH_FIRST if second > 12 else "")
    return evidence


def _seconds(clock: re.Match[str]) -> float | None:
    time, sign, zone_hours, zone_minutes = clock.groups()
    seconds = clock_seconds(time.strip())
    if seconds is None or seconds > 86400:
        return None
    return seconds - (int(sign + "1") * (int(zone_hours) * 3600 + int(zone_minutes or 0) * 60) if sign else 0)


def _year_month_day(text: str, order: str) -> tuple[str | int | None, ...] | None:
    if parts := _YEAR_FIRST.fullmatch(text) or _DIGITS_ONLY.fullmatch(text):
        return parts.groups()
    if parts := _MONTH_AND_YEAR.fullmatch(text):
        return parts[2], parts[1], 1
    if parts := _QUARTER.fullmatch(text):
        return parts[1] or parts[4], 3 * int(parts[2] or parts[3]) - 2, 1
    if parts := _WEEK.fullmatch(text):
        try:
            return date.fromisocalendar(*map(int, parts.groups("1"))).timetuple()[:3]
        except ValueError:
            return None
    if parts := _YEAR_LAST.fullmatch(text):
        if len(text) < 8 and "." in text:  # 1.2.10 is a version
            return None
        month_first = int(parts[1]) <= 12 and (order == MONTH_FIRST or int(parts[2]) > 12)
        return (parts[3], parts[1], parts[2]) if month_first else (parts[3], parts[2], parts[1])
    words = re.findall(r"\d+|[^\W\d]+", _FILLERS.sub("", text.lower()))
    months = [_MONTHS[word] for word in words if word in _MONTHS]
    numbers = [word for word in words if word.isdecimal()]
    if len(months) != 1 or len(numbers) != len(words) - 1:
        return None
    if len(numbers) == 1 and len(numbers[0]) == 4:
        return numbers[0], months[0], 1
    if len(numbers) != 2 or max(map(len, numbers)) > 4:
        return None
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    return year, months[0], day


def _quick_dates(cells: pl.Series, order: str) -> np.ndarray | None:
    """The quick pass: Polars reads a long column if one common format gives the right moment for its first cell."""
    if len(cells) > 20 * FEW_ROWS and cells.null_count() < len(cells):
        first = cells.drop_nulls().head(1)
        for layout in (day + time for day in _QUICK_FORMATS[order] for time in _QUICK_TIMES):
            if to_dates(first.str.to_datetime(layout, strict=False))[0][0] == to_date(first[0], order):
                # Polars alone would take cells that `to_date` does not, such as 10: 5, and read 24 as the year 24.
                shape = re.sub(r"%\.?\w|\.", lambda field: _QUICK_FIELDS.get(field[0], "[0-9]{1,2}"), layout)
                fits = cells.str.contains(f"^{shape}$")
                strict = cells if fits.all() else cells.set(~fits.fill_null(True), None)
                return to_dates(strict.str.to_datetime(layout, strict=False, cache=False))[0]
    return None
