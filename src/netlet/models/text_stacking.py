"""Texts beside other columns: each text column is boiled down to scores, which join the table's numbers.

A text network knows its own training rows almost by heart, so the table's network would trust it far too much. It
learns instead from the scores of networks that did not see the row (Wolpert, 1992).
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from netlet.engine.bags import Bags
from netlet.features.lexicon import Lexicon
from netlet.features.table import NumberSlot, TableLayout
from netlet.models import table_linear, text_network
from netlet.models.settings import Settings
from netlet.nets.text import MixedNetwork
from netlet.training.folds import Fold, Job, Member, Progress

INNER_FOLDS = {"quick": 3, "normal": 4, "best": 8}
READING_SHARE = 0.3  # of the work, for the progress bar


def with_scores(layout: TableLayout, columns: list[str], outputs: int) -> TableLayout:
    parts = ["text score"] if outputs == 1 else [f"text score {number}" for number in range(1, outputs + 1)]
    scores = [NumberSlot(column, part, False, 0.0, 1.0) for column in columns for part in parts]
    return TableLayout([*layout.numbers, *scores], layout.codes)


def train(
    job: Job,
    report: Progress,
    layout: TableLayout,
    lexicons: Mapping[str, Lexicon],
    settings: Settings,
    train_table: Callable[[Job, Progress], Member],
) -> Member:
    """`train_table` takes the inputs of the layout `with_scores`."""
    reading = Settings(engine=settings.engine, device=settings.device)  # the user's other choices are for the table
    # The table's network tempers scores that overfit, so these may learn numbers faster than a text alone does.
    chosen = replace(text_network.EFFORTS[settings.effort][1][0], lr=1.0 if job.classifies else 3.0)
    numbers, codes = (torch.from_numpy(np.asarray(column)) for column in job.inputs[:2])
    explained, folds = linear_outputs(job, layout), INNER_FOLDS[settings.effort]

    def read(texts: Bags, lexicon: Lexicon, rows: np.ndarray) -> Member:
        inner = replace(job, fold=replace(Fold.whole(0), train=rows), stop=1.0)
        return text_network.train(inner, lambda _: None, texts, lexicon, chosen, reading, explained)

    def run(member: Member, texts: Bags) -> Tensor:
        with torch.no_grad():
            return member.network(numbers, codes, texts)

    readers, scores = [], []
    for texts, lexicon in zip(job.inputs[2:], lexicons.values(), strict=True):
        assert isinstance(texts, Bags)
        readers.append(read(texts, lexicon, job.fold.train))
        scores.append(run(readers[-1], texts))
        hands = inner_folds(job, texts, len(lexicon), folds)
        for hand in np.unique(hands):
            if len(others := job.fold.train[hands != hand]):
                unseen = job.fold.train[hands == hand]
                scores[-1][unseen] = run(read(texts, lexicon, others), texts)[unseen]
            report(READING_SHARE * (len(readers) - 1 + (hand + 1) / folds) / len(lexicons))

    stacked = replace(job, inputs=[torch.cat([numbers, *scores], 1), codes])
    table = train_table(stacked, lambda share: report(READING_SHARE + (1 - READING_SHARE) * share))
    networks: list[nn.Module] = [reader.network for reader in readers]
    blueprint = {"readers": [reader.blueprint for reader in readers], "table": table.blueprint}
    return replace(table, network=MixedNetwork(networks, table.network).eval(), blueprint=blueprint)


@torch.no_grad()
def linear_outputs(job: Job, layout: TableLayout) -> Tensor:
    """For every row, by a linear model of the columns that are not texts."""
    network = table_linear.fit(job, table_linear.blueprint(layout, job.outputs), rough=True)
    return network(*(torch.from_numpy(np.asarray(column)) for column in job.inputs[:2]))


def inner_folds(job: Job, texts: Bags, grams: int, folds: int) -> np.ndarray:
    """Each training row's inner fold. Groups, stretches of time and copies of a text are not divided."""
    rows = job.fold.train
    if job.blocks is not None:
        keys = job.blocks[rows]
    else:
        dice = torch.rand(max(grams, 1), 1, generator=torch.Generator().manual_seed(job.seed))
        keys = functional.embedding_bag(texts.indices, dice, texts.offsets, mode="mean", include_last_offset=True)
        keys = keys.numpy()[rows, 0]
    distinct, places = np.unique(keys, return_inverse=True)
    return places * folds // len(distinct) if job.blocks is not None else places % folds
