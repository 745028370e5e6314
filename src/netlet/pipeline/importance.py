"""How much worse the held-out predictions get when one column is shuffled."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from netlet.batches import Batch, take
from netlet.encoders.base import Encoder
from netlet.model.member import RunOptions
from netlet.pipeline.cross_validation import FoldResult
from netlet.pipeline.dataset import Dataset
from netlet.sampling import subsample

BUDGET = 24_000  # predictions, over all columns
MOST_SHUFFLED = 200  # columns: those that tell most by themselves


def importances(
    data: Dataset, results: Sequence[FoldResult], strengths: Mapping[str, float], options: RunOptions
) -> dict[str, float]:
    """Each column's share of the harm."""
    encoders = [each for each in data.features.encoders if each.column in data.features.columns]
    encoders = sorted(encoders, key=lambda encoder: -strengths.get(encoder.column, 1.0))[:MOST_SHUFFLED]
    if len(encoders) < 2:
        return {encoder.column: 1.0 for encoder in encoders}
    harm, wanted = np.zeros(len(encoders)), int(np.clip(BUDGET // len(encoders), 200, 2_000))
    for result in reversed(results):  # the first may have variants that the model has not
        rows = subsample(result.job.fold.held, wanted)
        batch, order = take(data.batch, rows), np.random.default_rng(result.job.seed).permutation(len(rows))
        usual = _loss(data, result, rows, batch, options)
        for place, encoder in enumerate(encoders):
            harm[place] += _loss(data, result, rows, _shuffled(data, batch, encoder, order), options) - usual
        if (wanted := wanted - len(rows)) < 50:
            break
    shares = harm.clip(0) / (harm.clip(0).sum() or 1)
    return {encoder.column: share for encoder, share in zip(encoders, shares.tolist(), strict=True)}


def _loss(data: Dataset, result: FoldResult, rows: np.ndarray, batch: Batch, options: RunOptions) -> float:
    outputs = result.blended(batch, options)
    losses = data.task.loss.of_tensors(torch.from_numpy(outputs), torch.from_numpy(result.job.target[rows]))
    return float(losses.numpy() @ result.job.weights(rows))


def _shuffled(data: Dataset, batch: Batch, encoder: Encoder, order: np.ndarray) -> Batch:
    if encoder.has_own_input:
        return {**batch, **take({name: batch[name] for name in encoder.inputs}, order)}
    shuffled = dict(batch)
    for name, places in data.features.places[encoder.column].items():
        if places:
            shuffled[name] = batch[name].copy()
            shuffled[name][:, places] = batch[name][:, places][order]
    return shuffled
