"""A model's scores and findings, as a few lines for a person or as plain data for --json."""

import shlex
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from netlet.cli.console import say
from netlet.evaluation.results import Evaluation, Finding, Metrics, Scores, leaking_columns, main_metric
from netlet.report.wording import metric_name, metric_value, number

_SHOWN_METRICS = ("accuracy", "balanced_accuracy", "log_loss", "auc", "rmse", "mae", "r2", "coverage")
_MOST_FINDINGS = 12
_MOST_TERMS = 12


def scores_result(scores: Scores, findings: list[Finding]) -> dict[str, Any]:
    result = asdict(scores)
    return result | {"scored_rows": result["rows"], "findings": findings}


def training_result(model: Any, tested: Evaluation | None) -> dict[str, Any]:
    result = scores_result(model.scores_, model.findings_) | {
        "task": model.task_,
        "target": model.target_names_,
        "rows": model.n_rows_,
        "columns": model.columns_,
        "engine": model.engine_,
        "engine_reason": model.engine_reason_,
        "seconds": model.seconds_,
        "importances": model.importances_,
    }
    if model.coefficients_:
        result["coefficients"] = model.coefficients_
    if tested:
        result |= {"test_metrics": tested.scores.metrics, "test_findings": tested.findings}
    return result


def show_training(model: Any, tested: Evaluation | None) -> None:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(model.columns_.values()).most_common())
    _paragraph(
        f"Learned {', '.join(map(repr, model.target_names_))} from {model.n_rows_:,} rows"
        f"{f' (columns: {kinds})' if kinds else ''} in {model.seconds_:.1f} s, on the {model.engine_} engine."
    )
    if model.engine_reason_:
        _paragraph(f"It did not run natively: {model.engine_reason_}")
    say()
    show_scores(model.scores_, leaking_columns(model.findings_), tested.scores.metrics if tested else None)
    _paragraph(f"Scored on {model.scores_.rows:,} rows that the model had not seen: {model.scores_.method}.")
    _show_drivers(model)
    test_findings = [f"In the test data: {each['message']}" for each in tested.findings] if tested else []
    show_findings([*(finding["message"] for finding in model.findings_), *test_findings])


def show_scores(scores: Scores, leaks: list[str], test: Metrics | None = None) -> None:
    key = main_metric(scores.metrics)
    bounds = " to ".join(metric_value(key, bound) for bound in scores.intervals.get(key, []))
    interval = f" (95% interval {bounds})" if bounds else ""
    say(f"{metric_name(key)} {metric_value(key, scores.metrics[key])}{interval}", bold=True)
    rows = {"this model": scores.metrics}
    if leaks and scores.without_leaks:
        rows["without the leak"] = scores.without_leaks
        score = metric_value(key, scores.without_leaks[key])
        say(
            f"{metric_name(key)} {score} without {', '.join(map(repr, leaks))}, which may give the answer away.",
            bold=True,
        )
    if leaks:
        say(f"To train without, add: {' '.join(f'--drop {shlex.quote(name)}' for name in leaks)}")
    rows |= {f"{name} baseline": metrics for name, metrics in scores.baselines.items()}
    say()
    _show_table(rows | ({"on the test data": test} if test else {}))
    say()


def show_findings(messages: list[str]) -> None:
    if messages:
        say("\nFindings", bold=True)
    for message in messages[:_MOST_FINDINGS]:
        _paragraph(message, "- ")
    if len(messages) > _MOST_FINDINGS:
        say(f"- and {len(messages) - _MOST_FINDINGS:,} more, which --json lists")


def _show_table(rows: dict[str, Metrics]) -> None:
    keys = [key for key in _SHOWN_METRICS if key in rows["this model"]]
    lines = [["", *map(metric_name, keys)]]
    lines += [
        [name, *(metric_value(key, row[key]) if key in row else "" for key in keys)] for name, row in rows.items()
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        say("  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())


def _show_drivers(model: Any) -> None:
    if model.coefficients_ and len(model.coefficients_) == 1:
        ((output, terms),) = model.coefficients_.items()
        if len(terms) <= _MOST_TERMS:
            name = f"log odds of {output}" if model.task_ == "classification" else output
            _paragraph(f"{name} = {_equation(terms.items())}")
    largest = [(name, share) for name, share in Counter(model.importances_).most_common(5) if share >= 0.01]
    if len(model.importances_) > 1 and largest:
        _paragraph(f"It relies most on {', '.join(f'{name} ({share:.0%})' for name, share in largest)}.")


def _equation(terms: Iterable[tuple[str, float]]) -> str:
    written = [number(value) + ("" if term == "intercept" else f" * {term}") for term, value in terms]
    return "".join(f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in written).removeprefix(" + ").strip()


def _paragraph(text: str, bullet: str = "") -> None:
    width = min(shutil.get_terminal_size((110, 24)).columns, 110)
    indent = " " * len(bullet)
    say(textwrap.fill(text, width, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False))
