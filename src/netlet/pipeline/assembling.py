"""Joining trained members into one model."""

from collections.abc import Sequence

import numpy as np

from netlet.model.drift import DriftMonitor
from netlet.model.model import Model
from netlet.pipeline.background import made_up_rows
from netlet.pipeline.cross_validation import CrossValidator, FoldResult, blend, stacked
from netlet.tasks.base import Task


def assemble(
    validator: CrossValidator, task: Task, drift: DriftMonitor, judged: Sequence[FoldResult], kept: Sequence[FoldResult]
) -> Model:
    """The `kept` members, weighted and calibrated by the held-out rows of the `judged` ones."""
    whole = validator.scaler(slice(None), validator.data.rows.training_weight)
    outputs, target, weight = stacked(judged, kept[-1].places)
    factors, kept = blend(task.loss, outputs, whole.neutral, target, weight), [x.only(kept[-1].places) for x in kept]
    used = np.flatnonzero(factors) if factors.any() else [0]
    # Each fold scaled the target by its own training rows.
    weights = [factors[variant] / len(kept) * each.scaler.unit / whole.unit for variant in used for each in kept]
    shift = np.mean([(each.scaler.origin - whole.origin) / whole.unit for each in kept], axis=0)
    return Model(
        validator.data.features,
        task,
        members=[each.variants[variant].member for variant in used for each in kept],
        weights=np.array(weights, np.float32),
        offset=((1 - factors.sum()) * whole.neutral + shift).astype(np.float32),
        scaler=whole,
        constant=validator.constant(slice(None)),
        drift=drift,
        background=made_up_rows(validator.data),
    )
