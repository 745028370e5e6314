"""PyTorch exports the networks. The encoders and the task add what comes before and after them."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from netlet.batches import CODES, NUMBERS
from netlet.model.model import Model
from netlet.onnx_graph import OPSET, Graph
from netlet.system import check_folder_of, import_extra, replacing

EXAMPLE_ROWS = 7


def export(model: Model, path: str | os.PathLike[str]) -> dict[str, dict[str, str]]:
    """Write the file, and return the types and shapes of its inputs and outputs."""
    check_folder_of(path)
    import_extra("onnxscript", "export")
    graph = Graph(model.preprocessor.columns)
    inputs, networks = model.preprocessor.export(graph), _traced(model)
    outputs = graph.include(networks, [inputs[name] for name in model.inputs])
    facts = model.task.export(graph, model.scaler.unscaled(outputs.cast(float)), inputs)
    facts |= {"targets": model.task.names, "columns": model.preprocessor.used_columns}
    whole = graph.model(networks.ir_version)
    graph.onnx.helper.set_model_props(whole, {key: json.dumps(value) for key, value in facts.items() if value})
    graph.onnx.checker.check_model(whole)
    with replacing(path) as scratch:
        scratch.write_bytes(whole.SerializeToString())
    return {"inputs": _described(graph, whole.graph.input), "outputs": _described(graph, whole.graph.output)}


def _traced(model: Model) -> Any:
    features = model.preprocessor
    examples = {NUMBERS: np.zeros(len(features.numbers), np.float32), CODES: np.zeros(len(features.codes), np.int32)}
    examples |= {encoder.input_name: encoder.example() for encoder in features.encoders if encoder.has_own_input}
    inputs = tuple(torch.from_numpy(np.stack([examples[name]] * EXAMPLE_ROWS)) for name in model.inputs)
    shapes = (tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs),)
    with _quiet_exporter():
        program = torch.onnx.export(model.module, inputs, dynamic_shapes=shapes, opset_version=OPSET, verbose=False)
    assert program
    return program.model_proto


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It logs each operator that it lacks and does not need, and warns of PyTorch's own internals."""
    logs = {log: log.level for log in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir"))}
    try:
        for log in logs:
            log.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for log, level in logs.items():
            log.setLevel(level)


def _described(graph: Graph, values: Any) -> dict[str, str]:
    described = {}
    for value in values:
        tensor = value.type.tensor_type
        shape = ", ".join(size.dim_param or str(size.dim_value) for size in tensor.shape.dim)
        described[value.name] = f"{graph.onnx.TensorProto.DataType.Name(tensor.elem_type).lower()} ({shape})"
    return described
