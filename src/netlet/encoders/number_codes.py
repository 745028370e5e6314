"""A whole number that names a thing, as a store's number does, goes in both as a number and as a category."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from netlet.columns.categories import MISSING, UNSEEN
from netlet.columns.privacy import SHARED_ROWS
from netlet.encoders.base import CodeFeature, Encoded
from netlet.encoders.categories import MOST_LEVELS
from netlet.encoders.numbers import NumberEncoder, blanked, finite_input
from netlet.onnx_graph import Graph

LARGEST = 1e8  # a longer number may be someone's telephone or account


@dataclass(frozen=True)
class NumberCodeEncoder(NumberEncoder):
    missing_codes: list[float] = field(default_factory=list)  # such as -9999, which an exported file meets as they are

    @property
    def stored_as(self) -> str:
        return "number code"

    @property
    def plain(self) -> NumberEncoder:
        return NumberEncoder(self.column, numbers=self.numbers)

    @classmethod
    def of(cls, plain: NumberEncoder, values: np.ndarray, missing_codes: tuple[float, ...]) -> Self | None:
        distinct, counts = np.unique(
            values[(np.abs(values) < LARGEST) & (values == np.round(values))], return_counts=True
        )
        commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        levels = [str(int(each)) for each in np.sort(distinct[commonest[counts[commonest] >= SHARED_ROWS]])]
        codes = [CodeFeature(plain.column, "", plain.numbers[0].has_blanks, levels)]
        return cls(plain.column, list(missing_codes), numbers=plain.numbers, codes=codes) if levels else None

    @cached_property
    def _levels(self) -> np.ndarray:
        return np.array(self.codes[0].levels, float)

    def transform(self, values: np.ndarray) -> Encoded:
        places = np.minimum(self._levels.searchsorted(values), len(self._levels) - 1)
        return Encoded(
            [values], [np.where(self._levels[places] == values, places, np.where(np.isnan(values), MISSING, UNSEEN))]
        )

    def export(self, graph: Graph) -> Encoded:
        values = blanked(finite_input(graph, self.column), self.missing_codes)
        whole = values.apply("Equal", values.apply("Floor")).apply("Where", values.clip(-LARGEST, LARGEST), LARGEST)
        levels = list(map(int, self._levels))
        keys = {"keys_int64s": levels, "values_int64s": list(range(len(levels))), "default_int64": UNSEEN}
        places = whole.cast(np.int64).apply("LabelEncoder", domain="ai.onnx.ml", **keys).cast(float)
        return Encoded([values], [values.where_known(places, MISSING)])
