"""Scoring a model on new rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netlet.data.stored import Table
from netlet.evaluation.checks import blank_targets
from netlet.evaluation.metrics import Scorer
from netlet.evaluation.results import Evaluation
from netlet.findings import as_dicts
from netlet.model.member import RunOptions
from netlet.model.model import Model
from netlet.pipeline.rows import Roles, read_rows


def evaluate(
    model: Model, X: Any, y: Any, roles: Roles, options: RunOptions, types: Mapping[str, str] | None = None
) -> Evaluation:
    """`X` has been matched to the model. `types` may say how the weights are written."""
    task = model.task
    target, filled = task.encode(y, X if isinstance(X, Table) else None)
    rows = read_rows(X, target, roles, types or {})[filled].weighted()
    predicted, findings = model.predict(X, options)
    predicted = predicted[rows.places]
    constant = np.broadcast_to(model.constant, predicted.shape)
    scores = Scorer(task, rows.target, rows.weight, None).scores(predicted, constant, "the given rows")
    metrics, noticed = task.evaluation(rows.target, predicted, rows.weight)
    scores.metrics |= metrics
    noticed += task.reading_findings(y)
    return Evaluation(scores, as_dicts([*findings, *noticed, *blank_targets(int(np.sum(~filled)), task.names)]))
