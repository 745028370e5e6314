"""What is at stake in choosing a class: what missing each one costs, and which ones accuracy would hide."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from netlet.columns.categories import canonical
from netlet.errors import NetletError
from netlet.findings import quoted
from netlet.tasks.base import Measure
from netlet.tasks.class_checks import RARE
from netlet.tasks.tag_metrics import of_rankings, ratio
from netlet.terms import option

DOMINANT = 0.8  # of the rows: always naming such a class already looks like a good accuracy
SCARCE = 0.1  # of an even share


def label_costs(cost: Mapping[Any, float], known: list[Any]) -> np.ndarray:
    """The cost that the user gave each label, or else 1."""
    labels, given = list(map(canonical, known)), list(map(canonical, cost))
    for place, label in enumerate(given):
        if label not in labels:
            nearest = "".join(f" Did you mean {each!r}?" for each in get_close_matches(label, labels, 1))
            raise NetletError(f"{option('cost')} names {label!r}, but the classes are {quoted(labels)}.{nearest}")
        if label in given[:place]:
            raise NetletError(f"{option('cost')} names {label!r} twice.")
    costs = np.ones(len(labels))
    costs[list(map(labels.index, given))] = list(cost.values())
    return costs


def watched_classes(target: np.ndarray, weight: np.ndarray | None, costs: np.ndarray) -> list[int]:
    """The rare classes, or else those that cost more than others. The costliest, and then the rarest, comes first."""
    counts, sizes = np.bincount(target, minlength=len(costs)), np.bincount(target, weight, len(costs))
    shares = sizes / sizes.sum()
    rare = (shares < SCARCE / len(shares)) & (counts >= RARE)
    if shares.max() >= DOMINANT:
        rare = (shares < shares.max()) & (counts > 0)
    elif 2 * rare.sum() >= len(rare):  # a long tail, in which no class stands out
        rare[:] = False
    watched = rare if rare.any() else costs > costs.min()
    return [place for place in np.lexsort((shares, -costs)).tolist() if watched[place]]


def alarm_measures(
    truth: np.ndarray, predicted: np.ndarray, decided: np.ndarray, watched: list[int], shares: np.ndarray
) -> Iterator[Measure]:
    """An alarm is a row that is given a `watched` class. It is false, and catches nothing, unless that is its class."""
    real, alarms = np.isin(truth, watched), np.isin(decided, watched)
    caught, cases = real & (decided == truth), int(real.sum())
    if not cases:
        return
    for each in of_rankings(truth[:, None] == watched, predicted[:, watched], shares):
        yield each._replace(shows_skill=True, cases=cases)
    yield Measure("recall", *ratio(caught, real, shares), "share", shows_skill=False, cases=cases)
    yield Measure("precision", *ratio(caught, alarms, shares), "share", shows_skill=False, cases=int(alarms.sum()))


def alarm_counts(truth: np.ndarray, decided: np.ndarray, watched: list[int]) -> dict[str, int]:
    real, alarms, right = np.isin(truth, watched), np.isin(decided, watched), decided == truth
    rows = {"cases": real, "caught": real & right, "alarms": alarms, "false_alarms": alarms & ~right}
    return {name: int(each.sum()) for name, each in rows.items()}
