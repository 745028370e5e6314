"""How the network for pictures is sized. `Settings.options` may set any field of `Design`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netlet.models.recipe import Plan
from netlet.models.settings import Settings
from netlet.nets.pictures import Layer

FEW_PICTURES = 3_000
FEWEST_STEPS = 200
MOST_PLACES = 64  # in the last feature maps, for a dense layer to take them all


@dataclass(frozen=True)
class Effort:
    channels: tuple[int, ...]  # of each layer, as far as the pictures' size calls for layers
    hidden: int
    members: int
    work: float  # multiply-adds in the forward passes that train one member
    most_epochs: int


EFFORTS = {
    "quick": Effort((20, 32, 48, 64), 192, 1, 1.7e11, 40),
    "normal": Effort((32, 56, 96, 128), 256, 2, 1.2e12, 80),
    "best": Effort((48, 80, 128, 160), 384, 4, 7e12, 250),
}


@dataclass(frozen=True)
class Design:
    layers: tuple[Layer, ...] = ()
    hidden: tuple[int, ...] = ()
    activation: str = "gelu"
    anywhere: bool = False
    mirrors: bool = False
    moves: float = 0.0  # the strength of the random shifts, stretches and turns
    smoothing: float = 0.0
    lr: float = 0.008
    weight_decay: float = 0.1
    batch_size: int = 64
    epochs: float = 1.0
    adapts: bool = False  # whether to end sooner if the pictures prove easy

    def blueprint(self, shape: tuple[int, ...], outputs: int) -> dict[str, Any]:
        return {
            "shape": list(shape),
            "layers": [list(layer) for layer in self.layers],
            "hidden": [int(width) for width in self.hidden],
            "outputs": outputs,
            "activation": self.activation,
            "anywhere": self.anywhere,
            "mirrors": self.mirrors,
            "normalises": self.batch_size >= 8,
        }


def plan(count: int, settings: Settings) -> Plan:
    if count < FEW_PICTURES and settings.effort != "quick":
        return Plan(folds=4)
    members = 1 if settings.model == "linear" else EFFORTS[settings.effort].members
    return Plan(folds=1, variants=members, most_held=max(FEW_PICTURES, count // 20))


def design(shape: tuple[int, ...], count: int, classifies: bool, settings: Settings) -> Design:
    """For `count` pictures of this shape, with whatever the user chose."""
    chosen = settings.overrides(Design, "picture")
    if settings.epochs is not None:
        chosen["epochs"] = settings.epochs
    if settings.model == "linear":
        return replace(linear(shape, count), **chosen)

    effort, few = EFFORTS[settings.effort], count < FEW_PICTURES
    usual = Design(hidden=(512, 256), smoothing=0.1, lr=0.002, batch_size=32 if few else 128)
    if settings.model != "mlp":
        layers, places = _layers(shape[1], shape[2], effort.channels)
        anywhere = places > MOST_PLACES or (classifies and len(layers) > 3)
        usual = Design(layers, (effort.hidden,), anywhere=anywhere, smoothing=0.1, batch_size=32 if few else 64)
    usual = replace(usual, **chosen)
    if "epochs" not in chosen:
        members = plan(count, settings).folds if few else effort.members
        epochs = effort.work * effort.members / max(members, effort.members) / _multiplications(shape, usual) / count
        epochs = min(max(epochs, 1), max(effort.most_epochs, FEWEST_STEPS * usual.batch_size / count))
        usual = replace(usual, epochs=epochs, adapts=settings.effort == "quick" and epochs < 8)
    # Moves only pay once pictures come round again and again. A number to predict may be a size or a place.
    moves = np.clip(math.log(usual.epochs / 4) / 2.2, 0, 1.5 if classifies else 0.3)
    return replace(replace(usual, moves=float(moves), mirrors=bool(usual.layers) and usual.epochs >= 20), **chosen)


def linear(shape: tuple[int, ...], count: int, steps: int = 10_000) -> Design:
    """`steps` are for pictures of up to a thousand values."""
    values = math.prod(shape)
    epochs = min(max(steps * 64 * min(1_000 / values, 1) / count, 1), 100)
    return Design(lr=1 / max(values, 20), weight_decay=min(2_000 / count, 3), epochs=epochs)


def _layers(height: int, width: int, channels: tuple[int, ...]) -> tuple[tuple[Layer, ...], int]:
    """The convolutions, and the places in the last one's maps. Padding costs time, so only tiny maps get it."""
    layers: list[Layer] = []
    if height * width > 48 * 48:  # the first layers are then the dearest
        channels = (*(count // 6 * 4 for count in channels[:2]), *channels[2:])
    for depth, count in enumerate(channels):
        side = min(height, width)
        if side >= 10 and depth + 1 < len(channels):
            layers.append(Layer(count, kernel=2 if depth == 1 and side % 2 else 3, padding=0))
        else:
            layers.append(Layer(count, padding=int(side < 6 or depth < 2), pool=2 if side >= 6 and depth == 1 else 1))
        height, width = layers[-1].side_after(height), layers[-1].side_after(width)
        if depth >= 2 and layers[-1].pool == 1:
            break
    return tuple(layers), height * width


def _multiplications(shape: tuple[int, ...], chosen: Design) -> int:
    """For one picture's forward pass, with a floor for the work that even the smallest network has."""
    channels, height, width, total = *shape, 0
    for layer in map(Layer._make, chosen.layers):
        height, width = layer.side_after(height), layer.side_after(width)
        total += height * width * (layer.pool * layer.kernel) ** 2 * channels * layer.channels
        channels = layer.channels
    widths = [channels if chosen.anywhere else channels * height * width, *chosen.hidden]
    return max(total + int(np.dot(widths[:-1], widths[1:])), 500_000)
