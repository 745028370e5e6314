"""Joining trained members into one model."""

from collections.abc import Sequence

import numpy as np

from netlet.model.drift import DriftMonitor
from netlet.model.model import Model
from netlet.pipeline.background import made_up_rows
from netlet.pipeline.cross_validation import CrossValidator, FoldResult, blend
from netlet.tasks.base import Task


def assemble(
    validator: CrossValidator, task: Task, drift: DriftMonitor, judged: Sequence[FoldResult], kept: Sequence[FoldResult]
) -> Model:
    """The `kept` members, weighted and calibrated by the held-out rows of the `judged` ones."""
    whole = validator.scaler(slice(None), validator.data.rows.training_weight)
    factors = blend(
        task.loss,
        np.concatenate([each.outputs(-1) for each in judged], axis=1),
        whole.neutral,
        np.concatenate([each.job.target[each.job.fold.held] for each in judged]),
        np.concatenate([each.job.weights(each.job.fold.held) for each in judged]),
    )
    used = np.flatnonzero(factors) if factors.any() else [0]
    # Each fold scaled the target by its own training rows.
    weights = [factors[variant] / len(kept) * each.scaler.unit / whole.unit for each in kept for variant in used]
    shift = np.mean([(each.scaler.origin - whole.origin) / whole.unit for each in kept], axis=0)
    return Model(
        validator.data.features,
        task,
        members=[each.variants[variant].member for each in kept for variant in used],
        weights=np.array(weights, np.float32),
        offset=((1 - factors.sum()) * whole.neutral + shift).astype(np.float32),
        scaler=whole,
        constant=validator.constant(slice(None)),
        drift=drift,
        background=made_up_rows(validator.data),
    )
