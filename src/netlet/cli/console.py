"""What the commands print: results on standard output, and progress and notes on standard error.

Column names, labels and file names come from the user's data, so nothing printed here can hold a terminal escape.
"""

import io
import json
import logging
import math
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from netlet.errors import NetletError

CONTROL_CHARACTERS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def printable(text: str) -> str:
    return re.sub(CONTROL_CHARACTERS, lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "", *, bold: bool = False) -> None:
    typer.secho(printable(text), bold=bold or None)


def note(text: str) -> None:
    typer.echo(printable(text), sys.stderr)  # which a progress bar replaces, to keep notes above itself


def complain(text: str) -> None:
    typer.secho(printable(text), err=True, fg="red")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(_finite(result)))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the user's file, and not its scratch copy, when the disk is full or fails."""
    try:
        yield
    except OSError as error:
        kept = " The earlier file is unchanged." if path.exists() else ""
        raise NetletError(f"Cannot write {path}: {error.strerror or error}.{kept}") from error


@contextmanager
def messages_as_notes() -> Iterator[None]:
    """Show the library's warnings and log messages as plain lines."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("netlet"), _NoteHandler()
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Note: {message}")
            yield
    finally:
        log.removeHandler(handler)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"Note: {record.getMessage()}")


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
