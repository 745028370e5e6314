"""How the network for pictures is sized. The values were chosen by held-out accuracy on digits and clothes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from netlet.errors import NetletError
from netlet.learners.base import Plan
from netlet.nets.pictures import Layer
from netlet.settings import (
    MOST_WIDTH,
    SHALLOW,
    Activation,
    Amount,
    Count,
    Flag,
    Positive,
    Rule,
    Settings,
    Share,
    Widths,
    is_list,
    is_whole,
)

SUBJECT = "pictures"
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


def _is_layer(layer: Any) -> bool:
    sound = is_list(layer, lambda size: is_whole(size, 0)) and 0 < len(layer) <= len(Layer._fields)
    return sound and all(Layer(*layer)._replace(padding=1)) and max(layer) <= MOST_WIDTH


LAYERS = Rule(
    f"a (channels, kernel, stride, padding, pool) for each layer, none above {MOST_WIDTH:,}",
    lambda value: is_list(value, _is_layer),
)


@dataclass(frozen=True)
class PictureOptions:
    layers: Annotated[Sequence[Sequence[int]], LAYERS, SHALLOW] = ()
    hidden: Widths = ()
    activation: Activation = "gelu"
    anywhere: Flag = False
    mirrors: Flag = False
    moves: Amount = 0.0  # the strength of the random shifts, stretches and turns
    smoothing: Share = 0.0
    lr: Positive = 0.008
    weight_decay: Amount = 0.1
    batch_size: Count = 64
    epochs: Positive = 1.0
    adapts: Flag = False  # whether to end sooner if the pictures prove easy


def design(shape: Sequence[int], count: int, steady: bool, settings: Settings) -> tuple[Plan, list[PictureOptions]]:
    """For `count` pictures of this shape. A `steady` target stays as it is when its picture is moved."""
    effort, few = EFFORTS[settings.effort], count < FEW_PICTURES
    plan = Plan(folds=1, most_held=max(FEW_PICTURES, count // 20))
    members = 1 if settings.model == "linear" else effort.members
    if few and settings.effort != "quick":
        plan, members = Plan(folds=4), 1
    if settings.epochs is not None:
        settings = replace(settings, options={**settings.options, "epochs": settings.epochs})
    if settings.model == "linear":
        return plan, [settings.applied_to(linear(shape, count), SUBJECT)]

    usual = PictureOptions(hidden=(512, 256), smoothing=0.1, lr=0.002, batch_size=32 if few else 128)
    if settings.model != "mlp":
        layers, places = _layers(shape[1], shape[2], effort.channels)
        anywhere = places > MOST_PLACES or (steady and len(layers) > 3)
        usual = PictureOptions(layers, (effort.hidden,), anywhere=anywhere, smoothing=0.1, batch_size=32 if few else 64)
    usual = settings.applied_to(usual, SUBJECT)
    multiplications = _multiplications(shape, usual)
    if "epochs" not in settings.options:
        epochs = effort.work * effort.members / max(plan.folds, effort.members) / multiplications / count
        epochs = min(max(epochs, 1), max(effort.most_epochs, FEWEST_STEPS * usual.batch_size / count))
        usual = replace(usual, epochs=epochs, adapts=settings.effort == "quick" and epochs < 8)
    # Moves only pay once pictures come round again and again.
    moves = float(np.clip(math.log(usual.epochs / 4) / 2.2, 0, 1.5 if steady else 0.3))
    usual = replace(usual, moves=moves, mirrors=len(usual.layers) > 0 and usual.epochs >= 20)
    return plan, [settings.applied_to(usual, SUBJECT)] * members


def linear(shape: Sequence[int], count: int, steps: int = 10_000) -> PictureOptions:
    """`steps` are for pictures of up to a thousand values."""
    values = math.prod(shape)
    epochs = min(max(steps * 64 * min(1_000 / values, 1) / count, 1), 100)
    return PictureOptions(lr=1 / max(values, 20), weight_decay=min(2_000 / count, 3), epochs=epochs)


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


def _multiplications(shape: Sequence[int], chosen: PictureOptions) -> int:
    """For one picture's forward pass, with a floor for the work that even the smallest network has."""
    channels, height, width, total = *shape, 0
    for layer in (Layer(*each) for each in chosen.layers):
        height, width = layer.side_after(height), layer.side_after(width)
        if min(height, width) < 1:
            raise NetletError(f"options['layers'] leaves nothing of pictures of {shape[1]} x {shape[2]} pixels.")
        total += height * width * (layer.pool * layer.kernel) ** 2 * channels * layer.channels
        channels = layer.channels
    widths = [channels if chosen.anywhere else channels * height * width, *chosen.hidden]
    return max(total + int(np.dot(widths[:-1], widths[1:])), 500_000)
