"""Things about the rows and the score that the user should hear of."""

from collections.abc import Mapping

import numpy as np

from netlet.evaluation.metrics import Scorer
from netlet.findings import Finding, counted
from netlet.terms import option

PROMISING = 0.7  # of the constant baseline's loss


def blank_targets(count: int, names: list[str]) -> list[Finding]:
    message = f"Left out {counted(count, 'row')} with a blank or unreadable target."
    return [Finding("blank_target", names, message)] if count else []


def time_order(clocks: Mapping[str, np.ndarray], target_follows_itself: bool) -> list[Finding]:
    advice = "Held-out rows lie between training rows, which flatters a forecast. To score on later rows, give"
    for name, times in clocks.items():
        steps = np.diff(times[~np.isnan(times)])
        forward, backward = int(np.sum(steps > 0)), int(np.sum(steps < 0))
        if len(steps) >= 20 and max(forward, backward) >= max(10 * min(forward, backward), 3):
            message = f"The rows are in time order by {name!r}. {advice} {option('time', name)}."
            return [Finding("time_order", [name], message)]
    if target_follows_itself:
        message = f"Each row's target is close to the one before, as in time order. {advice} {option('time')}."
        return [Finding("time_order", [], message)]
    return []


def against_baselines(
    scorer: Scorer, predicted: np.ndarray, constant: np.ndarray, linear: np.ndarray | None
) -> list[Finding]:
    if not scorer.clearly_better(predicted, constant):
        message = (
            "The model is no better than the baseline that gives every row the same answer, beyond what chance allows. "
            "The data may say little about the target, or there may be too few rows."
        )
        if scorer.loss(predicted) < PROMISING * scorer.loss(constant):
            message = (
                "The model scored well above the baseline that gives every row the same answer, but on too few rows or "
                "groups to rule out chance."
            )
    elif linear is not None and scorer.clearly_better(linear, predicted):
        message = (
            f"The network is no better than the linear baseline, which you can have with {option('model', 'linear')}."
        )
    else:
        return []
    return [Finding("baseline", [], message)]
