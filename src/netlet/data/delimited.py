"""CSV and its relatives as chunks of text cells.

Polars parses each block that is regular. Any other block goes through Python's csv module, which forgives more and can
name the line that is wrong.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import IO

import polars as pl

from netlet.data.layout import HEAD_ROWS, column_names, filled, find_header, holds_numbers, is_missing, is_value
from netlet.data.limits import MAX_LINE, check_columns
from netlet.data.notes import Tally, plural
from netlet.data.separators import Record, find_separator, is_regular, records, split_loosely, usual_width
from netlet.errors import NetletError

_HEAD_CHARACTERS = 1 << 20
_LINES_IN_A_CELL = 1000  # how far a block is lengthened in search of a closing quote
_LINES_OF_PROSE = 8  # more lines of a text hardly all have one number of commas
_MOST = 0.75  # of the lines between two quotes, which must be as wide as the table to be taken for rows

_SHORT = "filled {} with blanks, for want of the last cells."
_COMMENTS = "left out {} of comments."
_FOOTNOTE = "left out {} of notes below the table."
_UNQUOTED = "read {} between two stray quotes as rows, and not as one cell."
_QUOTED = "read {} between two quotes as part of a cell. If they are rows of their own, remove those quotes."


class DelimitedFile:
    """Reads a text stream's layout from its first lines, and then gives its rows."""

    def __init__(self, stream: IO[str], source: str, header: bool = True) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        self._stream, self._source = stream, source
        self._tally = Tally()
        self._footer: list[Record] = []
        self._blank_lines = self._line = 0
        head = self._read_head()
        self._separator = find_separator(head)
        first_records = list(records(head, self._separator, strict=False))
        rows = [cells for _, cells in first_records]
        if not any(map(filled, rows)):
            raise NetletError("it is empty.")
        names, start = find_header(rows, source) if header else (None, list(map(bool, map(filled, rows))).index(True))
        below = [row for row in rows[start:] if filled(row)]
        self.names = self._find_names(names, below)
        self._columns = list(map(set, zip(*(row for row in below if len(row) == len(self.names)), strict=True)))
        # A program that quotes a cell for its separator also quotes the quotes, so they are no strays.
        self._is_quoted = any(self._separator in cell and len(cell.splitlines()) == 1 for row in below for cell in row)
        self._line = first_records[start - 1][0] if start else 0
        self._unread = "".join(head[self._line :])

    def chunks(self, characters: int) -> Iterator[pl.DataFrame]:
        while block := self._read_block(characters):
            chunk = None if self._footer else self._parse_quickly(block)
            yield self._parse_carefully(block) if chunk is None else chunk
        if self._footer:
            self._tally.add(_FOOTNOTE, self._footer[0][0], len(self._footer))
        self._tally.report(self._source)

    def _read_head(self) -> list[str]:
        head: list[str] = []
        size = 0
        while len(head) < 2 * HEAD_ROWS and (size <= _HEAD_CHARACTERS or len(head) <= 10):
            if not (line := self._read_line(head)):
                break
            head.append(line if head else line.lstrip("\ufeff"))
            size += len(line)
        return head

    def _find_names(self, header: Sequence[str] | None, below: list[list[str]]) -> list[str]:
        if header is None:
            repeated = [width for width, rows in Counter(map(len, below)).items() if rows > 1]
            width = max([usual_width(below), *repeated])
        else:
            width = len(header)
        check_columns(width)
        numbered = all(len(row) == width + 1 and row[0] == str(number) for number, row in enumerate(below[:50], 1))
        if header and len(below) > 2 and numbered and any(row[-1].strip() for row in below):  # R's row names
            return column_names(["", *header], width + 1)
        while header and width > 1 and not header[width - 1].strip() and all(len(row) < width for row in below):
            width -= 1
        return column_names(header, width)

    def _read_line(self, before: list[str], begun: int = 0) -> str:
        """The line after the text `before`, or the rest of it if `begun` characters are read already."""
        line = self._stream.readline(max(MAX_LINE - begun, 1))
        if begun + len(line) >= MAX_LINE:
            number = self._line + sum(part.count("\n") for part in before) + 1
            raise NetletError(f"line {number:,} has over {MAX_LINE:,} characters, which is the limit.")
        return line

    def _read_block(self, characters: int) -> str:
        """Whole lines, and whole rows too unless the quotes are irregular."""
        parts = [self._unread, text := self._stream.read(characters)]
        self._unread = ""
        end = text.rfind("\n")
        parts.append(self._read_line(parts, len(text) - 1 - max(end, text.rfind("\r", end + 1))))
        quotes = sum(part.count('"') for part in parts if '"' in part)
        for _ in range(_LINES_IN_A_CELL):
            if quotes % 2 == 0:
                break
            parts.append(self._read_line(parts))
            quotes += parts[-1].count('"')
        return "".join(parts)

    def _parse_quickly(self, block: str) -> pl.DataFrame | None:
        separator, body = self._separator, block
        if not block.endswith("\n") or block.endswith(("\n\n", "\n\r\n")):  # most blocks need no copy
            body = block.rstrip("\r\n") + "\n"
        if body.isspace() or len(self.names) == 1 or separator == " " or not is_regular(body, separator):
            return None
        try:
            schema = dict.fromkeys(self.names, pl.String)
            chunk = pl.read_csv(body.encode(), has_header=False, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        has_quotes = '"' in body
        if chunk[:, -1].null_count():  # Polars pads short rows without a word
            quoted = (
                pl.concat(chunk.get_columns()).str.count_matches(separator, literal=True).sum() if has_quotes else 0
            )
            if body.count(separator) - quoted != chunk.height * (chunk.width - 1):
                return None
        lines = body.count("\n") if has_quotes else chunk.height
        if lines > chunk.height and self._may_hide_rows(chunk):
            return None
        self._line += lines + max(block.count("\n", len(body) - 1) - 1, 0)
        return chunk

    def _may_hide_rows(self, chunk: pl.DataFrame) -> bool:
        for cells in chunk.get_columns():
            if not (has_lines := cells.str.contains("\n", literal=True)).any():
                continue
            rows, cells = chunk.filter(has_lines), cells.filter(has_lines)
            # A cell that swallowed rows holds their separators. Only such cells are worth a closer look.
            held = cells.str.count_matches(self._separator, literal=True)
            expected = cells.str.count_matches(r"\n\s*").cast(pl.Int64) * (chunk.width - 1)
            rows = rows.filter((held <= expected) & (held >= expected * _MOST))
            for row in rows.fill_null("").iter_rows():
                if self._hidden_rows([line.split(self._separator) for line in self._separator.join(row).split("\n")]):
                    return True
        return False

    def _hidden_rows(self, lines: list[list[str]]) -> str | None:
        """_UNQUOTED or _QUOTED if the lines of one quoted row, split at each separator, look like rows."""
        full = [cells for cells in lines if len(cells) == len(self.names) and filled(cells)]
        if len(full) < 2 or len(full) < _MOST * (present := sum(map(bool, map(filled, lines)))):
            return None
        are_alike = len(self.names) > 1 and any(
            all(map(is_value, cells)) if numeric else all(cell and cell in known for cell in cells)
            for cells, known, numeric in zip(zip(*full, strict=True), self._columns, self._numeric, strict=False)
        )
        if self._is_quoted:
            return _QUOTED if are_alike or len(full) == present > _LINES_OF_PROSE else None
        return _UNQUOTED if are_alike or self._separator == "\t" else _QUOTED

    def _parse_carefully(self, block: str) -> pl.DataFrame:
        lines = list(io.StringIO(block, newline=""))
        spaced = self._separator == " " or bool(re.search(f'{re.escape(self._separator)} +"', block))
        rows = list(self._full_rows(self._records(lines, spaced)))
        self._line += len(lines)
        return pl.DataFrame(rows, schema=dict.fromkeys(self.names, pl.String), orient="row")

    def _records(self, lines: list[str], spaced: bool) -> Iterator[Record]:
        """Each row's cells, with its first line in the file. A line whose quotes are part of its text stands alone."""
        done = 0
        while done < len(lines):
            start = done
            try:
                for end, cells in records(self._continued(lines, start), self._separator, strict=True, spaced=spaced):
                    if start + end - done > 1 and self._has_stray_quotes(lines[done : start + end], done):
                        break
                    yield self._line + done + 1, cells
                    if (done := start + end) == len(lines):
                        return
            except csv.Error:  # as in an unescaped quotation
                pass
            yield self._line + done + 1, split_loosely(lines[done], self._separator)
            done += 1

    def _has_stray_quotes(self, lines: list[str], lines_before: int) -> bool:
        if kind := self._hidden_rows([split_loosely(line, self._separator) for line in lines]):
            self._tally.add(kind, self._line + lines_before + 1, len(lines))
        return kind == _UNQUOTED

    def _continued(self, lines: list[str], start: int) -> Iterator[str]:
        """The lines from `start`, then as many more of the stream as a last quoted cell needs, which join them."""
        for place in count(start):
            if place == len(lines):
                if not (line := self._read_line(lines)):
                    return
                lines.append(line)
            yield lines[place]

    def _full_rows(self, rows: Iterable[Record]) -> Iterator[Sequence[str | None]]:
        width = len(self.names)
        for line, cells in rows:
            if len(cells) <= 1 and not filled(cells) and not (width == 1 and cells == [""]):
                self._blank_lines += 1
                continue
            if width == 1:  # in a lone column, a blank line between rows is an empty cell
                yield from [(None,)] * self._blank_lines
            is_apart, self._blank_lines = self._blank_lines > 0, 0
            if len(cells) < width and cells[0].startswith(("#", "```", "\x1a")):
                self._tally.add(_COMMENTS, line)
            elif len(cells) == 1 < width and not is_value(cells[0]) and (is_apart or self._may_be_note(cells[0])):
                self._footer.append((line, cells))
            elif filled(cells):
                footer, self._footer = self._footer, []  # which was none, since the table goes on
                yield from (self._padded(*record) for record in [*footer, (line, cells)])
            else:
                yield [None] * width

    def _may_be_note(self, text: str) -> bool:
        """Whether a line of words without a separator is more like a footnote than like a short row."""
        if self._footer or self._numeric[:1] == [True]:
            return True
        return _SHORT not in self._tally and (len(self.names) > 2 or ":" in text)

    @cached_property
    def _numeric(self) -> list[bool]:
        return list(map(holds_numbers, self._columns))

    def _padded(self, line: int, cells: list[str]) -> list[str | None]:
        width = len(self.names)
        if len(cells) == width:
            return [cell or None for cell in cells]
        # Words where the numbers of the first column should be are the rest of a broken line.
        is_astray = self._numeric[:1] == [True] and not (is_value(cells[0]) or is_missing(cells[0]))
        if filled(cells[width:]) or (len(cells) < width and is_astray):
            raise NetletError(
                f"line {line:,} has {plural(len(cells), 'cell')}, but the table has {width} columns. "
                f"Look there for a {self._separator!r} too many or too few, or for a quote that is not closed."
            )
        if len(cells) < width:
            self._tally.add(_SHORT, line)
        return [cell or None for cell in [*cells, *[""] * width][:width]]
