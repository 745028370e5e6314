"""Each prediction's main reasons in words, such as "income = 12,000 (+18 points)"."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from netlet.batches import Batch, take
from netlet.columns.categories import canonical
from netlet.columns.specs import match_column
from netlet.data.stored import Table, row_chunks
from netlet.errors import NetletError
from netlet.model.explanations import WordWeights
from netlet.model.member import RunOptions
from netlet.model.model import Model
from netlet.model.phrases import Pieces, driving_phrases
from netlet.model.shapley import ShapleyValues
from netlet.wording import shorten

MOST_REASONS = 3
MOST_OUTPUTS = 10  # that are explained for a row
LEAST_SHARE = 0.05  # of the strongest reason
_PHRASES_BESIDE = 2  # for a text beside other columns
_BLOCK_ROWS = 128
_LONGEST_CELL = 40
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]?\d+)?")


def reasons(model: Model, X: Table, options: RunOptions) -> Iterator[str]:
    """One text for each row of `X`, which has been matched to the model. They are made as they are asked for."""
    if model.preprocessor.only_pictures:
        raise NetletError("A model of pictures alone has no reasons to put in words. Its report shows what it sees.")
    wording = _Wording(model, options)
    batch = model.encode(X, options)[0]  # all at once, since all cells of a column settle how it is read
    blocks = (wording.of(rows, take(batch, span)) for span, rows in row_chunks(X, _BLOCK_ROWS) if rows.height)
    return chain.from_iterable(blocks)


class _Wording:
    def __init__(self, model: Model, options: RunOptions) -> None:
        self.model, self.task, self.shapley = model, model.task, ShapleyValues(model, options)
        self.words = WordWeights(model) if model.preprocessor.of_kind("text") else None

    def of(self, X: pl.DataFrame, batch: Batch) -> list[str]:
        """A row's reasons are for its class, for each of its likeliest tags, or for each target."""
        values, base, outputs = self.shapley.of(batch)
        given, rows = self.task.given(self.task.activate(outputs)), np.arange(len(X))
        parts: list[list[str]] = [[] for _ in rows]
        for rank, chosen in enumerate(self.task.explanations(outputs)[:MOST_OUTPUTS]):
            wanted = rows[given[rows, chosen] | (rank == 0)].tolist()
            pieces = self.words.pieces(X, batch, chosen) if self.words and wanted else [{}] * len(X)
            for row in wanted:
                output, own = chosen[row], values[row, :, chosen[row]]
                if column := self.model.preprocessor.text_column:
                    found = self._phrases(pieces[row][column], own[0], base[output])
                else:
                    found = self._columns(X, row, own, pieces[row])
                listed = "; ".join(f"{what} ({self.task.change(size)})" for what, size in found) or "nothing stands out"
                parts[row].append(self.task.reasons_heading(output, given[row, output]) + listed)
        return [" | ".join(each) for each in parts]

    def _phrases(self, pieces: Pieces, change: float, base: float) -> Pieces:
        """Words are weighed in the outputs' units. The slope from the base to the prediction puts them in its units."""
        slope = self.task.slope(base, base + change)
        return [(_quoted(phrase), slope * weight) for phrase, weight in driving_phrases(pieces, MOST_REASONS)]

    def _columns(self, X: pl.DataFrame, row: int, values: np.ndarray, pieces: dict[str, Pieces]) -> Pieces:
        sizes, found = np.abs(values), []
        for place in np.argsort(-sizes, kind="stable")[:MOST_REASONS]:
            if sizes[place] > LEAST_SHARE * sizes.max():
                column = self.shapley.columns[place]
                cell = X[match_column(column, X.columns) or column][row]
                phrases = [
                    text for text, weight in driving_phrases(pieces.get(column, []), 20) if weight * values[place] > 0
                ]
                found.append((_stated(column, self.model.preprocessor.shown_as[column], cell, phrases), values[place]))
        return found


def _stated(column: str, kind: str, cell: Any, phrases: list[str]) -> str:
    name = _line(column)
    if isinstance(cell, pl.Series):  # a vector
        return name
    if not (text := canonical(cell)):
        return f"{name} is blank"
    if phrases:
        return f"{name} has {' and '.join(map(_quoted, phrases[:_PHRASES_BESIDE]))}"
    if kind == "number" and _PLAIN_NUMBER.fullmatch(text):
        value = float(text)  # a year has no thousands mark
        text = f"{value:,.2f}".removesuffix(".00") if 1e4 <= abs(value) < 1e15 else f"{value:.6g}"
    return f"{name} = {_line(text)}" if kind in ("number", "category", "date") else name


def _quoted(phrase: str) -> str:
    return f'"{_line(phrase)}"'


def _line(text: str) -> str:
    return shorten(" ".join(text.split()), _LONGEST_CELL)
