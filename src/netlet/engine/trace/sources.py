"""Tells the user's code from that of libraries, and finds the user's line that a refusal is about."""

import functools
import linecache
import os
import sys
from collections.abc import Iterable
from traceback import walk_tb
from types import FrameType

from netlet.errors import NotCompilable

Line = tuple[str, int]
"""A file, and the number of a line in it."""
_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy", "netlet", "pandas", "polars", "scipy", "sklearn"}


@functools.cache
def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _first_of_user(frames: Iterable[tuple[FrameType, int]]) -> Line | None:
    return next(((x.f_code.co_filename, n) for x, n in frames if not is_library(x.f_globals.get("__name__"))), None)


def running_line(stop: FrameType | None) -> Line | None:
    """The innermost line of the user's that is running, among the frames that `stop` has called."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not stop:
        if not is_library(frame.f_globals.get("__name__")):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None


def failing_line(error: BaseException) -> Line | None:
    return _first_of_user(reversed(list(walk_tb(error.__traceback__))))


def located(refusal: NotCompilable, line: Line | None) -> NotCompilable:
    """The refusal, which names this line unless it names one already."""
    if line and not refusal.line:
        text = linecache.getline(*line).strip()
        refusal.line = f"{os.path.basename(line[0])}, line {line[1]}" + f": {text}" * bool(text)
    return refusal
