"""The linear baseline for texts: a regression on the commonest single words, beside a linear model of any table."""

import numpy as np
from scipy import sparse

from netlet.encoders.texts import FEWEST_TEXTS
from netlet.learners.base import Job, Learner
from netlet.learners.solver import solve_linear
from netlet.learners.table.linear import BASELINE_ROWS, linear_baseline
from netlet.sampling import subsample

MOST_WEIGHTS = 20_000


def word_baseline(learner: Learner, job: Job) -> np.ndarray:
    features, task, learned = learner.features, learner.task, subsample(job.fold.train, BASELINE_ROWS)
    rows = np.concatenate([learned, job.fold.held])
    blocks = [sparse.csr_array(np.ones((len(rows), 1)))]
    if features.numbers or features.codes:
        blocks.append(sparse.csr_array(linear_baseline(learner, job, rows)))
    for encoder in features.of_kind("text"):
        texts = job.batch[encoder.input_name]
        parts = np.ones(len(texts.indices), bool), texts.indices, texts.offsets
        words = sparse.csr_array(parts, shape=(len(texts), len(encoder.vocabulary)))[rows][:, : encoder.words]
        counts = words[: len(learned)].sum(0)
        common = np.argsort(-counts, kind="stable")[: max(MOST_WEIGHTS // task.outputs, 500)]
        blocks.append(words[:, common[counts[common] >= FEWEST_TEXTS]].astype(float))
    design = sparse.hstack(blocks, format="csr")
    penalty = np.r_[1e-9, np.full(design.shape[1] - 1, task.hints.word_penalty)]
    solved = solve_linear(task, design[: len(learned)], job.target[learned], job.weights(learned), penalty, 20)
    return design[len(learned) :] @ solved
