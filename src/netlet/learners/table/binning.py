"""A table as trees see it: each feature cut into at most 255 bins, by the training rows alone."""

from dataclasses import dataclass

import numpy as np

from netlet.batches import CODES, NUMBERS, Batch
from netlet.learners.table.bins import rough_evidence
from netlet.learners.table.grid import between

ROWS_FOR_THRESHOLDS, ROWS_FOR_EVIDENCE = 20_000, 2_000
MOST_FEATURES = 300  # those that tell most by themselves
PRIOR_ROWS = 10  # imagined rows of each category, whose target is the usual one
RARE_ROWS, INNER_FOLDS = 30, 5
BLUR = 0.5  # standard deviations, to which the sum of a rare category's targets is rounded
ABOVE_BLANKS = np.float32(-1e30)  # a threshold that only a blank is below


@dataclass(frozen=True)
class Binned:
    places: np.ndarray  # of its features, among the numbers and then the categories
    bins: np.ndarray  # uint8 (features, rows)
    thresholds: list[np.ndarray]  # between each feature's bins
    levels: np.ndarray  # the number that stands for each code


def binned(batch: Batch, signals: np.ndarray, codes: int, most: int, random: np.random.Generator) -> Binned:
    """The first rows are for training, and in random order. `signals` is their target as a (rows, any) matrix."""
    levels, categories = _target_encoded(batch[CODES], signals, codes)
    columns = np.hstack([batch[NUMBERS], categories]).T
    places = np.arange(len(columns))
    if len(places) > MOST_FEATURES:
        some = signals[:ROWS_FOR_EVIDENCE]
        evidence = rough_evidence(np.nan_to_num(columns[:, : len(some)].T, nan=float(ABOVE_BLANKS)), some)
        places = np.argsort(-evidence, kind="stable")[:MOST_FEATURES]
        columns = columns[places]
    ordered = np.sort(columns[:, : min(len(signals), ROWS_FOR_THRESHOLDS)])
    thresholds = [_thresholds(each, most, random.random()) for each in ordered]
    columns = np.where(np.isnan(columns), -np.inf, columns)
    bins = np.array([cuts.searchsorted(each) for cuts, each in zip(thresholds, columns, strict=True)], np.uint8)
    return Binned(places, bins, thresholds, levels)


def _target_encoded(categories: np.ndarray, signals: np.ndarray, codes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each code's mean signal, and the rows' values. A training row of a rare category gets that of other rows."""
    signals = signals - signals.mean(0, dtype=float)
    signal, trained = signals @ np.linalg.eigh(signals.T @ signals)[1][:, -1], categories[: len(signals)]

    def means(rows: np.ndarray | slice) -> np.ndarray:
        flat = trained[rows].ravel()
        totals = np.bincount(flat, signal[rows].repeat(trained.shape[1]), codes)
        return (totals * (np.arange(codes) > 0) / (np.bincount(flat, minlength=codes) + PRIOR_ROWS)).astype(np.float32)

    counts = np.bincount(trained.ravel(), minlength=codes)
    levels = _blurred(means(slice(None)), counts, signal.std())
    values, folds = levels[categories], np.arange(len(trained)) % INNER_FOLDS
    rare = counts[trained] < RARE_ROWS
    for fold in np.unique(folds[rare.any(1)]):
        own = rare & (folds == fold)[:, None]
        values[: len(trained)][own] = means(folds != fold)[trained[own]]
    return levels, values


def _blurred(levels: np.ndarray, counts: np.ndarray, deviation: float) -> np.ndarray:
    """Levels are saved. Exact ones of a rare category, or their changes between folds, would give rows' targets."""
    steps = (deviation or 1) * BLUR / (counts + PRIOR_ROWS)
    return np.where(counts < RARE_ROWS, np.round(levels / steps) * steps * (counts > 1), levels).astype(np.float32)


def _thresholds(ordered: np.ndarray, most: int, shift: float) -> np.ndarray:
    """Each value counts by the root of its rows, to favour tails. `shift` lets each fold cut in other places."""
    known = ordered[~np.isnan(ordered)]
    steps = np.flatnonzero(known[1:] != known[:-1]) + 1
    if len(steps) >= most - 1:
        shares = np.sqrt(np.diff(steps, prepend=0)).cumsum()
        steps = steps[np.unique(shares.searchsorted((np.arange(most - 2) + shift) / (most - 2) * shares[-1]))]
    low, high = between(known, known[steps - 1], known[steps])
    middle = low + (high - low) / 2
    return np.append(ABOVE_BLANKS.repeat(len(known) < len(ordered)), np.where(middle < high, middle, low))
