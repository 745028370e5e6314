"""A category becomes its place among the levels that training saw."""

from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from netlet.columns.categories import UNSEEN, Categories, Vocabulary
from netlet.data.marks import MISSING_MARKS
from netlet.encoders.base import CodeFeature, Encoded, Encoder
from netlet.onnx_graph import Graph

MOST_LEVELS = 20_000
_USUAL_WORDS = MISSING_MARKS | {"true", "false", "0", "1", "nan", "NaN", "NaT"}


class CategoryEncoder(Encoder):
    kind = "category"

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.codes[0].levels)

    @classmethod
    def fit(cls, column: str, values: Categories) -> Self:
        blanks, *counts = np.bincount(values.codes + 1, minlength=len(values.levels) + 1).tolist()
        commonest = np.argsort(np.negative(counts), kind="stable")[:MOST_LEVELS]
        # A value that occurs once teaches nothing, and may well be someone's name.
        levels = sorted(values.levels[place] for place in commonest if counts[place] > 1)
        return cls(column, codes=[CodeFeature(column, "", bool(blanks), levels)])

    def transform(self, values: Categories) -> Encoded:
        return Encoded(codes=[self.vocabulary.lookup(values)])

    def export(self, graph: Graph) -> Encoded:
        """ONNX matches texts exactly, so the usual variations of each level are listed."""
        words = sorted({*self.codes[0].levels, *_USUAL_WORDS})
        cased = (each for word in words for each in (word, word.lower(), word.upper(), word.capitalize(), word.title()))
        others = (each for word in words for each in (f" {word}", f"{word} ", f"{word}.0", word.lstrip("0")))
        keys = np.array(list(dict.fromkeys([*cased, *others])), object)
        places = self.vocabulary.lookup(Categories.of(pl.Series(keys.tolist())))
        known = places != UNSEEN
        table = {"keys_strings": keys[known].tolist(), "values_int64s": places[known].tolist(), "default_int64": UNSEEN}
        cells = graph.input(self.column, object)
        return Encoded(codes=[cells.apply("LabelEncoder", domain="ai.onnx.ml", **table).cast(float)])
