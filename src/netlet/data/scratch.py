"""Room on disk for what would crowd memory. The files have no name, so they vanish however the process ends."""

import math
import mmap
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from netlet.errors import NetletError

MOST_BYTES = 256 << 20  # of one array in memory
_BLOCK_BYTES = 1 << 20


def scratch_file() -> IO[bytes]:
    return tempfile.TemporaryFile(dir=_folder())


@contextmanager
def needing_room() -> Iterator[None]:
    """Explain a full disk."""
    try:
        yield
    except OSError as error:
        raise NetletError(
            f"Cannot keep a working copy of this large table in {_folder()}: {error.strerror or error}. "
            "Make room there, or set TMPDIR to a folder on another disk."
        ) from error


def roomy_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `np.empty`, but a large array is a memory-mapped file, which the system pages in and out as it needs."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.empty(shape, dtype) if size <= MOST_BYTES else _mapped(size).view(dtype).reshape(shape)


def spill(values: np.ndarray) -> np.ndarray:
    """The same values, on disk if they are many. A fit holds a dozen such arrays, each with a number for every row."""
    if values.nbytes <= MOST_BYTES // 8:
        return values
    kept = _mapped(values.nbytes).view(values.dtype).reshape(values.shape)
    kept[:] = values
    return kept


def transposed(lines: np.ndarray) -> np.ndarray:
    """A copy of `lines.T`, made a block at a time so that neither array is passed over twice."""
    result = roomy_empty(lines.shape[::-1], lines.dtype)
    step = max(_BLOCK_BYTES // max(len(lines) * lines.itemsize, 1), 1024)
    for start in range(0, len(result), step):
        result[start : start + step] = lines[:, start : start + step].T
    return result


def shelf(count: int, length: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function to pass `count` arrays of up to `length` numbers through. It moves them to disk if they are large."""
    if count * length * 8 <= MOST_BYTES:
        return lambda values: values
    lines = iter(roomy_empty((count, length), np.float64))

    def keep(values: np.ndarray) -> np.ndarray:
        kept = next(lines).view(values.dtype)[: len(values)]
        kept[:] = values
        return kept

    return keep


def _mapped(size: int) -> np.ndarray:
    with needing_room(), scratch_file() as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # or a full disk would show only as a crash, on writing to the map
            os.posix_fallocate(file.fileno(), 0, size)
        return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)


def _folder() -> str:
    """Many systems keep /tmp in memory, but /var/tmp on disk."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
