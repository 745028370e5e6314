"""All of a model's encoders: from a table or from pictures to one named batch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pkgutil import resolve_name
from typing import Any

import numpy as np

from netlet.batches import CODES, NUMBERS, Batch
from netlet.columns.categories import UNSEEN
from netlet.columns.cells import Cells, parse_cells
from netlet.columns.specs import ColumnSpec
from netlet.data.scratch import roomy_empty, transposed
from netlet.data.stored import Table
from netlet.encoders.base import CodeFeature, Encoder, NumberFeature
from netlet.encoders.numbers import blanked
from netlet.errors import NetletError
from netlet.findings import Finding, capped, counts_by_column
from netlet.onnx_graph import Graph, Node

# By kind of column, in the order in which their features stand. Each is imported when a column needs it.
ENCODERS = {
    "number": "netlet.encoders.numbers:NumberEncoder",
    "category": "netlet.encoders.categories:CategoryEncoder",
    "date": "netlet.encoders.dates:DateEncoder",
    "vector": "netlet.encoders.vectors:VectorEncoder",
    "text": "netlet.encoders.texts:TextEncoder",
    "picture": "netlet.encoders.pictures:PictureEncoder",
    # The pipeline puts these in the place of a column's fitted encoder.
    "category with parts": "netlet.encoders.parts:PartsEncoder",
    "number code": "netlet.encoders.number_codes:NumberCodeEncoder",
    "embedded text": "netlet.encoders.pretrained.texts:EmbeddedText",
    "embedded picture": "netlet.encoders.pretrained.pictures:EmbeddedPicture",
}
PIXELS = "pixels"  # the column that pictures stand in when they come without a table
LARGEST = 1e15  # whose square still fits a float32
Refine = Callable[[Encoder, ColumnSpec, Any], Encoder]
"""Given a column's fitted encoder and its values, gives that encoder or one that reads more."""


@dataclass(frozen=True)
class Preprocessor:
    specs: list[ColumnSpec]  # of the table's columns, the ignored ones too
    encoders: list[Encoder]
    named: bool  # whether the columns came with names
    roles: Mapping[str, str] = field(default_factory=dict)  # the columns that gave the "time" and the "groups"

    @cached_property
    def columns(self) -> dict[str, str]:
        """Each column's kind."""
        return {spec.name: spec.kind for spec in self.specs}

    @cached_property
    def used_columns(self) -> dict[str, str]:
        return {name: kind for name, kind in self.columns.items() if kind != "ignored"}

    @cached_property
    def shown_as(self) -> dict[str, str]:
        """Each column's kind where its values are shown to people: a number that is a code is then a category."""
        return self.columns | {each.column: "category" for each in self.of_kind("number") if each.codes}

    @cached_property
    def kind(self) -> str:
        """Of the data as a whole."""
        return "pictures" if self.of_kind("picture") else "text" if self.of_kind("text") else "table"

    @property
    def text_column(self) -> str | None:
        """The one column, if it is a text."""
        return self.encoders[0].column if [encoder.kind for encoder in self.encoders] == ["text"] else None

    @property
    def only_pictures(self) -> bool:
        """With or without a table that lists them."""
        return [encoder.kind for encoder in self.encoders] == ["picture"]

    @property
    def pretrained(self) -> str | None:
        """The names of the pretrained networks that read its columns."""
        return " and ".join(dict.fromkeys(each.pretrained for each in self.encoders if each.pretrained)) or None

    @cached_property
    def numbers(self) -> list[NumberFeature]:
        """The columns of the input NUMBERS. Those with blanks come first."""
        features = (feature for encoder in self.encoders for feature in encoder.numbers)
        return sorted(features, key=lambda feature: not feature.has_blanks)

    @cached_property
    def codes(self) -> list[CodeFeature]:
        return [feature for encoder in self.encoders for feature in encoder.codes]

    @cached_property
    def blank_codes(self) -> list[int]:
        """Codes run through all features: 0 is any unknown value, then each has a blank followed by its levels.

        The last entry is the number of codes.
        """
        return list(accumulate((len(feature.levels) + 1 for feature in self.codes), initial=1))

    @cached_property
    def places(self) -> dict[str, dict[str, list[int]]]:
        """For each column of the data, which columns of the shared inputs it fills."""
        places: dict[str, Any] = {encoder.column: {NUMBERS: [], CODES: []} for encoder in self.encoders}
        for name, features in ((NUMBERS, self.numbers), (CODES, self.codes)):
            for place, feature in enumerate(features):
                places[feature.column][name].append(place)
        return places

    @property
    def clock(self) -> int | None:
        """The place among the numbers of the time, if it is one of them."""
        own = [place for place, each in enumerate(self.numbers) if each.column == self.roles.get("time")]
        return own[0] if own else None

    def of_kind(self, kind: str) -> list[Any]:
        return [encoder for encoder in self.encoders if encoder.kind == kind]

    def values(self, X: Any, column: str) -> Any:
        """One column of `X`, as its encoder takes it."""
        return _cells(X, [spec for spec in self.specs if spec.name == column]).values[column]

    def with_scores(self, outputs: int) -> "Preprocessor":
        """The features of the table in which each input of a column's own has become `outputs` numbers."""
        endings = [f" {number}" for number in range(1, outputs + 1)] if outputs > 1 else [""]

        def scored(encoder: Encoder) -> Encoder:
            parts = [f"{name.partition(':')[0]} score{end}" for name in encoder.inputs for end in endings]
            return replace(encoder, numbers=[NumberFeature(encoder.column, part, False) for part in parts])

        return replace(self, encoders=[scored(each) if each.has_own_input else each for each in self.encoders])

    def plain(self, batch: Batch) -> tuple["Preprocessor", Batch]:
        """With each column read in one way only, and the same of a batch."""
        if all(each.plain is each for each in self.encoders):
            return self, batch
        plain = replace(self, encoders=[each.plain for each in self.encoders])
        wanted = {id(each) for each in (*plain.numbers, *plain.codes)}
        numbers, codes = (
            [at for at, each in enumerate(own) if id(each) in wanted] for own in (self.numbers, self.codes)
        )
        shifts = np.subtract(plain.blank_codes[:-1], np.take(self.blank_codes, codes), dtype=np.int32, casting="unsafe")
        kept = batch[CODES].take(codes, 1)
        return plain, {**batch, NUMBERS: batch[NUMBERS].take(numbers, 1), CODES: np.where(kept > 0, kept + shifts, 0)}

    @classmethod
    def fit(
        cls, X: Any, specs: list[ColumnSpec], named: bool, refine: Refine | None = None
    ) -> tuple["Preprocessor", Batch, list[Finding]]:
        """Also gives `X` as a batch, and what was noticed in reading it."""
        cells, kinds = _cells(X, specs), {PIXELS: "picture", **{spec.name: spec.kind for spec in specs}}
        encoders = [
            resolve_name(home).fit(name, values)
            for kind, home in ENCODERS.items()
            for name, values in cells.values.items()
            if kinds[name] == kind
        ]
        if refine and specs:
            by_name = {spec.name: spec for spec in specs}
            encoders = [refine(each, by_name[each.column], cells.values[each.column]) for each in encoders]
        fitted = cls(specs, encoders, named)
        batch, _, findings = fitted._encode(cells)
        blanks = counts_by_column("missing", "Some cells are blank or marked as missing", cells.missing)
        findings += capped(each for encoder in encoders for each in encoder.left_out(cells.values[encoder.column]))
        return fitted, batch, blanks + findings

    def transform(self, X: Any) -> tuple[Batch, list[Finding]]:
        cells = _cells(X, self.specs)
        for name, count in cells.unreadable.items():
            if count + cells.missing.get(name, 0) == cells.rows:
                raise NetletError(f"The model reads {name!r} as {self.columns[name]}s, but none of its cells is one.")
        batch, novelties, findings = self._encode(cells)
        full = (feature.column for feature in [*self.numbers, *self.codes] if not feature.has_blanks)
        blanks = {name: cells.missing.get(name, 0) for name in full} if cells.missing else {}
        novelties += counts_by_column("new_blank", "Blanks where training had none count as typical values", blanks)
        return batch, novelties + findings

    def _encode(self, cells: Cells) -> tuple[Batch, list[Finding], list[Finding]]:
        """Also gives the findings that only matter for new rows, and the others."""
        numbers = roomy_empty((len(self.numbers), cells.rows), np.float32)
        codes = roomy_empty((len(self.codes), cells.rows), np.int32)
        inputs, unseen, novelties, findings = dict[str, Any](), {}, list[Finding](), list(cells.findings)
        for encoder in self.encoders:
            encoded, places = encoder.transform(cells.values[encoder.column]), self.places[encoder.column]
            for place, values in zip(places[NUMBERS], encoded.numbers, strict=True):
                origin, unit = self.numbers[place].origin, self.numbers[place].unit
                numbers[place] = np.maximum(np.minimum(values - origin, LARGEST * unit), -LARGEST * unit) / unit
            for place, levels in zip(places[CODES], encoded.codes, strict=True):
                codes[place] = levels + (self.blank_codes[place] + 1)
                if count := np.count_nonzero(unknown := levels == UNSEEN):
                    codes[place, unknown], unseen[encoder.column] = 0, int(count)
            inputs |= encoded.inputs
            novelties += encoded.novelties
            findings += encoded.findings
        novelties += counts_by_column("new_category", "New or very rare categories count as unknown", unseen)
        findings += cells.unreadable_finding()
        return {NUMBERS: transposed(numbers), CODES: transposed(codes), **inputs}, novelties, findings

    def export(self, graph: Graph) -> dict[str, Node]:
        """What `transform` does, in an ONNX graph whose inputs are the columns."""
        numbers: dict[int, Node] = {}
        codes: dict[int, Node] = {}
        inputs, order = dict[str, Node](), {name: place for place, name in enumerate(self.columns)}
        missing_codes = {spec.name: spec.missing_codes for spec in self.specs}
        for encoder in sorted(self.encoders, key=lambda encoder: order.get(encoder.column, 0)):
            encoded, places = encoder.export(graph), self.places[encoder.column]
            own = (blanked(values, missing_codes[encoder.column]) for values in encoded.numbers)
            numbers.update(zip(places[NUMBERS], own, strict=True))
            codes.update(zip(places[CODES], encoded.codes, strict=True))
            inputs |= encoded.inputs
        if not numbers and not codes:
            return inputs
        both = _side_by_side(graph, [nodes[place] for nodes in (numbers, codes) for place in sorted(nodes)])
        values = both.apply("Slice", [0], [len(numbers)], [1])
        levels = both.apply("Slice", [len(numbers)], [len(numbers) + len(codes)], [1])
        if numbers:
            origins, units = np.transpose([(feature.origin, feature.unit) for feature in self.numbers])
            values = (values - origins).clip(-LARGEST * units, LARGEST * units) / units
        if codes:
            levels = (levels > UNSEEN).apply("Where", levels + self.blank_codes[:-1] + 1, 0.0)
        return {NUMBERS: values.cast(np.float32), CODES: levels.cast(np.int32), **inputs}

    def state(self) -> dict[str, Any]:
        encoders = [{"kind": encoder.stored_as, "state": encoder.state()} for encoder in self.encoders]
        return {
            "columns": list(map(asdict, self.specs)),
            "encoders": encoders,
            "named": self.named,
            "roles": self.roles,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Preprocessor":
        encoders = [resolve_name(ENCODERS[each["kind"]]).restore(each["state"]) for each in state["encoders"]]
        return cls([ColumnSpec(**spec) for spec in state["columns"]], encoders, state["named"], state["roles"])


def _cells(X: Any, specs: list[ColumnSpec]) -> Cells:
    """Pictures without a table may stand for a table's only column."""
    if isinstance(X, Table):
        return parse_cells(X, specs)
    return Cells(len(X), {next((spec.name for spec in specs if spec.kind == "picture"), PIXELS): X})


def _side_by_side(graph: Graph, columns: Iterable[Node]) -> Node:
    return graph.apply("Concat", *(column.apply("Unsqueeze", [1]) for column in columns), axis=1)
