"""One fit from start to end. Each step has a file of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
import torch

from netlet.evaluation import checks, splits
from netlet.evaluation.results import HeldOut
from netlet.findings import Finding
from netlet.learners.registry import choose_learner
from netlet.model.drift import DriftMonitor
from netlet.model.member import RunOptions
from netlet.parallel.workers import Progress, limited_threads, unwatched
from netlet.pipeline import remedies, suspects
from netlet.pipeline.assembling import assemble
from netlet.pipeline.assessing import Assessment
from netlet.pipeline.coefficient_intervals import coefficient_bounds
from netlet.pipeline.copies import find_copies
from netlet.pipeline.cross_validation import CrossValidator
from netlet.pipeline.dataset import Dataset
from netlet.pipeline.importance import importances
from netlet.pipeline.pretrained import learn_with_encoders
from netlet.pipeline.racing import cross_validate
from netlet.pipeline.result import FitResult
from netlet.pipeline.rows import Roles, group_numbers
from netlet.pipeline.search import Search
from netlet.pipeline.splitting import split_rows
from netlet.settings import Settings, thread_count
from netlet.tasks.base import Task
from netlet.training.devices import named_device

SAMPLE_ROWS, WORST_ROWS = 2_000, 50


def fit(
    X: Any,
    y: Any,
    task_type: type[Task],
    settings: Settings,
    roles: Roles,
    progress: Progress | None = None,
    search: Search | None = None,
) -> FitResult:
    started, threads, progress = perf_counter(), thread_count(settings.n_jobs), progress or unwatched
    named_device(settings.device or "cpu")
    # A search with no fixed seed could not be resumed.
    seed = 0 if search and settings.random_state is None else settings.seed()

    def learn(data: Dataset, settings: Settings, progress: Progress) -> FitResult:
        learner = choose_learner(settings, data.task, data.features)(settings, data.task, data.features, data.batch)
        result = _learn(CrossValidator(learner, data, seed, threads), progress, search)
        result.model.compile(data.batch, RunOptions(threads, settings.engine))
        return result

    with limited_threads(threads), usual_torch():
        data = Dataset.read(X, y, task_type, roles, settings)
        shown = search.clock(progress) if search else progress
        result = learn_with_encoders(data, settings, bool(search), learn, shown)
    if search:
        search.save(finished=True)
    progress(1.0)
    return replace(result, seconds=perf_counter() - started)


def _learn(validator: CrossValidator, progress: Progress, search: Search | None) -> FitResult:
    data, learner, settings = validator.data, validator.learner, validator.learner.settings
    plan, plain = search.plan(learner) if search else learner.plan, data.plain()
    copies = find_copies(plain)
    split = replace(split_rows(data, copies, plan, validator.seed), searched=bool(search))
    validator, repeated = replace(validator, originals=copies.originals), copies.findings
    leaks, strengths = suspects.leaks(plain, copies.distinct)
    # A forecast is usually for the same shops or people.
    entities = None if split.grouped or split.forward else suspects.repeated_entities(plain)
    in_order = [] if split.forward else suspects.time_order(plain)
    del copies, plain  # numbers for each of what may be millions of rows

    # Folds that look forward never learn the latest rows, which matter most.
    refits = plan.refits or min(learner.plan.folds, splits.TIME_FOLDS) * split.forward
    work = [len(split.folds), refits, *(len(split.scored_folds) * bool(each) for each in (leaks, entities))]
    training, refitting, unleaking, regrouping = (_stage(progress, work, place) for place in range(4))
    if search:
        validator = replace(validator, candidates=search.run(validator, split.folds, sum(work), progress))
    results = kept = cross_validate(validator, split.folds, training)
    if refits:
        stops = {at: float(np.mean([x.only([at]).variants[0].stop for x in results])) for at in results[-1].places}
        kept = validator.train([splits.Fold.of_training(np.arange(len(data.rows)))] * refits, refitting, stops, 1)

    assessed = Assessment(validator, split, results[-len(split.scored_folds) :])
    scorer, predicted, (constant, linear) = assessed.scorer, assessed.predicted, validator.baselines(assessed.results)
    scores, groups = scorer.scores(predicted, constant, split.method), list[Finding]()
    scores.baselines["linear"] = scorer.metrics(linear)
    if leaks:
        scores.without_leaks, leaks = remedies.without_leaks(leaks, assessed, scores, unleaking)
    if entities:
        scores.on_new_groups, groups = remedies.on_new_groups(entities, leaks, assessed, scores, regrouping)
    findings = [
        *leaks,
        *groups,
        *checks.against_baselines(scorer, predicted, constant, None if settings.model == "linear" else linear),
        *in_order,
        *data.task.findings(data.rows.target, split.scored),
        *repeated,
        *data.findings,
    ]
    shares = importances(data, assessed.results, strengths, validator.run_options)
    task = data.task.calibrated(assessed.evidence(shares))
    units = group_numbers(data.X[entities]) if entities else data.rows.groups
    drift = DriftMonitor.fit(data.features, data.batch, shares, units)
    model = assemble(validator, task, drift, results, kept)
    if entities:  # so that `evaluate` knows them
        model = replace(model, preprocessor=replace(data.features, roles={"groups": entities}))
    lead = min(kept[-1].variants, key=lambda each: not each.is_network)
    return FitResult(
        model=model,
        settings=settings,
        scores=scores,
        findings=findings,
        importances=shares,
        engine=lead.engine,
        engine_reason=lead.reason,
        rows=len(data.rows),
        coefficient_bounds=coefficient_bounds(model, data, split.clusters),
        held_out=_held_out(assessed),
    )


def _stage(progress: Progress, work: list[int], place: int) -> Progress:
    return lambda share: progress(0.98 * (sum(work[:place]) + work[place] * share) / sum(work))


def _held_out(assessed: Assessment) -> HeldOut:
    data, order = assessed.validator.data, np.argsort(assessed.split.scored)
    scored, prediction = assessed.split.scored[order], assessed.prediction[order]
    rows, predicted = data.rows[scored], prediction.values
    losses = data.task.loss.of_predictions(rows.target, predicted)
    # Pictures are far larger than a table's rows.
    random = np.random.default_rng(0).permutation(len(scored))[: SAMPLE_ROWS // (1 if data.features.columns else 10)]
    worst = np.argsort(-losses)[:WORST_ROWS]
    sampled = np.concatenate([random, worst[~np.isin(worst, random)]])
    return HeldOut(
        rows=rows.places,
        truth=rows.target,
        predicted=predicted,
        batch=prediction.batch,
        losses=losses,
        weight=rows.weight,
        time=(rows.time * 1000).astype("datetime64[ms]") if rows.time is not None and rows.dated else rows.time,
        curves=[each.curve for result in assessed.results for each in result.variants if each.is_network],
        sampled=sampled,
        random=len(random),
        sample=data.X[scored[sampled]],
    )


@contextmanager
def usual_torch() -> Iterator[None]:
    """PyTorch with gradients and float32, whatever the caller has set. Its random state is put back afterwards."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_default_dtype(before)
