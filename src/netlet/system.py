"""What netlet needs from the machine: its CPUs, a cache folder, and files that are never half written."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from netlet.errors import NetletError

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # of cgroups version 2 and 1


@cache  # it reads several files, which would be most of the time of predicting one row
def usable_cpus() -> int:
    """The CPUs that this process may really use, a container's quota included."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or "max" for no quota
            quota, period = map(int, " ".join((_CGROUP / name).read_text() for name in files).split())
            return min(cpus, math.ceil(quota / period)) if quota > 0 else cpus
    return cpus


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
    scratch = final.with_name(f".{os.urandom(6).hex()}.partial{final.suffix}")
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
