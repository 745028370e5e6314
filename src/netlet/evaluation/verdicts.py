"""The sentences that lead the summary and the report where accuracy would mislead: for a rare class, or with costs."""

from collections.abc import Iterable

from netlet.evaluation.results import Scores
from netlet.findings import counted, quoted
from netlet.tasks.base import Task
from netlet.wording import metric_value, number, shorten

_MOST_METRICS = 6  # so that they fit across a terminal or a page
_MOST_NAMED = 4
_LONGEST_LABEL = 40


def leading_metrics(task: Task, scores: Scores) -> list[str]:
    """The metrics to show first. The very first is the one to compare models by."""
    wanted = ["mean_cost", "average_precision", "recall", "precision"] if task.watched else ["mean_cost"]
    return [key for key in wanted if key in scores.metrics] or [task.main_metric]


def shown_metrics(task: Task, scores: Scores, usual: Iterable[str]) -> list[str]:
    """The leading metrics, and then the `usual` ones. Two classes on a par need none that singles one out."""
    on_a_par = "recall" in scores.metrics and not task.watched
    others = (key for key in usual if key in scores.metrics and not (on_a_par and key == "average_precision"))
    return list(dict.fromkeys([*leading_metrics(task, scores), *others]))[:_MOST_METRICS]


def watched_names(task: Task) -> str:
    return quoted([shorten(task.labels[place], _LONGEST_LABEL) for place in task.watched], _MOST_NAMED)


def catches(task: Task, scores: Scores) -> str:
    """What the model does for the watched classes, in words that follow "The model". Without any, nothing."""
    if not task.watched or "recall" not in scores.metrics:
        return ""
    recall, wrong, counts = scores.metrics["recall"], 1 - scores.metrics["precision"], scores.counts
    found, false = metric_value("recall", recall), metric_value("precision", wrong)
    if not counts:  # the rows have weights
        caught = f"catches {found} of the cases of {watched_names(task)}, by weight"
        return f"{caught}, and {false} of its alarms are false" if recall else caught
    caught = f"catches {counts['caught']:,} of {counted(counts['cases'], 'case')} of {watched_names(task)} ({found})"
    if not counts["alarms"]:
        return f"{caught}, and raises no alarm"
    verb = "is" if counts["false_alarms"] == 1 else "are"
    return (
        f"{caught}, and {counts['false_alarms']:,} of its {counted(counts['alarms'], 'alarm')} {verb} false ({false})"
    )


def cost_rule(task: Task) -> str:
    """How the costs decide, in a sentence or two. Without costs, nothing."""
    if task.costs is None:
        return ""
    names = [repr(shorten(label, _LONGEST_LABEL)) for label in task.labels]
    if task.outputs == 2:
        own = task.watched[0] if task.watched else 1
        miss, alarm = task.costs[own], task.costs[1 - own]
        return (
            f"Missing {names[own]} costs {number(miss)} and a false alarm costs {number(alarm)}, so the model says "
            f"{names[own]} when its probability is above {100 * alarm / (miss + alarm):.4g}%."
        )
    stated = [f"{name} costs {number(cost)}" for name, cost in zip(names, task.costs, strict=True) if cost != 1]
    others = ", and any other class 1" if len(stated) < task.outputs else ""
    listed = ", ".join(stated[:_MOST_NAMED]) + (" and so on" if len(stated) > _MOST_NAMED else others)
    return f"Missing {listed}. The model gives the class with the least expected cost." if stated else ""
