"""What a model of pictures looks for, what it finds, and what part of a photo decided."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from netlet.batches import take
from netlet.data.pictures import Pictures
from netlet.errors import NetletError
from netlet.model.member import RunOptions
from netlet.model.model import Model
from netlet.nets.pictures import PictureNetwork

SHOWN_SIDE = 192  # pixels


def kernels(model: Model) -> np.ndarray:
    """Of the first network, or of the pretrained encoder."""
    encoder = _encoder(model)
    network = encoder.backbone.network if encoder.pretrained else _network(model)
    first = next(part for part in network.modules() if isinstance(part, nn.Conv2d | nn.Linear))
    weights = first.weight.detach().float().numpy().copy()
    return weights if weights.ndim == 4 else weights.reshape(-1, *encoder.shape)


@torch.no_grad()
def feature_maps(model: Model, X: Any) -> dict[str, np.ndarray]:
    encoder = _encoder(model)
    pixels = torch.from_numpy(encoder.pixels(pictures_in(model, X[:1])))
    if encoder.pretrained:
        return {"encoder": encoder.embedder().by_patch(pixels)[0].permute(2, 0, 1).numpy()}
    network = _network(model)
    layers = network.feature_maps(network.scaled(pixels))
    return {f"layer {depth}": maps[0].numpy() for depth, maps in enumerate(layers, 1)}


def pictures_in(model: Model, X: Any) -> Pictures:
    """Of a table, those of its first column of pictures."""
    return model.preprocessor.values(X, _encoder(model).column)


def shown_pixels(model: Model, pictures: Pictures) -> np.ndarray:
    """As the networks are given them, but for people a photo keeps more of its detail."""
    encoder, larger = _encoder(model), pictures.enlarged(4 * SHOWN_SIDE**2)
    channels, height, width = encoder.shape
    scale = SHOWN_SIDE / max(height, width)
    if encoder.pretrained or max(np.median([each.shape[1:] for each in larger.arrays], 0)) < SHOWN_SIDE:
        return encoder.pixels(pictures)
    return replace(encoder, shape=(channels, round(height * scale), round(width * scale))).pixels(larger)


@torch.no_grad()
def patch_weights(model: Model, X: Any, chosen: np.ndarray) -> np.ndarray:
    """(n, rows, columns): how the `chosen` output would move if all of the picture were like each of its patches."""
    encoder, batch, options = _encoder(model), model.preprocessor.transform(X)[0], RunOptions(engine="torch")
    outputs, weights = model.outputs(batch, options), []
    directions = model.task.explained_gradient(outputs, chosen)
    for row, pixels in enumerate(encoder.pixels(pictures_in(model, X))):
        grid = encoder.embedder().by_patch(torch.from_numpy(pixels[None]))[0]
        patches = grid.flatten(0, 1).numpy()
        repeated = {**take(batch, np.full(len(patches), row)), encoder.embedding_name: patches}
        weights.append(((model.outputs(repeated, options) - outputs[row]) @ directions[row]).reshape(grid.shape[:2]))
    return np.array(weights)


def _encoder(model: Model) -> Any:
    if model.preprocessor.kind != "pictures":
        raise NetletError("Only a model of pictures has kernels and feature maps.")
    return model.preprocessor.of_kind("picture")[0]


def _network(model: Model) -> PictureNetwork:
    return next(part for part in model.members[0].module().modules() if isinstance(part, PictureNetwork))
