"""Cross-validating a learner on a data set, from the split to the scores. A fit does this again to test a remedy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from netlet.batches import CODES, NUMBERS, TABLE, take
from netlet.evaluation.metrics import Scorer
from netlet.evaluation.splits import periods
from netlet.model.member import RunOptions
from netlet.pipeline.cross_validation import CrossValidator, FoldResult
from netlet.pipeline.splitting import Split
from netlet.sampling import subsample
from netlet.tasks.evidence import Ahead, CategoryEffect, Evidence, Prediction

MOST_CATEGORIES = 20  # columns whose effect is measured
EFFECT_ROWS = 1_000


@dataclass(frozen=True)
class Assessment:
    validator: CrossValidator
    split: Split
    results: list[FoldResult]  # of the scored folds

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.validator.predictions(self.results)

    @cached_property
    def scorer(self) -> Scorer:
        data, split = self.validator.data, self.split
        rows = data.rows[split.scored]
        stretches = None if rows.time is None else periods(rows.time)
        return Scorer(data.task, rows.target, rows.weight, split.clusters[split.scored], stretches, split.missed)

    @cached_property
    def prediction(self) -> Prediction:
        return Prediction(self.predicted, {name: self.validator.data.batch[name][self.split.scored] for name in TABLE})

    def evidence(self, importances: Mapping[str, float]) -> Evidence:
        return Evidence(self.scorer.truth, self.prediction, partial(self._category_effects, importances), self._ahead())

    def _ahead(self) -> Ahead | None:
        data, folds = self.validator.data, self.split.scored_folds
        if data.rows.time is None:
            return None
        clock = data.features.clock
        time = data.rows.time if clock is None else data.batch[NUMBERS][:, clock]
        distances = [np.nan_to_num(time[fold.held[fold.scored]] - np.nanmax(time[fold.train])) for fold in folds]
        places = np.repeat(np.arange(len(folds)), list(map(len, distances)))
        return Ahead(np.concatenate(distances).astype(float), places, clock, float(np.nanmax(time)))

    def _category_effects(self, importances: Mapping[str, float]) -> Iterator[CategoryEffect]:
        """How far the last fold's predictions move when each of the most important categories is made unknown."""
        data, result = self.validator.data, self.results[-1]
        features, options = data.features, RunOptions(1, self.validator.learner.settings.engine)
        shares = np.array([importances.get(feature.column, 0.0) for feature in features.codes])
        if not shares.any():
            return
        batch = take(data.batch, subsample(np.arange(len(data.rows)), EFFECT_ROWS))
        usual = result.first_outputs(batch, options)
        for place in np.argsort(-shares)[: min(np.count_nonzero(shares), MOST_CATEGORIES)].tolist():
            first, end = features.blank_codes[place : place + 2]
            counts, codes = np.bincount(data.batch[CODES][:, place], minlength=end), batch[CODES].copy()
            # Each level counts by the root of its rows: an unknown one is no more like a common level than a rare one.
            weights = (codes[:, place] > 0) / np.sqrt(counts[codes[:, place]]) + 1e-12
            codes[:, place] = 0
            change = (result.first_outputs({**batch, CODES: codes}, options) - usual) * result.scaler.unit
            levels = max(int(np.count_nonzero(counts[first:])), 2)  # a few levels say little of the next
            variance = np.average(np.square(change), 0, weights) * (levels + 1) / (levels - 1)
            yield CategoryEffect(place, first, counts[first:], variance)
