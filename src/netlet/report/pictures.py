"""What a picture model sees: samples, mistakes, its first kernels and each layer's feature maps."""

from typing import TYPE_CHECKING

import numpy as np

from netlet.evaluation.results import HeldOut
from netlet.report import galleries, mistakes
from netlet.report.page import Block
from netlet.report.wording import shorten

if TYPE_CHECKING:
    from netlet.models.estimators import Estimator

_PICTURES = 20
_MOST_LAYERS = 7


def errors(model: "Estimator", held: HeldOut) -> list[Block]:
    caption = "Check these pictures: a confident mistake is often a wrong label."
    return _gallery("", model, held, mistakes.worst(held, _PICTURES), caption)


def causes(model: "Estimator", held: HeldOut) -> list[Block]:
    places = mistakes.typical(held, _PICTURES)
    shown = _gallery("Samples", model, held, places, "Held-out pictures, as the network sees them.")
    # A linear model has one kernel for each output.
    labels = model.classes_ if model.model == "linear" and held.truth.ndim == 1 else None
    caption = "The patterns that the first layer looks for. Blue counts for a match, and orange against."
    shown.append(galleries.maps("Kernels", np.mean(model.kernels(), axis=1), labels, caption=caption))
    layers = model.feature_maps(held.sample[places[:1]]) if len(places) else {}
    for name, maps in list(layers.items())[:_MOST_LAYERS]:
        caption = f"Where its kernels respond to the first sample. It has {len(maps)} in all."
        shown.append(galleries.maps(f"Feature maps: {name}", maps, caption=caption))
    return shown


def _gallery(title: str, model: "Estimator", held: HeldOut, places: np.ndarray, caption: str) -> list[Block]:
    if not len(places):
        return []
    chosen = held.sample[places]
    labels = [mistakes.label(model, held, place, "\n") for place in places]
    if chosen.names is not None:
        labels = [f"{label}\n{shorten(name[::-1], 40)[::-1]}" for label, name in zip(labels, chosen.names, strict=True)]
    return [galleries.pictures(title, np.asarray(model.encode(chosen)[0]), labels, caption=caption)]
