"""A slider for the threshold of one class: what each would have done on the held-out rows."""

from collections.abc import Iterator

import numpy as np

from netlet.evaluation.results import HeldOut
from netlet.report.page import Block, Slider
from netlet.report.view import View
from netlet.terms import option
from netlet.wording import metric_value, number, shorten

_ENDS = np.array([0.001, 0.002, 0.005])
_THRESHOLDS = np.r_[_ENDS, np.arange(1, 100) / 100, 1 - _ENDS[::-1]]


def slider(view: View) -> list[Block]:
    """Each stop is a cost for missing the class, so the option shown there gives just those decisions."""
    task = view.task
    own, costs = task.watched[0] if task.watched else 1, np.ones(task.outputs) if task.costs is None else task.costs
    cases = int(np.sum(view.held.truth == own))
    if not cases or (task.outputs > 2 and not task.watched):
        return []
    alarm_cost = np.delete(costs, own).min()
    misses = [float(f"{alarm_cost * (1 - each) / each:.4g}") for each in _THRESHOLDS]
    misses = sorted({costs[own], *(each for each in misses if abs(each / costs[own] - 1) > 1e-3)}, reverse=True)
    stops = []
    for miss, (alarms, caught, mean_cost) in zip(misses, _outcomes(view.held, own, costs, misses), strict=True):
        figures = [
            ("Caught", f"{caught:,}", _share(caught, cases)),
            ("Missed", f"{cases - caught:,}", ""),
            ("False alarms", f"{alarms - caught:,}", _share(alarms - caught, alarms)),
        ]
        if task.costs is not None:
            figures.append(("Mean cost", number(mean_cost), "at the model's costs"))
        stops.append((f"{100 * alarm_cost / (alarm_cost + miss):.3g}%", figures, _advice(view, costs, own, miss)))
    measure = "its probability" if task.outputs == 2 else "its probability against the strongest other class"
    label = f"Say “{shorten(view.names[own], 40)}” when {measure} is above"
    caption = "A lower threshold catches more, and raises more false alarms. The figures are for the held-out rows."
    return [Slider("The threshold", label, stops, misses.index(costs[own]), caption=caption, wide=True)]


def _outcomes(held: HeldOut, own: int, costs: np.ndarray, misses: list[float]) -> Iterator[tuple[int, int, float]]:
    """For each cost of missing the class: the alarms, the cases caught, and the mean cost at the given `costs`."""
    # A row is given the class once the cost of a miss passes that row's turning point, and until then its best rival.
    rivals = held.predicted * costs
    rivals[:, own] = -1
    turning = rivals.max(1) / np.maximum(held.predicted[:, own], 1e-300)
    order, real = np.argsort(turning), held.truth == own
    stakes = costs[held.truth] * (1 if held.weight is None else held.weight / held.weight.mean())
    before, after = (stakes * wrong for wrong in (rivals.argmax(1) != held.truth, ~real))
    alarms = np.searchsorted(turning[order], misses)
    caught, change = (np.r_[0, each[order].cumsum()][alarms] for each in (real, after - before))
    return zip(alarms.tolist(), caught.tolist(), (before.mean() + change / len(real)).tolist(), strict=True)


def _share(part: int, whole: int) -> str:
    return f"{metric_value('recall', part / whole)} of {whole:,}" if whole else ""


def _advice(view: View, costs: np.ndarray, own: int, miss: float) -> str:
    if miss == costs[own]:
        return "The saved model decides so."
    if view.result.settings.class_weight is not None:
        return f"To set a threshold, train with {option('cost')} in place of {option('class_weight')}."
    labels = view.task.labels
    chosen = {label: cost for label, cost in zip(labels, costs, strict=True) if cost != 1} | {labels[own]: miss}
    plain = {label: int(cost) if cost == int(cost) else float(cost) for label, cost in chosen.items()}
    return f"To decide so, train with {option('cost', plain)}"
