"""What a model of pictures looks for, and what it finds. Both come from its first network."""

from typing import Any

import numpy as np
import torch
from torch import nn

from netlet.errors import NetletError
from netlet.model.model import Model


def kernels(model: Model) -> np.ndarray:
    first = next(part for part in _network(model).modules() if isinstance(part, nn.Conv2d | nn.Linear))
    weights = first.weight.detach().numpy().copy()
    return weights if weights.ndim == 4 else weights.reshape(-1, *model.members[0].config["shape"])


@torch.no_grad()
def feature_maps(model: Model, X: Any) -> dict[str, np.ndarray]:
    network = _network(model)
    layers = network.feature_maps(network.scaled(torch.from_numpy(pixels(model, X[0]))))
    return {f"layer {depth}": maps[0].numpy() for depth, maps in enumerate(layers, 1)}


def pixels(model: Model, X: Any) -> np.ndarray:
    """The bytes that the networks are given."""
    return model.preprocessor.transform(X)[0][model.inputs[0]]


def _network(model: Model) -> Any:
    if model.preprocessor.kind != "pictures":
        raise NetletError("Only a model of pictures has kernels and feature maps.")
    return model.members[0].module()
