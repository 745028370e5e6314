"""Tell the user what a reader left out or assumed."""

import logging
from collections import Counter
from collections.abc import Sequence


def note(source: object, message: str) -> None:
    logging.getLogger("netlet").warning(f"{source}: {message}")


def note_unread(folder: object, names: Sequence[str], reason: str) -> None:
    if names:
        more = f" and {len(names) - 1:,} more" * (len(names) > 1)
        note(folder, f"left out {names[0]}{more}, {reason}.")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class Tally:
    """Counts lines of each odd kind, for one note a kind. A kind is a message with {} for the count of lines."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}

    def __contains__(self, kind: str) -> bool:
        return kind in self._counts

    def add(self, kind: str, line: int, count: int = 1) -> None:
        self._counts[kind] += count
        self._first_lines.setdefault(kind, line)

    def report(self, source: str) -> None:
        for kind, count in self._counts.items():
            note(source, kind.format(f"{plural(count, 'line')} (from line {self._first_lines[kind]:,})"))
