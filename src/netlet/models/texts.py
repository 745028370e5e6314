"""The recipe for a text column, alone or beside others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from scipy import sparse
from torch import Tensor, nn

from netlet.columns.cells import Cells
from netlet.engine.bags import Bags, Input
from netlet.evaluation.results import Finding, counted
from netlet.features.lexicon import FEWEST_TEXTS, Lexicon, knows_a_word
from netlet.models import table_linear, text_network, text_stacking
from netlet.models.recipe import Examples, Plan
from netlet.models.settings import Settings
from netlet.models.tables import TableRecipe
from netlet.nets.text import MixedNetwork, TextNetwork
from netlet.sampling import subsample
from netlet.training.folds import Job, Member, Progress
from netlet.training.linear import solve_linear

OWN_TEXT_BYTES = 20  # a text this long is no stock phrase,
MOST_COPIES = 0.01  # unless this share of the rows, and over ten, have it
FEWEST_DISTINCT = 5  # fewer texts are a few set answers, and leave nothing to hold out
MUCH_TEXT = 1_000_000  # n-grams in all rows
BASELINE_WEIGHTS = 20_000


class TextRecipe(TableRecipe):
    """Its inputs are a table's two, which may have no columns, and then the `Bags` of each text column."""

    name = "text"
    lexicons: dict[str, Lexicon]

    @property
    def alone(self) -> bool:
        return len(self.lexicons) == 1 and not self._slots()

    def learn_cells(self, cells: Cells) -> None:
        super().learn_cells(cells)
        self.lexicons = {name: Lexicon.of(texts) for name, texts in cells.texts.items()}

    def encode_cells(self, cells: Cells) -> Examples:
        examples = super().encode_cells(cells)
        for name, lexicon in self.lexicons.items():
            examples.inputs.append(texts := lexicon.encode(cells.texts[name]))
            if count := int(np.count_nonzero(~knows_a_word(texts, lexicon.words))):
                message = f"The model knows no word of {counted(count, 'text')} in {name!r}."
                examples.findings.append(Finding(kind="unknown_words", columns=[name], message=message))
        return examples

    def fingerprints(self, X: pl.DataFrame, examples: Examples) -> np.ndarray:
        """Texts that differ only in case or spacing are copies, and so are rows that share a text of their own."""
        texts = pl.DataFrame([X[name].cast(pl.String).fill_null("") for name in self.lexicons])
        plain = pl.all().str.to_lowercase().str.replace_all(r"\s+", "")
        prints = np.concatenate([piece.select(plain).hash_rows().to_numpy() for piece in texts.iter_slices()])
        if not self._slots():
            return prints
        _, places, copies = np.unique(prints, return_inverse=True, return_counts=True)
        sizes = np.sum([each.str.len_bytes().to_numpy() for each in texts], axis=0)
        own = (sizes >= OWN_TEXT_BYTES) & (copies[places] <= max(MOST_COPIES * len(prints), 10))
        return np.where(own, prints, super().fingerprints(X, examples))

    def repeats_by_chance(self, examples: Examples, distinct: np.ndarray) -> bool:
        return len(distinct) < FEWEST_DISTINCT

    def plan(self, examples: Examples, outputs: int, classifies: bool) -> Plan:
        rows = len(examples.inputs[0])
        if self.alone:
            return text_network.plan(self.settings, rows)
        # Every member learns and stores the texts anew, so much text leaves room for fewer.
        usual = super().plan(examples, outputs, classifies)
        if sum(len(each.indices) for each in examples.inputs if isinstance(each, Bags)) < MUCH_TEXT:
            return usual
        return replace(usual, folds=max(text_network.needed_folds(usual, self.settings, rows), 2), variants=1)

    def train(self, job: Job, report: Progress) -> Member:
        if self.alone:
            (lexicon,), texts = self.lexicons.values(), job.inputs[2]
            assert isinstance(texts, Bags)
            chosen = text_network.variants(self.settings)[job.variant]
            return text_network.train(job, report, texts, lexicon, chosen, self.settings)
        return text_stacking.train(
            job, report, self.layout, self.lexicons, self.settings, self._table(job.outputs).train
        )

    def baseline(self, job: Job) -> np.ndarray:
        """Logistic or ridge regression on the commonest single words, beside a linear model of any other columns."""
        learned = subsample(job.fold.train, table_linear.BASELINE_ROWS)
        rows = np.concatenate([learned, job.fold.held])
        blocks = [sparse.csr_array(np.ones((len(rows), 1)))]
        if self._slots():
            blocks.append(sparse.csr_array(text_stacking.linear_outputs(job, self.layout).numpy()[rows]))
        for texts, lexicon in zip(job.inputs[2:], self.lexicons.values(), strict=True):
            assert isinstance(texts, Bags)
            words = _word_flags(texts, lexicon, rows)
            counts = words[: len(learned)].sum(0)
            common = np.argsort(-counts, kind="stable")[: max(BASELINE_WEIGHTS // job.outputs, 500)]
            blocks.append(words[:, common[counts[common] >= FEWEST_TEXTS]])
        design = sparse.hstack(blocks, format="csr")
        penalty = np.r_[1e-9, np.full(design.shape[1] - 1, 2.0 if job.classifies else 20.0)]
        target, weight = job.target.numpy()[learned], job.weights(learned)
        solved = solve_linear(design[: len(learned)], target, weight, job.outputs, penalty, 20)
        return design[len(learned) :] @ solved

    def build(self, blueprint: dict[str, Any]) -> nn.Module:
        if "readers" not in blueprint:
            return TextNetwork(**blueprint)
        return MixedNetwork([TextNetwork(**each) for each in blueprint["readers"]], super().build(blueprint["table"]))

    def outputs(self, ensemble: nn.Module, inputs: Sequence[Input], threads: int) -> Tensor:
        if not self.alone:
            return super().outputs(ensemble, inputs, threads)
        with torch.no_grad():  # a few sums of rows, which batches would only slow down
            return ensemble(*inputs)

    def coefficients(self, network: nn.Module) -> dict[str, np.ndarray] | None:
        if isinstance(network, MixedNetwork):
            return self._table(len(network.get_buffer("readers.0.prior"))).coefficients(network.table)
        return None

    def places(self) -> dict[str, list[tuple[int, slice | None]]]:
        return super().places() | {name: [(index, None)] for index, name in enumerate(self.lexicons, 2)}

    def inspect(self, examples: Examples, target: np.ndarray, rows: np.ndarray) -> list[Finding]:
        return super().inspect(examples, target, rows) if self._slots() else []

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return super().state()[0], {str(index): each.buckets for index, each in enumerate(self.lexicons.values())}

    @classmethod
    def restore(cls, settings: Settings, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        recipe = super().restore(settings, state, arrays)
        names = [reading.name for reading in recipe.readings if reading.kind == "text"]
        recipe.lexicons = {name: Lexicon(arrays[str(index)]) for index, name in enumerate(names)}
        return recipe

    def _table(self, outputs: int) -> TableRecipe:
        """The recipe for the table in which the texts have become scores."""
        table = TableRecipe(self.settings, self.readings)
        table.layout = text_stacking.with_scores(self.layout, list(self.lexicons), outputs)
        return table


def _word_flags(texts: Bags, lexicon: Lexicon, rows: np.ndarray) -> sparse.csr_array:
    parts = np.ones(len(texts.indices), bool), texts.indices.numpy(), texts.offsets.numpy()
    return sparse.csr_array(parts, shape=(len(texts), len(lexicon)))[rows][:, : lexicon.words].astype(float)
