"""Everything that a fit leaves behind, apart from rows of the data. This is what a model file holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from netlet.evaluation.calibration import Spread
from netlet.evaluation.results import Finding, Scores
from netlet.models.blocks import predict_in_blocks
from netlet.models.recipe import Recipe
from netlet.models.targets import Target
from netlet.nets.ensemble import Ensemble


@dataclass
class Fitted:
    recipe: Recipe
    target: Target
    ensemble: Ensemble
    blueprints: list[dict[str, Any]]
    spread: Spread | None
    constant: np.ndarray  # the class shares or the targets' means
    scores: Scores
    findings: list[Finding]
    importances: dict[str, float]
    engine: str
    engine_reason: str | None
    rows: int
    named: bool = False  # whether the columns came with names
    seconds: float = 0.0  # not saved, so that a seed repeats a file byte for byte

    def predict(self, X: Any, threads: int) -> tuple[np.ndarray, list[Finding]]:
        """(n, classes) probabilities or (n, targets) numbers, and what was noticed in reading `X`."""
        examples = self.recipe.encode(X)
        classifies = self.target.classes is not None
        return predict_in_blocks(self.recipe, self.ensemble, examples.inputs, classifies, threads), examples.findings

    def coefficients(self) -> dict[str, dict[str, float]] | None:
        """For a linear model, by target or class. Of two classes only the second is given, as log odds."""
        terms = self.recipe.coefficients(self.ensemble.members[0])
        if terms is None:
            return None
        unit = self.ensemble.unit.numpy()
        table = np.array(list(terms.values())) * self.ensemble.weights[0].numpy() * unit
        table[list(terms).index("intercept")] += self.ensemble.offset.numpy() * unit + self.ensemble.origin.numpy()
        names = self.target.names if self.target.classes is None else [str(label) for label in self.target.classes]
        if self.target.classes is not None and len(names) == 2:
            names, table = names[1:], np.diff(table)
        return {
            name: dict(zip(terms, values, strict=True)) for name, values in zip(names, table.T.tolist(), strict=True)
        }

    def frame(self, predicted: np.ndarray) -> pl.DataFrame:
        """Predictions as named columns. With several targets, each name ends in its target's."""
        if (classes := self.target.classes) is not None:
            labels = (
                pl.Series("prediction", classes.tolist(), strict=False)
                if classes.dtype == object
                else pl.Series("prediction", classes)
            )
            chances = [pl.Series(f"p_{label}", values) for label, values in zip(classes, predicted.T, strict=True)]
            return pl.DataFrame([labels.gather(predicted.argmax(1)), *chances])
        assert self.spread
        tables = dict(zip(("prediction", "lower", "upper"), (predicted, *self.spread.interval(predicted)), strict=True))
        endings = [f"_{name}" for name in self.target.names] if self.target.outputs > 1 else [""]
        return pl.DataFrame({kind + end: tables[kind][:, at] for at, end in enumerate(endings) for kind in tables})
