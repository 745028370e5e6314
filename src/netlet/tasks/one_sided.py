"""Finding columns that settle the class of some rows and leave the others open."""

from collections.abc import Iterator

import numpy as np

from netlet.tasks.base import Leak, Suspects

LEAST_EXPLAINED = 0.7  # of the target, by a threshold


def one_sided_leaks(labels: np.ndarray, suspects: Suspects, outcome: str) -> Iterator[Leak]:
    """`labels` are classes numbered from 0, and `outcome` says what they tell."""
    for name, filled in suspects.filled.items():
        if name not in suspects.leaking and _one_class(labels, filled):
            yield [name], f"{name!r} gives the target away: wherever it is filled, that settles {outcome}."
    rest = [name for name in suspects.strengths if name not in suspects.leaking]
    walls = {name: _wall(suspects.numbers[name], labels) for name in rest if name in suspects.numbers}
    rival = max((suspects.strengths[name] for name in rest if not walls.get(name)), default=0.0)
    for name, explained in walls.items():
        if explained > max(1.5 * rival, 0):
            yield [name], f"{name!r} gives the target away: past a threshold, it settles {outcome}."


def _one_class(labels: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the rows have the same class, but for a few slips, and far beyond chance."""
    counts = np.bincount(labels[rows], minlength=1)
    share = np.mean(labels == counts.argmax())
    strays, expected = counts.sum() - counts.max(), counts.sum() * (1 - share)
    return bool(strays <= expected / 100 and share ** counts.max() < 1e-12)


def _wall(values: np.ndarray, labels: np.ndarray) -> float:
    """The share of the target explained by a threshold that no row of the other classes crosses, or 0.

    A good predictor errs near its threshold, or on both sides. A leak errs on one side only, and all along it.
    """
    sizes, known = np.bincount(labels), np.flatnonzero(~np.isnan(values))
    if not len(known):
        return 0.0
    for signed in (values, -values):
        label = labels[known[signed[known].argmax()]]
        pure = signed > signed[known][labels[known] != label].max(initial=-np.inf)
        mixed = np.flatnonzero(~pure)
        counts = np.bincount(labels[mixed], minlength=len(sizes))
        explained = 1 - _impurity(counts) / (_impurity(sizes) or 1)
        if explained < LEAST_EXPLAINED or not counts[label]:
            continue
        far = mixed[~(signed[mixed] > np.median(np.nan_to_num(signed[mixed], nan=-1e100)))]
        strays = np.count_nonzero(labels[far] == label)
        chance = (len(far) / (len(far) + pure.sum())) ** strays
        if strays >= max(counts[label] / 4, 5) and chance < 1e-4:
            return explained
    return 0.0


def _impurity(counts: np.ndarray) -> float:
    return float(counts.sum() - np.square(counts).sum() / max(counts.sum(), 1))


def same_zeros(above: np.ndarray, suspects: Suspects) -> Iterator[Leak]:
    """Columns that are at their lowest just when the target is, as a count of claims beside a cost."""
    for name, values in suspects.numbers.items():
        wrong = np.count_nonzero((values > np.fmin.reduce(values)) != above)
        if name not in suspects.leaking and wrong < min(above.sum(), (~above).sum()) / 100:
            yield [name], f"{name!r} gives the target away: it is at its lowest just when the target is."
