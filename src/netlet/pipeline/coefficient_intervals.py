"""The intervals of a linear model's coefficients, from its training rows."""

import numpy as np
import torch

from netlet.batches import CODES, NUMBERS
from netlet.evaluation.sandwich import LinearFit
from netlet.learners.table.linear import within_fences
from netlet.model.coefficients import in_own_units
from netlet.model.model import Model
from netlet.pipeline.dataset import Dataset
from netlet.sampling import subsample

MOST_PARAMETERS = 1_000
MOST_CELLS = 8_000_000  # of the rows' derivatives; a larger table is sampled, and gets that sample's wider intervals
ROWS_A_PARAMETER = 10  # a smaller sample would say next to nothing


def coefficient_bounds(model: Model, data: Dataset, clusters: np.ndarray) -> np.ndarray | None:
    """(stated outputs, terms, 2), in the order of `coefficients`.

    There are none beside a text or a picture, whose scores were themselves fitted to the target.
    """
    member, task = model.members[0], model.task
    if len(model.members) > 1 or member.config["type"] != "linear":
        return None
    features, free = data.features, task.hints.free_outputs
    parameters = (1 + member.weights["weight"].shape[1] + features.blank_codes[-1]) * free
    most_rows = MOST_CELLS // (parameters * free)
    if parameters > MOST_PARAMETERS or most_rows < min(len(data.rows), ROWS_A_PARAMETER * parameters):
        return None
    rows = subsample(np.arange(len(data.rows)), most_rows)
    rows = rows[within_fences(member.config, data.batch[NUMBERS][rows])]
    with torch.no_grad():
        dense = member.module().terms(torch.from_numpy(data.batch[NUMBERS][rows])).numpy()
    codes, width = data.batch[CODES][rows], 1 + dense.shape[1]

    # The terms: the intercept, the dense ones, each code, and for each category its unknown values, which count as 0.
    size = width + features.blank_codes[-1] + codes.shape[1]
    design = np.zeros((len(rows), size))
    design[:, 0], design[:, 1:width] = 1, dense
    places = np.where(codes > 0, codes, features.blank_codes[-1] + np.arange(codes.shape[1]))
    np.put_along_axis(design, width + places, 1, 1)
    # A number added to all of a category's levels could be taken off the intercept, so their sum stays as it is.
    pinned = np.zeros((codes.shape[1], size))
    for line, first, end in zip(pinned, features.blank_codes, features.blank_codes[1:], strict=False):
        line[width + first : width + end] = design[:, width + first : width + end].sum(0) > 1

    arrays = member.weights
    fitted = np.vstack(
        [arrays["bias"], arrays["weight"].T, arrays["effects"], np.zeros((codes.shape[1], task.outputs))]
    )
    fitted = fitted * model.weights[0]
    fitted[0] += model.offset
    units = np.eye(size)
    mapping = {"bias": units[0], "weight": units[:, 1:width], "effects": units[width:]}
    terms = np.array(list(in_own_units(member.config, arrays | mapping, features).values()))
    outputs = np.array(list(task.coefficients(np.diag(model.scaler.unit)).values()))

    weight = data.rows.training_weight
    weight = np.ones(len(rows)) if weight is None else weight[rows] / weight[rows].mean()
    target = task.loss.scaled(data.rows.target[rows], model.scaler)
    bounds = LinearFit(task.loss, design, target, weight, clusters[rows], pinned).intervals(fitted, terms, outputs)
    bounds[:, 0] += np.array(list(task.coefficients(model.scaler.origin[None]).values()))
    return bounds
