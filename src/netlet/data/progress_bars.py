"""Progress bars on standard error, where that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    """Give a function to call with the share that is done, or None where no person is watching.

    A bar that starts within another stands below it.
    """
    if not sys.stderr.isatty() and _display.get() is None:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with ExitStack() as ending:
        if (bars := _display.get()) is None:
            bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=5)
            ending.callback(_display.reset, _display.set(ending.enter_context(bars)))
        task = bars.add_task(label, total=1)
        ending.callback(bars.remove_task, task)
        yield lambda share: bars.update(task, completed=share)
