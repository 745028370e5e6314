"""Small pictures for the tests."""

import numpy as np
from PIL import Image


def bars(count, side=12, seed=0):
    """Bytes (count, side, side) of noise with a bright bar somewhere, and whether it is "flat" or "tall"."""
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 60, (count, side, side), np.uint8)
    labels = np.array(["flat", "tall"])[np.arange(count) % 2]
    for picture, label in zip(pixels, labels, strict=True):
        start = random.integers(1, side - 3)
        (picture if label == "flat" else picture.T)[start : start + 2, 1:-1] = 255
    return pixels, labels


def write_classes(folder, pixels, labels):
    for number, (picture, label) in enumerate(zip(pixels, labels, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / label / f"{number:03}.png")
    return folder


def idx_bytes(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()
