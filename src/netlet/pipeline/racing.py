"""Cross-validating a learner's variants, and going on only with those that help on the first folds."""

from collections.abc import Sequence

import numpy as np

from netlet.evaluation.splits import Fold
from netlet.learners.base import Plan
from netlet.parallel.workers import Progress
from netlet.pipeline.cross_validation import CrossValidator, FoldResult, blend, stacked
from netlet.tasks.losses import Loss

ENOUGH_ROWS = 600  # held out by the first fold; with fewer, two folds judge
FEWEST_ROWS = 300  # in those, to judge at all
MOST_ROWS = 5_000


def cross_validate(validator: CrossValidator, folds: Sequence[Fold], progress: Progress) -> list[FoldResult]:
    """The first folds keep all of their variants, so that no row's score depends on a choice that it helped to make."""
    count, learner = 1 if len(folds[0].held) >= ENOUGH_ROWS else 2, validator.learner
    judges = sum(len(fold.held) for fold in folds[:count])
    if validator.candidates or not learner.plan.least_gain or len(folds) <= count or judges < FEWEST_ROWS:
        return validator.train(folds, progress)
    share = 2 * count / (len(folds) + count)  # about half of the variants go on
    first = validator.train(folds[:count], lambda done: progress(share * done))
    places = _helpful(first, learner.task.loss, learner.plan, sure=count == 1)
    rest = validator.train(
        folds[count:], lambda done: progress(share + (1 - share) * done), dict.fromkeys(places, 1.0), 2
    )
    return first + rest


def _helpful(results: Sequence[FoldResult], loss: Loss, plan: Plan, sure: bool) -> list[int]:
    """Take out one variant after another, while the blend's loss surely rises by less than the plan's least gain.

    One network always stays. Where there are rows enough to be `sure` which are best, only about half stay.
    """
    places, neutral = results[0].places, results[0].job.neutral
    outputs, target, weight = stacked(results, places)
    rows = slice(None, None, len(target) // MOST_ROWS + 1)
    outputs, target, weight = outputs[:, rows], target[rows], weight[rows] / weight[rows].mean()
    networks = {place for place, each in zip(places, results[0].variants, strict=True) if each.is_network}

    def losses(some: list[int]) -> np.ndarray:
        factors = blend(loss, outputs[some], neutral, target, weight)
        return weight * loss.with_gradient((neutral + np.tensordot(factors, outputs[some] - neutral, 1)).T, target)[0]

    whole, most = losses(places), (len(places) + 1) // 2 if sure else len(places)
    allowed = plan.least_gain * whole.mean() * (2 if loss.is_quadratic else 1)  # people compare that one's root

    def harm(some: list[int]) -> float:
        change = losses(some) - whole
        return float(change.mean() + change.std() / np.sqrt(len(change)))

    while fewer := [rest for place in places if networks & set(rest := [each for each in places if each != place])]:
        least, best = min((harm(each), each) for each in fewer)
        if least > allowed and len(places) <= most:
            break
        places = best
    return places
