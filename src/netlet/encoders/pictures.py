"""Pictures of any size, colours and range of values, to bytes of one shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch.nn import functional

from netlet.data.pictures import Pictures, kept_size, listed, opaque
from netlet.encoders.base import Encoded, Encoder
from netlet.errors import NetletError
from netlet.findings import Finding, counted
from netlet.onnx_graph import Graph

_USUAL_TOPS = (1, 255, 65_535)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)[:, None, None]


@dataclass(frozen=True)
class PictureEncoder(Encoder):
    kind = "picture"
    shape: Sequence[int]  # channels, height and width
    low: float  # the values that become the bytes 0 and 255
    high: float

    @classmethod
    def fit(cls, column: str, pictures: Pictures) -> Self:
        """The median size, colour only if some picture has any, and a range that holds the values."""
        sizes, channels, deep, has_bytes = [], set(), [], False
        for rows, batch in pictures.batches():
            _check_finite(rows, batch)
            sizes.append(np.tile(batch.shape[2:], (len(batch), 1)))
            channels.add(1 if batch.shape[1] == 3 and (batch == batch[:, :1]).all() else batch.shape[1])
            if batch.dtype == np.uint8 and batch.max() > 1:
                has_bytes = True
            else:
                deep.append(np.stack([batch.min((1, 2, 3)), batch.max((1, 2, 3))], 1).astype(float))
        height, width = kept_size(*np.median(np.concatenate(sizes), 0).astype(int).tolist())
        low, high = (0.0, 255.0) if has_bytes else _range(np.concatenate(deep))
        return cls(column, (3 if channels >= {3, 4} else max(channels), height, width), low, high)

    def transform(self, pictures: Pictures) -> Encoded:
        pixels = np.empty((len(pictures), *self.shape), np.uint8)
        for rows, batch in pictures.batches():
            _check_finite(rows, batch)
            pixels[rows] = self._resized(self._coloured(self._bytes(batch)))
        text, names = f"Skipped {counted(len(pictures.skipped), 'file')}.", f"{listed(pictures.skipped)}."
        findings = [Finding("skipped_files", [], text, private=names)] if pictures.skipped else []
        return Encoded(inputs={self.input_name: pixels}, findings=findings)

    def export(self, graph: Graph) -> Encoded:
        if (self.low, self.high) == (0, 255):
            return Encoded(inputs={self.input_name: graph.input(self.column, np.uint8, self.shape)})
        values = graph.input(self.column, np.float32, self.shape).cast(float)
        pixels = ((values - self.low) * (255 / (self.high - self.low))).clip(0, 255).apply("Round")
        return Encoded(inputs={self.input_name: pixels.cast(np.uint8)})

    def signal(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The brightness."""
        return values[rows[:500]].mean((1, 2, 3)) / 64

    def example(self) -> np.ndarray:
        return np.zeros(self.shape, np.uint8)

    def _bytes(self, batch: np.ndarray) -> np.ndarray:
        low, high = self._range_for(batch)
        if batch.dtype == np.uint8 and (low, high) == (0, 255):
            return batch
        return np.rint(((batch.astype(float) - low) * (255 / (high - low))).clip(0, 255)).astype(np.uint8)

    def _range_for(self, batch: np.ndarray) -> tuple[float, float]:
        """The training pictures' range, unless these are plainly on another of the usual scales."""
        lows, highs = batch.min((1, 2, 3)), batch.max((1, 2, 3))
        least, most, span = float(np.median(lows)), float(np.median(highs)), self.high - self.low
        if self.low == 0 and self.high in _USUAL_TOPS:
            if batch.dtype == np.uint8 and (self.high > 1 or most > 1):
                return 0, 255
            if batch.dtype == np.uint16 and self.high != 255:
                return 0, 65_535
            if batch.dtype.kind in "bf" and least >= 0 and most <= 1:
                return 0, 1
        if batch.dtype == np.uint8 and self.high > 2 * 255:
            return 0, 255
        standardised = least < 0 <= self.low and most - least < span / 20
        if least >= self.low - 3 * span and most <= self.high + 3 * span and not standardised:
            return self.low, self.high
        if least >= 0 and (most <= 255 or batch.dtype == np.uint16):
            return 0, 255 if most <= 255 else 65_535
        raise NetletError(
            f"These pictures have values from {least:g} to {most:g}, but the model learned from values of "
            f"{self.low:g} to {self.high:g}. Scale them as the training pictures were."
        )

    def _coloured(self, batch: np.ndarray) -> np.ndarray:
        wanted = self.shape[0]
        if batch.shape[1] in (2, 4) and wanted in (1, 3):
            batch = opaque(batch)
        if batch.shape[1] == wanted or batch.shape[1] == 1:  # one channel is broadcast
            return batch
        if (batch.shape[1], wanted) == (3, 1):
            return np.rint((batch * _LUMA).sum(1, keepdims=True)).astype(np.uint8)
        raise NetletError(f"The model takes pictures of {wanted} channels, but some have {batch.shape[1]}.")

    def _resized(self, batch: np.ndarray) -> np.ndarray:
        if batch.shape[2:] == tuple(self.shape[1:]):
            return batch
        if batch.shape[3] in (3, 4) and self.shape[2] >= 8:
            raise NetletError(
                f"These pictures are {batch.shape[3]} pixels wide. For one picture (height, width, channels), "
                "pass [picture]."
            )
        return functional.interpolate(torch.from_numpy(batch), self.shape[1:], mode="bilinear", antialias=True).numpy()


def _range(extremes: np.ndarray) -> tuple[float, float]:
    """From each picture's least and greatest value. A few wild pictures must not flatten all the others."""
    low, high = extremes[:, 0].min(), extremes[:, 1].max()
    usual_low = np.quantile(extremes[:, 0], 0.05, method="higher")
    usual_high = np.quantile(extremes[:, 1], 0.95, method="lower")
    if high - low > 8 * (usual_high - usual_low) > 0:
        low, high = usual_low, usual_high
    for top in _USUAL_TOPS:
        if low >= 0 and high <= top and high - low > top / 2:
            return 0.0, float(top)
    return float(low), float(high if high > low else low + 1)


def _check_finite(rows: np.ndarray, batch: np.ndarray) -> None:
    if batch.dtype.kind == "f" and not (finite := np.isfinite(batch).all((1, 2, 3))).all():
        raise NetletError(f"Picture {rows[~finite][0] + 1:,} holds NaN or inf. Fill those pixels in first.")
