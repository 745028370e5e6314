"""What a picture model sees: samples, likely wrong labels, and either what decided or its kernels and feature maps."""

import numpy as np
from PIL import Image

from netlet.model.pictures import feature_maps, kernels, patch_weights, pictures_in, shown_pixels
from netlet.report import galleries, mistakes
from netlet.report.page import Block
from netlet.report.view import View
from netlet.wording import shorten

_PICTURES = 20
_EXPLAINED = 12
_MOST_LAYERS = 7
_DARKEST = 0.3  # of a pixel's brightness


def errors(view: View) -> list[Block]:
    if view.features.kind != "pictures" or not len(places := mistakes.worst(view, _PICTURES)):
        return []
    caption = "Check these pictures: a confident mistake is often a wrong label."
    return [galleries.pictures("Most likely mislabelled", *_shown(view, places), caption=caption)]


def causes(view: View) -> list[Block]:
    if view.features.kind != "pictures" or not len(places := mistakes.typical(view, _PICTURES)):
        return []
    shown: list[Block] = [galleries.pictures("Samples", *_shown(view, places), caption="Held-out pictures.")]
    if view.features.of_kind("picture")[0].pretrained:
        return [*shown, _what_decided(view, mistakes.typical(view, _EXPLAINED))]
    is_linear = view.result.settings.model == "linear" and view.features.only_pictures
    labels = view.names if is_linear else None  # it has a kernel for each output
    caption = "The patterns that the first layer looks for. Blue counts for a match, and orange against."
    shown.append(galleries.maps("Kernels", kernels(view.model).mean(1), labels, caption=caption))
    for name, maps in list(feature_maps(view.model, view.held.sample[places[:1]]).items())[:_MOST_LAYERS]:
        caption = f"Where its kernels respond to the first sample. It has {len(maps)} in all."
        shown.append(galleries.maps(f"Feature maps: {name}", maps, caption=caption))
    return shown


def _what_decided(view: View, places: np.ndarray) -> Block:
    chosen = view.task.explanations(view.held.predicted[view.held.sampled[places]])[0]
    (pixels, labels), weights = _shown(view, places), patch_weights(view.model, view.held.sample[places], chosen)
    lit = []
    for picture, patches in zip(pixels, weights.astype(np.float32), strict=True):
        light = np.asarray(Image.fromarray(patches).resize(picture.shape[:0:-1], Image.Resampling.BICUBIC))
        light = (light / max(np.quantile(patches, 0.85), 1e-9)).clip(0, 1)
        lit.append((picture * (_DARKEST + (1 - _DARKEST) * light)).astype(np.uint8))
    caption = "The bright parts speak most for the class or tag that it found likeliest, or raise the number most."
    return galleries.pictures("What decided", lit, labels, caption=caption)


def _shown(view: View, places: np.ndarray) -> tuple[np.ndarray, list[str]]:
    chosen = pictures_in(view.model, view.held.sample[places])
    labels = ["\n".join(view.label(row)) for row in view.held.sampled[places]]
    if chosen.names is not None:
        labels = [f"{label}\n{shorten(name[::-1], 40)[::-1]}" for label, name in zip(labels, chosen.names, strict=True)]
    return shown_pixels(view.model, chosen), labels
