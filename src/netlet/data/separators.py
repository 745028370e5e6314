"""Split the lines of a text file into cells, and find the separator that does it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import dropwhile

import polars as pl

from netlet.data.layout import filled

Record = tuple[int, list[str]]  # a line's number, and the cells

_SEPARATORS = ("\t", ";", "|", ",")  # the rarer in ordinary text, the earlier
_NO_SEPARATOR = "\x1f"


def records(lines: Iterable[str], separator: str, *, strict: bool, spaced: bool = True) -> Iterator[Record]:
    """Each row's cells, with the number of its last line. If `spaced`, spaces after a separator belong to it."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=strict)
    for cells in reader:
        yield reader.line_num, cells


def split_loosely(line: str, separator: str) -> list[str]:
    """One line's cells, where only quotes that wrap a whole cell count."""
    mark = re.escape(separator)
    cell = rf'(?:^|{mark})(?: *"((?:\\"|""|[^"])*)" *(?={mark}|$)|([^{mark}]*))'
    line = line.rstrip("\r\n")
    cells = [re.sub(r'\\"|""', '"', quoted) or plain for quoted, plain in re.findall(cell, f" {line}")]
    return [cells[0].lstrip(" "), *cells[1:]] if line.strip() else []


def is_regular(block: str, separator: str) -> bool:
    """Whether quotes only wrap whole cells, and every line ends in LF or CRLF."""
    if '"' not in block and "\r" not in block:
        return True
    mark = rf"\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n{mark}]*)'
    return bool(pl.Series([block]).str.contains(rf"\A{cell}(?:(?:{mark}|\r?\n){cell})*\z").item())


def usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def find_separator(head: list[str]) -> str:
    """The separator that gives the most rows one width, counted from the first such row, since titles come before."""
    scores = {}
    for separator in _SEPARATORS:
        if not any(separator in line for line in head):
            continue
        rows = [cells for _, cells in records(head, separator, strict=False) if filled(cells)]
        rows = [row for row in rows if len(row) > 1 or not row[0].startswith("#")]
        width = usual_width([row for row in rows if len(row) > 1])
        fitting = [place for place, row in enumerate(rows) if len(row) == width]
        if width == 1:
            continue
        # Rows that omit their blank last cells differ in width, below names that are the widest.
        split = [len(row) for row in dropwhile(lambda row: len(row) == 1, rows)]
        ragged = len(rows[0]) >= width or (split[0] == max(split) > 2 and min(split) > 1 and len(split) > 10)
        if ragged or len(fitting) >= 0.8 * (len(rows) - fitting[0]) >= 0.4 * len(rows):
            # Decimal commas split every row evenly too, but not the names above them.
            named = all(re.search(r"[^\W\d]", cell) for cell in rows[fitting[0]] if cell.strip())
            if separator == "," and width == 2 and fitting[0] == 1 and rows[1][0].lstrip("-").isdigit():
                continue  # one column of such numbers
            scores[separator] = (len(fitting) / (len(rows) - fitting[0]) + named / 10, -fitting[0])
    return max(scores, key=scores.__getitem__, default=" " if _aligned_by_spaces(head) else _NO_SEPARATOR)


def _aligned_by_spaces(head: list[str]) -> bool:
    """Whether each line has the same number of words, mostly numbers, as a column of texts would not."""
    rows = [line.split() for line in head if line.strip()]
    words = [word for row in rows[1:] for word in row]
    numbers = sum(bool(re.fullmatch(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?", word)) for word in words)
    return len(set(map(len, rows))) == 1 and len(rows[0]) > 1 and numbers > len(words) / 2
