"""Choosing tags from their probabilities, and scoring that choice."""

from collections.abc import Iterator

import numpy as np

from netlet.tasks.base import Measure


def best_threshold(predicted: np.ndarray) -> float:
    """The probability above which to give a tag, for the best micro-F1 if the probabilities are right.

    It is half of that F1 (Lipton et al., 2014). No true tag has a say in it, so it cannot flatter a score.
    """
    threshold, expected, kept = 0.0, float(predicted.sum()), predicted.ravel()
    while len(kept) and (half := float(kept.sum()) / (len(kept) + expected)) > threshold:
        threshold, kept = half, kept[kept > half]
    return float(f"{threshold:.2g}")


def of_choices(truth: np.ndarray, chosen: np.ndarray, shares: np.ndarray) -> Iterator[Measure]:
    """`truth` may have a last column that counts tags which the model cannot give."""
    known = truth[:, : chosen.shape[1]] > 0
    hits = known & chosen
    right, said, real = hits.sum(1), chosen.sum(1), truth.sum(1, dtype=int)
    yield Measure("micro_f1", *ratio(2 * right, said + real, shares), "share")
    yield Measure("micro_precision", *ratio(right, said, shares), "share", shows_skill=False)
    yield Measure("micro_recall", *ratio(right, real, shares), "share", shows_skill=False)
    exact = ratio(2 * right == said + real, np.ones(len(real)), shares)
    yield Measure("subset_accuracy", *exact, "share", shows_skill=False)

    if len(used := np.flatnonzero((known | chosen).any(0))):
        each = (ratio(2 * hits[:, tag], known[:, tag].astype(int) + chosen[:, tag], shares) for tag in used)
        yield Measure("macro_f1", *_mean(each), "share", shows_skill=False)


def of_rankings(truth: np.ndarray, predicted: np.ndarray, shares: np.ndarray) -> Iterator[Measure]:
    """The mean over the tags that some row has."""
    if len(used := np.flatnonzero(truth[:, : predicted.shape[1]].any(0))):
        each = (average_precision(truth[:, tag] > 0, predicted[:, tag], shares) for tag in used)
        chance = float(shares @ truth[:, used].mean(1))
        yield Measure("average_precision", *_mean(each), "share", chance, shows_skill=False)


def average_precision(has: np.ndarray, chances: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """Of one tag. A row bears on it by its own precision, and by that of each row with the tag that ranks no higher."""
    ranks = np.unique(-chances, return_inverse=True)[1]
    found, passed = np.bincount(ranks, shares * has), np.bincount(ranks, shares).cumsum()
    precision, total = found.cumsum() / passed, found.sum()
    value = min(float(found @ precision / total), 1.0)
    gained, lost = (each[::-1].cumsum()[::-1][ranks] for each in (found / passed, found * precision / passed))
    return value, shares * (has * (precision[ranks] - value + gained) - lost) / total


def ratio(parts: np.ndarray, wholes: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """One sum over another, which is 0 for 0 over 0, and each row's influence on it."""
    whole = float(shares @ wholes) or 1.0
    value = min(float(shares @ parts) / whole, 1.0)
    return value, shares * (parts - value * wholes) / whole


def _mean(measured: Iterator[tuple[float, np.ndarray]]) -> tuple[float, np.ndarray]:
    values, influences = [], np.zeros(1)
    for value, influence in measured:
        values.append(value)
        influences = influences + influence
    return float(np.mean(values)), influences / len(values)
