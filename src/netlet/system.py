"""What netlet needs from the machine: its CPUs, a cache folder, and files that are never half written."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def usable_cpus() -> int:
    """The CPUs that this process may really use, a container's quota included."""
    from joblib import cpu_count

    return int(cpu_count())


def cache_folder(purpose: str) -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("NETLET_CACHE") or user_cache_path("netlet")) / purpose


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
