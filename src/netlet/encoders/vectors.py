"""Each number of a vector goes in as a column of numbers would."""

from typing import Self

import numpy as np

from netlet.encoders.base import Encoded, Encoder, NumberFeature
from netlet.encoders.numbers import finite_input
from netlet.onnx_graph import Graph


class VectorEncoder(Encoder):
    kind = "vector"

    @classmethod
    def fit(cls, column: str, values: np.ndarray) -> Self:
        return cls(column, numbers=[NumberFeature.fit(column, str(at), each) for at, each in enumerate(values.T, 1)])

    def transform(self, values: np.ndarray) -> Encoded:
        return Encoded(values.T)

    def export(self, graph: Graph) -> Encoded:
        vectors = finite_input(graph, self.column, [len(self.numbers)])
        return Encoded([vectors.apply("Gather", place, axis=1) for place in range(len(self.numbers))])
