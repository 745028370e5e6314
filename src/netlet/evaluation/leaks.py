"""Finding columns that give the target away, alone or together."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain

import numpy as np

from netlet.columns.categories import MISSING
from netlet.findings import Finding, columns_named
from netlet.tasks.base import MEASUREMENT_LIMIT, Suspects, Task

FEWEST_ROWS = 30


def find_leaks(
    task: Task,
    numbers: Mapping[str, np.ndarray],
    codes: Mapping[str, np.ndarray],
    target: np.ndarray,
    too_early: Callable[[list[str]], list[str]] = list,
) -> tuple[list[Finding], dict[str, float]]:
    """Return the findings, and the share of the target that each column explains by itself.

    `numbers` are in their own units, with NaN for a blank; a blank code is MISSING. Of columns that give the target
    away, `too_early` picks those that know it before its time.
    """
    strengths = dict.fromkeys([*numbers, *codes], 0.0)
    if len(target) < FEWEST_ROWS:
        return [], strengths
    explained, leaking, own_bins = task.explained(target), set[str](), dict[str, np.ndarray]()
    for name, bins, few_values in _binnings(numbers, codes, len(target)):
        strength = explained(bins)
        strengths[name] = max(strengths[name], strength)
        if strength >= (task.flag_limit if few_values else MEASUREMENT_LIMIT):
            leaking.add(name)
        own_bins.setdefault(name, bins)
    filled = {name: ~np.isnan(values) for name, values in numbers.items()}
    filled |= {name: values != MISSING for name, values in codes.items()}
    filled = {name: rows for name, rows in filled.items() if not rows.all()}
    suspects = Suspects(numbers, own_bins, filled, strengths, leaking)

    findings: list[Finding] = []
    while found := _search(task, target, suspects, too_early):  # one leak can hide another
        findings += found
        suspects = suspects.without(set(columns_named(found, "leak")))
    return findings, strengths


def _search(
    task: Task, target: np.ndarray, suspects: Suspects, too_early: Callable[[list[str]], list[str]]
) -> list[Finding]:
    alone = (
        ([name], f"{name!r} gives the target away: alone it explains {strength:.0%} of it.")
        for name, strength in suspects.strengths.items()
        if name in suspects.leaking
    )
    findings, named = [], set[str]()
    for columns, cause in chain(task.joint_leaks(target, suspects), alone):
        if not named.issuperset(columns) and (early := too_early(columns)):
            findings.append(_finding(early, cause))
            named.update(early)
    return findings


def _finding(columns: list[str], cause: str) -> Finding:
    advice = f"If {'it' if len(columns) == 1 else 'they'} will not be known when you predict, the score is too good."
    return Finding("leak", columns, f"{cause} {advice}")


def _binnings(
    numbers: Mapping[str, np.ndarray], codes: Mapping[str, np.ndarray], rows: int
) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Ways to sort the rows into bins by one column, and whether the bins are a few values rather than ranges."""
    most = int(np.clip(rows // 4, 8, 200))
    for name, values in numbers.items():
        levels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(levels) <= most:
            yield name, places, len(levels) <= 10
            continue
        blank = np.isnan(values)
        yield name, np.where(blank, most, ((counts.cumsum() - counts / 2) * (most / rows)).astype(int)[places]), False
        if blank.any():
            yield name, blank.astype(int), True
        if counts.max() > rows // 20:  # such as a refund, which is 0 unless the customer left
            yield name, (places == counts.argmax()).astype(int), True
    for name, values in codes.items():
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        yield name, places, True
        yield name, (places == counts.argmax()).astype(int), True
