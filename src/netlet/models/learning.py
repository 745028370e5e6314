"""One fit from start to end: split, train, score, look for trouble, and assemble the model."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from netlet.evaluation import checks, splits
from netlet.evaluation.calibration import Spread
from netlet.evaluation.importance import importances
from netlet.evaluation.metrics import Scorer, losses
from netlet.evaluation.results import HeldOut, Metrics, Scores, leaking_columns
from netlet.models.fitted import Fitted
from netlet.models.inputs import choose_recipe
from netlet.models.members import Level, Trained, Workshop
from netlet.models.rows import Rows
from netlet.models.search import Search
from netlet.models.settings import Settings
from netlet.models.splitting import Split, split_rows
from netlet.models.targets import Target
from netlet.training.folds import Fold, Progress

SAMPLE_ROWS, WORST_ROWS = 2_000, 50


def learn(
    X: Any,
    target: Target,
    rows: Rows,
    settings: Settings,
    seed: int,
    threads: int,
    progress: Progress | None,
    search: Search | None,
) -> tuple[Fitted, HeldOut]:
    recipe = choose_recipe(X, settings)
    examples = recipe.prepare(X)
    workshop = Workshop(recipe, examples, rows, target.outputs, seed, threads)
    plan = recipe.plan(examples, target.outputs, rows.classifies)
    split = split_rows(X, workshop, search.plan(recipe, plan) if search else plan)
    leaks = recipe.inspect(examples, rows.target, split.distinct)
    # Folds that look forward never learn the latest rows, which matter most.
    refits = plan.refits or (min(plan.folds, splits.TIME_FOLDS) if rows.time is not None else 0)
    folds = split.folds
    if search:  # it sees all rows but those that the last fold holds out, so only they are scored
        split = replace(
            split,
            folds=folds[-1:],
            method=split.method.replace(f"{len(folds)} held-out folds", "one held-out split")
            + ", unseen by the search",
        )
    work = [len(folds), refits, len(split.folds) * bool(leaks)]
    stages = _stages(search.clock(progress) if search else progress, work)
    if search:
        chosen = search.run(workshop, folds, sum(work), search.clock(progress))
        workshop = replace(workshop, candidates=chosen)

    trained = workshop.train(folds, [1.0] * (len(workshop.candidates) or plan.variants), next(stages))
    stops = np.mean([[member.stop for member in each.members] for each in trained], axis=0).tolist()
    refitting = next(stages)
    kept = workshop.train([Fold.whole(len(rows))] * refits, stops, refitting, first_seed=1) if refits else trained
    ensemble, members = workshop.ensemble(trained, kept)
    trained = trained[-len(split.folds) :]

    scored = rows[split.scored]
    scorer = Scorer(scored.target, scored.weight, split.clusters[split.scored], target.names)
    predicted, baselines = _predictions(trained), workshop.baselines(trained)
    scores = Scores(scorer.metrics(predicted), scorer.intervals(predicted), len(scored), split.method)
    scores.baselines = {name: scorer.metrics(guesses) for name, guesses in baselines.items()}
    if "auc" in scores.metrics:  # each fold's constant differs a little, which is no ranking
        scores.baselines["constant"]["auc"] = 0.5
    if leaks:
        suspects = leaking_columns(leaks)
        honest = _predictions_without(suspects, X, workshop, split, next(stages))
        scores.without_leaks = scorer.metrics(baselines["constant"] if honest is None else honest)
        for leak in leaks:
            leak["message"] += _without(scores.metrics, scores.without_leaks, suspects)

    rivals = {"constant": baselines["constant"]} if settings.model == "linear" else baselines
    findings = [*leaks, *checks.against_baselines(scorer, predicted, rivals)]
    if rows.time is None:
        findings += checks.time_order(recipe.clocks(examples), rows.target)
    if target.classes is not None:
        findings += checks.rare_classes(rows.target, split.scored, target.classes, target.names)
        findings += checks.similar_classes(target.classes, target.names)
    else:
        findings += checks.extreme_targets(rows.target, rows.places, target.names)
    networks = [(each.job, partial(recipe.outputs, each.members[0].network, threads=threads)) for each in trained]
    fitted = Fitted(
        recipe=recipe,
        target=target,
        ensemble=ensemble,
        blueprints=[member.blueprint for member in members],
        spread=None if rows.classifies else Spread.measure(scored.target, predicted),
        constant=Level.of(rows.target, rows.weight, target.outputs).origin,
        scores=scores,
        findings=[*findings, *split.findings, *examples.findings],
        importances=importances(recipe.places(), networks),
        engine=members[0].engine,
        engine_reason=members[0].reason,
        rows=len(rows),
    )
    if progress:
        progress(1.0)
    return fitted, _held_out(X, fitted, rows, split.scored, predicted, trained)


def _predictions(trained: Sequence[Trained]) -> np.ndarray:
    return np.concatenate([each.honest_predictions() for each in trained])


def _predictions_without(
    columns: list[str], X: Any, workshop: Workshop, split: Split, progress: Progress | None
) -> np.ndarray | None:
    """What the same model predicts on the same folds without these columns, or None if no others are left."""
    if not (kept := workshop.recipe.used_columns.keys() - columns):
        return None
    unused = [name for name in workshop.recipe.columns if name not in kept]
    recipe = choose_recipe(X, replace(workshop.recipe.settings, drop=unused))
    workshop = replace(workshop, recipe=recipe, examples=recipe.prepare(X))
    plan = recipe.plan(workshop.examples, workshop.outputs, workshop.rows.classifies)
    return _predictions(workshop.train(split.folds, [1.0] * (len(workshop.candidates) or plan.variants), progress))


def _without(metrics: Metrics, without: Metrics, columns: list[str]) -> str:
    name, style = ("accuracy", ".1%") if "accuracy" in metrics else ("rmse", ",.5g")
    options = " ".join(f"--drop {shlex.quote(column)}" for column in columns)
    return f" With {options}, {name} goes from {metrics[name]:{style}} to {without[name]:{style}}."


def _stages(progress: Progress | None, sizes: list[int]) -> Iterator[Progress | None]:
    """A progress callback for each stage in turn."""

    def advance(start: int, size: int, share: float) -> None:
        if progress:
            progress(0.98 * (start + size * share) / sum(sizes))

    return (partial(advance, sum(sizes[:at]), size) for at, size in enumerate(sizes))


def _held_out(
    X: Any, fitted: Fitted, rows: Rows, scored: np.ndarray, predicted: np.ndarray, trained: Sequence[Trained]
) -> HeldOut:
    order = np.argsort(scored)
    scored, predicted = scored[order], predicted[order]
    held = rows[scored]
    row_losses = losses(held.target, predicted)
    lower, upper = fitted.spread.interval(predicted) if fitted.spread else (None, None)
    # Pictures are far larger than a table's rows.
    most = SAMPLE_ROWS if fitted.recipe.columns else SAMPLE_ROWS // 10
    random = np.random.default_rng(0).permutation(len(scored))[:most]
    worst = np.argsort(-row_losses)[:WORST_ROWS]
    sampled = np.concatenate([random, worst[~np.isin(worst, random)]])
    curves = [member.curve for each in trained for member in each.members if member.curve.epochs]
    return HeldOut(
        rows=held.places,
        truth=held.target,
        predicted=predicted,
        losses=row_losses,
        weight=held.weight,
        lower=lower,
        upper=upper,
        time=held.time,
        curves=curves,
        sampled=sampled,
        random=len(random),
        sample=X[scored[sampled]],
    )
