"""Things about the rows and the score that the user should hear of."""

from collections.abc import Mapping

import numpy as np

from netlet.evaluation.metrics import Scorer
from netlet.findings import Finding, counted
from netlet.terms import option

LIKELY, CLEAR = 1.0, 2.0  # standard errors
MUCH = 0.1  # of the errors
STRAY_GAP = 3  # times the span of nearly all times


def blank_targets(count: int, names: list[str]) -> list[Finding]:
    message = f"Left out {counted(count, 'row')} with a blank or unreadable target."
    return [Finding("blank_target", names, message)] if count else []


def stray_times(time: np.ndarray, column: str | None, places: np.ndarray) -> tuple[np.ndarray, list[Finding]]:
    """Which rows lie far from all others in time. One mistyped year would else be where every forecast starts."""
    known = np.sort(time[~np.isnan(time)])
    most = max(min(3, len(known) // 20), len(known) // 200)  # at either end
    if not most or not (span := known[-1 - most] - known[most]):
        return np.zeros(len(time), bool), []
    runs = np.cumsum(np.r_[0, np.diff(known) > STRAY_GAP * span])
    usual = known[runs == runs[most]]
    strays = (time < usual[0]) | (time > usual[-1])
    if not strays.any():
        return strays, []
    message = (
        f"The time lies far from all others in {counted(int(strays.sum()), 'row')}, such as row "
        f"{places[strays][0] + 1:,}. That looks like a slip or a code, and is left out of the training and the score."
    )
    return strays, [Finding("extreme_time", [column] if column else [], message)]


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
    """A finding never contradicts a printed score, so each looks at those as well as at the loss."""
    key, advantages = scorer.task.main_metric, scorer.advantages(predicted, constant, constant=True)
    shown = [key, *(each.name for each in scorer.measures(predicted) if each.span == "share" and each.shows_skill)]
    if advantages["loss"] < LIKELY and max(advantages[name] for name in shown) < CLEAR:
        guess = "the baseline that gives every row the same answer"
        if advantages[key] > LIKELY or _gain(scorer, predicted, constant) > MUCH:
            message = f"The model scored above {guess}, but on too few rows or groups to rule out chance."
        else:
            message = (
                f"The model is no better than {guess}, beyond what chance allows. "
                "The data may say little about the target, or there may be too few rows."
            )
    elif linear is not None and _gain(scorer, linear, predicted) > MUCH and _clearly_better(scorer, linear, predicted):
        message = (
            f"The network is no better than the linear baseline, which you can have with {option('model', 'linear')}."
        )
    else:
        return []
    return [Finding("baseline", [], message)]


def _gain(scorer: Scorer, predicted: np.ndarray, rival: np.ndarray) -> float:
    """The share of the rival's shortfall in the main metric that is made up."""
    own, theirs = (
        next(each.shortfall for each in scorer.measures(guesses) if each.name == scorer.task.main_metric)
        for guesses in (predicted, rival)
    )
    return 1 - own / theirs if theirs else 0.0


def _clearly_better(scorer: Scorer, predicted: np.ndarray, rival: np.ndarray) -> bool:
    advantages = scorer.advantages(predicted, rival)
    return min(advantages["loss"], advantages[scorer.task.main_metric]) > CLEAR
