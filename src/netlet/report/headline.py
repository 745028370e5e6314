"""The report's first screen: how good the model is beside the baselines, and what is wrong with the data."""

from typing import TYPE_CHECKING

from netlet.evaluation.results import Metrics, Scores, leaking_columns, main_metric
from netlet.report.page import Block, Figures, Notices, Ranking
from netlet.report.wording import metric_name, metric_value, shorten

if TYPE_CHECKING:
    from netlet.models.estimators import Estimator

_MEANINGS = {
    "accuracy": "The share of right answers",
    "balanced_accuracy": "As if the classes were equally common",
    "auc": "1 ranks perfectly, 0.5 is a coin toss",
    "log_loss": "Judges the probabilities; lower is better",
    "rmse": "The typical error; large ones count more",
    "mae": "The average size of an error",
    "r2": "1 is perfect, 0 is guessing the average",
}
_GRAVE = {
    "leak": "Suspected leak",
    "baseline": "Weak result",
    "time_order": "Rows in time order",
    "extreme_target": "Extreme targets",
}
_MOST_FINDINGS = 30


def title(model: "Estimator") -> str:
    if model.kind_ == "pictures" and model.task_ == "classification":
        return f"Sorting pictures into {len(model.classes_):,} classes"
    return f"Predicting {shorten(', '.join(model.target_names_), 80)}"


def verdict(model: "Estimator") -> str:
    """The result in a sentence or two, for someone who knows no metric."""
    scores = model.scores_
    key = main_metric(scores.metrics)
    value = metric_value(key, scores.metrics[key])
    result = f"is right {value} of the time" if key == "accuracy" else f"is typically off by {value}"
    things = "pictures" if model.kind_ == "pictures" else "rows"
    text = f"Tested on {scores.rows:,} {things} held out from training, the model {result}."
    text += f" {_guess(key)} gives {metric_value(key, scores.baselines['constant'][key])}."
    if scores.without_leaks:
        honest = metric_value(key, scores.without_leaks[key])
        text += f" But the answer seems to leak in through {_leaks(model)}, without which the model gives {honest}."
    return text


def blocks(model: "Estimator", test_metrics: Metrics | None) -> list[Block]:
    findings = sorted(model.findings_, key=lambda finding: (finding["kind"] != "leak", finding["kind"] not in _GRAVE))
    notices = [
        (f"{_GRAVE.get(kind := finding['kind'], metric_name(kind))}.", shorten(finding["message"], 600), kind in _GRAVE)
        for finding in findings[:_MOST_FINDINGS]
    ]
    if len(findings) > _MOST_FINDINGS:
        notices.append(("", f"And {len(findings) - _MOST_FINDINGS:,} more.", False))
    about = Notices("What to know about the data", notices or [("", "The checks found nothing wrong.", False)])
    return [_figures(model.scores_, test_metrics or {}), _ranking(model, model.scores_), about]


def _figures(scores: Scores, test_metrics: Metrics) -> Figures:
    figures = []
    for key, meaning in _MEANINGS.items():
        if key in scores.metrics:
            remarks = [meaning]
            if key in scores.intervals:
                remarks.append("95% interval: " + " to ".join(metric_value(key, end) for end in scores.intervals[key]))
            if key in test_metrics:
                remarks.append(f"On the test file: {metric_value(key, test_metrics[key])}")
            figures.append((metric_name(key), metric_value(key, scores.metrics[key]), "\n".join(remarks)))
    return Figures("", figures, wide=True)


def _ranking(model: "Estimator", scores: Scores) -> Ranking:
    key = main_metric(scores.metrics)
    rivals = {
        "This model": scores.metrics,
        f"Without {_leaks(model)}": scores.without_leaks,
        "A linear model": scores.baselines.get("linear"),
        _guess(key): scores.baselines.get("constant"),
    }
    values = {name: metrics[key] for name, metrics in rivals.items() if metrics}
    longest = 1 if key == "accuracy" else max(values.values()) or 1
    entries = [
        (name, value / longest, metric_value(key, value), name == "This model") for name, value in values.items()
    ]
    caption = f"{metric_name(key)} on the same rows. {'Longer' if key == 'accuracy' else 'Shorter'} is better."
    return Ranking("Against the baselines", entries, caption=caption)


def _guess(key: str) -> str:
    return "Always guessing the " + ("commonest class" if key == "accuracy" else "average")


def _leaks(model: "Estimator") -> str:
    return shorten(", ".join(f"“{name}”" for name in leaking_columns(model.findings_)), 100)
