"""Scoring a fit again as it would be with a remedy: without its leaks, or with a column as the groups."""

from dataclasses import replace

from netlet.evaluation.results import Metrics, Scores
from netlet.evaluation.verdicts import leading_metrics
from netlet.findings import Finding, columns_named
from netlet.learners.registry import choose_learner
from netlet.parallel.workers import Progress
from netlet.pipeline.assessing import Assessment
from netlet.pipeline.copies import find_copies
from netlet.pipeline.racing import cross_validate
from netlet.pipeline.rows import group_numbers
from netlet.pipeline.splitting import split_rows
from netlet.terms import option
from netlet.wording import metric_value


def without_leaks(
    leaks: list[Finding], usual: Assessment, scores: Scores, progress: Progress
) -> tuple[Metrics, list[Finding]]:
    dropped = columns_named(leaks, "leak")
    metrics, outcome = _rescored(usual, scores, dropped, None, progress)
    return metrics, [replace(each, text=f"{each.text} With {option('drop', dropped)}, {outcome}.") for each in leaks]


def on_new_groups(
    column: str, leaks: list[Finding], usual: Assessment, scores: Scores, progress: Progress
) -> tuple[Metrics, list[Finding]]:
    dropped = [name for name in columns_named(leaks, "leak") if name != column]
    metrics, outcome = _rescored(usual, scores, dropped, column, progress)
    remedy = option("groups", column) + (f" and {option('drop', dropped)}" if dropped else "")
    text = (
        f"Rows that share a value of {column!r} seem to be of one person or thing, so the score is for those that "
        f"training has seen. To predict for new ones, give {remedy}: {outcome}."
    )
    return metrics, [Finding("group", [column], text)]


def _rescored(
    usual: Assessment, scores: Scores, dropped: list[str], groups: str | None, progress: Progress
) -> tuple[Metrics, str]:
    """The metrics that the same seed gives with the remedy, and the change in words."""
    validator, key = usual.validator, leading_metrics(usual.validator.data.task, scores)[0]
    data, settings, unused = validator.data, validator.learner.settings, [*dropped, *filter(None, [groups])]
    change = f"{key} goes from {metric_value(key, scores.metrics[key])} to"
    if not data.features.used_columns.keys() - unused:
        constant = scores.baselines["constant"]
        return constant, f"no column is left, and {change} the baseline's {metric_value(key, constant[key])}"
    data = data.without(unused, settings)
    if groups:
        data = replace(data, rows=replace(data.rows, groups=group_numbers(data.X[groups])))
    kind = choose_learner(settings, data.task, data.features)
    if kind is not type(validator.learner):  # the user's options, and a search's, were for another network
        settings = replace(settings, options={}, polynomial=1, sinusoids=0)
        validator = replace(validator, candidates=())
    learner = kind(settings, data.task, data.features, data.batch)
    copies = find_copies(data.plain())
    validator = replace(validator, learner=learner, data=data, originals=copies.originals)
    plan = usual.split.plan if usual.split.searched else learner.plan
    split = replace(split_rows(data, copies, plan, validator.seed), searched=usual.split.searched)
    again = Assessment(validator, split, cross_validate(validator, split.scored_folds, progress))
    metrics, ends = again.scorer.metrics(again.predicted), again.scorer.intervals(again.predicted).get(key, [])
    if key not in metrics:  # no row of a rare class is held out this time
        return metrics, "the score cannot be compared"
    interval = f" (95% interval {' to '.join(metric_value(key, end) for end in ends)})" if ends else ""
    return metrics, f"{change} {metric_value(key, metrics[key])}{interval}"
