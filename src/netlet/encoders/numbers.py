"""A number goes in as it is."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from netlet.columns.missing_codes import with_float32
from netlet.encoders.base import Encoded, Encoder, NumberFeature
from netlet.onnx_graph import Graph, Node


class NumberEncoder(Encoder):
    kind = "number"

    @classmethod
    def fit(cls, column: str, values: np.ndarray) -> Self:
        return cls(column, numbers=[NumberFeature.fit(column, "", values)])

    def transform(self, values: np.ndarray) -> Encoded:
        return Encoded([values])

    def export(self, graph: Graph) -> Encoded:
        return Encoded([finite_input(graph, self.column)])


def finite_input(graph: Graph, name: str, shape: Sequence[int] = ()) -> Node:
    values = graph.input(name, float, shape)
    return values + values * 0  # infinity becomes NaN, a blank


def blanked(values: Node, missing_codes: Sequence[float]) -> Node:
    for code in with_float32(tuple(missing_codes)):
        values = values.apply("Equal", code).apply("Where", np.nan, values)
    return values
