"""The learner for one column that a pretrained encoder reads: heads on its embeddings, beside networks from scratch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from netlet.batches import Batch
from netlet.encoders.preprocessor import Preprocessor
from netlet.errors import NetletError
from netlet.learners.base import Job, Learner, Plan, Trained, new_network
from netlet.learners.loop import Schedule, named_optimizer, train_network
from netlet.learners.pictures.network import PictureLearner
from netlet.learners.solver import solve_linear
from netlet.learners.text.network import TextLearner
from netlet.model.member import Member
from netlet.nets.head import Head
from netlet.parallel.workers import Progress
from netlet.sampling import subsample
from netlet.settings import Activation, Amount, Count, Positive, Settings, Share, Widths
from netlet.tasks.base import Task
from netlet.training.optimizers import new_optimizer

SOLVED_ROWS, ITERATIONS = 20_000, 40
FEWEST_STEPS, MOST_STEPS = 150, 5_000


@dataclass(frozen=True)
class HeadOptions:
    """Without hidden layers a head is solved, and only `penalty` counts. The values were chosen by held-out loss."""

    hidden: Widths = ()
    penalty: Positive = 0.5  # for embeddings whose mean squared length is 1
    activation: Activation = "gelu"
    dropout: Share = 0.5
    lr: Positive = 0.001
    weight_decay: Amount = 0.1
    batch_size: Count = 64


HEADS = [HeadOptions((512,)), HeadOptions(penalty=1.0), HeadOptions(penalty=0.03)]


class EmbeddingLearner(Learner):
    subject = "a pretrained encoder's head"

    @staticmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool:
        return len(features.encoders) == 1 and bool(features.pretrained)

    def design(self, batch: Batch) -> tuple[Plan, Sequence[Any]]:
        """The user's choices are for the heads."""
        settings, self.input = self.settings, self.features.encoders[0].inputs[-1]
        if settings.adds_terms:
            raise NetletError("Polynomial and sinusoid features are for tables, not for an encoder's embeddings.")
        heads = [each for each in HEADS if settings.model != ("linear" if each.hidden else "mlp")]
        heads = [settings.applied_to(each, self.subject) for each in (heads[:1] if settings.hidden else heads)]
        plain = replace(settings.plain(), model="linear" if settings.model == "linear" else "auto")
        if self.features.text_column:
            self.scratch: Learner = TextLearner(plain, self.task, self.features, batch)
            return self.scratch.plan, [*self.scratch.variants, *heads]
        # Convolutions take several times as long as the encoder, and seldom add to it.
        self.scratch = PictureLearner(replace(plain, effort="quick"), self.task, self.features, batch)
        return Plan(refits=1), [*heads, *self.scratch.variants[: settings.effort == "best"]]

    def train(self, job: Job, progress: Progress) -> Trained:
        if isinstance(job.options, HeadOptions):
            return train_head(self, self.input, job, progress)
        return self.scratch.train(job, progress)

    def baseline(self, job: Job) -> np.ndarray:
        return self.scratch.baseline(job)


def train_head(learner: Learner, name: str, job: Job, progress: Progress) -> Trained:
    """On the embeddings that the batch holds under `name`."""
    chosen, settings, embeddings = job.options, learner.settings, job.batch[name]
    widths = [embeddings.shape[1], *map(int, chosen.hidden), learner.task.outputs]
    network = new_network(config := {"type": "head", "widths": widths, "activation": chosen.activation})
    rows = subsample(job.fold.train, SOLVED_ROWS)
    rows = rows[filled] if (filled := embeddings[rows].any(1)).any() else rows
    _initialise(network, torch.from_numpy(embeddings[rows]), job)
    if not chosen.hidden:
        _solve(network, learner, job, embeddings[rows], rows)
        with torch.no_grad():
            outputs = [network(torch.from_numpy(embeddings[job.fold.held])).numpy()] * (len(job.fold.validators) + 1)
        return Trained(Member.of(network, config, [name]), outputs, "solver", "a linear model is solved directly")

    network.dropout, count = chosen.dropout, len(job.fold.train)
    if settings.optimizer:
        optimizer = named_optimizer(settings.optimizer, network.parameters(), settings.lr)
    else:
        optimizer = new_optimizer(
            torch.optim.AdamW, network.parameters(), lr=chosen.lr, weight_decay=chosen.weight_decay
        )
    steps = int(np.clip(12 * count / chosen.batch_size, FEWEST_STEPS, MOST_STEPS))
    schedule = Schedule(steps, chosen.batch_size, 10, 3, always_compiles=True, smoothing=0.1)
    if settings.epochs is not None:
        schedule = Schedule.of_epochs(settings.epochs, count, chosen.batch_size)
    return train_network(learner, job, progress, network, config, [name], optimizer, schedule)


@torch.no_grad()
def _initialise(network: Head, embeddings: torch.Tensor, job: Job) -> None:
    """One scale serves all dimensions, since those that vary least are mostly noise."""
    network.centre[:] = embeddings.mean(0)
    network.inverse_scale[:] = 1 / (embeddings - network.centre).square().mean().sqrt().clamp(min=1e-6)
    network.prior[:] = torch.from_numpy(job.neutral)
    network.layers.initialise(torch.Generator().manual_seed(job.seed))


@torch.no_grad()
def _solve(network: Head, learner: Learner, job: Job, embeddings: np.ndarray, rows: np.ndarray) -> None:
    width = embeddings.shape[1]
    design = np.hstack([np.ones((len(rows), 1)), network.scaled(torch.from_numpy(embeddings)).numpy()])
    # The intercept is held back a little, since a class can be absent from a fold.
    penalty = np.r_[0.01, np.full(width, job.options.penalty * width)]
    solved = solve_linear(learner.task, design, job.target[rows], job.weights(rows), penalty, ITERATIONS)
    network.layers.biases[0][:] = torch.from_numpy(solved[0] - job.neutral)
    network.layers.weights[0][:] = torch.from_numpy(solved[1:].T)
