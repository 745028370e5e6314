"""A fitted model as one ONNX file. PyTorch exports the arithmetic, and the strings at either end are added here."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import polars as pl
import torch

from netlet.columns.categories import MISSING, UNSEEN, Categories
from netlet.data.marks import MISSING_MARKS
from netlet.data.output import free_name
from netlet.errors import NetletError
from netlet.features.table import CodeSlot
from netlet.models.export_steps import Answers, PictureEncoder, TableEncoder
from netlet.models.fitted import Fitted
from netlet.system import check_folder_of, import_extra, replacing

OPSET, ML_OPSET = 18, 3
_USUAL_WORDS = MISSING_MARKS | {"true", "false", "0", "1", "nan", "NaN", "NaT"}


def export(fitted: Fitted, path: str | os.PathLike[str]) -> dict[str, dict[str, str]]:
    """Write the file, and return the types and shapes of its inputs and outputs."""
    recipe: Any = fitted.recipe
    if recipe.name not in ("table", "pictures"):
        raise NetletError(
            "A model that reads texts cannot be exported: ONNX has no operations that split and hash a text as netlet "
            "does. Serve it with netlet.load, or train without the text columns (--drop)."
        )
    check_folder_of(path)
    onnx = import_extra("onnx", "export")
    import_extra("onnxscript", "export")

    columns = recipe.used_columns
    if recipe.name == "table":
        encoder: Any = TableEncoder(recipe.layout, list(columns))
        example = torch.zeros(7, len(columns), dtype=torch.float64)
    else:
        encoder, has_bytes = PictureEncoder(recipe.form), (recipe.form.low, recipe.form.high) == (0, 255)
        example = torch.zeros(7, *recipe.form.shape, dtype=torch.uint8 if has_bytes else torch.float32)
    inside = next("netlet" + "/" * length for length in count(1) if _is_free("netlet" + "/" * length, columns))
    model = _traced(Answers(encoder, fitted.ensemble, fitted.spread, fitted.target.flat), example)
    model = onnx.compose.add_prefix(model, inside)
    graph = _Graph(model, f"{inside}added.")
    if recipe.name == "table":
        graph.take_columns(columns, {slot.column: slot for slot in recipe.layout.codes if not slot.part})
    else:
        graph.take_pixels()
    graph.name_answers(fitted.target.classes)

    labels = None if fitted.target.classes is None else _labels(fitted.target.classes).tolist()
    facts = {"classes": labels, "targets": fitted.target.names, "columns": columns}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items() if value})
    onnx.checker.check_model(model)
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
    return {"inputs": _described(model.graph.input), "outputs": _described(model.graph.output)}


def _is_free(prefix: str, columns: dict[str, str]) -> bool:
    return not any(name.startswith(prefix) for name in columns)


def _traced(answers: Answers, example: torch.Tensor) -> Any:
    with _quiet_exporter():
        rows = ({0: torch.export.Dim("n")},)
        program = torch.onnx.export(answers.eval(), (example,), dynamic_shapes=rows, opset_version=OPSET, verbose=False)
    assert program
    model = program.model_proto
    graph = model.graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        del part.metadata_props[:]  # stack traces, with the user's paths
    return model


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


class _Graph:
    """Adds nodes before a traced model's one input and after its outputs."""

    def __init__(self, model: Any, prefix: str) -> None:
        self.model, self.graph, self.onnx = model, model.graph, import_extra("onnx", "export")
        self._names = (f"{prefix}{number}" for number in count())

    def take_pixels(self) -> None:
        self.graph.node.insert(0, self.onnx.helper.make_node("Identity", ["pixels"], [self.graph.input[0].name]))
        self.graph.input[0].name = "pixels"

    def take_columns(self, columns: dict[str, str], categories: dict[str, CodeSlot]) -> None:
        kinds, matrix, traced = self.onnx.TensorProto, self.graph.input.pop().name, list(self.graph.node)
        del self.graph.node[:]
        stacked, axis = [], self._constant(np.array([1]))
        for name in columns:
            kind, cells = kinds.STRING if name in categories else kinds.DOUBLE, name
            self.graph.input.append(self.onnx.helper.make_tensor_value_info(name, kind, ["n"]))
            if name in categories:
                keys, places = _spellings(categories[name])
                table = {"keys_strings": keys, "values_floats": places, "default_float": float(UNSEEN)}
                cells = self._add(
                    "Cast", [self._add("LabelEncoder", [name], domain="ai.onnx.ml", **table)], to=kinds.DOUBLE
                )
            stacked.append(self._add("Unsqueeze", [cells, axis]))
        self._add("Concat", stacked, matrix, axis=1)
        self.graph.node.extend(traced)
        if categories:
            self.model.opset_import.append(self.onnx.helper.make_opsetid("ai.onnx.ml", ML_OPSET))

    def name_answers(self, classes: np.ndarray | None) -> None:
        """A name that a column has already gets the ending _2, as in a file of predictions."""
        names = ["prediction", "lower", "upper"] if classes is None else ["prediction", "probabilities"]
        taken = {each.name for each in self.graph.input}
        for output, wanted in zip(self.graph.output, names, strict=True):
            name = free_name(wanted, taken)
            if classes is not None and wanted == "prediction":
                labels = _labels(classes)
                self._add("Gather", [self._constant(labels), output.name], name)
                output.type.tensor_type.elem_type = self.onnx.helper.np_dtype_to_tensor_dtype(labels.dtype)
            else:
                self._add("Identity", [output.name], name)
            output.name = name

    def _add(self, operator: str, inputs: list[str], output: str = "", /, **attributes: Any) -> str:
        output = output or next(self._names)
        self.graph.node.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _constant(self, values: np.ndarray) -> str:
        self.graph.initializer.append(self.onnx.numpy_helper.from_array(values, name := next(self._names)))
        return name


def _spellings(slot: CodeSlot) -> tuple[list[str], list[float]]:
    """Texts and their places among the levels, NaN for a blank. ONNX matches exactly, so variations are listed."""
    words = sorted({*slot.levels, *_USUAL_WORDS})
    cased = (each for word in words for each in (word, word.lower(), word.upper(), word.capitalize(), word.title()))
    others = (each for word in words for each in (f" {word}", f"{word} ", f"{word}.0", word.lstrip("0")))
    keys = np.array(list(dict.fromkeys([*cased, *others])), object)
    places = slot.vocabulary.lookup(Categories.of(pl.Series(keys.tolist())))
    known = places != UNSEEN
    return keys[known].tolist(), np.where(places == MISSING, np.nan, places)[known].tolist()


def _labels(classes: np.ndarray) -> np.ndarray:
    return classes if classes.dtype.kind in "biuf" else np.array([str(label) for label in classes], object)


def _described(values: Any) -> dict[str, str]:
    onnx, described = import_extra("onnx", "export"), {}
    for value in values:
        tensor = value.type.tensor_type
        shape = ", ".join(size.dim_param or str(size.dim_value) for size in tensor.shape.dim)
        described[value.name] = f"{onnx.TensorProto.DataType.Name(tensor.elem_type).lower()} ({shape})"
    return described
