"""The variants of a text's network that each effort trains. The values were chosen by held-out loss."""

import math
from dataclasses import dataclass, replace

from netlet.learners.base import Plan
from netlet.settings import Activation, Amount, Count, Positive, Widths


@dataclass(frozen=True)
class TextOptions:
    rarity: Amount = 1.0  # an n-gram counts by this power of its inverse document frequency,
    contrast: Amount = 0.0  # and by this power of what it says of the target by itself
    hidden: Widths = ()
    activation: Activation = "relu"
    lr: Positive = 1.0  # for each text
    largest_step: Positive = 3.0  # of an n-gram's weight
    batch_size: Count = 32
    epochs: Count = 6
    most_steps: Count = 10_000  # but there are always two epochs
    checks: Count = 6


RARE, TELLING = TextOptions(), TextOptions(rarity=0.0, contrast=1.0)
EFFORTS: dict[str, tuple[Plan, list[TextOptions]]] = {
    "quick": (Plan(folds=1, refits=1), [TextOptions(0.5, 0.5, epochs=3, most_steps=5_000, checks=3)]),
    "normal": (Plan(folds=5, refits=1), [RARE, TELLING]),
    "best": (
        Plan(folds=5, refits=3),
        [replace(each, most_steps=100_000) for each in (RARE, TELLING, replace(RARE, hidden=(8,)))],
    ),
}
ENOUGH_HELD = {"quick": 10_000, "normal": 20_000, "best": 100_000}  # rows in all folds, beyond which more add nothing


def needed_folds(plan: Plan, effort: str, rows: int) -> int:
    return min(plan.folds, math.ceil(ENOUGH_HELD[effort] / (plan.share * rows)))
