"""What a text model listens to: its most telling words, and examples with them marked."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from netlet.evaluation.results import HeldOut
from netlet.report import charts, mistakes
from netlet.report.page import Block, Passages
from netlet.report.wording import shorten

if TYPE_CHECKING:
    from netlet.models.estimators import Estimator

_MOST_CHARTS = 6
_MOST_CHARACTERS = 300_000
_WORDS = 15
_EXAMPLES = 6
_LONGEST = 400  # characters of one text


def errors(model: "Estimator", held: HeldOut) -> list[Block]:
    return _marked("The texts", model, held, mistakes.worst(held, _EXAMPLES))


def causes(model: "Estimator", held: HeldOut) -> list[Block]:
    # Finding the words costs by the character, so fewer texts are read when they are long.
    texts = [held.sample[name].cast(pl.String) for name, kind in model.columns_.items() if kind == "text"]
    characters = sum(column.str.len_chars().sum() for column in texts)
    rows = charts.spread(held.random, max(20, int(len(held.sample) * _MOST_CHARACTERS / (characters + 1))))
    telling = list(model.telling_words(held.sample[rows], count=_WORDS).items())
    if held.truth.ndim == 1:
        telling = [telling[index] for index in charts.commonest(held.truth, len(telling), _MOST_CHARTS)]
    shown: list[Block] = []
    for output, phrases in telling[:_MOST_CHARTS]:
        if phrases:
            words, weights = zip(*sorted(phrases, key=lambda phrase: -phrase[1]), strict=True)
            chart = charts.bars(f"The most telling words for “{shorten(output, 40)}”", words, weights, x="weight")
            shown.append(replace(chart, narrow=True))
    return shown + _marked("Examples", model, held, mistakes.typical(held, _EXAMPLES))


def _marked(title: str, model: "Estimator", held: HeldOut, places: np.ndarray) -> list[Block]:
    if not len(places):
        return []
    rows, passages = held.sample[places], []
    # The marks explain the saved model, which has since learned these rows and so may answer differently.
    answers = model.fitted_.predict(rows, 1)[0].argmax(1)
    for place, answer, texts in zip(places, answers, model.explain(rows), strict=True):
        label = f"Row {held.rows[held.sampled[place]] + 1:,} · {mistakes.label(model, held, place)}"
        if held.truth.ndim == 1:
            label += f" · blue: {shorten(model.classes_[answer], 30)}"
        strongest = max((abs(weight) for pieces in texts.values() for _, weight in pieces), default=0) or 1
        for column, pieces in texts.items():
            scaled = [(text, weight / strongest) for text, weight in _opening(pieces)]
            passages.append((f"{label} · in {shorten(column, 40)}" if len(texts) > 1 else label, scaled))
    blue = "speak for the class named above them" if held.truth.ndim == 1 else "raise the prediction"
    return [Passages(title, passages, caption=f"Blue words {blue}, and orange words do the opposite.", wide=True)]


def _opening(pieces: list[tuple[str, float]]) -> list[tuple[str, float]]:
    kept: list[tuple[str, float]] = []
    room = _LONGEST
    for text, weight in pieces:
        if len(text) > room:
            return [*kept, (text[:room], weight), ("…", 0.0)]
        kept.append((text, weight))
        room -= len(text)
    return kept
