"""Options as a message names them: `drop=['id']` to someone in Python, and `--drop id` on the command line."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_on_command_line = ContextVar("on_command_line", default=False)
_FLAGS = {"types": "type", "groups": "group", "sample_weight": "weight", "n_jobs": "threads", "random_state": "seed"}


@contextmanager
def command_line_terms() -> Iterator[None]:
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def term(python: str, command_line: str) -> str:
    """The wording for the interface that is in use."""
    return command_line if _on_command_line.get() else python


def option(name: str, value: object = None) -> str:
    """An option by its name in Python, alone or as it would be typed with a value."""
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    if value is None:
        return term(name, flag)
    if isinstance(value, Mapping):
        values = [f"{key}={item}" for key, item in value.items()]
    else:
        values = list(map(str, value)) if isinstance(value, list) else [str(value)]
    return term(f"{name}={value!r}", " ".join(f"{flag} {shlex.quote(each)}" for each in values))
