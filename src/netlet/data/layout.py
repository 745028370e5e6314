"""Find a table's column names among the first rows of a file."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, zip_longest

from netlet.data.marks import MISSING_MARKS
from netlet.data.notes import note, plural
from netlet.errors import NetletError
from netlet.terms import term

Row = Sequence[str]
HEAD_ROWS = 100  # enough to tell a file's layout
UNNAMED = "Unnamed: "

_VALUE = re.compile(r"\W{0,2}\d[\d\W]*(?:[eE][-+]?\d+)?")
_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_YEAR = re.compile(r"(?:19|20)\d\d")


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def is_value(cell: str) -> bool:
    """Whether a cell is a numeral of some kind, such as an amount or a date, and not a word."""
    return bool(_VALUE.fullmatch(cell.strip()))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_MARKS


def holds_numbers(column: Iterable[str | None]) -> bool:
    cells = (cell for cell in column if cell and not is_missing(cell))
    return is_value(next(cells, "")) and all(map(is_value, cells))


def find_header(rows: Sequence[Row], source: str) -> tuple[Row, int]:
    """The column names and the place of the row below them, from first rows of which at least one is not empty."""
    first = last = _place_of_names(rows)
    if _is_two_row_header(rows[first:]):
        last += 1
    elif first and _needs_more(rows[first]) and _is_two_row_header(rows[first - 1 :]):
        first -= 1
    if first == last:
        names = rows[first]
        _check_header(names, rows[first + 1 :], source)
    else:
        names = _joined(rows[first], rows[last])
        note(source, "joined the column names from two rows.")
    if titles := [row for row in rows[:first] if filled(row) and not row[0].startswith("sep=")]:
        note(source, f"left out {plural(len(titles), 'row')} above the column names, from {_quoted(titles[0])}.")
    return names, last + 1


def column_names(header: Row | None, width: int) -> list[str]:
    """Distinct names, none of them empty."""
    if header is None:
        return [f"column_{place + 1}" for place in range(width)]
    written = [cell.strip() or f"{UNNAMED}{place}" for place, cell in enumerate([*header, *[""] * width][:width])]
    written = list(map(plain_name, written))
    taken, copies, names = set(written), dict.fromkeys(written, 0), []
    for name in written:
        unique = name
        while copies[name] and unique in taken:
            unique = f"{name}.{copies[name]}"
            copies[name] += 1
        copies[name] = copies[name] or 1
        taken.add(unique)
        names.append(unique)
    return names


def plain_name(name: str) -> str:
    """Polars would take a name between ^ and $ for a pattern."""
    return f"{name} " if name.startswith("^") and name.endswith("$") else name


def _place_of_names(rows: Sequence[Row]) -> int:
    """Titles and comments have fewer cells than the table, or are set apart from it."""
    counts = [filled(row) for row in rows]
    present = [place for place, count in enumerate(counts) if count]
    usual = sorted(counts[place] for place in present)[len(present) * 3 // 4]
    for place, following in zip(present, [*present[1:], None], strict=True):
        row = rows[place]
        if following is None:
            return place if counts[place] * 2 > usual else present[0]
        lacks_only_index = not row[0].strip() and counts[place] == len(rows[following]) - 1
        if counts[place] * 2 <= usual and not lacks_only_index:
            continue
        set_apart = following > place + 1 or counts[place] < counts[following] or row[0].startswith("#")
        if not (set_apart and _are_names(rows[following], rows[following + 1 :])):
            return place
    raise AssertionError("every row is empty")


def _are_names(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is all words, and stands above a column of numbers."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if len(set(cells)) < len(cells) or any(is_value(cell) or is_missing(cell) for cell in cells):
        return False
    columns = list(zip(*(other for other in below[:20] if len(other) == len(row)), strict=True))
    if any(name.strip() and name in column for name, column in zip(row, columns, strict=False)):
        return False
    return any(name.strip() and holds_numbers(column) for name, column in zip(row, columns, strict=False))


def _needs_more(names: Row) -> bool:
    """Whether a row cannot name the columns by itself."""
    return len({name.strip() for name in names} - {""}) < len(names)


def _is_two_row_header(rows: Sequence[Row]) -> bool:
    """Whether the first row names groups of columns, as merged cells do, and the second names their members."""
    if len(rows) < 4 or filled(rows[0]) < 2 or filled(rows[1]) < 2 or any(map(is_value, rows[1])):
        return False
    upper, lower = zip(*((a.strip(), b.strip()) for a, b in zip_longest(*rows[:2], fillvalue="")), strict=True)
    columns = _columns([row for row in rows[2:] if row not in rows[:2]], len(upper))
    if any(any(column) and not (a or b) for a, b, column in list(zip(upper, lower, columns, strict=True))[1:]):
        return False
    # A survey has "Response" below each question.
    has_caption = any(
        not is_missing(name) and lower.count(name) > 1 and 1 < len(set(column)) <= len(column) / 2
        for name, column in zip(lower, columns, strict=True)
        if not any(name in other for other in columns)
    )
    has_groups = any(
        group and group == following and member != next_member and not (is_missing(member) or is_missing(next_member))
        for (group, member), (following, next_member) in pairwise(zip(_groups(upper), lower, strict=True))
    )
    return (has_groups and has_caption) or ((has_groups or has_caption) and any(map(holds_numbers, columns)))


def _groups(upper: Row) -> list[str]:
    """A merged cell is saved as its text and then blanks."""
    group = ""
    return [group := name.strip() or group for name in upper]


def _joined(upper: Row, lower: Row) -> list[str]:
    """A group of one column keeps its own name."""
    upper, lower = zip(*zip_longest(upper, lower, fillvalue=""), strict=True)
    groups = [group if a.strip() or b.strip() else "" for group, a, b in zip(_groups(upper), upper, lower, strict=True)]
    return [
        group if group and groups.count(group) == 1 else f"{group} {member.strip()}".strip()
        for group, member in zip(groups, lower, strict=True)
    ]


def _check_header(names: Row, below: Sequence[Row], source: str) -> None:
    """Refuse names that are like the cells below them, and doubt those that may be."""
    names = [name.strip() for name in names]
    columns = list(zip(names, _columns([row for row in below if list(row) != names], len(names)), strict=True))
    if any(not (is_value(name) or is_missing(name)) and holds_numbers(column) for name, column in columns):
        return
    above_numbers = [(name, column) for name, column in columns if is_value(name) and holds_numbers(column)]
    numerals = [name for name, _ in above_numbers]
    recurs = any(
        name and column.count(name) > 1 and len(set(column) - {""}) > 1
        for name, column in columns
        if not is_value(name)
    )
    typical = sum(_is_typical(*pair) for pair in above_numbers) >= len(numerals) / 2 > 0
    advice = f"If it is data, add {term('header=False', '--no-header')}."
    if recurs or (typical and not _are_headings(numerals, has_index=not names[0])):
        raise NetletError(
            f"its first row, {_quoted(names)}, looks like data and not like column names. {advice} "
            "If it does hold names, change them to differ from the cells below."
        )
    if numerals:
        note(source, f"took the first row, {_quoted(names)}, for the column names. {advice}")


def _is_typical(cell: str, column: Row) -> bool:
    """Whether a numeral is near the numbers below it. A date or an amount must be written like one of them."""
    numbers = [number for number in map(_number, column) if number is not None]
    if (own := _number(cell)) is None or not numbers:
        return re.sub(r"\d+", "0", cell) in {re.sub(r"\d+", "0", other) for other in column}
    reach = max(numbers) - min(numbers)
    return min(numbers) - reach <= own <= max(numbers) + reach


def _are_headings(numerals: Row, *, has_index: bool) -> bool:
    """Whether numerals are those that name columns: years, places from 0 or 1, or a long run such as wavelengths."""
    if len(set(numerals)) < len(numerals):
        return False
    numbers = [number for number in map(_number, numerals) if number is not None]
    is_counted = list(numerals) in ([str(first + place) for place in range(len(numerals))] for first in (0, 1))
    is_run = len(numbers) > 5 and sorted(numbers) in (numbers, numbers[::-1])
    return is_run or (is_counted and (len(numerals) > 1 or has_index)) or all(map(_YEAR.fullmatch, numerals))


def _number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(cell) else None


def _columns(rows: Sequence[Row], width: int) -> list[list[str]]:
    rows = [row for row in rows[:HEAD_ROWS] if filled(row) > (width > 1)]
    return [[row[place].strip() if place < len(row) else "" for row in rows] for place in range(width)]


def _quoted(row: Row) -> str:
    text = ", ".join(cell.strip() for cell in row if cell.strip())
    return repr(text if len(text) <= 40 else f"{text[:40]}...")
