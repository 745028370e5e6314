"""A model's scores and findings, as a few lines for a person or as plain data for --json."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from netlet.cli.console import say
from netlet.evaluation.results import Evaluation, Metrics, Scores
from netlet.evaluation.verdicts import catches, cost_rule, leading_metrics, shown_metrics
from netlet.findings import Finding, as_dicts, columns_named, quoted
from netlet.model.coefficients import coefficients
from netlet.pipeline.result import FitResult
from netlet.tasks.base import Task
from netlet.terms import option
from netlet.wording import metric_name, metric_value, number, shorten, span

_SHOWN_METRICS = (
    *("micro_f1", "macro_f1", "average_precision", "subset_accuracy"),
    *("accuracy", "balanced_accuracy", "log_loss", "auc", "rmse", "mae", "r2", "coverage"),
)
_MOST_FINDINGS = 12
_MOST_TERMS, _MOST_LISTED_TERMS = 12, 30  # in an equation, and in a table


def scores_result(scores: Scores, task: Task, findings: list[dict[str, Any]]) -> dict[str, Any]:
    labels = list(map(str, task.labels))
    return asdict(scores) | {
        "scored_rows": scores.rows,
        "findings": findings,
        "task": task.name,
        "watched": [labels[place] for place in task.watched],
        "costs": None if task.costs is None else dict(zip(labels, task.costs.tolist(), strict=True)),
    }


def training_result(fit: FitResult, tested: Evaluation | None) -> dict[str, Any]:
    result = scores_result(fit.scores, fit.model.task, as_dicts(fit.findings)) | {
        "target": fit.model.task.names,
        "rows": fit.rows,
        "columns": fit.model.preprocessor.columns,
        "engine": fit.engine,
        "engine_reason": fit.engine_reason,
        "encoder": fit.model.preprocessor.pretrained,
        "encoder_reason": fit.encoder_reason,
        "seconds": fit.seconds,
        "importances": fit.importances,
    }
    if stated := coefficients(fit.model):
        result |= {"coefficients": stated, "coefficient_intervals": fit.coefficient_intervals}
    if tested:
        result |= {"test_metrics": tested.scores.metrics, "test_findings": tested.findings}
    return result


def show_training(fit: FitResult, tested: Evaluation | None) -> None:
    kinds = ", ".join(
        f"{count:,} {kind}" for kind, count in Counter(fit.model.preprocessor.columns.values()).most_common()
    )
    paragraph(
        f"Learned {', '.join(map(repr, fit.model.task.names))} from {fit.rows:,} rows"
        f"{f' (columns: {kinds})' if kinds else ''} in {fit.seconds:.1f} s, on the {fit.engine} engine."
    )
    if fit.engine_reason:
        paragraph(f"It did not run natively: {fit.engine_reason}")
    for sentence in filter(None, [fit.about_blend, fit.about_encoder]):
        paragraph(sentence)
    say()
    show_scores(fit.scores, fit.model.task, fit.findings, tested.scores.metrics if tested else None)
    paragraph(f"Scored on {fit.scores.rows:,} rows that the model had not seen: {fit.scores.method}.")
    _show_drivers(fit)
    test_findings = [f"In the test data: {each['message']}" for each in tested.findings] if tested else []
    show_findings([*(finding.message for finding in fit.findings), *test_findings])


def show_scores(scores: Scores, task: Task, findings: Sequence[Finding] = (), test: Metrics | None = None) -> None:
    key, leaks, groups = (
        leading_metrics(task, scores)[0],
        columns_named(findings, "leak"),
        columns_named(findings, "group"),
    )
    _show_lead(scores, task)
    rows = {"this model": scores.metrics}
    if scores.without_leaks and key in scores.without_leaks:
        rows["without the leak"], score = scores.without_leaks, metric_value(key, scores.without_leaks[key])
        say(f"{metric_name(key)} {score} without {quoted(leaks)}, which may give the answer away.", bold=True)
        say(f"To train without, add: {option('drop', leaks)}")
    if scores.on_new_groups and key in scores.on_new_groups:
        rows["on new groups"], score = scores.on_new_groups, metric_value(key, scores.on_new_groups[key])
        say(f"{metric_name(key)} {score} for values of {quoted(groups)} that training has not seen.", bold=True)
        say(f"To train for those, add: {option('groups', groups[0])}")
    rows |= {f"{name} baseline": metrics for name, metrics in scores.baselines.items()}
    say()
    show_table(rows | ({"on the test data": test} if test else {}), shown_metrics(task, scores, _SHOWN_METRICS))
    say()


def show_findings(messages: list[str]) -> None:
    if messages:
        say("\nFindings", bold=True)
    for message in messages[:_MOST_FINDINGS]:
        paragraph(message, "- ")
    if len(messages) > _MOST_FINDINGS:
        say(f"- and {len(messages) - _MOST_FINDINGS:,} more, which --json lists")


def _show_lead(scores: Scores, task: Task) -> None:
    if caught := catches(task, scores):
        paragraph(f"The model {caught}.", bold=True)
    for key in (each for each in leading_metrics(task, scores) if each not in ("recall", "precision")):
        bounds = " to ".join(metric_value(key, bound) for bound in scores.intervals.get(key, []))
        interval = f" (95% interval {bounds})" if bounds else ""
        say(f"{metric_name(key)} {metric_value(key, scores.metrics[key])}{interval}", bold=True)
    if rule := cost_rule(task):
        paragraph(rule)
    elif caught and scores.metrics["recall"] < 1:
        example = option("cost", {task.labels[task.watched[0]]: 10})
        paragraph(f"To catch more, say how many false alarms a miss is worth, such as: {example}")


def show_table(rows: dict[str, Metrics], keys: list[str]) -> None:
    lines = [["", *map(metric_name, keys)]]
    lines += [
        [name, *(metric_value(key, row[key]) if key in row else "" for key in keys)] for name, row in rows.items()
    ]
    _show_lines(lines)


def _show_lines(lines: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        say("  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())


def _show_drivers(fit: FitResult) -> None:
    if len(stated := coefficients(fit.model) or {}) == 1:
        ((output, terms),) = stated.items()
        if len(terms) <= _MOST_TERMS:
            paragraph(f"{fit.model.task.quantity(output)} = {_equation(terms.items())}")
        if len(terms) <= _MOST_LISTED_TERMS and (intervals := fit.coefficient_intervals):
            lines = [[shorten(term, 50), number(terms[term]), span(*ends)] for term, ends in intervals[output].items()]
            say()
            _show_lines([["Term", shorten(fit.model.task.quantity(output), 40), "95% interval"], *lines])
            say()
    largest = [(name, share) for name, share in Counter(fit.importances).most_common(5) if share >= 0.01]
    if len(fit.importances) > 1 and largest:
        paragraph(f"It relies most on {', '.join(f'{name} ({share:.0%})' for name, share in largest)}.")


def _equation(terms: Iterable[tuple[str, float]]) -> str:
    written = [number(value) + ("" if term == "intercept" else f" * {term}") for term, value in terms]
    return "".join(f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in written).removeprefix(" + ").strip()


def paragraph(text: str, bullet: str = "", *, bold: bool = False) -> None:
    width = min(shutil.get_terminal_size((110, 24)).columns, 110)
    indent = " " * len(bullet)
    say(textwrap.fill(text, width, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False), bold=bold)
