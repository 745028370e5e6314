"""The kinds of table network that each effort trains. `Settings.options` may set any field of `Hyperparameters`."""

import math
from dataclasses import dataclass, replace

from netlet.models.recipe import Plan
from netlet.models.settings import Settings


@dataclass(frozen=True)
class Hyperparameters:
    hidden: tuple[int, ...] = (96, 96, 96)
    activation: str = "silu"
    dropout: float = 0.1
    regression_dropout: float = 0.4  # a share of `dropout`, whose noise costs a precise target more than a class

    per_number: int = 3  # features, mixed from the number's waves and ramps
    per_category: int = 4
    waves: int = 8
    frequency: float = 0.2
    loudness: float = 0.3  # of the waves
    gentle_ramps: int = 16
    steep_ramps: int = 16
    least_evidence: float = 6.0  # of a jump in the target, for a steep ramp

    # The sizes of the first weights.
    first_weights: float = 0.6
    first_embeddings: float = 0.2
    first_ramps: float = 0.1
    rank_range: float = 4.0
    selectivity: float = 1.0  # how far a number that tells little by itself starts scaled down

    lr: float = 0.008
    weight_decay: float = 0.1
    scale_decay: float = 0.02
    # Learning rates, as multiples of `lr`.
    scale_rate: float = 10.0
    wave_rate: float = 1.5
    ramp_rate: float = 1.0
    category_rate: float = 0.3
    width_damping: float = 0.5  # the first layer's rate falls with this power of its inputs

    batch_size: int | None = None  # by default, it follows the table's size
    steps: int = 1_900  # for 4,000 training rows in batches of 128; more rows get more
    checks: int = 14
    patience: int = 5


# Each does best on another sort of table, and their errors differ enough for the blend to beat them all.
SHARP = Hyperparameters(selectivity=3.0, scale_rate=1.5)
SMOOTH = Hyperparameters(
    activation="relu",
    dropout=0.08,
    regression_dropout=0.7,
    frequency=0.15,
    loudness=1.0,
    least_evidence=16.0,
    first_weights=0.3,
    first_ramps=0.0,
    rank_range=5.0,
    lr=0.003,
    weight_decay=0.4,
    scale_decay=0.03,
    scale_rate=16.0,
    ramp_rate=0.4,
    width_damping=0.9,
    steps=1_500,
)
WAVY = Hyperparameters(
    dropout=0.3,
    regression_dropout=0.1,
    frequency=1.5,
    least_evidence=16.0,
    first_weights=0.3,
    first_embeddings=0.6,
    first_ramps=0.0,
    rank_range=2.0,
    lr=0.01,
    weight_decay=0.4,
    scale_decay=0.001,
    scale_rate=16.0,
    ramp_rate=0.4,
    steps=1_500,
)
# The folds, and the kinds of member that are trained on each.
EFFORTS: dict[str, tuple[Plan, list[Hyperparameters]]] = {
    "quick": (Plan(folds=3, share=0.15), [Hyperparameters(hidden=(64, 64, 64), steps=1_200, checks=10, patience=4)]),
    "normal": (Plan(folds=5, share=0.2), [SHARP, SMOOTH, WAVY]),
    "best": (
        Plan(folds=10, share=0.1),
        [SHARP, SMOOTH, WAVY]
        + [replace(each, hidden=(192, 192, 192), steps=2 * each.steps, checks=30) for each in (SHARP, SMOOTH, WAVY)],
    ),
}
ROWS_FOR_ALL_FOLDS = 35_000


def variants(settings: Settings) -> list[Hyperparameters]:
    chosen = settings.overrides(Hyperparameters, "table")
    return [replace(variant, **chosen) for variant in EFFORTS[settings.effort][1]]


def plan(settings: Settings, rows: int) -> Plan:
    """A large table gains more from long training than from many folds."""
    usual = EFFORTS[settings.effort][0]
    folds = min(usual.folds, max(math.ceil(usual.folds * ROWS_FOR_ALL_FOLDS / max(rows, 1)), 2))
    return replace(usual, folds=folds, variants=len(variants(settings)))
