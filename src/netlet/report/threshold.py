"""A slider for the threshold of one class: what each would have done on the held-out rows."""

import numpy as np

from netlet.report.page import Block, Slider
from netlet.report.view import View
from netlet.terms import option
from netlet.wording import metric_value, number, shorten

_ENDS = np.array([0.001, 0.002, 0.005])
_THRESHOLDS = np.r_[_ENDS, np.arange(1, 100) / 100, 1 - _ENDS[::-1]]


def slider(view: View) -> list[Block]:
    """Each stop is a cost for missing the class, so the option shown there gives just those decisions."""
    task, truth = view.task, view.held.truth
    own = task.watched[0] if task.watched else 1
    real, costs = truth == own, np.ones(task.outputs) if task.costs is None else task.costs
    if not real.any() or (task.outputs > 2 and not task.watched):
        return []
    alarm_cost = np.delete(costs, own).min()
    stops = [float(f"{alarm_cost * (1 - each) / each:.4g}") for each in _THRESHOLDS]
    stops = sorted({costs[own], *(each for each in stops if abs(each / costs[own] - 1) > 1e-3)}, reverse=True)

    # A row is given the class once the cost of missing it passes that row's turning point, and else its best rival.
    rivals = view.held.predicted * costs
    rivals[:, own] = -1
    turning = rivals.max(1) / np.maximum(view.held.predicted[:, own], 1e-300)
    order = np.argsort(turning)
    alarms = np.searchsorted(turning[order], stops)
    extra_cost = np.where(real, 0, costs[truth] * (rivals.argmax(1) == truth))  # of an alarm, where it spoils a hit
    caught, spoiled = (np.r_[0, each[order].cumsum()][alarms] for each in (real, extra_cost))
    others_cost = costs[truth][~real & (rivals.argmax(1) != truth)].sum()
    cases, name = int(real.sum()), shorten(view.names[own], 40)
    total_costs = others_cost + spoiled + costs[own] * (cases - caught)

    given = {label: cost for label, cost in zip(task.labels, costs.tolist(), strict=True) if cost != 1}
    positions = []
    for cost, raised, found, total in zip(stops, alarms.tolist(), caught.tolist(), total_costs, strict=True):
        false = raised - found
        figures = [
            ("Caught", f"{found:,}", f"{metric_value('recall', found / cases)} of {cases:,}"),
            ("Missed", f"{cases - found:,}", ""),
            (
                "False alarms",
                f"{false:,}",
                f"{metric_value('precision', false / raised)} of {raised:,}" if raised else "",
            ),
        ]
        if task.costs is not None:
            figures.append(("Mean cost", number(total / len(truth)), "at the model's costs"))
        chosen = {label: _plain(each) for label, each in (given | {task.labels[own]: cost}).items()}
        advice = (
            "The saved model decides so."
            if cost == costs[own]
            else f"To decide so, train with {option('cost', chosen)}"
        )
        positions.append((f"{100 * alarm_cost / (alarm_cost + cost):.3g}%", figures, advice))
    measure = "its probability" if task.outputs == 2 else "its probability against the strongest other class"
    caption = "A lower threshold catches more, and raises more false alarms. The figures are for the held-out rows."
    label = f"Say “{name}” when {measure} is above"
    return [Slider("The threshold", label, positions, stops.index(costs[own]), caption=caption, wide=True)]


def _plain(cost: float) -> float:
    return int(cost) if cost == int(cost) else float(cost)
