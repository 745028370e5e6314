"""What netlet needs from the machine: its CPUs, a cache folder, and files that are never half written."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from netlet.errors import NetletError


@cache  # it reads several files, which would be most of the time of predicting one row
def usable_cpus() -> int:
    """The CPUs that this process may really use, a container's quota included."""
    from joblib import cpu_count

    return int(cpu_count())


def cache_folder(purpose: str) -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("NETLET_CACHE") or user_cache_path("netlet")) / purpose


def check_folder_of(path: str | os.PathLike[str]) -> None:
    if not Path(path).resolve().parent.is_dir():
        raise NetletError(f"Cannot write {path}: there is no folder {Path(path).parent}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a scratch path beside `path`, which takes its place only once it is whole and on disk."""
    final = Path(path).resolve()
    scratch = final.with_name(f".{secrets.token_hex(6)}.partial{final.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            scratch.chmod(final.stat().st_mode)
        scratch.replace(final)
    finally:
        scratch.unlink(missing_ok=True)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that only one of netlet's extras installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        from importlib.metadata import requires

        # By the libraries' own names, which works wherever netlet itself came from.
        needed = [line.partition(";")[0] for line in requires("netlet") or [] if line[:-1].endswith(extra)]
        raise NetletError(
            f"This needs netlet's {extra!r} extra, but {error.name} is not installed. Install it with:\n"
            f'  "{sys.executable}" -m pip install ' + " ".join(f'"{each.strip()}"' for each in needed)
        ) from error
