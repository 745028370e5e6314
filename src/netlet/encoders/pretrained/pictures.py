"""A picture's embedding: the class token and the mean of the patches, in the last layer and in an earlier one."""

import json
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from netlet.data.pictures import KEPT_PIXELS, Pictures
from netlet.encoders.base import Encoded
from netlet.encoders.pictures import PictureEncoder
from netlet.encoders.pretrained.backbone import Backbone, batch_rows, usable
from netlet.encoders.pretrained.base import EmbeddingEncoder
from netlet.encoders.pretrained.linears import has_fast_products
from netlet.parallel.workers import Progress, unwatched

# For DINOv2, which takes pictures of any size. By held-out loss 196 are as good as 256, and 121 nearly so. The fewest
# are for small pictures, and for processors too old for bfloat16, which are also slower in float32.
FEWEST_PATCHES, PATCHES, THOROUGH_PATCHES = 121, 196, 256
_MOST_OBLONG = 4  # the longer side over the shorter
SMALL = (64, 64)  # the pixels for networks that learn from scratch
_PATCH_AREA = 14 * 14  # roughly, to size the batches
_DECODED_ROWS = 64  # at a time


class Embedder(nn.Module):
    """Maps bytes (n, 3, height, width) to bytes of the size SMALL, and to embeddings. A black picture is a blank."""

    def __init__(self, network: Any, processor: dict[str, Any]) -> None:
        super().__init__()
        self.network = network
        self.mean, self.deviation = (
            255 * torch.tensor(processor.get(key, 0.5), dtype=torch.float32).view(-1, 1, 1)
            for key in ("image_mean", "image_std")
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        small = functional.interpolate(values := pixels.float(), SMALL, mode="bilinear", antialias=True)
        embeddings = self.by_patch(pixels).mean((1, 2)) * values.amax((1, 2, 3)).sign()[:, None]
        return small.round().to(torch.uint8), embeddings

    def by_patch(self, pixels: Tensor) -> Tensor:
        """(n, rows, columns, features): each patch's own view of the picture. Their mean is the embedding."""
        layers, parts, (height, width) = self._layers(pixels), [], pixels.shape[2:]
        rows = math.isqrt(layers[0].shape[1] * height // width)  # a few tokens before the patches are too few to count
        columns = rows * width // height
        for tokens in layers:
            patches = tokens[:, -rows * columns :]
            if patches.shape[1] < tokens.shape[1]:
                parts.append(functional.normalize(tokens[:, :1], dim=2).expand_as(patches))
            parts.append(patches / patches.mean(1, keepdim=True).norm(dim=2, keepdim=True).clamp(min=1e-9))
        return torch.cat(parts, 2).unflatten(1, (rows, columns))

    def _layers(self, pixels: Tensor) -> list[Tensor]:
        """The last layer knows what a thing is, and the one at three quarters of the depth what it is made of."""
        scaled = (pixels.float() - self.mean) / self.deviation
        outputs = self.network(pixel_values=scaled, output_hidden_states=True)
        last, earlier = outputs.last_hidden_state, outputs.hidden_states[3 * len(outputs.hidden_states) // 4]
        if last.ndim == 4:  # a convolutional network's maps
            return [last.flatten(2).transpose(1, 2)]
        if earlier.shape[1:] != last.shape[1:]:
            return [last]
        return [getattr(self.network, "layernorm", nn.Identity())(earlier), last]


@dataclass(frozen=True)
class EmbeddedPicture(EmbeddingEncoder, PictureEncoder):
    """Reads as much of the middle of each picture as has the proportions of `shape`."""

    @classmethod
    def extend(cls, plain: PictureEncoder, backbone: Backbone, thorough: bool) -> Self:
        config = backbone.config
        size = np.broadcast_to(config.get("image_size", 224), 2).tolist()
        if config.get("model_type", "").startswith("dinov2"):
            size = [config["patch_size"] * count for count in _grid(*plain.shape[1:], thorough=thorough)]
        return cls(plain.column, (3, *size), plain.low, plain.high, backbone=backbone)

    @property
    def inputs(self) -> list[str]:
        return [self.embedding_name]

    def transform(self, pictures: Pictures, progress: Progress = unwatched) -> Encoded:
        small, embeddings = np.empty((len(pictures), 3, *SMALL), np.uint8), list[np.ndarray]()
        for start in range(0, len(pictures), _DECODED_ROWS):
            pixels = self.pixels(pictures[start : start + _DECODED_ROWS])
            # The report predicts for a few pictures many times over.
            seen: dict[bytes, int] = {}
            places = [seen.setdefault(picture.tobytes(), len(seen)) for picture in pixels]
            reduced, embedded = self._run(torch.from_numpy(pixels[np.unique(places, return_index=True)[1]]))
            small[start : start + len(pixels)] = reduced[places]
            embeddings += list(embedded[places])
            progress(len(embeddings) / len(pictures))
        inputs = {self.input_name: small, self.embedding_name: np.array(embeddings, np.float32)}
        return Encoded(inputs=inputs, findings=self._skipped(pictures))

    def pixels(self, pictures: Pictures) -> np.ndarray:
        return super().pixels(pictures.enlarged(4 * math.prod(self.shape[1:])))

    def embedder(self, network: Any = None) -> Embedder:
        return Embedder(
            self.backbone.network if network is None else network, json.loads(self.backbone.input_file.tobytes())
        )

    @torch.no_grad()
    def _run(self, pixels: Tensor) -> list[np.ndarray]:
        with usable(self.pretrained):
            batches = map(self.embedder(), pixels.split(batch_rows(math.prod(self.shape[1:]) // _PATCH_AREA + 1)))
            return [torch.cat(parts).numpy() for parts in zip(*batches, strict=True)]

    def _resized(self, batch: np.ndarray, mode: str = "bicubic") -> np.ndarray:
        """Cropping kept more accuracy than stretching."""
        (height, width), ratio = batch.shape[2:], self.shape[1] / self.shape[2]
        rows, columns = min(height, math.ceil(width * ratio)), min(width, math.ceil(height / ratio))
        top, left = (height - rows) // 2, (width - columns) // 2
        return super()._resized(np.ascontiguousarray(batch[:, :, top : top + rows, left : left + columns]), mode)


def _grid(height: int, width: int, *, thorough: bool) -> tuple[int, int]:
    """Rows and columns of patches in the proportions of the usual picture, so that little of it is cropped."""
    patches = THOROUGH_PATCHES if thorough else PATCHES if has_fast_products() else FEWEST_PATCHES
    if height * width < KEPT_PIXELS / 2:
        patches = FEWEST_PATCHES
    shorter = round(math.sqrt(patches / min(max(height / width, width / height), _MOST_OBLONG)))
    return (shorter, patches // shorter) if height < width else (patches // shorter, shorter)
