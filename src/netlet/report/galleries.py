"""Arrays as small pictures inside the page."""

import base64
import io
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from netlet.report.page import Gallery
from netlet.wording import shorten

_MOST_MAPS = 16
_NEGATIVE, _POSITIVE = np.array([214, 104, 24]), np.array([31, 85, 181])


def pictures(title: str, pixels: Iterable[ArrayLike], labels: Iterable[object], *, caption: str = "") -> Gallery:
    """Pictures of bytes, each (height, width) or (channels, height, width), with their labels."""
    arrays = list(map(np.asarray, pixels))
    shown = [(_address(one), str(label)) for one, label in zip(arrays, labels, strict=True)]
    return Gallery(title, shown, "large" if any(map(_is_photo, arrays)) else "", caption=caption, wide=True)


def maps(title: str, values: ArrayLike, labels: Iterable[object] | None = None, *, caption: str = "") -> Gallery:
    """Kernels or feature maps (n, height, width), each on its own scale: blue above zero and orange below."""
    shown = []
    for plane in np.asarray(values, float)[:_MOST_MAPS]:
        strength = np.abs(plane)[..., None] / (np.abs(plane).max() or 1)
        colours = 255 + strength * (np.where(plane[..., None] < 0, _NEGATIVE, _POSITIVE) - 255)
        shown.append(_address(colours.astype(np.uint8).transpose(2, 0, 1)))
    names = [""] * len(shown) if labels is None else [shorten(label, 30) for label in labels]
    size = "small" if labels is None else ""
    return Gallery(title, list(zip(shown, names, strict=False)), size, caption=caption, wide=not size)


def _is_photo(pixels: np.ndarray) -> bool:
    return min(pixels.shape[-2:]) > 96


def _address(pixels: np.ndarray) -> str:
    form = "jpeg" if _is_photo(pixels) else "png"
    if pixels.ndim == 3:
        pixels = pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels[0]
    picture = Image.fromarray(pixels)
    picture.thumbnail((224, 224))
    file = io.BytesIO()
    picture.save(file, form)
    return f"data:image/{form};base64," + base64.b64encode(file.getvalue()).decode()
