"""How much each n-gram should count, judged by a fold's training rows alone."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from netlet.encoders.texts import FEWEST_TEXTS
from netlet.engine.bags import Bags
from netlet.learners.base import Job
from netlet.tasks.losses import Loss

_SMOOTHING = 2.0  # imagined texts that hold the n-gram and say nothing
_PIECE = 1 << 23  # entries


def relevance(texts: Bags, grams: int, job: Job, loss: Loss, scores: int) -> np.ndarray:
    """(grams, scores or 1) scales, of about 1 for the n-grams in a typical text, and 0 for those too rare to learn.

    They are powers of the inverse document frequency, and of what the n-gram says of the target by itself.
    """
    rows, rarity, contrast = job.fold.train, job.options.rarity, job.options.contrast
    marks = np.zeros((len(texts), 1 + scores * bool(contrast)), np.float32)
    marks[rows, 0], marks[rows, 1:] = 1, loss.dense(job.target[rows], marks.shape[1] - 1)
    counts, sums = np.split(_column_sums(texts, grams, marks), [1], axis=1)
    scales = (counts >= FEWEST_TEXTS) * (1 + np.log((len(rows) + 1) / (counts + 1))) ** rarity
    if sums.size:
        scales = scales * (np.abs(loss.contrast(sums, counts, _SMOOTHING)) + 0.01) ** contrast
    typical = np.sqrt(np.sum(np.square(scales) * counts) / max(scales.shape[1] * counts.sum(), 1))
    return (scales / (typical or 1)).astype(np.float32)


def _column_sums(texts: Bags, grams: int, marks: np.ndarray) -> np.ndarray:
    """For each n-gram, the sum of the `marks` of the texts that hold it."""
    indices, offsets = texts.indices, texts.offsets
    edges = np.unique(np.r_[0, np.searchsorted(offsets, np.arange(_PIECE, offsets[-1], _PIECE)), len(texts)])
    sums = np.zeros((grams, marks.shape[1]), np.float32)
    for first, last in pairwise(edges):
        found = indices[offsets[first] : offsets[last]]
        parts = np.ones(len(found), np.float32), found, offsets[first : last + 1] - offsets[first]
        sums += sparse.csc_array(parts, shape=(grams, last - first)) @ marks[first:last]
    return sums
