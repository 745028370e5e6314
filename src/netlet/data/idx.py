"""IDX files, the format of MNIST: a short header, then an array of bytes."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from netlet.data.limits import MAX_CELLS
from netlet.errors import NetletError


def find_idx(folder: Path, part: str, content: str) -> Path | None:
    """The file of a part ("train" or "t10k") and content ("images" or "labels"), packed or not."""
    files = (file for file in folder.glob(f"{part}-{content}[-.]idx*") if file.name.endswith(("ubyte", "ubyte.gz")))
    return min(filter(Path.is_file, files), default=None)


def read_idx(path: Path) -> np.ndarray:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            kind, dimensions = struct.unpack(">3sB", file.read(4))
            if kind != b"\0\0\x08":
                raise NetletError(f"{path} is not an IDX file of bytes.")
            shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
            if math.prod(shape) > MAX_CELLS:
                raise NetletError(f"{path} promises {math.prod(shape):,} values, and the limit is {MAX_CELLS:,}.")
            values = np.frombuffer(bytearray(file.read(math.prod(shape) + 1)), np.uint8)
    except (OSError, EOFError, struct.error, zlib.error) as error:
        raise NetletError(f"{path} cannot be read as an IDX file: {error}.") from error
    if values.size != math.prod(shape):
        raise NetletError(f"{path} is damaged: it holds {values.size:,} values and promises {math.prod(shape):,}.")
    return values.reshape(shape)
