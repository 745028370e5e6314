"""Notices what a traced function does beyond Python's objects, which its compiled code would not do again."""

import builtins
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any

from netlet.engine.trace.sources import is_library
from netlet.errors import NotCompilable

_OUTPUT = {"write", "writelines"}
_BUILTINS = {builtins.print, builtins.open, builtins.input, time.time, time.perf_counter, time.monotonic, time.sleep}
_UNWATCHED = {"os", "pathlib", "pandas", "polars", "queue", "sklearn", "subprocess"}  # whose state is out of sight


@contextmanager
def refusing_effects(refuse: Callable[[NotCompilable], NotCompilable]) -> Iterator[None]:
    """Stops the function before it prints, logs, reads a clock or uses a library whose objects cannot be watched."""

    def see(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            if (function.__name__ in _OUTPUT or _is_listed(function)) and not _in_library(frame):
                raise refuse(NotCompilable(f"the step calls {function.__name__}; do that outside the step"))
        elif event == "call":
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            logs = package == "logging" and frame.f_code.co_name == "_log"
            if logs or (package in _UNWATCHED and frame.f_back and not _in_library(frame.f_back)):
                raise refuse(NotCompilable(f"the step uses {package}; do that outside the step"))

    if sys.getprofile():  # a profiler's own could not be put back
        yield
        return
    sys.setprofile(see)
    try:
        yield
    finally:
        sys.setprofile(None)


def _is_listed(function: Any) -> bool:
    return isinstance(getattr(function, "__self__", None), ModuleType) and function in _BUILTINS


def _in_library(frame: FrameType) -> bool:
    return is_library(frame.f_globals.get("__name__"))
