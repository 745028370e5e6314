"""Looking for what would make a score mislead: leaks, and rows in time order."""

import re
from dataclasses import replace

import numpy as np

from netlet.encoders.base import NUMBERS
from netlet.encoders.dates import TREND
from netlet.evaluation import checks
from netlet.evaluation.results import Metrics
from netlet.findings import Finding, columns_named
from netlet.learners.registry import choose_learner
from netlet.parallel.workers import Progress
from netlet.pipeline.cross_validation import CrossValidator
from netlet.pipeline.dataset import Dataset
from netlet.pipeline.splitting import Split
from netlet.terms import option
from netlet.wording import metric_value

TIME_NAMES = re.compile(r"(?i)(?<![a-z])(year|yr|month|week|day|date|time|timestamp|period)(?![a-z])|日期|时间")


def predictions_without(
    leaks: list[Finding], validator: CrossValidator, split: Split, progress: Progress
) -> np.ndarray | None:
    """What a fit without the leaking columns predicts on the same folds, or None if no other column is left."""
    columns, settings = columns_named(leaks, "leak"), validator.learner.settings
    if not validator.data.features.used_columns.keys() - columns:
        return None
    data = validator.data.without(columns, settings)
    learner = choose_learner(settings, data.features)
    if learner is not type(validator.learner):  # the user's options, and a search's, were for another network
        settings = replace(settings, options={}, polynomial=1, sinusoids=0)
        validator = replace(validator, candidates=())
    validator = replace(validator, learner=learner(settings, data.task, data.features, data.batch), data=data)
    return validator.predictions(validator.train(split.scored_folds, progress))


def with_remedy(leaks: list[Finding], metric: str, metrics: Metrics, without: Metrics) -> list[Finding]:
    change = f"{metric} goes from {metric_value(metric, metrics[metric])} to {metric_value(metric, without[metric])}"
    remedy = f"With {option('drop', columns_named(leaks, 'leak'))}, {change}."
    return [replace(leak, text=f"{leak.text} {remedy}") for leak in leaks]


def time_order(data: Dataset) -> list[Finding]:
    clocks = {
        feature.column: data.batch[NUMBERS][:, place]
        for place, feature in enumerate(data.features.numbers)
        if feature.part == TREND or (not feature.part and TIME_NAMES.search(feature.column))
    }
    return checks.time_order(clocks, data.task.follows_itself(data.rows.target))
