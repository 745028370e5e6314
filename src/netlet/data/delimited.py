"""CSV and its relatives as chunks of text cells.

Polars parses each block that is regular. Any other block goes through Python's csv module, which forgives more and can
name the line that is wrong.
"""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

import polars as pl

from netlet.data.layout import HEAD_ROWS, column_names, filled, find_header
from netlet.data.limits import MAX_LINE, check_columns
from netlet.errors import NetletError

_SEPARATORS = ("\t", ";", "|", ",")  # the rarer in ordinary text, the earlier
_NO_SEPARATOR = "\x1f"
_HEAD_CHARACTERS = 1 << 20
_LINES_IN_A_CELL = 1000  # how far a block is lengthened in search of a closing quote

_log = logging.getLogger("netlet")
Record = tuple[int, list[str]]  # the number of lines read so far, and the cells


class DelimitedFile:
    """Reads a text stream's layout from its first lines, and then gives its rows."""

    def __init__(self, stream: IO[str], source: str, header: bool = True) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        self._stream, self._source = stream, source
        self._footer: list[Record] = []
        self._blank_lines = 0
        head = self._read_head()
        self._separator = _find_separator(head)
        records = list(_records(head, self._separator, strict=False))
        rows = [cells for _, cells in records]
        if not any(map(filled, rows)):
            raise NetletError("it is empty.")
        place = find_header(rows) if header else next(n for n, row in enumerate(rows) if filled(row))
        self.names = self._find_names(rows[place] if header else None, rows[place + header :])
        self._line = records[place + header - 1][0] if place + header else 0
        self._unread = "".join(head[self._line :])

    def chunks(self, characters: int) -> Iterator[pl.DataFrame]:
        while block := self._read_block(characters):
            chunk = None if self._footer else self._parse_quickly(block)
            yield self._parse_carefully(block) if chunk is None else chunk
        if self._footer:
            _log.warning(f"{self._source}: the note from line {self._footer[0][0]} on was left out.")

    def _read_head(self) -> list[str]:
        head: list[str] = []
        size = 0
        for line in islice(self._lines(), 2 * HEAD_ROWS):
            head.append(line)
            size += len(line)
            if size > _HEAD_CHARACTERS and len(head) > 10:
                break
        if head:
            head[0] = head[0].lstrip("\ufeff")
        return head

    def _find_names(self, header: list[str] | None, below: list[list[str]]) -> list[str]:
        below = [row for row in below if filled(row)]
        width = _usual_width(below) if header is None else len(header)
        check_columns(width)
        numbered = all(len(row) == width + 1 and row[0] == str(number) for number, row in enumerate(below[:50], 1))
        if header and len(below) > 2 and numbered and any(row[-1].strip() for row in below):  # R's row names
            return column_names(["", *header], width + 1)
        while header and width > 1 and not header[width - 1].strip() and all(len(row) < width for row in below):
            width -= 1
        return column_names(header, width)

    def _lines(self) -> Iterator[str]:
        while line := self._stream.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise NetletError(f"it has a line of over {MAX_LINE:,} characters, which is the limit.")
            yield line

    def _read_block(self, characters: int) -> str:
        """Whole lines, and whole rows too unless the quotes are irregular."""
        lines = self._lines()
        parts = [self._unread, self._stream.read(characters), next(lines, "")]
        self._unread = ""
        quotes = sum(part.count('"') for part in parts if '"' in part)
        for _ in range(_LINES_IN_A_CELL):
            if quotes % 2 == 0:
                break
            parts.append(next(lines, ""))
            quotes += parts[-1].count('"')
        return "".join(parts)

    def _parse_quickly(self, block: str) -> pl.DataFrame | None:
        separator, body = self._separator, block.rstrip("\r\n")
        if not body or len(self.names) == 1 or separator == " " or not _is_regular(body, separator):
            return None
        try:
            schema = dict.fromkeys(self.names, pl.String)
            chunk = pl.read_csv(f"{body}\n".encode(), has_header=False, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if chunk[:, -1].null_count():  # Polars pads short rows without a word
            quoted = (
                pl.concat(chunk.get_columns()).str.count_matches(separator, literal=True).sum() if '"' in body else 0
            )
            if body.count(separator) - quoted != chunk.height * (chunk.width - 1):
                return None
        self._line += block.count("\n")
        return chunk

    def _parse_carefully(self, block: str) -> pl.DataFrame:
        lines = list(io.StringIO(block, newline=""))
        records: list[Record] = []
        try:
            for record in _records(self._continued(lines), self._separator, strict=True):
                records.append(record)
                if record[0] >= len(lines):
                    break
        except csv.Error:  # quotes that are part of the text, as in 5'10" or an unescaped quotation
            records = [(number, _split_loosely(line, self._separator)) for number, line in enumerate(lines, 1)]
        rows = list(self._full_rows(records))
        self._line += len(lines)
        return pl.DataFrame(rows, schema=dict.fromkeys(self.names, pl.String), orient="row")

    def _continued(self, lines: list[str]) -> Iterator[str]:
        """The lines, then as many more of the stream as a last quoted cell needs, which are added to them."""
        yield from lines
        for line in self._lines():
            lines.append(line)
            yield line

    def _full_rows(self, records: Iterable[Record]) -> Iterator[Sequence[str | None]]:
        width, lines_before = len(self.names), 0
        for lines_read, cells in records:
            line, lines_before = self._line + lines_before + 1, lines_read
            if not filled(cells) and not (width == 1 and cells == [""]):
                self._blank_lines += 1
                continue
            if width == 1:  # in a lone column, a blank line between rows is an empty cell
                yield from [(None,)] * self._blank_lines
            self._blank_lines = 0
            if len(cells) == 1 < width and not cells[0][0].isdigit():
                self._footer += [] if cells[0].startswith(("#", "```", "\x1a")) else [(line, cells)]
                continue
            if self._footer:  # it was no footer, since the table goes on
                line, cells = self._footer[0]
            if len(cells) < width or (len(cells) > width and filled(cells[width:])):
                raise NetletError(
                    f"line {line:,} has {len(cells)} cell{'s' * (len(cells) > 1)}, but the table has {width} columns. "
                    f"Look there for a {self._separator!r} too many or too few, or for a quote that is not closed."
                )
            yield [cell or None for cell in cells[:width]]


def _records(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for cells in reader:
        yield reader.line_num, cells


def _split_loosely(line: str, separator: str) -> list[str]:
    """One line's cells, where only quotes that wrap a whole cell count."""
    mark = re.escape(separator)
    cell = rf'(?:^|{mark})(?: *"((?:\\"|""|[^"])*)" *(?={mark}|$)|([^{mark}]*))'
    line = line.rstrip("\r\n")
    cells = [re.sub(r'\\"|""', '"', quoted) or plain for quoted, plain in re.findall(cell, f" {line}")]
    return [cells[0].lstrip(" "), *cells[1:]] if line.strip() else []


def _is_regular(block: str, separator: str) -> bool:
    """Whether quotes only wrap whole cells, and every line ends in LF or CRLF."""
    if '"' not in block and "\r" not in block:
        return True
    mark = rf"\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n{mark}]*)'
    return bool(pl.Series([block]).str.contains(rf"\A{cell}(?:(?:{mark}|\r?\n){cell})*\z").item())


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _find_separator(head: list[str]) -> str:
    """The separator that gives the most rows one width, counted from the first such row, since titles come before."""
    scores = {}
    for separator in _SEPARATORS:
        if not any(separator in line for line in head):
            continue
        rows = [cells for _, cells in _records(head, separator, strict=False) if filled(cells)]
        width = _usual_width([row for row in rows if len(row) > 1])
        fitting = [place for place, row in enumerate(rows) if len(row) == width]
        if width > 1 and (fitting[0] == 0 or len(fitting) >= 0.8 * (len(rows) - fitting[0]) >= 0.4 * len(rows)):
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
