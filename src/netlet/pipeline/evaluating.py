"""Scoring a model on new rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from netlet.batches import NUMBERS
from netlet.columns.specs import Types, match_column
from netlet.data.stored import Table
from netlet.evaluation.checks import blank_targets
from netlet.evaluation.metrics import Scorer
from netlet.evaluation.results import Evaluation
from netlet.evaluation.splits import stretches
from netlet.findings import as_dicts
from netlet.model.member import RunOptions
from netlet.model.model import Model
from netlet.pipeline.rows import Roles, read_rows


def evaluate(model: Model, X: Any, y: Any, roles: Roles, options: RunOptions, types: Types | None = None) -> Evaluation:
    """`X` has been matched to the model. `types` may say how the weights are written."""
    task, table = model.task, X if isinstance(X, Table) else None
    target, filled = task.encode(y, table)
    if roles.groups is None and table is not None and (groups := model.preprocessor.roles.get("groups")):
        roles = replace(roles, groups=match_column(groups, table.columns))
    rows = read_rows(X, target, roles, types or {})[filled].weighted()
    prediction, findings = model.predict(X, options)
    prediction, clusters, clock = prediction[rows.places], rows.groups, model.preprocessor.clock
    if clusters is None and clock is not None:
        time = np.nan_to_num(prediction.batch[NUMBERS][:, clock])
        clusters = stretches(time, np.arange(len(time))) if np.ptp(time) else None
    constant = np.broadcast_to(model.constant, prediction.values.shape)
    scores = Scorer(task, rows.target, rows.weight, clusters).scores(prediction.values, constant, "the given rows")
    metrics, noticed = task.evaluation(rows.target, prediction, rows.weight)
    scores.metrics |= metrics
    noticed += task.reading_findings(y)
    return Evaluation(scores, as_dicts([*findings, *noticed, *blank_targets(int(np.sum(~filled)), task.names)]))
