"""Gradient boosting of oblivious trees (Friedman, 2001; Prokhorenkova et al., 2018). They err where networks do not."""

from dataclasses import dataclass

import numpy as np

from netlet.batches import TABLE
from netlet.learners.base import Job, Learner, Trained
from netlet.learners.stopping import EarlyStopping
from netlet.learners.table.binning import Binned, binned
from netlet.learners.table.splits import NO_CUT, SplitFinder
from netlet.model.member import Member
from netlet.nets.registry import Config, build_network
from netlet.parallel.workers import Progress
from netlet.sampling import subsample

MOST_OUTPUTS = 20  # each leaf has a value for each
MOST_ROWS, ROWS_A_TREE = 200_000, 16_000
FEWEST_FEATURES, MOST_FEATURES = 4, 24  # that one tree chooses among: half of all, within these
FEWEST_IN_LEAF = 3  # or it would hold the targets of single rows
TREES_A_CHECK, PATIENCE = 16, 3
PENALTY = 2.0  # on a leaf's value, as if it had so much more curvature
SIZES = (32, 128, 512, 2_048)  # to which the trees are padded, so that few shapes are compiled
OPPOSITES = np.array([[0.5, -0.5]], np.float32)  # the logits of two classes, from the first one's log odds


@dataclass(frozen=True)
class BoostingOptions:
    """The values were chosen by held-out loss on the training rows of 39 tables."""

    trees: int
    depth: int
    rate: float = 0.15
    bins: int = 200
    row_share: float = 1.0  # that each tree learns from
    luck: float = 0.1  # the spread of the logarithm of a random factor for each feature's gain

    @classmethod
    def for_table(cls, rows: int, thorough: bool) -> "BoostingOptions":
        trees, slower = (2_048, 2.5) if thorough else (512, 1)
        depth = int(np.clip(np.log2(rows / 6), 2, 7 if rows < 30_000 else 8))
        if rows < 1_500:  # a small table is best learned slowly, by trees that differ much
            return cls(trees, depth, 0.08 / slower, bins=32, row_share=0.7, luck=0.4)
        return cls(trees, depth, cls.rate / slower)


def boost(learner: Learner, job: Job, progress: Progress) -> Trained:
    booster, stopping = _Booster(learner, job), EarlyStopping(job, learner.task.loss, PATIENCE, keeps_last=False)
    planned = max(round(job.options.trees * job.stop), 1)
    for grown in range(1, planned + 1):
        losses = booster.grow()
        if grown % TREES_A_CHECK == 0 or grown == planned:
            progress(grown / planned)
            if stopping.check(None, booster.held_outputs(), grown, losses):
                break
    kept = int(stopping.curve.kept)
    return Trained(booster.member(kept), stopping.outputs, "solver", None, stop=kept / job.options.trees)


class _Booster:
    """Its rows are the training rows in random order, and then the held-out ones."""

    def __init__(self, learner: Learner, job: Job) -> None:
        self.chosen, self.loss, self.random = job.options, learner.task.loss, np.random.default_rng(job.seed)
        train = self.random.permutation(subsample(job.fold.train, MOST_ROWS))
        rows, signals = np.concatenate([train, job.fold.held]), learner.task.hints.free_outputs
        self.target, self.weight = job.target[train], job.weights(train).astype(np.float32)
        self.table: Binned = binned(
            {name: job.batch[name][rows] for name in TABLE},
            self.loss.dense(self.target, signals),
            learner.features.blank_codes[-1],
            self.chosen.bins,
            self.random,
        )
        features = len(self.table.bins)
        self.tried = min(max(features // 2, FEWEST_FEATURES), MOST_FEATURES, features)
        self.finder, self.uses = SplitFinder(self.table.bins, self.chosen.depth, self.tried, PENALTY), np.ones(features)
        self.directions = np.eye(signals, dtype=np.float32) if signals == len(job.neutral) else OPPOSITES
        self.neutral, self.sums = job.neutral.astype(np.float32), np.zeros((signals, len(rows)), np.float32)
        self.trees: list[tuple[np.ndarray, np.ndarray]] = []

    def held_outputs(self) -> np.ndarray:
        return self._outputs(slice(len(self.target), None)).T

    def grow(self) -> np.ndarray:
        """Add a tree, and return the weighted losses of the rows that it learned from."""
        first = 0
        if (last := len(self.target) - ROWS_A_TREE) > 0:  # drawn from a wider range, so that the ends get their share
            first = int(np.clip(self.random.integers(-ROWS_A_TREE // 2, last + ROWS_A_TREE // 2), 0, last))
        rows = slice(first, min(first + ROWS_A_TREE, len(self.target)))
        losses, gradient = self.loss.with_gradient(self._outputs(rows), self.target[rows])
        gradient, weight = gradient[: len(self.sums)], self.weight[rows]
        if self.chosen.row_share < 1:
            weight = weight * (self.random.random(len(weight)) < self.chosen.row_share)
        gradient, curvature = gradient * weight, self.loss.curvatures(gradient) * weight

        splits, leaves = self._splits(first, gradient, curvature), np.zeros(self.sums.shape[1], np.uint8)
        for feature, cut in splits.tolist():
            leaves += leaves + (self.table.bins[feature] > cut)
            self.uses[feature] += 1
        places, count = leaves.astype(np.intp), 1 << self.chosen.depth
        slopes, bends = (
            np.array([np.bincount(places[rows], x, count) for x in each]) for each in (gradient, curvature)
        )
        shared = np.bincount(places[rows] if self.chosen.row_share == 1 else places[rows][weight > 0], None, count)
        values = (-self.chosen.rate * (shared >= FEWEST_IN_LEAF) * slopes / (bends + PENALTY)).astype(np.float32)
        self.sums += values.take(places, 1)
        self.trees.append((splits, values.T))
        return losses * weight

    def _splits(self, first: int, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """Outputs share a tree, which follows a random mix of their gradients (Iosipoi and Vakhrushev, 2022)."""
        signs = np.where(self.random.random(len(gradient)) < 0.5, np.float32(1), np.float32(-1))
        sums = np.array([np.einsum("s,sn->n", signs, gradient), curvature.sum(0)], np.float32)
        # Features that have been of use are drawn more often.
        features = np.argsort(self.random.exponential(size=len(self.uses)) / np.sqrt(self.uses))[: self.tried]
        luck = np.exp(self.chosen.luck * self.random.standard_normal((self.chosen.depth, self.tried), np.float32))
        return self.finder.find(first, sums, features, luck)

    def _outputs(self, rows: slice) -> np.ndarray:
        sums = self.sums[:, rows]
        return (sums if len(sums) == len(self.neutral) else self.directions.T * sums) + self.neutral[:, None]

    def member(self, trees: int) -> Member:
        config: Config = {"type": "trees", "codes": len(self.table.levels), "depth": self.chosen.depth}
        config |= {"trees": min(each for each in SIZES if each >= trees)}
        config |= {"signals": len(self.sums), "outputs": len(self.neutral)}
        member = Member.of(build_network(config), config, TABLE)
        arrays, leaves = member.weights, np.concatenate([values for _, values in self.trees[:trees]])
        arrays["levels"][:, 0], arrays["directions"][:] = self.table.levels, self.directions
        arrays["leaves"][: len(leaves)], arrays["bias"][:] = leaves, self.neutral
        for tree, (splits, _) in enumerate(self.trees[:trees]):
            arrays["features"][:, tree] = self.table.places[splits[:, 0]]
            arrays["thresholds"][:, tree, 0] = [
                np.finfo(np.float32).max if cut == NO_CUT else self.table.thresholds[feature][cut]
                for feature, cut in splits.tolist()
            ]
        return member
