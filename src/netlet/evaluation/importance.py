"""How much worse the held-out predictions get when one column is shuffled."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from netlet.engine.bags import Input
from netlet.sampling import subsample
from netlet.training.folds import Job
from netlet.training.stopping import row_losses

Places = Mapping[str, Sequence[tuple[int, slice | None]]]
BUDGET = 24_000  # predictions, over all columns


def importances(places: Places, members: Sequence[tuple[Job, Callable[[Sequence[Input]], Tensor]]]) -> dict[str, float]:
    """Each column's share of the harm. `members` pairs each fold's job with the way to run its network."""
    if len(places) < 2:
        return dict.fromkeys(places, 1.0)
    harm, wanted = dict.fromkeys(places, 0.0), int(np.clip(BUDGET // len(places), 200, 2_000))
    for job, run in members:
        rows = torch.from_numpy(subsample(job.fold.held, wanted))
        inputs, target = [column[rows] for column in job.inputs], job.target[rows]
        weight = torch.from_numpy(job.weights(rows.numpy())).float()
        mixed = torch.from_numpy(np.random.default_rng(job.seed).permutation(len(rows)))
        usual = row_losses(run(inputs), target)
        for name, own in places.items():
            harm[name] += float((row_losses(run(_shuffled(inputs, own, mixed)), target) - usual) @ weight)
        if (wanted := wanted - len(rows)) < 50:
            break
    total = sum(value for value in harm.values() if value > 0)
    return {name: value / total if value > 0 else 0.0 for name, value in harm.items()}


def _shuffled(inputs: list[Input], places: Sequence[tuple[int, slice | None]], mixed: Tensor) -> list[Input]:
    inputs = inputs.copy()
    for index, columns in places:
        whole = inputs[index]
        if columns is not None and isinstance(whole, Tensor):
            inputs[index] = changed = whole.clone()
            changed[:, columns] = whole[:, columns][mixed]
        else:
            inputs[index] = whole[mixed]
    return inputs
