"""Writing an ONNX graph with Python's operators. Encoders and tasks add their own parts of an exported file to it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from netlet.data.output import free_name
from netlet.system import import_extra

OPSET, ML_OPSET = 18, 3
_LATER_OPSETS = {"RegexFullMatch": 20}  # asked for only by a file that needs them; they change no other node


def _operator(name: str) -> Callable[["Node", Any], "Node"]:
    return lambda left, right: left.apply(name, right if isinstance(right, Node) else np.asarray(right, float))


@dataclass(frozen=True)
class Node:
    """A value in a graph. Arithmetic is on doubles, so NaN passes through it."""

    graph: "Graph"
    name: str

    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = __rmul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __gt__ = _operator("Greater")
    __lt__ = _operator("Less")

    def __floordiv__(self, divisor: float) -> "Node":
        return (self / divisor).apply("Floor")

    def __mod__(self, divisor: float) -> "Node":
        return self - self // divisor * divisor

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Node":
        return self.graph.apply(operator, self, *others, **attributes)

    def cast(self, dtype: DTypeLike) -> "Node":
        return self.apply("Cast", to=self.graph.element_type(dtype))

    def column(self, place: int) -> "Node":
        """Of a matrix, as (rows, 1) doubles."""
        return self.apply("Gather", [place], axis=1).cast(float)

    def where_known(self, values: "Node", blank: float) -> "Node":
        """`values`, but `blank` where this is NaN."""
        return self.apply("Equal", self).apply("Where", values, float(blank))

    def interpolate(self, knots: np.ndarray, values: np.ndarray) -> "Node":
        """`np.interp` for each column, with a line of `knots` and of `values`. Of equal knots, the last counts."""
        result = self * 0 + values[:, -1]
        for end, gap, rise in zip(knots.T[1:], np.diff(knots).T, np.diff(values).T, strict=True):
            result = result + ((self - end) / np.maximum(gap, 1e-300)).clip(-1, 0) * rise
        return result

    def clip(self, low: Any, high: Any) -> "Node":
        """Not ONNX's Clip, which some runtimes let swallow a NaN."""
        return (self < low).apply(
            "Where", np.asarray(low, float), (self > high).apply("Where", np.asarray(high, float), self)
        )


class Graph:
    def __init__(self, columns: Collection[str]) -> None:
        self.onnx = import_extra("onnx", "export")
        self.proto = self.onnx.helper.make_graph([], "netlet", [], [])
        # Inputs are named after the columns, so all other names get a beginning that no column has.
        prefixes = ("netlet" + "/" * length for length in count(1))
        prefix = next(each for each in prefixes if not any(name.startswith(each) for name in columns))
        self._names = (f"{prefix}{number}" for number in count())

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int] = ()) -> Node:
        self.proto.input.append(self._declared(name, dtype, shape))
        return Node(self, name)

    def output(self, name: str, node: Node, dtype: DTypeLike, shape: Sequence[int] = ()) -> None:
        """A name that a column has already gets the ending _2, as in a file of predictions."""
        name = free_name(name, {each.name for each in self.proto.input})
        self.proto.node.append(self.onnx.helper.make_node("Identity", [node.name], [name]))
        self.proto.output.append(self._declared(name, dtype, shape))

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> Node:
        """Inputs that are not nodes become constants."""
        names = [each.name if isinstance(each, Node) else self._constant(np.asarray(each)) for each in inputs]
        self.proto.node.append(self.onnx.helper.make_node(operator, names, [name := next(self._names)], **attributes))
        return Node(self, name)

    def include(self, model: Any, inputs: Sequence[Node]) -> Node:
        """The one output of another ONNX model, for these inputs."""
        graph = self.onnx.compose.add_prefix(model, f"{next(self._names)}.").graph
        for node, declared in zip(inputs, graph.input, strict=True):
            self.proto.node.append(self.onnx.helper.make_node("Identity", [node.name], [declared.name]))
        for part in [*graph.node, *graph.initializer]:
            del part.metadata_props[:]  # stack traces, with the user's paths
        self.proto.node.extend(graph.node)
        self.proto.initializer.extend(graph.initializer)
        return Node(self, graph.output[0].name)

    def model(self, ir_version: int) -> Any:
        opset = max((_LATER_OPSETS.get(node.op_type, OPSET) for node in self.proto.node), default=OPSET)
        domains = {"": opset} | {node.domain: ML_OPSET for node in self.proto.node if node.domain}
        opsets = [self.onnx.helper.make_opsetid(*each) for each in domains.items()]
        return self.onnx.helper.make_model(self.proto, opset_imports=opsets, ir_version=ir_version)

    def element_type(self, dtype: DTypeLike) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _declared(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.element_type(dtype), ["n", *shape])

    def _constant(self, values: np.ndarray) -> str:
        self.proto.initializer.append(self.onnx.numpy_helper.from_array(values, name := next(self._names)))
        return name
