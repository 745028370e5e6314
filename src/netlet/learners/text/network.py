"""The learner for a text alone: how its networks are sized and trained."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netlet.batches import NUMBERS, Batch, as_tensor
from netlet.encoders.preprocessor import Preprocessor
from netlet.encoders.texts import TextEncoder
from netlet.errors import NetletError
from netlet.learners.base import Job, Learner, Plan, Trained, new_network
from netlet.learners.loop import Schedule, named_optimizer, train_network
from netlet.learners.text.baseline import word_baseline
from netlet.learners.text.options import EFFORTS, TextOptions, needed_folds
from netlet.learners.text.relevance import relevance
from netlet.model.member import Member
from netlet.nets.registry import Config
from netlet.nets.text import MASS, WORD, Correction, TextNetwork
from netlet.parallel.workers import Progress
from netlet.settings import Settings
from netlet.tasks.base import Task
from netlet.tasks.losses import Loss
from netlet.training.optimizers import new_optimizer

MOST_WEIGHTS = 8_000_000  # in the table, beyond which classes share `FEWEST_FACTORS` or more columns
FEWEST_FACTORS = 32
DENSE_RATE = 0.03
ADAPTIVE_RATE = 0.02  # for Adam and its kin
EXPLAINED = "explained"  # an input that holds the outputs which other columns account for


class TextLearner(Learner):
    subject = "a text alone"

    @staticmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool:
        return features.text_column is not None

    def design(self, batch: Batch) -> tuple[Plan, Sequence[TextOptions]]:
        settings = self.settings
        if settings.adds_terms:
            raise NetletError("Polynomial and sinusoid features need number columns, and there is only a text.")
        plan, variants = EFFORTS[settings.effort]
        if settings.model == "mlp" or settings.activation:
            variants = [replace(each, hidden=(16,)) for each in variants]
        usable = [each for each in variants if not (each.hidden and settings.model == "linear")]
        plan = replace(plan, folds=needed_folds(plan, settings.effort, len(batch[NUMBERS])))
        return plan, [settings.applied_to(each, self.subject) for each in usable]

    def train(self, job: Job, progress: Progress) -> Trained:
        return self.train_on(self.features.of_kind("text")[0], job, progress)

    def baseline(self, job: Job) -> np.ndarray:
        return word_baseline(self, job)

    def train_on(self, encoder: TextEncoder, job: Job, progress: Progress, explained: Any = None) -> Trained:
        """Given the outputs that other columns have `explained`, the network learns only what they leave."""
        config, inputs = _config(len(encoder.vocabulary), self.task, job.options), [encoder.input_name]
        # Sizes that are powers of two let one compiled step serve many data sets.
        network = new_network(padded := config | {"grams": 1 << max((config["grams"] - 1).bit_length(), 12)})
        optimizer = _optimizer(network, _initialise(network, job, encoder, self.task.loss), job.options, self)
        # PyTorch's sparse steps are very slow.
        schedule = replace(_schedule(job, job.options, self.settings), always_compiles=True)
        trainee, arguments = (network, inputs) if explained is None else (Correction(network), [EXPLAINED, *inputs])
        job = replace(job, batch={**job.batch, EXPLAINED: explained})
        trained = train_network(self, job, progress, trainee, padded, arguments, optimizer, schedule)
        weights = Member.of(network, config, inputs).weights
        weights["table"] = weights["table"][: config["grams"]].copy()
        return replace(trained, member=Member(config, inputs, weights))


def _config(grams: int, task: Task, chosen: TextOptions) -> Config:
    widths, direct = [*map(int, chosen.hidden)], task.hints.free_outputs
    if task.outputs > (factors := max(MOST_WEIGHTS // max(grams, 1), FEWEST_FACTORS)):
        widths, direct = widths or [factors], 0
    sizes = {"grams": max(grams, 1), "outputs": task.outputs, "direct": direct, "widths": widths}
    return {"type": "text", **sizes, "activation": chosen.activation if len(chosen.hidden) else None}


@torch.no_grad()
def _initialise(network: TextNetwork, job: Job, encoder: TextEncoder, loss: Loss) -> Tensor:
    """Fit what is not learned to the training rows, and return how much each entry of the table counts."""
    texts, rows = job.batch[encoder.input_name], job.fold.train
    table, direct = network.table, network.direct
    own = torch.from_numpy(relevance(texts, len(encoder.vocabulary), job, loss, direct))
    shared = own.square().mean(1, keepdim=True).sqrt()
    scales = torch.zeros_like(table)
    scales[: len(own), :direct], scales[: len(own), direct:MASS] = own, shared
    table[: len(own), MASS:WORD], table[: encoder.words, WORD:] = shared.square(), shared[: encoder.words] > 0
    if network.layers is not None:
        generator = torch.Generator().manual_seed(job.seed)
        hidden = scales[:, direct:MASS]
        table[:, direct:MASS] = 0.01 * hidden * torch.randn(hidden.shape, generator=generator)
        network.layers.initialise(generator)
        last = network.layers.weights[-1]
        last.normal_(0, last.shape[1] ** -0.5, generator=generator)

    mass, words = network.sums(as_tensor(texts))[rows, MASS:].numpy().T
    wordless = float(np.mean(words[mass > 0] == 0)) if mass.any() else 0.0
    network.wordless[:] = min(4 * wordless, 1.0) ** 2
    network.prior[:] = torch.from_numpy(job.neutral)
    return scales


def _schedule(job: Job, chosen: TextOptions, settings: Settings) -> Schedule:
    rows, batch_size = len(job.fold.train), chosen.batch_size
    if settings.epochs is not None:
        return Schedule.of_epochs(settings.epochs, rows, batch_size)
    epochs = max(min(chosen.epochs, chosen.most_steps * batch_size / rows), 2)
    return Schedule(int(np.ceil(epochs * rows / batch_size)), batch_size, chosen.checks if len(job.fold.held) else 1, 2)


def _optimizer(network: TextNetwork, scales: Tensor, chosen: TextOptions, learner: Learner) -> torch.optim.Optimizer:
    settings, rate = learner.settings, chosen.lr * chosen.batch_size * learner.task.hints.text_rate
    if settings.optimizer not in (None, "adagrad"):
        network.sparse = False  # their state moves in every step, for every row
        usual = rate / 20 if settings.optimizer == "sgd" else ADAPTIVE_RATE
        return named_optimizer(settings.optimizer, network.parameters(), settings.lr or usual)
    if not torch.sparse.check_sparse_tensor_invariants.is_enabled():
        torch.sparse.check_sparse_tensor_invariants.disable()  # PyTorch's Adagrad warns unless its default is asked for
    dense = [parameter for parameter in network.parameters() if parameter is not network.table]
    groups: list[dict[str, Any]] = [{"params": [network.table], "lr": chosen.largest_step}, {"params": dense}]
    optimizer = new_optimizer(torch.optim.Adagrad, groups, lr=DENSE_RATE, initial_accumulator_value=1e-4)
    # To scale an input is to scale its weight's steps by the square. Adagrad's first sums do that with no stored
    # weight for each entry of the texts, and an infinite sum keeps a weight as it is.
    optimizer.state[network.table]["sum"] = (chosen.largest_step / (rate * scales.square())).square()
    return optimizer
