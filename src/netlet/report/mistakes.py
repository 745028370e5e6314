"""Which held-out rows to show: those that the model got most wrong, and typical ones."""

import numpy as np

from netlet.columns.categories import canonical
from netlet.report.columns import by_importance
from netlet.report.page import Block, Table
from netlet.report.view import View

_MOST_COLUMNS = 12


def worst(view: View, most: int) -> np.ndarray:
    """Places in `held.sample`, from the largest loss down."""
    order = np.argsort(-view.held.losses[view.held.sampled], kind="stable")
    return order[view.are_wrong(view.held.sampled[order])][:most]


def typical(view: View, most: int) -> np.ndarray:
    """Places in the random part of `held.sample`."""
    places = np.random.default_rng(0).permutation(view.held.random)
    sorts = view.sorts(view.held.sampled[places])
    turns = np.tril(sorts[:, None] == sorts).sum(axis=1)
    return places[np.lexsort((sorts, turns))][:most]


def rows(view: View) -> list[Block]:
    held, places = view.held, worst(view, 10)
    if not len(places) or not (view.features.numbers or view.features.codes):
        return []
    names = by_importance(view)[:_MOST_COLUMNS]
    outcomes = [view.outcome(row) for row in held.sampled[places]]
    lines = [
        [int(held.rows[held.sampled[place]]) + 1, *outcome.values(), *map(canonical, cells)]
        for place, outcome, cells in zip(places, outcomes, held.sample[places, names].rows(), strict=True)
    ]
    caption = "Check these rows: a confident mistake is often a wrong label. Row 1 is the first row of data."
    return [Table("", ["Row", *outcomes[0], *names], lines, caption=caption, wide=True)]
