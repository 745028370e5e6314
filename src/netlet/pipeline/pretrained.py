"""Fitting with pretrained encoders, and under `auto` keeping them only where they clearly win."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from netlet.encoders.preprocessor import ENCODERS
from netlet.encoders.pretrained.backbone import Backbone
from netlet.errors import NetletError
from netlet.evaluation.checks import CLEAR
from netlet.evaluation.metrics import Scorer
from netlet.findings import Finding
from netlet.parallel.workers import Progress, unwatched
from netlet.pipeline.dataset import Dataset
from netlet.pipeline.encoder_choice import choose_encoders
from netlet.pipeline.result import FitResult
from netlet.settings import Settings
from netlet.terms import option
from netlet.wording import metric_name, metric_value

Learn = Callable[[Dataset, Settings, Progress], FitResult]
# Shares of the constant prediction's loss.
SOLVED = 0.05  # below it, nothing is left for an encoder to gain
STRONG = 0.25  # below it, an encoder has understood the photos
TELLING = 0.2  # of the importances. With less, a low loss is the work of other columns.
FEW_PHOTOS = 1_000  # with more, networks from scratch may catch up, and trying one adds little to the wait
FAR_AHEAD = 0.7  # of the loss of a quick network from scratch. Longer training seldom closes such a gap.


def learn_with_encoders(
    data: Dataset, settings: Settings, searching: bool, learn: Learn, progress: Progress
) -> FitResult:
    """`learn` fits and scores a model of any data set."""
    if settings.encoder == "none":
        return learn(data, settings, progress)
    if settings.encoder != "auto":
        embedded = _embedded(data, _requested(data, settings.encoder), settings, _part(progress, 0, 0.7))
        return replace(learn(embedded, settings, _part(progress, 0.7, 1)), encoder_reason="it was asked for")
    choice = choose_encoders(data, settings, searching)
    if not choice.sources:
        return replace(learn(data, settings, progress), encoder_reason=choice.reason)

    # Whichever is likelier to make the other needless goes first.
    plain = None if choice.has_photos else learn(data, settings, _part(progress, 0, 0.15))
    if plain and _loss_left(plain) < SOLVED:
        return replace(plain, encoder_reason="next to nothing is left for one to gain")
    try:
        backbones = {source: Backbone.fetch(source) for source in dict.fromkeys(choice.sources.values())}
        by_column = {column: backbones[source] for column, source in choice.sources.items()}
        embedded = _embedded(data, by_column, settings, _part(progress, 0.15 if plain else 0, 0.7))
    except NetletError as error:
        has_pictures = any(each.column in choice.sources for each in data.features.of_kind("picture"))
        return _without_encoder(plain or learn(data, settings, progress), has_pictures, error)
    result = learn(embedded, settings, _part(progress, 0.7, 0.85))
    if not plain and _is_unrivalled(result, data, settings, learn):
        return replace(result, encoder_reason="the pictures are as large as photos, and it reads them well")
    return _better(result, plain or learn(data, settings, _part(progress, 0.85, 1)), data)


def _is_unrivalled(result: FitResult, data: Dataset, settings: Settings, learn: Learn) -> bool:
    """Whether to spare the minutes that it takes to learn the photos from scratch."""
    left, photos = _loss_left(result), data.features.of_kind("picture")
    if not data.features.only_pictures and sum(result.importances.get(each.column, 0) for each in photos) < TELLING:
        return False
    if left < STRONG and len(data.rows) <= FEW_PHOTOS:
        return True
    return left < FAR_AHEAD * _loss_left(learn(data, replace(settings, effort="quick"), unwatched))


def _requested(data: Dataset, source: str) -> dict[str, Backbone]:
    asked = option("encoder", source)
    if not any(each.has_own_input for each in data.features.encoders):
        raise NetletError(f"{asked} needs texts or pictures, and the data has neither.")
    backbone = Backbone.fetch(source)
    if not (encoders := data.features.of_kind(backbone.kind)):
        raise NetletError(f"{asked} reads {backbone.kind}s, and the data has none.")
    return {each.column: backbone for each in encoders}


def _embedded(data: Dataset, backbones: Mapping[str, Backbone], settings: Settings, progress: Progress) -> Dataset:
    encoders, batch = {each.column: each for each in data.features.encoders}, dict(data.batch)
    for done, (column, backbone) in enumerate(backbones.items()):
        kind = resolve_name(ENCODERS[f"embedded {backbone.kind}"])
        encoders[column] = encoder = kind.extend(encoders[column], backbone, settings.effort == "best")
        watch = _part(progress, done / len(backbones), (done + 1) / len(backbones))
        batch |= encoder.transform(data.features.values(data.X, column), watch).inputs
    return replace(data, features=replace(data.features, encoders=list(encoders.values())), batch=batch)


def _better(result: FitResult, plain: FitResult, data: Dataset) -> FitResult:
    """Only a win beyond chance counts, so this one choice by the held-out rows hardly flatters their score."""
    assert result.held_out and plain.held_out
    places, own, rival = np.intersect1d(result.held_out.rows, plain.held_out.rows, return_indices=True)
    rows, key = data.rows[np.searchsorted(data.rows.places, places)], data.task.main_metric
    scorer = Scorer(data.task, rows.target, rows.weight, rows.groups)
    first, second = (metric_value(key, each.scores.metrics[key]) for each in (result, plain))
    figures = f"{metric_name(key)} {first} with it, and {second} without"
    if (
        len(places)
        and scorer.advantages(result.held_out.predicted[own], plain.held_out.predicted[rival])["loss"] > CLEAR
    ):
        return replace(result, encoder_reason=f"it clearly lowers the loss of the held-out rows ({figures})")
    return replace(plain, encoder_reason=f"{result.model.preprocessor.pretrained} does not clearly help ({figures})")


def _without_encoder(plain: FitResult, has_photos: bool, error: NetletError) -> FitResult:
    gain = "halves the mistakes on photos" if has_photos else "adds 5 to 10 points of accuracy where texts are few"
    text = (
        f"A pretrained encoder often {gain}, but none could be had. It needs netlet's 'pretrained' extra and one "
        f"download, or a copy to name with {option('encoder')}. {option('encoder', 'none')} stops this note."
    )
    finding = Finding("encoder", [], text, private=str(error))
    return replace(plain, findings=[*plain.findings, finding], encoder_reason="none could be had")


def _loss_left(result: FitResult) -> float:
    held = result.held_out
    assert held
    constant = result.model.task.loss.of_predictions(
        held.truth, np.broadcast_to(result.model.constant, held.predicted.shape)
    )
    return np.average(held.losses, weights=held.weight) / max(np.average(constant, weights=held.weight), 1e-12)


def _part(progress: Progress, start: float, end: float) -> Progress:
    return lambda share: progress(start + (end - start) * share)
