"""The steps around a fit, for every command that ends in a saved model."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from netlet.cli import summary
from netlet.cli.console import note, print_json, say, writing
from netlet.cli.options import Files, Problem, pairs
from netlet.cli.sources import DataSource, picture_table, read_source
from netlet.data.destinations import MODEL, REPORT, check_output, companion
from netlet.data.progress_bars import progress_bar
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.evaluation.results import Evaluation
from netlet.findings import as_dicts
from netlet.model.matching import matched
from netlet.model.member import RunOptions
from netlet.pipeline.evaluating import evaluate
from netlet.pipeline.result import FitResult
from netlet.pipeline.rows import Roles
from netlet.settings import Settings, thread_count
from netlet.system import replacing
from netlet.tasks.classification import Classification
from netlet.tasks.labels import typed_labels
from netlet.tasks.registry import TASKS, choose_task


@dataclass
class Training:
    """A command's data and choices, checked before PyTorch is loaded, so that a slip is reported at once."""

    source: DataSource
    problem: Problem
    out: Path
    X: Any
    y: pl.Series | Table
    test: DataSource | None
    drop: list[str]
    types: dict[str, str]
    roles: Roles

    @classmethod
    def prepare(cls, data: Path, problem: Problem, files: Files, out: Path, force: bool) -> "Training":
        if out.suffix.lower() == ".html":
            raise NetletError(f"{out} would be both the model and its report. End the name with .netlet.")
        if problem.target and data.is_dir() and (table := picture_table(data, files)):
            note(f"Note: reading {table}, which lists the pictures.")
            data = table
        source = read_source(data, files, "train")
        tested = read_source(problem.test, files, "evaluate") if problem.test else None
        for path, sort in ((out, MODEL), (report_path(out), REPORT)):
            check_output(path, sort, [*source.files, *(tested.files if tested else [])], force=force)

        types = {source.column(name, "--type"): kind for name, kind in pairs(problem.types, "--type").items()}
        X, y = source.split(problem.target, types)
        targets = y.columns if isinstance(y, Table) else [y.name]

        def feature(name: str, option: str) -> str:
            if (column := source.column(name, option)) in targets:
                raise NetletError(f"{column!r} is the target, so it cannot be given to {option} too.")
            return column

        roles = Roles(
            sample_weight=problem.weight and feature(problem.weight, "--weight"),
            groups=problem.group and feature(problem.group, "--group"),
            time=problem.time and feature(problem.time, "--time"),
        )
        drop = [feature(name, "--drop") for name in source.columns(problem.drop, "--drop")]
        for name in targets:
            if (kind := types.get(name)) and kind != "category" and not kind.startswith("number"):
                raise NetletError(f"The target {name!r} must be a number or a category, not {kind!r}.")
        if tested:
            tested.split(targets, types)  # so that a missing target shows before training
        return cls(source, problem, out, X, y, tested, drop, types, roles)

    def fit(self, parameters: dict[str, Any], search: Any = None) -> FitResult:
        problem = self.problem
        chosen: dict[str, Any] = {"drop": self.drop, "types": self.types, "class_weight": problem.class_weights()}
        settings = Settings(**parameters, **chosen, cost=problem.costs(), random_state=problem.seed)
        if name := problem.task or ("classification" if self.source.labels is not None else None):
            task = TASKS[name]
        else:
            task, reason = choose_task(self.y, self.X, self.types)
            note(f"The task is {task.name}, because {reason}. --task changes it.")
        # A text file has no types, so labels such as 0 and 1 are as much numbers as texts.
        y = typed_labels(self.y) if task is Classification and self.source.is_delimited else self.y
        from netlet.pipeline.fitting import fit

        with progress_bar("Tuning" if search else "Training") as progress:
            return fit(self.X, y, task, settings, self.roles, progress, search)

    def finish(
        self, result: FitResult, arguments: list[str], as_json: bool, facts: dict[str, Any] | None = None
    ) -> None:
        """Save the model and its report, and print the result. `arguments` would repeat the run."""
        with writing(self.out):
            result.save(self.out)
        tested = None
        try:
            if self.test:
                tested = self._evaluate(result, self.test)
        except NetletError as error:
            raise NetletError(f"{self.out} is saved, but --test {self.problem.test} failed: {error}") from error
        finally:
            self._write_report(result, arguments, tested.scores.metrics if tested else None)
        if as_json:
            written = {"model": str(self.out), "report": str(report_path(self.out))}
            print_json(summary.training_result(result, tested) | written | (facts or {}))
        else:
            summary.show_training(result, tested)
            say(f"\nWrote the model {self.out} and its report {report_path(self.out)}.")

    def _evaluate(self, result: FitResult, test: DataSource) -> Evaluation:
        from netlet.pipeline.copies.overlap import find_overlap

        X, y = test.split(result.model.task.names, result.model.preprocessor.columns)
        weight = self.roles.sample_weight
        roles = Roles(weight if weight and weight in X.columns else None)
        options = RunOptions(thread_count(result.settings.n_jobs), result.settings.engine)
        X = matched(X, result.model.preprocessor)
        tested = evaluate(result.model, X, y, roles, options, self.types)
        tested.findings += as_dicts(find_overlap(result.model, (self.X, self.y), (X, y), self.roles))
        return tested

    def _write_report(self, result: FitResult, arguments: list[str], test_metrics: dict[str, float] | None) -> None:
        from netlet.report.document import render

        page = render(result, self.source.path.name, shlex.join(["netlet", *arguments]), test_metrics)
        try:
            with writing(report_path(self.out)), replacing(report_path(self.out)) as scratch:
                scratch.write_text(page, encoding="utf-8", errors="replace")
        except NetletError as error:
            raise NetletError(f"The new model {self.out} is saved, but not its report. {error}") from error


def report_path(model: Path) -> Path:
    return companion(model, ".html")
