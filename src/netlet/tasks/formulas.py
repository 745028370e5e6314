"""Finding columns whose sum or product is a numeric target."""

from collections.abc import Iterator, Mapping

import numpy as np

from netlet.findings import listed
from netlet.tasks.base import Leak

MOST_TERMS = 12
MOST_SEARCHES = 6


def formulas(numbers: Mapping[str, np.ndarray], suspects: list[str], target: np.ndarray) -> Iterator[Leak]:
    """One formula hides another, as does a copy of the target, so search again without each, strongest first."""
    numbers = dict(numbers)
    for _ in range(MOST_SEARCHES):
        if found := _formula(numbers, target):
            yield found
        spent = found[0] if found else [name for name in suspects if name in numbers][:1]
        if not spent:
            return
        for name in spent:
            del numbers[name]


def _formula(numbers: Mapping[str, np.ndarray], target: np.ndarray) -> Leak | None:
    if terms := _sum_terms(numbers, target):
        return terms, f"The target can be worked out from a sum of {listed(terms)}."
    if (positive := target > 0).mean() > 0.5:
        kept = {name: values[positive] for name, values in numbers.items()}
        logarithms = {name: np.log(values) for name, values in kept.items() if not (values <= 0).any()}
        if terms := _sum_terms(logarithms, np.log(target[positive])):
            return terms, f"The target can be worked out from a product of {listed(terms)}."
    return None


def _sum_terms(numbers: Mapping[str, np.ndarray], target: np.ndarray) -> list[str]:
    """Columns whose sum is the target: nearly, with signs alone, or exactly, with any factors."""
    if len(numbers) < 2 or target.std() == 0:
        return []
    names, table = list(numbers), np.column_stack(list(numbers.values()))
    centred = np.nan_to_num(table - np.nansum(table, 0) / np.maximum((~np.isnan(table)).sum(0), 1))
    lengths = np.linalg.norm(centred, axis=0) + 1e-300
    unexplained, aim = centred / lengths, target - target.mean()
    chosen: list[int] = []
    for _ in range(min(MOST_TERMS, len(names), len(target) // 5)):  # forward selection by least squares
        room = np.einsum("nc,nc->c", unexplained, unexplained)
        best = int(np.where(room > 1e-9, np.square(aim @ unexplained) / np.maximum(room, 1e-9), -1).argmax())
        if room[best] <= 1e-9:
            break
        chosen.append(best)
        direction = unexplained[:, best] / np.sqrt(room[best])
        unexplained = unexplained - np.outer(direction, direction @ unexplained)
        aim = aim - direction * (direction @ aim)
    if len(chosen) < 2 or aim.var() > 0.5 * target.var():
        return []

    whole = ~np.isnan(table[:, chosen]).any(1)
    if whole.sum() < 5 * len(chosen):  # blanks stand for nothing to add
        whole, table = np.ones_like(whole), np.nan_to_num(table)
    terms, target = table[whole][:, chosen], target[whole]
    terms, target = terms - terms.mean(0), target - target.mean()
    factors = np.linalg.lstsq(terms / lengths[chosen], target)[0] / lengths[chosen]
    factors[np.abs(factors) * terms.std(0) < 3e-3 * target.std()] = 0
    for trial, tolerance in ((np.clip(factors.round(), -1, 1), 0.03), (factors, 1e-3)):
        left = target - terms @ trial
        left -= np.median(left)
        # Or exactly but for a few slips of the pen.
        exact = np.quantile(np.abs(left), 0.95) < 1e-5 * np.median(np.abs(target - np.median(target)))
        if np.count_nonzero(trial) > 1 and (exact or left.std() < tolerance * target.std()):
            return [names[index] for index in sorted(np.array(chosen)[trial != 0])]
    return []
