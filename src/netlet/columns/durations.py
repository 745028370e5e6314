"""Lengths of time and times of day, as seconds."""

import re

_WORDS = {
    604_800: "w wk wks week weeks",
    86_400: "d day days 天",
    3_600: "h hr hrs hour hours 小时",
    60: "m min mins minute minutes 分 分钟",
    1: "s sec secs second seconds 秒",
    0.001: "ms",
}
SECONDS = {word: seconds for seconds, words in _WORDS.items() for word in words.split()}

_CLOCK = re.compile(r"(\d{1,6}):([0-5]\d)(?::((?:[0-5]\d|60)(?:\.\d+)?))?")
_HALF_DAY = re.compile(r"(0?\d|1[0-2])(:\d\d(?::\d\d(?:\.\d+)?)?)?\s*([ap])\.?m\.?", re.IGNORECASE)
_DAYS_AND_CLOCK = re.compile(r"(-?\d{1,6}) days?,? \+?(\S+)")  # as pandas and Python print a timedelta
_ISO = re.compile(r"p(?:(\d+d)|(?=t))(?:t(.+))?")
# Three digits after a mark could be thousands, so they are taken only in seconds.
_PART = re.compile(r"(\d{1,9}(?:[.,](?:\d\d?|\d{4,}|\d{3}(?=s)))?)\s?([^\W\d_]+)\.?(?:,? and |,?\s*)")
_HOURS_THEN_MINUTES = re.compile(r"\d+ ?h ?[0-5]\d")


def clock_seconds(text: str) -> float | None:
    """The seconds in 26:50, 2:50:07 or 2:50 PM."""
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)
    if half := _HALF_DAY.fullmatch(text):
        return clock_seconds(f"{int(half[1]) % 12 + 12 * (half[3] in 'pP')}{half[2] or ':00'}")
    return None


def to_seconds(cell: str) -> float | None:
    """The same, or the seconds in 2h 50m, PT2H50M or 0 days 02:50:00."""
    text = cell.lower()
    if dated := _DAYS_AND_CLOCK.fullmatch(text):
        rest = clock_seconds(dated[2])
        if rest is not None:
            return int(dated[1]) * 86_400 + rest
    size = text.removeprefix("-")
    seconds = clock_seconds(size)
    if seconds is None:
        seconds = _sum_of_parts(size)
    return -seconds if seconds and size != text else seconds


def _sum_of_parts(text: str) -> float | None:
    if iso := _ISO.fullmatch(text):
        text = "".join(iso.groups(""))
    elif _HOURS_THEN_MINUTES.fullmatch(text):
        text += "m"
    total, place, last = 0.0, 0, float("inf")
    while part := _PART.match(text, place):
        seconds = SECONDS.get(part[2], last)
        if seconds >= last:
            return None
        total, place, last = total + float(part[1].replace(",", ".")) * seconds, part.end(), seconds
    return total if 0 < place == len(text) else None
