"""How a text column's network is sized and trained. `Settings.options` may set any field of `Hyperparameters`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netlet.engine.bags import Bags
from netlet.errors import NetletError
from netlet.features.lexicon import Lexicon
from netlet.features.relevance import relevance
from netlet.models.members import neutral_logits
from netlet.models.recipe import Plan
from netlet.models.settings import Settings
from netlet.nets.text import MASS, WORD, Correction, TextNetwork
from netlet.training.epochs import Budget, make_optimizer, train_member
from netlet.training.folds import Job, Member, Progress
from netlet.training.optimizers import new_optimizer


@dataclass(frozen=True)
class Hyperparameters:
    rarity: float = 1.0  # an n-gram counts by this power of its inverse document frequency,
    contrast: float = 0.0  # and by this power of what it says of the target by itself
    hidden: tuple[int, ...] = ()
    activation: str = "relu"
    lr: float = 1.0  # for each text
    largest_step: float = 3.0  # of an n-gram's weight
    batch_size: int = 32
    epochs: int = 6
    most_steps: int = 10_000  # but there are always two epochs
    checks: int = 6


RARE, TELLING = Hyperparameters(), Hyperparameters(rarity=0.0, contrast=1.0)
EFFORTS: dict[str, tuple[Plan, list[Hyperparameters]]] = {
    "quick": (Plan(folds=1, refits=1), [Hyperparameters(0.5, 0.5, epochs=3, most_steps=5_000, checks=3)]),
    "normal": (Plan(folds=5, refits=1), [RARE, TELLING]),
    "best": (
        Plan(folds=5, refits=3),
        [replace(each, most_steps=100_000) for each in (RARE, TELLING, replace(RARE, hidden=(8,)))],
    ),
}
ENOUGH_HELD = {"quick": 10_000, "normal": 20_000, "best": 100_000}  # rows in all folds, beyond which more add nothing
MOST_WEIGHTS = 8_000_000  # in the table, beyond which classes share `FEWEST_FACTORS` or more columns
FEWEST_FACTORS = 32
DENSE_RATE = 0.03
ADAPTIVE_RATE = 0.02  # for Adam and its kin
REGRESSION_RATE = 0.06  # squared errors bend more sharply than cross-entropy, and no calibration undoes overfitting


def variants(settings: Settings) -> list[Hyperparameters]:
    if settings.polynomial > 1 or settings.sinusoids:
        raise NetletError("Polynomial and sinusoid features need number columns, and there is only a text.")
    chosen: dict[str, Any] = {"hidden": (16,)} if settings.model == "mlp" or settings.activation else {}
    chosen |= settings.overrides(Hyperparameters, "text")
    usable = [each for each in EFFORTS[settings.effort][1] if not (each.hidden and settings.model == "linear")]
    return [replace(each, **chosen) for each in usable]


def plan(settings: Settings, rows: int) -> Plan:
    usual = EFFORTS[settings.effort][0]
    return replace(usual, folds=needed_folds(usual, settings, rows), variants=len(variants(settings)))


def needed_folds(usual: Plan, settings: Settings, rows: int) -> int:
    return min(usual.folds, int(np.ceil(ENOUGH_HELD[settings.effort] / (usual.share * rows))))


def train(
    job: Job,
    report: Progress,
    texts: Bags,
    lexicon: Lexicon,
    chosen: Hyperparameters,
    settings: Settings,
    explained: Tensor | None = None,
) -> Member:
    """Given the outputs that other columns have `explained`, the network learns only what they leave."""
    blueprint = _blueprint(len(lexicon), job, chosen)
    # Sizes that are powers of two let one compiled step serve many data sets.
    padded: dict[str, Any] = blueprint | {"grams": 1 << max((len(lexicon) - 1).bit_length(), 12)}
    network = TextNetwork(**padded)
    scales = _initialise(network, job, texts, lexicon, chosen)
    budget = replace(_budget(job, chosen, settings), always_compiles=True)  # PyTorch's sparse steps are very slow
    optimizer = _optimizer(network, scales, job, chosen, settings)
    learner, others = (network, job.inputs[:2]) if explained is None else (Correction(network), [explained])
    job = replace(job, inputs=[*others, texts])
    member = train_member(job, report, learner, blueprint, optimizer, budget, settings)
    network.table, network.sparse = nn.Parameter(network.table.detach()[: blueprint["grams"]].clone()), True
    return replace(member, network=network)


def _blueprint(grams: int, job: Job, chosen: Hyperparameters) -> dict[str, Any]:
    outputs = job.outputs
    widths, direct = [*map(int, chosen.hidden)], 1 if job.classifies and outputs == 2 else outputs
    if outputs > (factors := max(MOST_WEIGHTS // max(grams, 1), FEWEST_FACTORS)):
        widths, direct = widths or [factors], 0
    activation = chosen.activation if chosen.hidden else None
    return {"grams": max(grams, 1), "outputs": outputs, "direct": direct, "widths": widths, "activation": activation}


@torch.no_grad()
def _initialise(network: TextNetwork, job: Job, texts: Bags, lexicon: Lexicon, chosen: Hyperparameters) -> Tensor:
    """Fit what is not learned to the training rows, and return how much each entry of the table counts."""
    rows, target = job.fold.train, job.target.numpy()
    table, direct = network.table, network.direct
    own = torch.from_numpy(relevance(texts, len(lexicon), rows, target, direct, chosen.rarity, chosen.contrast))
    shared = own.square().mean(1, keepdim=True).sqrt()
    scales = torch.zeros_like(table)
    scales[: len(own), :direct], scales[: len(own), direct:MASS] = own, shared
    table[: len(own), MASS:WORD], table[: lexicon.words, WORD:] = shared.square(), shared[: lexicon.words] > 0
    if network.layers is not None:
        generator = torch.Generator().manual_seed(job.seed)
        table[:, direct:MASS] = (
            0.01 * scales[:, direct:MASS] * torch.randn(table[:, direct:MASS].shape, generator=generator)
        )
        network.layers.initialise(generator)
        last = network.layers.weights[-1]
        last.normal_(0, last.shape[1] ** -0.5, generator=generator)

    mass, words = network.sums(texts)[rows, MASS:].numpy().T
    wordless = float(np.mean(words[mass > 0] == 0)) if mass.any() else 0.0
    network.wordless[:] = min(4 * wordless, 1.0) ** 2
    if job.classifies:
        network.prior[:] = neutral_logits(job)
    return scales


def _budget(job: Job, chosen: Hyperparameters, settings: Settings) -> Budget:
    rows, batch_size = len(job.fold.train), chosen.batch_size
    if settings.epochs is not None:
        return Budget.of_epochs(settings.epochs, rows, batch_size)
    epochs = max(min(chosen.epochs, chosen.most_steps * batch_size / rows), 2)
    return Budget(int(np.ceil(epochs * rows / batch_size)), batch_size, chosen.checks if len(job.fold.held) else 1, 2)


def _optimizer(
    network: TextNetwork, scales: Tensor, job: Job, chosen: Hyperparameters, settings: Settings
) -> torch.optim.Optimizer:
    rate = chosen.lr * chosen.batch_size * (min(job.outputs / 2, 16) ** 0.5 if job.classifies else REGRESSION_RATE)
    if settings.optimizer not in (None, "adagrad"):
        network.sparse = False  # their state moves in every step, for every row
        usual = rate / 20 if settings.optimizer == "sgd" else ADAPTIVE_RATE
        return make_optimizer(settings.optimizer, network.parameters(), settings.lr or usual)
    if not torch.sparse.check_sparse_tensor_invariants.is_enabled():
        torch.sparse.check_sparse_tensor_invariants.disable()  # PyTorch's Adagrad warns unless its default is asked for
    dense = [parameter for parameter in network.parameters() if parameter is not network.table]
    groups: list[dict[str, Any]] = [{"params": [network.table], "lr": chosen.largest_step}, {"params": dense}]
    optimizer = new_optimizer(torch.optim.Adagrad, groups, lr=DENSE_RATE, initial_accumulator_value=1e-4)
    # To scale an input is to scale its weight's steps by the square. Adagrad's first sums do that with no stored
    # weight for each entry of the texts, and an infinite sum keeps a weight as it is.
    optimizer.state[network.table]["sum"] = (chosen.largest_step / (rate * scales.square())).square()
    return optimizer
