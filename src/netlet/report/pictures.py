"""What a picture model sees: samples, mistakes, its first kernels and each layer's feature maps."""

import numpy as np

from netlet.model.pictures import feature_maps, kernels, pixels
from netlet.report import galleries, mistakes
from netlet.report.page import Block
from netlet.report.view import View
from netlet.wording import shorten

_PICTURES = 20
_MOST_LAYERS = 7


def errors(view: View) -> list[Block]:
    caption = "Check these pictures: a confident mistake is often a wrong label."
    return _gallery("", view, mistakes.worst(view, _PICTURES), caption)


def causes(view: View) -> list[Block]:
    if view.features.kind != "pictures":
        return []
    places = mistakes.typical(view, _PICTURES)
    shown = _gallery("Samples", view, places, "Held-out pictures, as the network sees them.")
    labels = view.names if view.result.settings.model == "linear" else None  # it has a kernel for each output
    caption = "The patterns that the first layer looks for. Blue counts for a match, and orange against."
    shown.append(galleries.maps("Kernels", kernels(view.model).mean(1), labels, caption=caption))
    layers = feature_maps(view.model, view.held.sample[places[:1]]) if len(places) else {}
    for name, maps in list(layers.items())[:_MOST_LAYERS]:
        caption = f"Where its kernels respond to the first sample. It has {len(maps)} in all."
        shown.append(galleries.maps(f"Feature maps: {name}", maps, caption=caption))
    return shown


def _gallery(title: str, view: View, places: np.ndarray, caption: str) -> list[Block]:
    if view.features.kind != "pictures" or not len(places):
        return []
    chosen = view.held.sample[places]
    labels = ["\n".join(view.label(row)) for row in view.held.sampled[places]]
    if chosen.names is not None:
        labels = [f"{label}\n{shorten(name[::-1], 40)[::-1]}" for label, name in zip(labels, chosen.names, strict=True)]
    return [galleries.pictures(title, pixels(view.model, chosen), labels, caption=caption)]
