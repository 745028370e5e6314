"""How the network for pictures is sized. `Settings.options` may set any field of `Design`."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from netlet.errors import NetletError
from netlet.models.recipe import Plan
from netlet.models.settings import Settings
from netlet.nets.pictures import Layer

FEW_PICTURES = 3_000
# Multiply-adds of the forward passes that train one member, and the most passes over the pictures.
WORK = {"quick": (2.0e11, 40), "normal": (1.6e12, 150), "best": (8e12, 400)}


@dataclass(frozen=True)
class Design:
    layers: tuple[Layer, ...] = ()
    hidden: tuple[int, ...] = ()
    activation: str = "relu"
    anywhere: bool = False
    mirrors: bool = False
    moves: float = 0.0  # the strength of the random shifts, stretches and turns
    smoothing: float = 0.0
    lr: float = 0.006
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
    members = {"quick": 1, "normal": 2, "best": 4}[settings.effort] if settings.model != "linear" else 1
    return Plan(folds=1, variants=members, most_held=max(3_000, count // 20))


def design(shape: tuple[int, ...], count: int, settings: Settings) -> Design:
    """For `count` pictures of this shape, with whatever the user chose."""
    known = [field.name for field in fields(Design)]
    if unknown := sorted(settings.options.keys() - set(known)):
        raise NetletError(f"A picture network has no option {unknown[0]!r}. It has: {', '.join(known)}.")
    own = {name: getattr(settings, name) for name in ("hidden", "activation", "lr", "batch_size", "epochs")}
    chosen = {**settings.options, **{name: value for name, value in own.items() if value is not None}}
    if settings.model == "linear":
        return replace(linear(shape, count), **chosen)
    few = count < FEW_PICTURES
    usual = Design(hidden=(512, 256), smoothing=0.1, batch_size=32 if few else 64)
    if settings.model != "mlp":
        layers = _layers(shape, few, settings.effort)
        usual = replace(usual, layers=layers, hidden=(256,), anywhere=few and min(shape[1:]) > 32)
    work, most = WORK[settings.effort]
    cost = multiplications(shape, replace(usual, **chosen))
    epochs = chosen.get("epochs") or min(max(work / (1 + few) / cost / count, 1), most)
    usual = replace(
        usual,
        epochs=epochs,
        adapts=settings.effort == "quick" and not few and "epochs" not in chosen,
        moves=float(np.clip(math.log(epochs / 4) / 2.5, 0, 1)),
        mirrors=epochs >= 20 and bool(usual.layers),
    )
    return replace(usual, **chosen)


def linear(shape: tuple[int, ...], count: int, steps: int = 10_000) -> Design:
    epochs = min(max(steps * 64 * 784 / max(math.prod(shape), 784) / count, 1), 100)
    return Design(lr=1 / max(math.prod(shape), 20), weight_decay=1.0, epochs=epochs)


def multiplications(shape: tuple[int, ...], chosen: Design) -> int:
    """For one picture's forward pass."""
    channels, height, width, total = *shape, 0
    for layer in map(Layer._make, chosen.layers):
        height, width = layer.side_after(height), layer.side_after(width)
        total += height * width * (layer.pool * layer.kernel) ** 2 * channels * layer.channels
        channels = layer.channels
    widths = [channels if chosen.anywhere else channels * height * width, *chosen.hidden]
    return max(total + int(np.dot(widths[:-1], widths[1:])), 200_000)


def _layers(shape: tuple[int, ...], few: bool, effort: str) -> tuple[Layer, ...]:
    layers: list[Layer] = []
    side = min(shape[1:])
    for channels in (24, 40, 64):
        if layers and side <= 6:
            break
        layers.append(Layer(channels, 3, 1, 1, 2 if side >= 6 else 1))
        side = layers[-1].side_after(side)
    return tuple(layers)
