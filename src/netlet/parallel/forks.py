"""What still works in a forked process, which has none of its parent's threads, though their pools wait for them."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from netlet.errors import NetletError

_POLARS_WORKER = re.compile(r"polars-\d|async-executor")  # the names of its threads


@dataclass
class _Process:
    forked: bool = False
    lost_polars: bool = False
    runs_polars: bool = False  # when it last forked


_process = _Process()


def is_forked() -> bool:
    return _process.forked


def refuse_lost_threads() -> None:
    """Polars cannot start its threads again, so work on a table would wait for ever."""
    if _process.lost_polars:
        raise NetletError(
            "This process was forked from one that had already used Polars, as a fit does, and netlet would hang here. "
            "Start workers with multiprocessing.get_context('spawn') or with joblib, or fork before the first fit or "
            "prediction."
        )


def _before_fork() -> None:
    _process.runs_polars = "polars" in sys.modules
    if (threads := Path("/proc/self/task")).is_dir():  # Linux tells whether they have started
        _process.runs_polars = any(_POLARS_WORKER.match(_name(thread)) for thread in threads.iterdir())


def _name(thread: Path) -> str:
    with suppress(OSError):  # it has just ended
        return (thread / "comm").read_text(errors="replace")
    return ""


def _in_child() -> None:
    _process.forked = True
    _process.lost_polars |= _process.runs_polars


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
