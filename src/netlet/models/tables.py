"""The recipe for tables of numbers, categories and dates."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from netlet.columns.cells import Cells, parse_cells
from netlet.columns.specs import ColumnSpec
from netlet.engine.bags import Input
from netlet.errors import NetletError
from netlet.evaluation.leaks import find_leaks
from netlet.evaluation.results import Finding, counted
from netlet.features.table import Slot, TableLayout
from netlet.models import table_efforts, table_linear, table_network
from netlet.models.recipe import Examples, Plan, Recipe
from netlet.models.settings import Settings
from netlet.nets.ensemble import Ensemble
from netlet.nets.linear import LinearTable
from netlet.nets.table import TableNetwork
from netlet.sampling import subsample
from netlet.training.folds import Job, Member, Progress
from netlet.training.stacking import stacked_outputs

WHY_IGNORED = {
    "identifier": ("identifier", "names each row rather than describes it"),
    "row counter": ("identifier", "only counts the rows"),
    "constant": ("ignored", "has the same value in every row"),
    "empty": ("ignored", "is empty"),
    "unsupported": ("ignored", "holds lists or objects"),
}
TIME_NAMES = re.compile(
    r"(?<![a-z])(year|yr|month|week|day|date|time|timestamp|period)(?![a-z])|日期|时间", re.IGNORECASE
)
MOST_SHUFFLED = 200  # columns whose importance is measured: those that tell most by themselves


class TableRecipe(Recipe):
    """Its inputs are the float32 numbers and the int32 category codes that `TableLayout` describes."""

    name = "table"
    layout: TableLayout

    def __init__(self, settings: Settings, readings: Sequence[ColumnSpec]) -> None:
        super().__init__(settings, readings)
        self.strengths: dict[str, float] = {}

    def prepare(self, X: pl.DataFrame) -> Examples:
        findings = [
            Finding(kind="reading", columns=[each.name], message=each.note) for each in self.readings if each.note
        ]
        for reading in self.readings:
            if reading.reason in WHY_IGNORED:
                kind, cause = WHY_IGNORED[reading.reason]
                message = f"{reading.name!r} {cause}, so it is ignored."
                findings.append(Finding(kind=kind, columns=[reading.name], message=message))
        if not self.used_columns:
            causes = " ".join(finding["message"] for finding in findings[:5])
            raise NetletError(f"No column is left to learn from. {causes}".strip())
        cells = parse_cells(X, self.readings)
        self.learn_cells(cells)
        findings += _counts("missing", cells.missing, "Some cells are blank or marked as missing")
        return Examples(self.encode_cells(cells).inputs, findings + _unreadable(cells))

    def encode(self, X: pl.DataFrame) -> Examples:
        cells = parse_cells(X, self.readings)
        for name, count in cells.unreadable.items():
            if count + cells.missing.get(name, 0) == cells.rows:
                raise NetletError(f"The model reads {name!r} as {self.columns[name]}s, but none of its cells is one.")
        examples = self.encode_cells(cells)
        if cells.missing:
            full = {slot.column for slot in self._slots() if not slot.blanks}
            blanks = {name: count for name, count in cells.missing.items() if name in full}
            examples.findings += _counts("new_blank", blanks, "Blanks where training had none count as typical values")
        examples.findings += _unreadable(cells)
        return examples

    def learn_cells(self, cells: Cells) -> None:
        self.layout = TableLayout.of(cells)

    def encode_cells(self, cells: Cells) -> Examples:
        encoded = self.layout.encode(cells)
        findings = _counts("new_category", encoded.unknown, "New or very rare categories count as unknown")
        return Examples([torch.from_numpy(encoded.numbers), torch.from_numpy(encoded.codes)], findings)

    def repeats_by_chance(self, examples: Examples, distinct: np.ndarray) -> bool:
        # Were the columns independent, how many other rows would a typical row expect to equal?
        expected = np.log(len(distinct))
        for table in examples.inputs[:2]:
            for values in np.asarray(table)[subsample(distinct, 20_000)].T:
                _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
                measured = values.dtype.kind == "f" and len(counts) >= 30  # so it has room between the values seen
                expected = expected + np.log(counts / len(values) / (4 if measured else 1))[places]
        return bool(np.median(expected) > np.log(0.5))

    def fingerprints(self, X: pl.DataFrame, examples: Examples) -> np.ndarray:
        # From the cells, since the codes make all rare categories alike.
        return X[list(self.used_columns)].hash_rows().to_numpy()

    def plan(self, examples: Examples, outputs: int, classifies: bool) -> Plan:
        if self.settings.model == "linear":
            return Plan(refits=1)
        return table_efforts.plan(self.settings, len(examples.inputs[0]))

    def train(self, job: Job, report: Progress) -> Member:
        if self.settings.model != "linear":
            return table_network.train(job, report, self.layout, self.settings)
        blueprint = table_linear.blueprint(self.layout, job.outputs, self.settings.polynomial, self.settings.sinusoids)
        network = table_linear.fit(job, blueprint)
        outputs = [_held_outputs(network, job)] * (len(job.fold.advisers) + 1)
        return Member(network, blueprint, outputs, engine="solver", reason="a linear model is solved directly")

    def baseline(self, job: Job) -> np.ndarray:
        return _held_outputs(table_linear.fit(job, table_linear.blueprint(self.layout, job.outputs), rough=True), job)

    def build(self, blueprint: dict[str, Any]) -> nn.Module:
        return LinearTable(**blueprint) if "polynomial" in blueprint else TableNetwork(**blueprint)

    def outputs(self, ensemble: nn.Module, inputs: Sequence[Input], threads: int) -> Tensor:
        stacks = len(inputs) == 2 and self.settings.engine != "torch" and self.settings.model != "linear"
        outputs = stacked_outputs(ensemble, inputs, threads) if stacks and isinstance(ensemble, Ensemble) else None
        return super().outputs(ensemble, inputs, threads) if outputs is None else outputs

    def coefficients(self, network: nn.Module) -> dict[str, np.ndarray] | None:
        return table_linear.coefficients(network, self.layout) if isinstance(network, LinearTable) else None

    def places(self) -> dict[str, list[tuple[int, slice | None]]]:
        places: dict[str, list[tuple[int, slice | None]]] = {}
        tables: list[Sequence[Slot]] = [self.layout.numbers, self.layout.codes]
        for table, slots in enumerate(tables):
            for index, slot in enumerate(slots):
                places.setdefault(slot.column, []).append((table, slice(index, index + 1)))
        strongest = sorted(places, key=lambda name: -self.strengths.get(name, 1.0))[:MOST_SHUFFLED]
        return {name: places[name] for name in strongest}

    def inspect(self, examples: Examples, target: np.ndarray, rows: np.ndarray) -> list[Finding]:
        rows = subsample(rows, max(min(5_000, 2_000_000 // max(len(self._slots()), 1)), 500))
        numbers, codes = (np.asarray(table)[rows].T for table in examples.inputs[:2])
        findings, self.strengths = find_leaks(
            {
                slot.column: np.clip(values.astype(float) * slot.unit + slot.origin, -1e100, 1e100)
                for slot, values in zip(self.layout.numbers, numbers, strict=True)
                if slot.part in ("", "days since 1970")
            },
            {slot.column: values for slot, values in zip(self.layout.codes, codes, strict=True) if not slot.part},
            target[rows],
            alone=len(self.used_columns) == 1,
        )
        return findings

    def clocks(self, examples: Examples) -> dict[str, np.ndarray]:
        return {
            slot.column: np.asarray(examples.inputs[0])[:, index]
            for index, slot in enumerate(self.layout.numbers)
            if slot.part == "days since 1970" or (not slot.part and TIME_NAMES.search(slot.column))
        }

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"readings": [asdict(reading) for reading in self.readings], "layout": self.layout.to_json()}, {}

    @classmethod
    def restore(cls, settings: Settings, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        recipe = cls(settings, [ColumnSpec(**reading) for reading in state["readings"]])
        recipe.layout = TableLayout.from_json(state["layout"])
        return recipe

    def _slots(self) -> list[Slot]:
        return [*self.layout.numbers, *self.layout.codes]


@torch.no_grad()
def _held_outputs(network: nn.Module, job: Job) -> np.ndarray:
    return network(*(column[torch.from_numpy(job.fold.held)] for column in job.inputs[:2])).numpy()


def _unreadable(cells: Cells) -> list[Finding]:
    return _counts("unreadable", cells.unreadable, "Cells that are not numbers or dates count as missing")


def _counts(kind: str, counts: dict[str, int], opening: str) -> list[Finding]:
    if not counts:
        return []
    names = sorted(counts, key=lambda name: -counts[name])
    listed = ", ".join(f"{counts[name]:,} in {name!r}" for name in names[:6])
    if len(names) > 6:
        listed += f", and more in {counted(len(names) - 6, 'other column')}"
    return [Finding(kind=kind, columns=names, message=f"{opening}: {listed}.")]
