"""How much each n-gram should count, judged by a fold's training rows alone."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from netlet.engine.bags import Bags
from netlet.features.lexicon import FEWEST_TEXTS

_SMOOTHING = 2.0  # imagined texts that hold the n-gram and say nothing
_PIECE = 1 << 23  # entries


def relevance(
    texts: Bags, grams: int, rows: np.ndarray, target: np.ndarray, scores: int, rarity: float, contrast: float
) -> np.ndarray:
    """(grams, scores or 1) scales, of about 1 for the n-grams in a typical text, and 0 for those too rare to learn.

    They are powers of the inverse document frequency and of the contrast: for classes, naive Bayes' log-count ratio
    (Wang and Manning, 2012), and for numbers, the mean target of the texts that hold the n-gram.
    """
    marks = np.zeros((len(texts), 1 + scores * bool(contrast)), np.float32)
    marks[rows, 0] = 1
    if marks.shape[1] > 1:
        marks[rows, 1:] = target[rows] if target.ndim == 2 else target[rows, None] == np.arange(scores)
    counts, sums = np.split(_column_sums(texts, grams, marks), [1], axis=1)
    scales = (counts >= FEWEST_TEXTS) * (1 + np.log((len(rows) + 1) / (counts + 1))) ** rarity
    if sums.size:
        if target.ndim == 2:
            contrasts = sums / (counts + 2 * _SMOOTHING)
        else:
            shares = (sums.sum(0, dtype=float) + 1) / (counts.sum(dtype=float) + 2)
            contrasts = np.log((sums / shares + _SMOOTHING) / ((counts - sums) / (1 - shares) + _SMOOTHING))
        scales = scales * (np.abs(contrasts) + 0.01) ** contrast
    typical = np.sqrt(np.sum(np.square(scales) * counts) / max(scales.shape[1] * counts.sum(), 1))
    return (scales / (typical or 1)).astype(np.float32)


def _column_sums(texts: Bags, grams: int, marks: np.ndarray) -> np.ndarray:
    """For each n-gram, the sum of the `marks` of the texts that hold it."""
    indices, offsets = texts.indices.numpy(), texts.offsets.numpy()
    edges = np.unique(np.r_[0, np.searchsorted(offsets, np.arange(_PIECE, offsets[-1], _PIECE)), len(texts)])
    sums = np.zeros((grams, marks.shape[1]), np.float32)
    for first, last in pairwise(edges):
        found = indices[offsets[first] : offsets[last]]
        parts = np.ones(len(found), np.float32), found, offsets[first : last + 1] - offsets[first]
        sums += sparse.csc_array(parts, shape=(grams, last - first)) @ marks[first:last]
    return sums
