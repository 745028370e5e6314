"""A table network before its first step: scales, bins and first weights, from the job's training rows alone."""

import math

import numpy as np
import torch

from netlet.batches import CODES, NUMBERS
from netlet.learners.base import Job
from netlet.learners.table.bins import place_bins, rough_evidence
from netlet.learners.table.options import TableOptions
from netlet.learners.table.scaling import centres_and_scales
from netlet.nets.table import NumberEmbedding, TableInputs, TableNetwork
from netlet.sampling import subsample
from netlet.tasks.base import Task

MOST_SIGNALS = 12  # outputs by which bins are placed
MOST_ROWS, MOST_CELLS = 50_000, 1_000_000  # from which the numbers' scales and bins are taken
FEWEST_ROWS = 2_000
FAIR_EVIDENCE = 15.0
LEAST_SCALE = 0.05  # since a number may tell nothing by itself, and much beside another


@torch.no_grad()
def initialise(network: TableNetwork, job: Job, task: Task) -> None:
    generator, inputs, chosen = torch.Generator().manual_seed(job.seed), network.inputs, job.options
    network.layers.initialise(generator)
    network.layers.weights[0].mul_(chosen.first_weights)
    network.layers.biases[-1][:] = torch.from_numpy(job.neutral)
    if inputs.numbers:
        _initialise_numbers(inputs, job, task, generator)
    if inputs.categories:
        codes = job.batch[CODES][subsample(job.fold.train, 2_000_000)]
        counts = np.bincount(codes.ravel(), minlength=len(inputs.trust))
        counts[0] = 0
        inputs.trust[:, 0] = torch.from_numpy(np.where(counts > 1, counts / (counts + 3), 0))
        inputs.category_embedding.normal_(0, chosen.first_embeddings, generator=generator)


def _initialise_numbers(inputs: TableInputs, job: Job, task: Task, generator: torch.Generator) -> None:
    chosen, embedding = job.options, inputs.number_embedding
    rows = subsample(job.fold.train, int(np.clip(MOST_CELLS // inputs.numbers, FEWEST_ROWS, MOST_ROWS)))
    numbers = job.batch[NUMBERS][rows]
    centres, ranges = centres_and_scales(numbers)
    inputs.centre[:] = torch.from_numpy(centres)
    inputs.inverse_scale[:] = torch.from_numpy(_inverse(ranges))
    inputs.saw_blank[:] = torch.from_numpy(np.isnan(numbers[:, : inputs.blanks]).any(0))

    numbers = np.where(np.isnan(numbers), centres, numbers)
    signals = task.loss.dense(job.target[rows], min(task.hints.free_outputs, MOST_SIGNALS), commonest=True)
    bins = embedding and place_bins(numbers, signals, chosen.quantile_bins, chosen.jump_bins, chosen.least_evidence)
    evidence = bins.evidence if bins else rough_evidence(numbers, signals)
    belief = evidence / (evidence + FAIR_EVIDENCE)
    scales = torch.from_numpy(np.maximum(belief**chosen.selectivity, LEAST_SCALE))
    inputs.scale[: inputs.numbers] = scales
    if embedding and bins:
        embedded = scales.repeat_interleave(chosen.per_number)
        inputs.scale[inputs.numbers :][: len(embedded)] = embedded
        embedding.starts[..., 0] = torch.from_numpy(bins.starts)
        embedding.slopes[..., 0] = torch.from_numpy(_inverse(bins.ends - bins.starts))
        embedding.means[:] = embedding.piecewise(torch.from_numpy(numbers[subsample(np.arange(len(rows)), 500)])).mean(
            2, True
        )
        _draw_weights(embedding, chosen, generator)


def _draw_weights(embedding: NumberEmbedding, chosen: TableOptions, generator: torch.Generator) -> None:
    embedding.periodic_scale[:] = chosen.periodic_scale
    embedding.frequencies.normal_(0, chosen.frequency, generator=generator)
    embedding.phases.uniform_(0, 2 * math.pi, generator=generator)
    embedding.periodic_weights.normal_(0, chosen.frequencies**-0.5, generator=generator)
    embedding.bin_weights.normal_(0, chosen.first_bins, generator=generator)
    # The first feature starts as the number's rank, which no skew or heavy tail can distort.
    used = (embedding.slopes[:, : chosen.quantile_bins, 0] > 0).float()
    embedding.bin_weights[:, 0, : chosen.quantile_bins] += chosen.rank_range * used / used.sum(1, True).clamp(min=1)


def _inverse(lengths: np.ndarray) -> np.ndarray:
    return 1 / np.where(lengths > 1e-20, lengths, np.inf)
