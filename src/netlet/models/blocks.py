"""Running a fitted ensemble over any number of rows, a block at a time, here or on a cluster."""

from functools import partial

import numpy as np
from scipy.special import softmax

from netlet.data.scratch import roomy_empty
from netlet.engine.bags import Input, tensors_of
from netlet.models.recipe import Recipe
from netlet.nets.ensemble import Ensemble
from netlet.training.cluster import cluster_threads
from netlet.training.folds import Progress
from netlet.training.workers import map_jobs, threads_each

BLOCK_BYTES = 16 << 20  # of inputs and outputs
FEWEST_BLOCK_ROWS = 8_192


def predict_in_blocks(
    recipe: Recipe, ensemble: Ensemble, inputs: list[Input], classifies: bool, threads: int
) -> np.ndarray:
    """Probabilities or numbers. The blocks are the same with any number of workers, and so is the result."""
    rows, outputs = len(inputs[0]), len(ensemble.offset)
    size = sum(part.nbytes for part in tensors_of(inputs))
    step = max(int(BLOCK_BYTES / (size / max(rows, 1) + 8 * outputs)), FEWEST_BLOCK_ROWS)
    work = partial(_predict, recipe, ensemble, classifies, threads_each(threads, 1))
    predicted, wave = roomy_empty((rows, outputs), float), step * max(2 * cluster_threads(), 1)
    for first in range(0, rows, wave):
        starts = range(first, min(first + wave, rows), step)
        blocks = [inputs] if rows <= step else [[each[start : start + step] for each in inputs] for start in starts]
        np.concatenate(map_jobs(work, blocks, 1), out=predicted[first : first + wave])
    return predicted


def _predict(
    recipe: Recipe, ensemble: Ensemble, classifies: bool, threads: int, inputs: list[Input], report: Progress
) -> np.ndarray:
    outputs = recipe.outputs(ensemble, inputs, threads).cpu()
    return softmax(outputs.numpy().astype(float), axis=1) if classifies else ensemble.in_own_units(outputs).numpy()
