"""The report's first screen: how good the model is beside the baselines, and what is wrong with the data."""

from netlet.evaluation.results import Metrics, Scores
from netlet.evaluation.verdicts import catches, cost_rule, leading_metrics, shown_metrics, watched_names
from netlet.findings import columns_named
from netlet.report.page import Block, Figures, Notices, Ranking
from netlet.report.view import View
from netlet.wording import metric_name, metric_value, shorten

_MEANINGS = {
    "micro_f1": "Falls with each missed or wrong tag; 1 is perfect",
    "macro_f1": "As if the tags were equally common",
    "average_precision": "How well it ranks rows for a label; 1 is perfect",
    "subset_accuracy": "The share of rows with exactly the right tags",
    "accuracy": "The share of right answers",
    "balanced_accuracy": "As if the classes were equally common",
    "auc": "1 ranks perfectly, 0.5 is a coin toss",
    "log_loss": "Judges the probabilities; lower is better",
    "rmse": "The typical error; large ones count more",
    "mae": "The average size of an error",
    "r2": "1 is perfect, 0 is guessing the average",
}
# Shown only where they lead.
_STAKES = {
    "mean_cost": "What its mistakes cost a row; lower is better",
    "recall": "The share of {} that it catches",
    "precision": "The share of its alarms that are right",
}
_GRAVE = {
    "leak": "Suspected leak",
    "group": "Repeated people or things",
    "baseline": "Weak result",
    "time_order": "Rows in time order",
    "extreme_target": "Extreme targets",
    "extreme_time": "Extreme times",
}
_MOST_FINDINGS = 30


def title(view: View) -> str:
    own = view.picture_title() if view.features.kind == "pictures" else None
    return own or f"Predicting {shorten(', '.join(view.task.names), 80)}"


def verdict(view: View) -> str:
    """The result in a sentence or two, for someone who knows no metric."""
    scores = view.result.scores
    key = leading_metrics(view.task, scores)[0]
    score, guessed = (metric_value(key, each[key]) for each in (scores.metrics, scores.baselines["constant"]))
    usual = view.verdict.format(metric_value(view.task.main_metric, scores.metrics[view.task.main_metric]))
    things = "pictures" if view.features.kind == "pictures" else "rows"
    text = (
        f"Tested on {scores.rows:,} {things} held out from training, the model {catches(view.task, scores) or usual}."
    )
    if key == view.task.main_metric:
        text += f" {view.guess} gives {guessed}."
    else:
        text += f" Its {metric_name(key).lower()} is {score}, and {_guess(view, key).lower()} gives {guessed}."
    if scores.without_leaks and key in scores.without_leaks:
        honest = metric_value(key, scores.without_leaks[key])
        text += (
            f" But the answer seems to leak in through {_named(view, 'leak')}, without which the model gives {honest}."
        )
    if scores.on_new_groups and key in scores.on_new_groups:
        honest = metric_value(key, scores.on_new_groups[key])
        text += f" For values of {_named(view, 'group')} that it has not seen, it gives {honest}."
    return f"{text} {cost_rule(view.task)}".rstrip()


def blocks(view: View, test_metrics: Metrics | None) -> list[Block]:
    findings = sorted(view.result.findings, key=lambda finding: (finding.kind != "leak", finding.kind not in _GRAVE))
    notices = [
        (f"{_GRAVE.get(kind := finding.kind, metric_name(kind))}.", shorten(finding.message, 600), kind in _GRAVE)
        for finding in findings[:_MOST_FINDINGS]
    ]
    if len(findings) > _MOST_FINDINGS:
        notices.append(("", f"And {len(findings) - _MOST_FINDINGS:,} more.", False))
    about = Notices("What to know about the data", notices or [("", "The checks found nothing wrong.", False)])
    return [_figures(view, view.result.scores, test_metrics or {}), _ranking(view, view.result.scores), about]


def _figures(view: View, scores: Scores, test_metrics: Metrics) -> Figures:
    figures = []
    for key in shown_metrics(view.task, scores, _MEANINGS):
        remarks = [(_MEANINGS | _STAKES)[key].format(watched_names(view.task))]
        if key in scores.intervals:
            remarks.append("95% interval: " + " to ".join(metric_value(key, end) for end in scores.intervals[key]))
        if key in test_metrics:
            remarks.append(f"On the test file: {metric_value(key, test_metrics[key])}")
        figures.append((metric_name(key), metric_value(key, scores.metrics[key]), "\n".join(remarks)))
    return Figures("", figures, wide=True)


def _ranking(view: View, scores: Scores) -> Ranking:
    key = leading_metrics(view.task, scores)[0]
    best = None if key == "mean_cost" else view.best_score
    rivals = {
        "This model": scores.metrics,
        f"Without {_named(view, 'leak')}": scores.without_leaks,
        f"On a new {_named(view, 'group')}": scores.on_new_groups,
        "A linear model": scores.baselines.get("linear"),
        _guess(view, key): scores.baselines.get("constant"),
    }
    values = {name: metrics[key] for name, metrics in rivals.items() if metrics and key in metrics}
    longest = best or max(values.values()) or 1
    entries = [
        (name, value / longest, metric_value(key, value), name == "This model") for name, value in values.items()
    ]
    caption = f"{metric_name(key)} on the same rows. {'Longer' if best else 'Shorter'} is better."
    return Ranking("Against the baselines", entries, caption=caption)


def _guess(view: View, key: str) -> str:
    """What the constant baseline does, as this metric sees it."""
    return {"mean_cost": "The cheapest fixed answer", "average_precision": "Ranking by chance"}.get(key, view.guess)


def _named(view: View, kind: str) -> str:
    return shorten(", ".join(f"“{name}”" for name in columns_named(view.result.findings, kind)), 100)
