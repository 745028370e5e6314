"""PyTorch exports the networks. The encoders and the task add what comes before and after them."""

import json
import os
from typing import Any

import numpy as np

from netlet.batches import CODES, NUMBERS
from netlet.encoders.preprocessor import Preprocessor
from netlet.model.model import Model
from netlet.onnx_graph import Graph
from netlet.system import check_folder_of, import_extra, replacing


def export(model: Model, path: str | os.PathLike[str]) -> dict[str, dict[str, str]]:
    """Write the file, and return the types and shapes of its inputs and outputs."""
    check_folder_of(path)
    import_extra("onnxscript", "export")
    graph = Graph(model.preprocessor.columns)
    inputs, examples = model.preprocessor.export(graph), _examples(model.preprocessor)
    outputs = graph.include(model.module, [(inputs[name], examples[name]) for name in model.inputs])
    facts = model.task.export(graph, model.scaler.unscaled(outputs.cast(float)), inputs)
    facts |= {"targets": model.task.names, "columns": model.preprocessor.used_columns}
    whole = graph.model()
    graph.onnx.helper.set_model_props(whole, {key: json.dumps(value) for key, value in facts.items() if value})
    graph.onnx.checker.check_model(whole)
    with replacing(path) as scratch:
        scratch.write_bytes(whole.SerializeToString())
    return {"inputs": _described(graph, whole.graph.input), "outputs": _described(graph, whole.graph.output)}


def _examples(features: Preprocessor) -> dict[str, np.ndarray]:
    shared = {NUMBERS: np.zeros(len(features.numbers), np.float32), CODES: np.zeros(len(features.codes), np.int32)}
    return shared | {name: row for encoder in features.encoders for name, row in encoder.examples().items()}


def _described(graph: Graph, values: Any) -> dict[str, str]:
    described = {}
    for value in values:
        tensor = value.type.tensor_type
        shape = ", ".join(size.dim_param or str(size.dim_value) for size in tensor.shape.dim)
        described[value.name] = f"{graph.onnx.TensorProto.DataType.Name(tensor.elem_type).lower()} ({shape})"
    return described
