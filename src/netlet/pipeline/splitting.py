"""Deciding which rows can be scored, and which kind of folds the rows need."""

from dataclasses import dataclass

import numpy as np

from netlet.data.scratch import spill
from netlet.errors import NetletError
from netlet.evaluation import splits
from netlet.evaluation.splits import Fold
from netlet.learners.base import Plan
from netlet.pipeline.copies import Copies
from netlet.pipeline.dataset import Dataset

MOST_HELD_OUTPUTS = 4_000_000  # in one fold, so that thousands of classes fit in memory


@dataclass(frozen=True)
class Split:
    plan: Plan
    folds: list[Fold]
    clusters: np.ndarray  # rows with the same number are not independent
    forward: bool  # in time
    grouped: bool
    missed: float  # the share of the rows that no model could get right without having seen them
    searched: bool = False  # then only the last fold is scored, since the search sees all other rows

    @property
    def scored_folds(self) -> list[Fold]:
        return self.folds[-1:] if self.searched else self.folds

    @property
    def scored(self) -> np.ndarray:
        return np.concatenate([fold.held[fold.scored] for fold in self.scored_folds])

    @property
    def method(self) -> str:
        if self.forward:
            method = f"later rows{' of unseen groups' * self.grouped}, after training on earlier"
        else:
            method = f"{len(self.folds)} held-out folds" if len(self.scored_folds) > 1 else "one held-out split"
            method += " of whole groups" * self.grouped
        return method + ", unseen by the search" * self.searched


def split_rows(data: Dataset, copies: Copies, plan: Plan, seed: int) -> Split:
    rows, task, random = data.rows, data.task, np.random.default_rng(seed)
    units, scorable = copies.sets, task.scorable(rows.target, copies.sets)
    missed = float(np.average(~scorable, weights=rows.weight))
    if rows.time is not None and copies.together:  # a later copy of an earlier row would be scored from memory
        earliest = np.full(len(rows), np.inf)
        np.fmin.at(earliest, copies.sets, rows.time)
        scorable &= rows.time == earliest[copies.sets]
    if rows.groups is not None:
        if rows.groups.min() == rows.groups.max():
            raise NetletError("All rows are in one group, so no group can be held out to score the model.")
        units = splits.joined(rows.groups, copies.sets)
        if np.bincount(units).max() > 2 * np.bincount(rows.groups).max() + len(rows) / 4:
            # Shared rows chain most groups into one. Keep the groups apart, and score no row that another group has.
            units = np.unique(rows.groups, return_inverse=True)[1]
            scorable &= np.bincount(np.unique(copies.sets * len(rows) + units) // len(rows))[copies.sets] == 1
    share = min(plan.share, min(plan.most_held, MOST_HELD_OUTPUTS / task.outputs) / len(rows))
    if rows.time is None:
        folds = splits.stratified_folds(task.strata(rows.target, units), units, scorable, plan.folds, share, random)
    elif rows.groups is None:
        folds = splits.forward_folds(rows.time, scorable, plan.folds, share)
        units = splits.stretches(rows.time, np.concatenate([fold.held for fold in folds]))
    else:
        folds = splits.forward_group_folds(rows.time, units, scorable, plan.folds, random)
    return Split(plan, folds, spill(units), rows.time is not None, rows.groups is not None, missed)
