"""Pictures as files, Pillow images or arrays, gathered in one kind of object."""

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from netlet.data.limits import MAX_PIXELS
from netlet.errors import NetletError
from netlet.system import usable_cpus

KEPT_PIXELS = 64 * 64  # a larger picture is reduced to about this many
SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pbm", ".pgm", ".ppm")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")  # not EPS, which Pillow hands to a program
_LARGE_FILE = 10_000  # bytes; smaller files are mostly Python's work, which threads only slow down


@dataclass(frozen=True)
class Pictures:
    """Each picture is an array (channels, height, width). They may differ in shape and type."""

    arrays: np.ndarray | list[np.ndarray] = field(repr=False)
    names: list[str] | None = field(default=None, repr=False)
    skipped: dict[str, str] = field(default_factory=dict)  # the files that could not be read, and why
    originals: Sequence[Path | Image.Image | None] | None = field(default=None, repr=False)  # before they were reduced

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, rows: Any) -> "Pictures":
        places = np.atleast_1d(np.arange(len(self))[rows])
        arrays = self.arrays[places] if isinstance(self.arrays, np.ndarray) else [self.arrays[at] for at in places]
        names, originals = self.names and [self.names[at] for at in places], self.originals
        return Pictures(arrays, names, self.skipped, originals and [originals[at] for at in places])

    def enlarged(self, most_pixels: int) -> "Pictures":
        """The same pictures read again, and reduced only to this area."""
        files = list(dict.fromkeys(each for each in self.originals or () if isinstance(each, Path)))
        decoded = read_all(files, list(map(str, files)), most_pixels) if files else Pictures([])
        by_file = dict(zip(files, decoded.arrays, strict=True))

        def larger(array: np.ndarray, original: Path | Image.Image | None) -> np.ndarray:
            if original is None:
                return array
            return by_file[original] if isinstance(original, Path) else _pixels(original, most_pixels)

        return replace(self, arrays=list(map(larger, self.arrays, self.originals))) if self.originals else self

    def batches(self, most_values: int = 1 << 22) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Row numbers and their pictures, stacked with those of the same shape and type."""
        alike: dict[Any, Any] = {}
        if isinstance(self.arrays, np.ndarray):
            alike[self.arrays.shape[1:], self.arrays.dtype] = range(len(self))
        else:
            for row, array in enumerate(self.arrays):
                alike.setdefault((array.shape, array.dtype), []).append(row)
        for (shape, _), rows in alike.items():
            size = max(most_values // math.prod(shape), 1)
            for start in range(0, len(rows), size):
                places = np.array(rows[start : start + size])
                yield places, np.asarray(self[places].arrays)


def kept_size(height: int, width: int, most_pixels: int = KEPT_PIXELS) -> tuple[int, int]:
    """A small picture's own size, and for a large one the same proportions in multiples of 8."""
    if height * width <= most_pixels:
        return height, width
    scale = math.sqrt(most_pixels / (height * width))
    rows, columns = (min(side, max(round(side * scale / 8), 1) * 8, 512) for side in (height, width))
    return rows, columns


def as_pictures(X: Any) -> Pictures | None:
    """`X` as pictures, or None if it is something else."""
    if isinstance(X, Pictures):
        return X
    if isinstance(X, Image.Image) or (isinstance(X, str | os.PathLike) and is_picture(str(X))):
        X = [X]
    if getattr(X, "ndim", None) in (3, 4):
        return Pictures(_channels_first(np.asarray(X)))
    first = next(iter(X), None) if isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1 else None
    if isinstance(first, os.PathLike) or (isinstance(first, str) and is_picture(first) and os.path.isfile(first)):
        return read_all([Path(str(file)) for file in X], [Path(str(file)).name for file in X])
    if isinstance(first, Image.Image) or (first is not None and np.asarray(first, object).ndim in (2, 3)):
        return Pictures(
            [_pixels(one) if isinstance(one, Image.Image) else _channels_first(np.asarray(one)[None])[0] for one in X],
            originals=[one if isinstance(one, Image.Image) else None for one in X],
        )
    return None


def is_picture(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def read_pictures(files: Sequence[Path], names: Sequence[str], most_pixels: int = KEPT_PIXELS) -> Pictures:
    """Decode the files. Those that cannot be read are left out, and noted under their names."""
    sample = [file.stat().st_size for file in files[:: len(files) // 20 + 1] if file.is_file()]
    with _without_pillow_warnings(), ThreadPoolExecutor(usable_cpus()) as pool:
        decode = partial(_decode, most_pixels=most_pixels)
        results = list((pool.map if sum(sample) > _LARGE_FILE * len(sample) else map)(decode, files))
    named = list(zip(names, results, strict=True))
    return Pictures(
        [result for result in results if isinstance(result, np.ndarray)],
        [name for name, result in named if isinstance(result, np.ndarray)],
        {name: result for name, result in named if isinstance(result, str)},
        [file for file, result in zip(files, results, strict=True) if isinstance(result, np.ndarray)],
    )


def read_all(files: Sequence[Path], names: Sequence[str], most_pixels: int = KEPT_PIXELS) -> Pictures:
    """The same where each file stands for a row, so that none can be left out."""
    pictures = read_pictures(files, names, most_pixels)
    if pictures.skipped:
        raise NetletError(f"Cannot read {listed(pictures.skipped)}.")
    return pictures


def listed(skipped: dict[str, str], most: int = 10) -> str:
    more = f"; and {len(skipped) - most:,} more" if len(skipped) > most else ""
    return "; ".join(f"{name}, since {cause}" for name, cause in list(skipped.items())[:most]) + more


@contextmanager
def _without_pillow_warnings() -> Iterator[None]:
    """It warns of odd metadata and of sizes within netlet's limit, without naming the file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield


def _decode(file: Path, most_pixels: int) -> np.ndarray | str:
    """The file's pixels, or the reason that there are none."""
    too_large = f"it has over {MAX_PIXELS:,} pixels, which is the limit"
    try:
        # Given a name, Pillow maps a plain TIFF into memory, and then garbles one that EXIF turns.
        with file.open("rb") as opened, Image.open(opened, formats=_FORMATS) as image:
            if image.height * image.width > MAX_PIXELS:
                return too_large
            height, width = kept_size(image.height, image.width, most_pixels)
            image.draft(None, (2 * width, 2 * height))  # a JPEG is then decoded at up to an eighth of its size
            return _pixels(image, most_pixels)
    except Image.DecompressionBombError:
        return too_large
    except UnidentifiedImageError:
        return "it is damaged or is not a picture that netlet reads"
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        return f"it cannot be opened ({cause})" if (cause := getattr(error, "strerror", None)) else "it is damaged"


def _pixels(image: Image.Image, most_pixels: int = KEPT_PIXELS) -> np.ndarray:
    """Upright, opaque, grey or RGB, and reduced. Pictures of more than 8 bits keep their values."""
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    dtype: type = np.uint8
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    if image.mode.startswith(("F", "I")):
        mode, dtype = (
            "F",
            np.uint16 if ";16" in image.mode or (image.format, image.mode) == ("PPM", "I") else np.float32,
        )
    if image.mode != mode:
        image = image.convert(mode)
    if (size := kept_size(image.height, image.width, most_pixels)[::-1]) != image.size:
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=3)
    array: np.ndarray = np.asarray(image, dtype)
    if array.ndim == 2:
        return array[None]
    return opaque(array.transpose(2, 0, 1)) if mode == "RGBA" else array.transpose(2, 0, 1)


def opaque(pixels: np.ndarray) -> np.ndarray:
    """Bytes (..., channels, height, width) whose last channel is opacity, laid on white, or on black if all white."""
    colours, cover = pixels[..., :-1, :, :], pixels[..., -1:, :, :] / np.float32(255)
    vanishing = ((255 - colours) * cover).max((-3, -2, -1), keepdims=True) < 16
    return np.rint(colours * cover + np.where(vanishing, 0, 255) * (1 - cover)).astype(np.uint8)


def _channels_first(array: np.ndarray) -> np.ndarray:
    if array.ndim not in (3, 4) or 0 in array.shape[1:] or array.dtype.kind not in "biuf":
        raise NetletError(
            "Pictures must be numbers shaped (n, height, width), (n, channels, height, width) or "
            f"(n, height, width, channels), not {array.dtype} shaped {array.shape}."
        )
    if array.ndim == 3:
        return array[:, None]
    return array.transpose(0, 3, 1, 2) if array.shape[3] < min(array.shape[1:3]) else array
