"""Texts beside other columns: each text column is boiled down to scores, which join the table's numbers.

A text network knows its own training rows almost by heart, so the table's network would trust it far too much. It
learns instead from the scores of networks that did not see the row (Wolpert, 1992).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from netlet.batches import NUMBERS, TABLE, Batch, as_tensor
from netlet.encoders.preprocessor import Preprocessor
from netlet.encoders.texts import TextEncoder
from netlet.evaluation.splits import Fold
from netlet.learners.base import Job, Learner, Plan, Trained
from netlet.learners.table.linear import linear_baseline
from netlet.learners.table.registry import TABLE_LEARNERS
from netlet.learners.text.baseline import word_baseline
from netlet.learners.text.network import TextLearner
from netlet.learners.text.options import needed_folds
from netlet.model.member import Member
from netlet.parallel.workers import Progress, unwatched
from netlet.settings import Settings
from netlet.tasks.base import Task

INNER_FOLDS = {"quick": 3, "normal": 4, "best": 8}
MUCH_TEXT = 1_000_000  # n-grams in all rows
READING_SHARE = 0.3  # of the work, for the progress bar


class StackingLearner(Learner):
    @staticmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool:
        return bool(features.of_kind("text"))

    def design(self, batch: Batch) -> tuple[Plan, Sequence[Any]]:
        """The user's choices are for the table."""
        settings, scored = self.settings, self.features.with_scores(self.task.outputs)
        table = next(learner for learner in TABLE_LEARNERS if learner.suits(settings, self.task, scored))
        self.table: Learner = table(settings, self.task, scored, batch)
        self.subject, self.tunable = self.table.subject, self.table.tunable
        plain = Settings(settings.effort, engine=settings.engine, device=settings.device)
        self.text, self.encoders = TextLearner(plain, self.task, self.features, batch), self.features.of_kind("text")
        plan, variants = self.table.plan, self.table.variants
        if sum(len(batch[each.input_name].indices) for each in self.encoders) < MUCH_TEXT:
            return plan, variants
        # Every member learns and stores the texts anew, so much text leaves room for fewer.
        return replace(plan, folds=max(needed_folds(plan, settings.effort, len(batch[NUMBERS])), 2)), variants[:1]

    def train(self, job: Job, progress: Progress) -> Trained:
        explained, folds = linear_baseline(self, job, slice(None)), INNER_FOLDS[self.settings.effort]
        options = replace(self.text.variants[0], lr=self.task.hints.stacked_text_rate)

        def read(encoder: TextEncoder, rows: np.ndarray) -> tuple[Member, np.ndarray]:
            inner = replace(job, fold=Fold.of_training(rows), options=options, stop=1.0)
            member = self.text.train_on(encoder, inner, unwatched, explained).member
            with torch.no_grad():
                return member, member.module()(as_tensor(job.batch[encoder.input_name])).numpy()

        readers, numbers = [], [job.batch[NUMBERS]]
        for done, encoder in enumerate(self.encoders):
            (reader, scores), places = read(encoder, job.fold.train), inner_folds(job, encoder, folds)
            for place in np.unique(places):
                if len(others := job.fold.train[places != place]):
                    unseen = job.fold.train[places == place]
                    scores[unseen] = read(encoder, others)[1][unseen]
                progress(READING_SHARE * (done + (place + 1) / folds) / len(self.encoders))
            readers.append(reader)
            numbers.append(scores)

        stacked = replace(job, batch={**job.batch, NUMBERS: np.hstack(numbers)})
        trained = self.table.train(stacked, lambda share: progress(READING_SHARE + (1 - READING_SHARE) * share))
        config = {"type": "stacked", "readers": [reader.config for reader in readers], "table": trained.member.config}
        parts = {f"readers.{place}": reader for place, reader in enumerate(readers)} | {"table": trained.member}
        weights = {f"{part}.{name}": values for part in parts for name, values in parts[part].weights.items()}
        return replace(trained, member=Member(config, [*TABLE, *(each.input_name for each in self.encoders)], weights))

    def baseline(self, job: Job) -> np.ndarray:
        return word_baseline(self, job)


def inner_folds(job: Job, encoder: TextEncoder, folds: int) -> np.ndarray:
    """Each training row's inner fold. Groups, stretches of time and copies of a text are not divided."""
    if job.blocks is not None:
        distinct, places = np.unique(job.blocks[job.fold.train], return_inverse=True)
        return places * folds // len(distinct)
    texts = as_tensor(job.batch[encoder.input_name])
    dice = torch.rand(max(len(encoder.vocabulary), 1), 1, generator=torch.Generator().manual_seed(job.seed))
    keys = functional.embedding_bag(texts.indices, dice, texts.offsets, mode="mean", include_last_offset=True)
    rows = job.fold.train if job.originals is None else job.originals[job.fold.train]
    return np.unique(keys.numpy()[rows, 0], return_inverse=True)[1] % folds
