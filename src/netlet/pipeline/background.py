"""Made-up rows that resemble the training rows, for explanations to compare a row with. None is a row of the data.

Each feature takes evenly spaced quantiles of its own. Random draws from a few common factors put those in order, so
that features move together roughly as they do in the data: a Gaussian copula.
"""

import numpy as np
from scipy.special import ndtri

from netlet.batches import CODES, NUMBERS, Batch
from netlet.columns.privacy import SHARED_ROWS
from netlet.learners.table.grid import near
from netlet.pipeline.dataset import Dataset
from netlet.sampling import subsample
from netlet.tasks.base import ranks

ROWS = 64
MOST_SAMPLED = 2_000
MOST_FACTORS, ROWS_A_FACTOR = 16, 25  # factors of fewer rows would describe single ones


def made_up_rows(data: Dataset) -> Batch:
    rows = subsample(np.arange(len(data.rows)), MOST_SAMPLED)
    numbers, codes = data.batch[NUMBERS][rows], data.batch[CODES][rows]
    target = data.task.loss.dense(data.rows.target[rows], 1, commonest=True)[:, 0].astype(float)
    # A category has no order, so its levels stand in that of their mean targets.
    keys = [*numbers.T, *(_level_ranks(each, target) for each in codes.T)]
    draws = _draws(np.reshape([ndtri(ranks(each)) for each in keys], (len(keys), len(rows))).T)
    places = draws.argsort(0).argsort(0).T
    made = {
        NUMBERS: np.empty((ROWS, numbers.shape[1]), numbers.dtype),
        CODES: np.empty((ROWS, codes.shape[1]), codes.dtype),
    }
    for at, values in enumerate(numbers.T):
        made[NUMBERS][:, at] = _quantiles(values)[places[at]]
    for at, values in enumerate(codes.T, numbers.shape[1]):
        made[CODES][:, at - numbers.shape[1]] = values[keys[at].argsort()][_middles(len(rows), ROWS)][places[at]]
    return made


def _level_ranks(codes: np.ndarray, target: np.ndarray) -> np.ndarray:
    means = np.bincount(codes, target) / np.maximum(np.bincount(codes), 1)
    return means.argsort(kind="stable").argsort()[codes]


def _draws(scores: np.ndarray) -> np.ndarray:
    """Normal draws with about the correlations of the (rows, features) `scores`. Each has its mirror image."""
    random, (rows, width) = np.random.default_rng(0), scores.shape
    scores = (scores - scores.mean(0)) / np.maximum(scores.std(0), 1e-9) / np.sqrt(rows)
    count = min(MOST_FACTORS, rows // ROWS_A_FACTOR, width)
    # One step of subspace iteration finds the strongest factors well enough.
    basis = np.linalg.qr(scores @ (scores.T @ (scores @ random.normal(size=(width, count)))))[0]
    loadings = basis.T @ scores
    factors = np.linalg.qr(random.normal(size=(ROWS // 2, count)))[0] * np.sqrt(ROWS // 2)  # uncorrelated
    own = np.sqrt(np.maximum(1 - np.square(loadings).sum(0), 1e-6))
    draws = factors @ loadings + random.normal(size=(ROWS // 2, width)) * own
    return np.concatenate([draws, -draws])


def _quantiles(values: np.ndarray) -> np.ndarray:
    """ROWS of them, with blanks last. Each stands for several rows, and is moved off the cell that it came from."""
    known, result = np.sort(values[~np.isnan(values)]), np.full(ROWS, np.nan)
    if filled := round(ROWS * len(known) / len(values)):
        points = near(known, known[_middles(len(known), max(min(filled, len(known) // SHARED_ROWS), 1))])
        result[:filled] = points[_middles(len(points), filled)]
    return result


def _middles(size: int, parts: int) -> np.ndarray:
    """The places in the middle of equal parts of `size` things."""
    return ((np.arange(parts) + 0.5) * size / parts).astype(int)
