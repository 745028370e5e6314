"""Choosing the epoch to keep, without letting a row choose the epoch by which it is scored."""

import numpy as np
import torch
from torch import Tensor, nn

from netlet.errors import Diverged
from netlet.evaluation.results import Curve
from netlet.learners.base import Job
from netlet.tasks.losses import Loss

LARGEST_LOSS = 500  # targets are scaled, so a sound loss is of the order of 1, or of 1 for each output


class EarlyStopping:
    """Follows a network's held-out loss and keeps its best weights.

    It also makes that choice once for each part of the held-out rows, by the part's validators alone, and keeps the
    outputs so chosen for scoring. A choice is final once `patience` checks in a row have not bettered it.
    """

    def __init__(self, job: Job, loss: Loss, patience: int | None, keeps_last: bool) -> None:
        fold = job.fold
        self.loss, self.patience, self.keeps_last = loss, patience or np.inf, keeps_last
        self.parts, self.weight = fold.parts, job.weights(fold.held)
        self.target = torch.from_numpy(job.target[fold.held])
        self.voters = np.vstack([fold.validators, np.ones(len(fold.validators))])  # the last choice is by all parts
        self.best = np.full(len(self.voters), np.inf)
        self.waited = np.zeros(len(self.voters))
        self.outputs = [np.empty(0)] * len(self.voters)
        self.state: dict[str, Tensor] = {}
        self.curve = Curve()

    def check(self, network: nn.Module | None, outputs: np.ndarray, epoch: float, train_losses: np.ndarray) -> bool:
        """Note the network's `outputs` for the held-out rows, and return whether training may end here."""
        if not (train_loss := float(np.mean(train_losses, dtype=float))) < LARGEST_LOSS + outputs.shape[1]:
            raise Diverged
        losses = self.loss.at_check(torch.from_numpy(outputs), self.target)
        sums = [np.bincount(self.parts, each * self.weight, self.voters.shape[1]) for each in losses]
        totals = (np.array(sums) @ self.voters.T).min(0)
        # With no voters, the latest is best.
        better = ((totals <= self.best) | self.keeps_last) & (self.waited < self.patience)
        self.best[better] = totals[better]
        self.waited = np.where(better, 0, self.waited + 1)
        for choice in np.flatnonzero(better):
            self.outputs[choice] = outputs
        if better[-1]:
            weights = {} if network is None else network.state_dict()  # trees can be cut back afterwards
            self.state = {name: value.detach().clone() for name, value in weights.items()}
            self.curve.kept = epoch
        self.curve.epochs.append(epoch)
        self.curve.train.append(train_loss)
        if len(outputs):
            self.curve.held.append(float(totals[-1] / self.weight.sum()))
        return bool((self.waited >= self.patience).all())

    def restore(self, network: nn.Module) -> None:
        if not self.state or not all(torch.isfinite(value).all() for value in self.state.values()):
            raise Diverged
        network.load_state_dict(self.state)
