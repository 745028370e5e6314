"""Cross-validating a learner on a data set, from the split to the scores. A fit does this again to test a remedy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from netlet.batches import CODES, NUMBERS, TABLE, take
from netlet.evaluation.metrics import Allowance, Scorer
from netlet.evaluation.splits import periods
from netlet.pipeline.cross_validation import CrossValidator, FoldResult
from netlet.pipeline.splitting import Split
from netlet.sampling import subsample
from netlet.tasks.evidence import Ahead, CategoryEffect, Evidence, Prediction

MOST_CATEGORIES = 20  # columns whose effect is measured
EFFECT_ROWS, DISAGREEMENT_ROWS = 1_000, 500
MOST_GAIN = 0.35  # of the loss
FORWARD_GAIN = 0.08  # from learning the latest rows too; an estimate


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
        allowance = Allowance(split.missed, None if rows.time is None else periods(rows.time), self._gain())
        return Scorer(data.task, rows.target, rows.weight, split.clusters[split.scored], allowance)

    @cached_property
    def prediction(self) -> Prediction:
        return Prediction(self.predicted, {name: self.validator.data.batch[name][self.split.scored] for name in TABLE})

    def evidence(self, importances: Mapping[str, float]) -> Evidence:
        return Evidence(self.scorer.truth, self.prediction, partial(self._category_effects, importances), self._ahead())

    def _gain(self) -> float:
        """What averaging the folds' networks takes off the loss: about what their disagreement adds to it."""
        data, count = self.validator.data, len(self.results)
        whole = float(data.task.loss.of_predictions(data.rows.target[self.split.scored], self.predicted).mean())
        if self.split.forward:  # its folds learned from different periods, so their disagreement says nothing
            return FORWARD_GAIN * whole
        if count < 2:
            return 0.0
        chosen = [subsample(each.job.fold.held, DISAGREEMENT_ROWS // count) for each in self.results]
        rows, folds = np.concatenate(chosen), np.repeat(np.arange(count), list(map(len, chosen)))
        batch, options = take(data.batch, rows), self.validator.run_options
        outputs = np.array([each.scaler.unscaled(each.blended(batch, options)) for each in self.results])
        # For each row: the outputs of the fold that held it out, and then those of the others.
        outputs = outputs[(folds + np.arange(count)[:, None]) % count, np.arange(len(rows))]
        alike = outputs[1:] if count > 2 else outputs
        noise = (alike - alike.mean(0)) * np.sqrt(len(alike) / (len(alike) - 1))
        target, loss = data.rows.target[rows], data.task.loss
        usual, learned, *noisy = (
            loss.of_predictions(target, data.task.activate(each)).mean()
            for each in (*outputs[:2], *(outputs[0] + noise), *(outputs[0] - noise))
        )
        # Networks agree more on rows that they have learned, by as much as their loss is smaller there.
        share = np.clip((np.mean(noisy) - usual) / (learned + 1e-300), 0, MOST_GAIN) * (1 - 1 / count)
        return float(share * whole)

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
        features, options = data.features, self.validator.run_options
        shares = np.array([importances.get(feature.column, 0.0) for feature in features.codes])
        if not shares.any():
            return
        batch = take(data.batch, subsample(np.arange(len(data.rows)), EFFECT_ROWS))
        usual = result.blended(batch, options)
        for place in np.argsort(-shares)[: min(np.count_nonzero(shares), MOST_CATEGORIES)].tolist():
            first, end = features.blank_codes[place : place + 2]
            counts, codes = np.bincount(data.batch[CODES][:, place], minlength=end), batch[CODES].copy()
            # Each level counts by the root of its rows: an unknown one is no more like a common level than a rare one.
            weights = (codes[:, place] > 0) / np.sqrt(counts[codes[:, place]]) + 1e-12
            codes[:, place] = 0
            change = (result.blended({**batch, CODES: codes}, options) - usual) * result.scaler.unit
            levels = max(int(np.count_nonzero(counts[first:])), 2)  # a few levels say little of the next
            variance = np.average(np.square(change), 0, weights) * (levels + 1) / (levels - 1)
            yield CategoryEffect(place, first, counts[first:], variance)
