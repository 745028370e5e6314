"""Choosing the epoch to keep, without letting a row choose the epoch by which it is scored."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from netlet.errors import Diverged
from netlet.training.folds import Curve, Job, Member

TEMPERINGS = 0.85 ** np.arange(8)  # factors for the logits


def row_losses(output: Tensor, target: Tensor, smoothing: float = 0.0) -> Tensor:
    """Each row's squared error, or its cross-entropy where the target is a class number."""
    if target.is_floating_point():
        return (output - target).square().mean(1)
    return functional.cross_entropy(output, target, reduction="none", label_smoothing=smoothing)


def mean_loss(output: Tensor, target: Tensor, weight: Tensor | None = None, smoothing: float = 0.0) -> Tensor:
    losses = row_losses(output, target, smoothing)
    return (losses if weight is None else losses * weight).mean()


def refuse_divergence(losses: np.ndarray) -> None:
    """Targets are standardised or classes, so a sound loss is of the order of 1."""
    if not np.mean(losses, dtype=np.float64) < 500:
        raise Diverged("Training diverged: the loss grew without bound. Try a smaller learning rate (--lr).")


class Stopping:
    """Follows a network's held-out loss and keeps its best weights.

    It also makes that choice once for each part of the held-out rows, by the part's advisers alone, and keeps the
    outputs so chosen for scoring. A choice is final once `patience` checks in a row have not bettered it.

    Class probabilities are calibrated later, so a check is judged as if they were: a network often goes on learning
    long after overconfidence has begun to raise its loss (Berta et al., 2025).
    """

    def __init__(self, job: Job, patience: int | None = None) -> None:
        fold = job.fold
        self.parts, self.target = fold.parts, job.target[fold.held]
        self.weight = job.weights(fold.held)
        self.voters = np.vstack([fold.advisers, np.ones(len(fold.advisers))])  # the last choice is by all parts
        self.patience = patience or np.inf
        self.best = np.full(len(self.voters), np.inf)
        self.waited = np.zeros(len(self.voters))
        self.outputs = [np.empty(0)] * len(self.voters)
        self.state: dict[str, Tensor] = {}
        self.curve = Curve()

    def check(self, network: nn.Module, outputs: Tensor, epoch: float, train_losses: np.ndarray) -> bool:
        """Note the network's `outputs` for the held-out rows, and return whether training may end here."""
        refuse_divergence(train_losses)
        outputs = outputs.cpu()
        sums = [np.bincount(self.parts, each * self.weight, self.voters.shape[1]) for each in self._losses(outputs)]
        totals = (np.array(sums) @ self.voters.T).min(0)
        better = (totals <= self.best) & (self.waited < self.patience)  # with no voters, the latest is best
        self.best[better] = totals[better]
        self.waited = np.where(better, 0, self.waited + 1)
        for choice in np.flatnonzero(better):
            self.outputs[choice] = outputs.numpy()
        if better[-1]:
            self.state = {name: value.detach().clone() for name, value in network.state_dict().items()}
            self.curve.kept = epoch
        self.curve.epochs.append(epoch)
        self.curve.train.append(float(np.mean(train_losses)))
        if len(outputs):
            self.curve.held.append(float(totals[-1] / self.weight.sum()))
        return bool((self.waited >= self.patience).all())

    def _losses(self, outputs: Tensor) -> list[np.ndarray]:
        """Each row's loss: for classes, at each of the `TEMPERINGS`."""
        if self.target.is_floating_point():
            return [row_losses(outputs, self.target).numpy()]
        logits = (outputs - outputs.amax(1, keepdim=True)).T.contiguous()  # sums along a short last axis are slow
        own = logits.gather(0, self.target[None])[0]
        return [((logits * factor).exp().sum(0).log() - own * factor).numpy() for factor in TEMPERINGS]

    def member(
        self, network: nn.Module, blueprint: dict[str, Any], planned_epochs: float, engine: str, reason: str | None
    ) -> Member:
        """Put the best weights back into `network`, and wrap it up."""
        if not self.state or not all(torch.isfinite(value).all() for value in self.state.values()):
            refuse_divergence(np.array(np.nan))
        network.load_state_dict(self.state)
        stop = self.curve.kept / planned_epochs
        return Member(network.cpu().eval(), blueprint, self.outputs, self.curve, stop, engine, reason)
