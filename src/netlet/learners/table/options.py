"""The variants of a table's network that each effort trains. docs/options.md describes the fields.

The values were chosen by held-out loss on the training rows of the benchmark's tables and of others.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from netlet.learners.base import Plan
from netlet.settings import COUNT, Activation, Amount, Count, Flag, Positive, Share, Size, SizeOrZero, Widths


@dataclass(frozen=True)
class TableOptions:
    hidden: Widths = (96, 96, 96)
    activation: Activation = "silu"
    dropout: Share = 0.1
    regression_dropout: Amount = 0.4  # a share of `dropout`, for a loss that suffers from noise

    per_number: SizeOrZero = 3
    per_category: Size = 4
    frequencies: Size = 8
    frequency: Amount = 0.2
    periodic_scale: Amount = 0.3
    quantile_bins: Size = 16
    jump_bins: SizeOrZero = 16
    least_evidence: Amount = 6.0

    first_weights: Amount = 0.6
    first_embeddings: Amount = 0.2
    first_bins: Amount = 0.1
    rank_range: Amount = 4.0
    selectivity: Amount = 1.0

    lr: Positive = 0.008
    weight_decay: Amount = 0.1
    scale_decay: Amount = 0.02
    scale_rate: Amount = 10.0
    periodic_rate: Amount = 1.5
    bin_rate: Amount = 1.0
    category_rate: Amount = 0.3
    width_damping: Amount = 0.5

    batch_size: Annotated[int | None, COUNT] = None  # by default, it follows the table's size
    steps: Count = 1_900  # for 4,000 training rows in batches of 128; more rows get more
    checks: Count = 14
    patience: Count = 5
    trend: Flag = True
    log_link: Flag = False  # where the target is skewed


# Each does best on another sort of table, and their errors differ enough for the blend to beat them all.
SHARP = TableOptions(selectivity=3.0, scale_rate=1.5, log_link=True)
SMOOTH = TableOptions(
    activation="relu",
    dropout=0.08,
    regression_dropout=0.7,
    frequency=0.15,
    periodic_scale=1.0,
    least_evidence=16.0,
    first_weights=0.3,
    first_bins=0.0,
    rank_range=5.0,
    lr=0.003,
    weight_decay=0.4,
    scale_decay=0.03,
    scale_rate=16.0,
    bin_rate=0.4,
    width_damping=0.9,
    steps=1_500,
)
PERIODIC = TableOptions(
    dropout=0.3,
    regression_dropout=0.1,
    frequency=1.5,
    least_evidence=16.0,
    first_weights=0.3,
    first_embeddings=0.6,
    first_bins=0.0,
    rank_range=2.0,
    lr=0.01,
    weight_decay=0.4,
    scale_decay=0.001,
    scale_rate=16.0,
    bin_rate=0.4,
    steps=1_500,
    trend=False,  # so that held-out rows can speak against the trend
)
# The folds, and the variants that are trained on each.
EFFORTS: dict[str, tuple[Plan, list[TableOptions]]] = {
    "quick": (Plan(folds=3, share=0.15), [TableOptions(hidden=(64, 64, 64), steps=1_200, checks=10, patience=4)]),
    "normal": (Plan(folds=5, share=0.2), [SHARP, SMOOTH, PERIODIC]),
    "best": (
        Plan(folds=10, share=0.1),
        [SHARP, SMOOTH, PERIODIC]
        + [
            replace(each, hidden=(192, 192, 192), steps=2 * each.steps, checks=30) for each in (SHARP, SMOOTH, PERIODIC)
        ],
    ),
}
