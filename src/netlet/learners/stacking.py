"""Texts or pictures beside other columns: each is boiled down to scores, which join the table's numbers.

Their networks know their training rows almost by heart, so the table's network would trust them far too much. It
learns instead from the scores of networks that did not see the row (Wolpert, 1992).
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from netlet.batches import NUMBERS, TABLE, Batch, as_tensor
from netlet.encoders.base import Encoder
from netlet.encoders.preprocessor import Preprocessor
from netlet.encoders.texts import TextEncoder
from netlet.evaluation.splits import Fold
from netlet.learners.base import Job, Learner, Plan, Trained
from netlet.learners.embeddings import HeadOptions, train_head
from netlet.learners.pictures.network import PictureLearner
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
PICTURE_FOLDS = 3
READING_SHARE = 0.3  # of the work, for the progress bar


class StackingLearner(Learner):
    @staticmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool:
        return any(encoder.has_own_input for encoder in features.encoders)

    def design(self, batch: Batch) -> tuple[Plan, Sequence[Any]]:
        """The user's choices are for the table."""
        settings, scored = self.settings, self.features.with_scores(self.task.outputs)
        table = next(learner for learner in TABLE_LEARNERS if learner.suits(settings, self.task, scored))
        self.table: Learner = table(settings, self.task, scored, batch)
        self.subject, self.tunable = self.table.subject, self.table.tunable
        self.encoders = [each for each in self.features.encoders if each.has_own_input]
        self.readers = {name: self._reader(each, name, batch) for each in self.encoders for name in each.inputs}
        plan, variants, texts = self.table.plan, self.table.variants, self.features.of_kind("text")
        # Every member learns and stores the texts or pixels anew, so much of them leaves room for fewer.
        if any(isinstance(reader, PictureLearner) for reader in self.readers.values()):
            return replace(plan, folds=min(plan.folds, PICTURE_FOLDS)), variants[:1]
        if sum(len(batch[each.input_name].indices) for each in texts) < MUCH_TEXT:
            return plan, variants
        return replace(plan, folds=max(needed_folds(plan, settings.effort, len(batch[NUMBERS])), 2)), variants[:1]

    def _reader(self, encoder: Encoder, name: str, batch: Batch) -> Learner | None:
        """The learner for one input. An embedding needs none, since its head is solved."""
        if name != encoder.input_name:
            return None
        alone, plain = replace(self.features, encoders=[encoder]), self.settings.plain()
        if encoder.kind == "text":
            return TextLearner(plain, self.task, alone, batch)
        return PictureLearner(replace(plain, effort="quick"), self.task, alone, batch)

    def _read(self, name: str, job: Job, explained: np.ndarray) -> Member:
        reader = self.readers[name]
        if reader is None:
            return train_head(self, name, replace(job, options=HeadOptions()), unwatched).member
        if isinstance(reader, TextLearner):
            job = replace(job, options=replace(reader.variants[0], lr=self.task.hints.stacked_text_rate))
            return reader.train_on(reader.features.of_kind("text")[0], job, unwatched, explained).member
        return reader.train(replace(job, options=reader.variants[0]), unwatched).member

    def train(self, job: Job, progress: Progress) -> Trained:
        explained, folds = linear_baseline(self, job, slice(None)), INNER_FOLDS[self.settings.effort]

        def read(name: str, rows: np.ndarray) -> tuple[Member, np.ndarray]:
            member = self._read(name, replace(job, fold=Fold.of_training(rows), stop=1.0), explained)
            return member, member.eager_outputs(job.batch)

        readers, numbers = [], [job.batch[NUMBERS]]
        for done, (encoder, name) in enumerate((each, name) for each in self.encoders for name in each.inputs):
            (reader, scores), places = read(name, job.fold.train), inner_folds(job, encoder, folds)
            for place in np.unique(places):
                if len(others := job.fold.train[places != place]):
                    unseen = job.fold.train[places == place]
                    scores[unseen] = read(name, others)[1][unseen]
                progress(READING_SHARE * (done + (place + 1) / folds) / len(self.readers))
            readers.append(reader)
            numbers.append(scores)

        stacked = replace(job, batch={**job.batch, NUMBERS: np.hstack(numbers)})
        trained = self.table.train(stacked, lambda share: progress(READING_SHARE + (1 - READING_SHARE) * share))
        config = {"type": "stacked", "readers": [reader.config for reader in readers], "table": trained.member.config}
        parts = {f"readers.{place}": reader for place, reader in enumerate(readers)} | {"table": trained.member}
        weights = {f"{part}.{name}": values for part in parts for name, values in parts[part].weights.items()}
        return replace(trained, member=Member(config, [*TABLE, *self.readers], weights))

    def baseline(self, job: Job) -> np.ndarray:
        return word_baseline(self, job)


def inner_folds(job: Job, encoder: Encoder, folds: int) -> np.ndarray:
    """Each training row's inner fold. Groups, stretches of time and copies of a text or picture are not divided."""
    if job.blocks is not None:
        distinct, places = np.unique(job.blocks[job.fold.train], return_inverse=True)
        return places * folds // len(distinct)
    if not isinstance(encoder, TextEncoder):
        prints = [zlib.crc32(job.batch[encoder.input_name][row]) for row in job.fold.train]
        return np.unique(prints, return_inverse=True)[1] % folds
    texts = as_tensor(job.batch[encoder.input_name])
    dice = torch.rand(max(len(encoder.vocabulary), 1), 1, generator=torch.Generator().manual_seed(job.seed))
    keys = functional.embedding_bag(texts.indices, dice, texts.offsets, mode="mean", include_last_offset=True)
    rows = job.fold.train if job.originals is None else job.originals[job.fold.train]
    return np.unique(keys.numpy()[rows, 0], return_inverse=True)[1] % folds
