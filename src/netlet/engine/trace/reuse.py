"""Lets a step borrow the trace of an earlier one that differs only in the values of its tensors.

That is so when all that each can reach in Python has the same description: code, classes, numbers, shapes and sharing.
"""

import threading
from collections.abc import Hashable
from dataclasses import replace

import torch
from torch import Tensor

from netlet.engine.bags import Bags
from netlet.engine.trace.python_state import PythonState
from netlet.engine.trace.tracing import BatchStep, Judge, Trace

# Both are round limits, not measured.
_KEPT = 64
_LARGEST_LITERAL = 1 << 16  # bytes
_lock = threading.Lock()
_traces: dict[Hashable, tuple[Trace, dict[int, int | Tensor]]] = {}
"""Each without its leaves, and for each leaf either its place among the state's tensors, or a copy of a literal."""


def traced(step: BatchStep, rows: Tensor, state: PythonState, purpose: Hashable, judge: Judge | None = None) -> Trace:
    """`step.trace`, unless it is known. `purpose` must tell what the step's function does with its roots."""
    if state.description is None or torch.is_autocast_enabled("cpu"):
        return step.trace(rows, state, judge)
    layouts = tuple(
        tuple(part.dtype for part in x.parts()) if isinstance(x, Bags) else (x.dtype, x.shape[1:], x.requires_grad)
        for x in step.inputs
    )
    key, tensors = (purpose, len(rows), layouts, torch.get_default_dtype(), *state.description), state.tensors
    if known := _traces.get(key):
        trace, sources = known
        if judge:
            for operation in trace.operations:
                judge.see(operation)
            judge.decide()
        return replace(trace, leaves={n: tensors[x] if isinstance(x, int) else x for n, x in sources.items()})
    trace = step.trace(rows, state, judge)
    if (found := _sources(trace, tensors)) is not None:
        with _lock:
            _traces[key] = replace(trace, leaves={}), found
            if len(_traces) > _KEPT:
                del _traces[next(iter(_traces))]
    return trace


def _sources(trace: Trace, tensors: list[Tensor]) -> dict[int, int | Tensor] | None:
    if trace.assumed or trace.rebound:
        return None
    places = {tensor.untyped_storage()._cdata: number for number, tensor in enumerate(tensors)}
    sources: dict[int, int | Tensor] = {}
    for number, leaf in trace.leaves.items():
        storage = leaf.untyped_storage()
        if storage._cdata in places:
            sources[number] = places[storage._cdata]
        elif number in trace.literals and storage.nbytes() <= _LARGEST_LITERAL:
            sources[number] = leaf.detach()
        else:
            return None
    return sources
