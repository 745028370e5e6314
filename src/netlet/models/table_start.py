"""A table network before its first step: scales, ramps and first weights, from the job's training rows alone."""

import math

import numpy as np
import torch

from netlet.features.ramps import place_ramps
from netlet.features.scaling import centres_and_spreads
from netlet.models.members import neutral_logits
from netlet.models.table_efforts import Hyperparameters
from netlet.nets.table import NumberEmbedding, TableInputs, TableNetwork
from netlet.sampling import subsample
from netlet.training.folds import Job

MOST_ROWS, MOST_CELLS = 50_000, 1_000_000  # from which the numbers' scales and ramps are taken
FEWEST_ROWS = 2_000
FAIR_EVIDENCE = 15.0
LEAST_SCALE = 0.05  # since a number may tell nothing by itself, and much beside another


@torch.no_grad()
def start(network: TableNetwork, job: Job, chosen: Hyperparameters) -> None:
    generator, inputs = torch.Generator().manual_seed(job.seed), network.inputs
    network.layers.initialise(generator)
    network.layers.weights[0].mul_(chosen.first_weights)
    if job.classifies:
        network.layers.biases[-1][:] = neutral_logits(job)
    if inputs.numbers:
        _start_numbers(inputs, job, chosen, generator)
    if inputs.categories:
        codes = np.asarray(job.inputs[1])[subsample(job.fold.train, 2_000_000)]
        counts = np.bincount(codes.ravel(), minlength=len(inputs.trust))
        counts[0] = 0
        inputs.trust[:, 0] = torch.from_numpy(np.where(counts > 1, counts / (counts + 3), 0))
        inputs.embeddings.normal_(0, chosen.first_embeddings, generator=generator)


def _start_numbers(inputs: TableInputs, job: Job, chosen: Hyperparameters, generator: torch.Generator) -> None:
    rows = subsample(job.fold.train, int(np.clip(MOST_CELLS // inputs.numbers, FEWEST_ROWS, MOST_ROWS)))
    numbers = np.asarray(job.inputs[0])[rows]
    centres, spreads = centres_and_spreads(numbers)
    inputs.centre[:] = torch.from_numpy(centres)
    inputs.inverse_spread[:] = torch.from_numpy(_inverse(spreads))
    inputs.saw_blank[:] = torch.from_numpy(np.isnan(numbers[:, : inputs.blanks]).any(0))

    numbers = np.where(np.isnan(numbers), centres, numbers)
    steep = chosen.steep_ramps if inputs.shapes else 0
    ramps = place_ramps(numbers, job.target.numpy()[rows], chosen.gentle_ramps, steep, chosen.least_evidence)
    belief = ramps.evidence / (ramps.evidence + FAIR_EVIDENCE)
    scales = torch.from_numpy(np.maximum(belief**chosen.selectivity, LEAST_SCALE))
    inputs.scale[: inputs.numbers] = scales
    if shapes := inputs.shapes:
        inputs.scale[inputs.numbers :][: inputs.numbers * chosen.per_number] = scales.repeat_interleave(
            chosen.per_number
        )
        shapes.starts[..., 0] = torch.from_numpy(ramps.starts)
        shapes.slopes[..., 0] = torch.from_numpy(_inverse(ramps.ends - ramps.starts))
        shapes.means[:] = shapes.ramps(torch.from_numpy(numbers[subsample(np.arange(len(rows)), 500)])).mean(2, True)
        _draw_weights(shapes, chosen, generator)


def _draw_weights(shapes: NumberEmbedding, chosen: Hyperparameters, generator: torch.Generator) -> None:
    shapes.loudness[:] = chosen.loudness
    shapes.frequencies.normal_(0, chosen.frequency, generator=generator)
    shapes.phases.uniform_(0, 2 * math.pi, generator=generator)
    shapes.of_waves.normal_(0, chosen.waves**-0.5, generator=generator)
    shapes.of_ramps.normal_(0, chosen.first_ramps, generator=generator)
    # The first feature starts as the number's rank, which no skew or heavy tail can distort.
    gentle = (shapes.slopes[:, : chosen.gentle_ramps, 0] > 0).float()
    shapes.of_ramps[:, 0, : chosen.gentle_ramps] += chosen.rank_range * gentle / gentle.sum(1, True).clamp(min=1)


def _inverse(lengths: np.ndarray) -> np.ndarray:
    return 1 / np.where(lengths > 1e-20, lengths, np.inf)
