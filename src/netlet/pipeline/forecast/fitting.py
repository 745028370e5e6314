"""One fit of a forecasting model from start to end: the backtests in time order, and then all of the history."""

from dataclasses import dataclass, field
from itertools import pairwise
from time import perf_counter

import numpy as np

from netlet.errors import NetletError
from netlet.learners.base import Trained
from netlet.learners.forecast.network import ForecastLearner
from netlet.learners.forecast.recipe import fit_recipes
from netlet.model.forecast import Candidates, ForecastModel, Variant
from netlet.model.member import RunOptions
from netlet.parallel.workers import Progress, limited_threads, map_on_threads, unwatched
from netlet.pipeline.fitting import usual_torch
from netlet.pipeline.forecast import backtest, scoring
from netlet.pipeline.forecast.backtest import Trials
from netlet.pipeline.forecast.result import ForecastResult, Shown
from netlet.series.features import Features, Recipe
from netlet.series.layout import Layout, Reading
from netlet.series.panel import Panel
from netlet.series.seasons import main_period
from netlet.settings import Settings, thread_count
from netlet.training.devices import named_device

FEWEST_VALUES = 4  # in the longest series
SHOWN_SERIES, SHOWN_STEPS, SHOWN_BACKTESTS = 500, 10_000, 3


@dataclass
class Fitter:
    """Learns the variants from one history after another."""

    learner: ForecastLearner
    horizon: int
    seed: int
    threads: int
    trained: list[Trained] = field(default_factory=list)

    def variants(self, panel: Panel, progress: Progress) -> list[Variant]:
        values = panel.values[panel.observed]
        # Amounts tend to vary in proportion to their level, which a root evens out. Unlike a logarithm, it takes zeros.
        proportional = bool(np.mean(values < 0) < 0.01)
        powers = (0.25 if np.mean(values <= 0) < 0.01 else 0.5, 1.0) if proportional else (1.0, 1.0)
        recipes = fit_recipes(panel, self.horizon, powers, proportional, self.learner.known_codes)

        def learn(work: tuple[int, Recipe], progress: Progress) -> Variant:
            place, recipe = work
            jobs, coefficients = self.learner.jobs(Features(recipe, panel), self.seed + place)
            self.trained += (trained := map_on_threads(self.learner.train, jobs, 1, progress))
            return Variant(recipe, [each.member for each in trained], coefficients)

        with limited_threads(1):
            return map_on_threads(learn, list(enumerate(recipes)), self.threads, progress)


def fit_forecast(
    layout: Layout, reading: Reading, settings: Settings, progress: Progress | None = None
) -> ForecastResult:
    started, threads, progress = perf_counter(), thread_count(settings.n_jobs), progress or unwatched
    panel, horizon = reading.panel, reading.targets.shape[1]
    if np.bincount(panel.series[panel.observed]).max() < FEWEST_VALUES:
        raise NetletError(f"A forecast needs a series with at least {FEWEST_VALUES} values of {layout.target.name!r}.")
    named_device(settings.device or "cpu")
    fitter = Fitter(ForecastLearner(settings, layout), horizon, settings.seed(), threads)
    options = RunOptions(threads, settings.engine)
    cutoffs = backtest.cutoffs(panel, horizon, fitter.learner.options.backtests)
    drawn = _largest_series(panel, int(np.clip(SHOWN_STEPS // horizon, 10, SHOWN_SERIES)))
    shown_origins, shown_targets = backtest.pairs(panel, _shown_origins(panel, drawn, horizon, cutoffs[0]), horizon)
    shown_predicted, trials, answers = np.empty(len(shown_origins)), list[Trials](), []

    def stage(place: int) -> Progress:
        return lambda share: progress((place + share) / (len(cutoffs) + 1))

    with limited_threads(threads), usual_torch():
        for place, (cutoff, following) in enumerate(pairwise([*cutoffs, int(panel.steps.max())])):
            variants = fitter.variants(panel.until(cutoff), stage(place))
            origins, targets = backtest.tested_pairs(panel, cutoff, following, horizon)
            own = (panel.steps[shown_origins] >= cutoff) & (panel.steps[shown_origins] < following)
            both = np.r_[origins, shown_origins[own]], np.r_[targets, shown_targets[own]]
            candidates = Candidates.of(variants, panel, *both, options)
            trials.append(Trials(panel, origins, targets, candidates[np.arange(len(origins))]))
            earlier = Trials.joined(trials).known_at(cutoff)
            given = candidates.answers(*earlier.calibration())
            if not len(earlier.targets):
                given[1:] = np.nan  # there are no errors yet to make intervals from
            answers.append(given[:, : len(origins)])
            shown_predicted[own] = given[0, len(origins) :]
        tested = Trials.joined(trials)
        if not len(tested.targets):
            raise NetletError("No series has two values within a horizon of each other late in the history to test on.")
        model = ForecastModel(layout, horizon, fitter.variants(panel, stage(len(cutoffs))), *tested.calibration())
        forecast = model.forecast(reading, options)

    scored = scoring.Scored(tested, np.hstack(answers), main_period(model.seasons))
    scores, by_step = scored.scores(len(cutoffs)), scored.by_step()
    findings = scoring.findings(panel, scores, int(by_step["step"][-1]), horizon, layout.target.name) + reading.findings
    reason = next((each.reason for each in fitter.trained if each.reason), None)
    engine = "solver" if not fitter.trained else "torch" if reason else "native"
    seed = settings.random_state if isinstance(settings.random_state, int | np.integer) else None
    saved = {"effort": settings.effort, "drop": settings.drop, "types": settings.types, "engine": settings.engine}
    shown = Shown(reading, forecast, drawn, shown_origins, shown_targets, shown_predicted)
    sizes = len(panel.observed), len(panel.lasts)
    return ForecastResult(
        model,
        saved | {"random_state": seed},
        scores,
        by_step,
        findings,
        engine,
        reason,
        *sizes,
        shown,
        perf_counter() - started,
    )


def _largest_series(panel: Panel, count: int) -> np.ndarray:
    """In the order of their keys."""
    totals = np.bincount(panel.series[panel.observed], np.abs(panel.values[panel.observed]))
    return np.sort(np.argsort(-totals, kind="stable")[:count])


def _shown_origins(panel: Panel, series: np.ndarray, horizon: int, first: int) -> np.ndarray:
    """Origins whose forecasts follow one another up to the end of each series, or as near to that as gaps allow."""
    wanted = (panel.lasts[series, None] - horizon * np.arange(1, SHOWN_BACKTESTS + 1)).ravel()
    starts = np.repeat(panel.edges[series], SHOWN_BACKTESTS)
    earliest = starts + np.maximum(first - panel.steps[starts], 0)
    is_latest = np.arange(len(wanted)) % SHOWN_BACKTESTS == 0
    wanted = np.where(is_latest, np.maximum(wanted, earliest), wanted)
    origins = panel.observed[(np.searchsorted(panel.observed, wanted, "right") - 1).clip(0)]
    return np.unique(origins[(origins >= earliest) & (panel.starts[origins] == starts)])
