"""What a text model listens to: its most telling words, and examples with them marked."""

from dataclasses import replace

import numpy as np
import polars as pl

from netlet.model.explanations import explain, telling_words
from netlet.report import charts, mistakes
from netlet.report.page import Block, Passages
from netlet.report.view import View
from netlet.wording import shorten

_MOST_CHARTS = 6
_MOST_CHARACTERS = 300_000
_WORDS = 15
_EXAMPLES = 6
_LONGEST = 400  # characters of one text


def errors(view: View) -> list[Block]:
    return _marked("Most likely mislabelled", view, mistakes.worst(view, _EXAMPLES))


def causes(view: View) -> list[Block]:
    if not (encoders := view.features.of_kind("text")):
        return []
    # Finding the words costs by the character, so fewer texts are read when they are long.
    held, texts = view.held, [view.held.sample[each.column].cast(pl.String) for each in encoders]
    characters = sum(column.str.len_chars().sum() for column in texts)
    rows = charts.evenly(held.random, max(20, int(len(held.sample) * _MOST_CHARACTERS / (characters + 1))))
    telling = list(telling_words(view.model, held.sample[rows], _WORDS).items())
    shown: list[Block] = []
    for output, phrases in (telling[place] for place in view.main_outputs(_MOST_CHARTS)):
        if phrases:
            words, weights = zip(*sorted(phrases, key=lambda phrase: -phrase[1]), strict=True)
            chart = charts.bars(f"The most telling words for “{shorten(output, 40)}”", words, weights, x="weight")
            shown.append(replace(chart, narrow=True))
    return shown + _marked("Examples", view, mistakes.typical(view, _EXAMPLES))


def _marked(title: str, view: View, places: np.ndarray) -> list[Block]:
    if not view.features.of_kind("text") or not len(places):
        return []
    rows, passages = view.held.sample[places], []
    # The marks explain the saved model, which has since learned these rows and so may answer differently.
    for row, predicted, texts in zip(
        view.held.sampled[places], view.predict(rows), explain(view.model, rows), strict=True
    ):
        label = " · ".join([f"Row {view.held.rows[row] + 1:,}", *view.label(row), *view.explained(predicted)])
        strongest = max((abs(weight) for pieces in texts.values() for _, weight in pieces), default=0) or 1
        for column, pieces in texts.items():
            scaled = [(text, weight / strongest) for text, weight in _opening(pieces)]
            passages.append((f"{label} · in {shorten(column, 40)}" if len(texts) > 1 else label, scaled))
    caption = f"Blue words {view.blue_words}, and orange words do the opposite."
    return [Passages(title, passages, caption=caption, wide=True)]


def _opening(pieces: list[tuple[str, float]]) -> list[tuple[str, float]]:
    kept: list[tuple[str, float]] = []
    room = _LONGEST
    for text, weight in pieces:
        if len(text) > room:
            return [*kept, (text[:room], weight), ("…", 0.0)]
        kept.append((text, weight))
        room -= len(text)
    return kept
