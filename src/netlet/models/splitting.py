"""Deciding which rows are copies, which can be scored, and which kind of folds the rows need."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from netlet.data.scratch import spill
from netlet.errors import NetletError
from netlet.evaluation import checks, splits
from netlet.evaluation.results import Finding
from netlet.models.members import Workshop
from netlet.models.recipe import Plan
from netlet.training.folds import Fold

MOST_HELD_OUTPUTS = 4_000_000  # in one fold, so that thousands of classes fit in memory


@dataclass(frozen=True)
class Split:
    folds: list[Fold]
    clusters: np.ndarray  # rows with the same number are not independent
    distinct: np.ndarray  # one row for each set of copies
    method: str
    findings: list[Finding]

    @property
    def scored(self) -> np.ndarray:
        return np.concatenate([fold.held[fold.scored] for fold in self.folds])


def split_rows(X: Any, workshop: Workshop, plan: Plan) -> Split:
    rows, recipe, random = workshop.rows, workshop.recipe, np.random.default_rng(workshop.seed)
    distinct, copies = _copies(recipe.fingerprints(X, workshop.examples))
    repeats = len(rows) - len(distinct)
    # Were all of a shop's sales held out together because their inputs agree, no model could learn that shop.
    together = repeats > 0 and not (
        len(distinct) < 2
        or recipe.repeats_by_chance(workshop.examples, distinct)
        or (repeats > len(distinct) and checks.copies_disagree(copies, rows.target))
    )
    if not together:
        distinct = copies = np.arange(len(rows))
    scorable = np.ones(len(rows), bool)
    if rows.classifies:
        cases = np.unique(copies * workshop.outputs + rows.target) % workshop.outputs if together else rows.target
        scorable = np.bincount(cases)[rows.target] > 1
        if not scorable.any():
            raise NetletError(
                "Every class has just 1 sample, so there is nothing to learn. Is the target an identifier? "
                "If it holds amounts, use --task regression."
            )

    units = copies
    if rows.time is not None and together:  # a later copy of an earlier row would be scored from memory
        earliest = np.full(len(rows), np.inf)
        np.fmin.at(earliest, copies, rows.time)
        scorable &= rows.time == earliest[copies]
    if rows.groups is not None:
        if rows.groups.min() == rows.groups.max():
            raise NetletError("All rows are in one group, so no group can be held out to score the model.")
        units = splits.joined(rows.groups, copies)
        if np.bincount(units).max() > 2 * np.bincount(rows.groups).max() + len(rows) / 4:
            # Shared rows chain most groups into one. Keep the groups apart, and score no row that another group has.
            units = np.unique(rows.groups, return_inverse=True)[1]
            scorable &= np.bincount(np.unique(copies * len(rows) + units) // len(rows))[copies] == 1
    share = min(plan.share, min(plan.most_held, MOST_HELD_OUTPUTS / workshop.outputs) / len(rows))
    if rows.time is None:
        folds = splits.stratified_folds(rows.target, units, scorable, plan.folds, share, random)
        method = f"{len(folds)} held-out folds" if len(folds) > 1 else "one held-out split"
        method += " of whole groups" if rows.groups is not None else ""
    elif rows.groups is None:
        folds = splits.forward_folds(rows.time, scorable, plan.folds, share)
        method = "later rows, after training on earlier"
        units = splits.stretches(rows.time, np.concatenate([fold.held for fold in folds]))
    else:
        folds = splits.forward_group_folds(rows.time, units, scorable, plan.folds, random)
        method = "later rows of unseen groups, after training on earlier"
    return Split(folds, spill(units), spill(distinct), method, checks.repeated_rows(repeats, together))


def _copies(fingerprints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of copies, and the number of each row's set."""
    if np.diff(np.sort(fingerprints)).all():  # far quicker, for the many tables that have none
        return (every := np.arange(len(fingerprints))), every
    _, distinct, copies = np.unique(fingerprints, return_index=True, return_inverse=True)
    # Numbered by first appearance, so that the folds do not depend on how the cells were spelled or typed.
    return np.sort(distinct), np.argsort(np.argsort(distinct))[copies]
