"""A category becomes its place among the levels that training saw."""

from functools import cached_property
from itertools import filterfalse
from typing import Self

import numpy as np
import polars as pl

from netlet.columns.categories import UNSEEN, Categories, Vocabulary
from netlet.columns.privacy import fewest_rows, is_personal
from netlet.data.marks import MISSING_MARKS
from netlet.encoders.base import CodeFeature, Encoded, Encoder
from netlet.findings import Finding
from netlet.onnx_graph import Graph, Node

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
        # A rare value teaches little, and may well be someone's name.
        fewest = fewest_rows(len(values.codes))
        shared = (values.levels[place] for place in commonest if counts[place] >= fewest)
        levels = sorted(filterfalse(is_personal, shared))
        return cls(column, codes=[CodeFeature(column, "", bool(blanks), levels)])

    def transform(self, values: Categories) -> Encoded:
        return Encoded(codes=[self.vocabulary.lookup(values)])

    def left_out(self, values: Categories) -> list[Finding]:
        text = (
            f"Values in {self.column!r} that look like e-mail addresses or like telephone or account numbers count as "
            "unknown, so that the model holds none. To learn from them, replace them with codes."
        )
        return [Finding("personal", [self.column], text)] if any(map(is_personal, values.levels[:MOST_LEVELS])) else []

    def export(self, graph: Graph) -> Encoded:
        return Encoded(codes=[self.looked_up(graph.input(self.column, object))])

    def looked_up(self, cells: Node) -> Node:
        """ONNX matches texts exactly, so the usual variations of each level are listed."""
        words = sorted({*self.codes[0].levels, *_USUAL_WORDS})
        cased = (each for word in words for each in (word, word.lower(), word.upper(), word.capitalize(), word.title()))
        others = (each for word in words for each in (f" {word}", f"{word} ", f"{word}.0", word.lstrip("0")))
        keys = np.array(list(dict.fromkeys([*cased, *others])), object)
        places = self.vocabulary.lookup(Categories.of(pl.Series(keys.tolist())))
        known = places != UNSEEN
        table = {"keys_strings": keys[known].tolist(), "values_int64s": places[known].tolist(), "default_int64": UNSEEN}
        return cells.apply("LabelEncoder", domain="ai.onnx.ml", **table).cast(float)
