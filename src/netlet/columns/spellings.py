"""Settle at training what 1,234 and 01/02/2024 mean, and notice when a later file is written otherwise."""

from collections.abc import Callable, Iterable, Mapping

import polars as pl

from netlet.columns.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, order_evidence
from netlet.columns.evidence import Evidence
from netlet.columns.notation import Notation
from netlet.columns.numbers import OTHER_MARK, decimal_evidence, may_be_unclear, to_amount, unclear_numbers
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import Finding
from netlet.terms import option

_ROWS_TO_ASK, _COLUMNS_TO_ASK = 2000, 200
_DESCRIBED = {
    ".": "a decimal point",
    ",": "a decimal comma",
    DAY_FIRST: "the day first",
    MONTH_FIRST: "the month first",
}

Gather = Callable[[pl.Series], Evidence]


class Spellings:
    """What one table shows of the way that it was written. `stored` has a model's spelling of each of its columns."""

    def __init__(self, frame: Table, stored: Mapping[str, str] | None = None) -> None:
        self._frame, self._stored = frame, stored or {}
        self._gathered: dict[Gather, dict[str, Evidence]] = {}

    def first_decimal(self, cells: pl.Series) -> tuple[str, str]:
        """The decimal mark of a new column or "" if it has no marks, and a note if its own cells do not tell."""
        own = decimal_evidence(cells) if cells.dtype == pl.String else Evidence()
        if own.shown or not own.unclear:
            return own.shown or ("." if own.proofs else ""), ""
        mark = self.agreed(decimal_evidence)
        if not mark:
            return ".", (
                f"In {cells.name!r}, 1.234 was read as a fraction and 1,234 as over a thousand, since no cell tells. "
                f"If the file has decimal commas, add {option('types', {cells.name: 'number:comma'})}."
            )
        if mark == "," and any("." in cell for cell in own.unclear):
            return mark, (
                f"In {cells.name!r}, 1.234 was read as over a thousand, since other columns have decimal commas. "
                f"If it is a fraction, add {option('types', {cells.name: 'number:point'})}."
            )
        return mark, ""

    def first_order(self, cells: pl.Series) -> str:
        """The order of a new column's dates. Doubt is an error."""
        own = order_evidence(cells) if cells.dtype == pl.String else Evidence()
        fewer, more = sorted(map(own.count, (DAY_FIRST, MONTH_FIRST)))
        if fewer > 0.1 * more:
            raise NetletError(
                f"Column {cells.name!r} mixes dates that have the day first with dates that have the month first. "
                "Write them all one way, best as YYYY-MM-DD."
            )
        if own.proofs or not own.unclear:
            return max(own.proofs, key=own.count, default=YEAR_FIRST)
        if order := self.agreed(order_evidence) or (DAY_FIRST if _dotted(own.unclear) else ""):
            return order
        raise NetletError(
            f"In column {cells.name!r}, {own.unclear[-1]} could have the day or the month first, and no other date "
            f"tells. Write the dates as YYYY-MM-DD, or train with {option('types', {cells.name: 'date:day-first'})} "
            "or date:month-first."
        )

    def agreed(self, gather: Gather) -> str:
        """The spelling that every column with a proof shows, or ""."""
        shown = {evidence.shown for evidence in self._by_column(gather).values()} - {""}
        return shown.pop() if len(shown) == 1 else ""

    def check_decimal(self, cells: pl.Series, notation: Notation, strays: Iterable[str]) -> list[Finding]:
        """Doubt the cells that fit both marks, if the table has the other mark. `strays` are known to have it."""

        def misread(mark: str) -> list[str]:
            return [cell for cell in unclear_numbers(cells) if notation.read(cell)[0] != to_amount(cell).value(mark)]

        if not may_be_unclear(cells):
            return []
        own = decimal_evidence(cells)
        if (stray := next(iter(strays), None)) and OTHER_MARK[notation.decimal] not in own.proofs:
            own.add(stray, OTHER_MARK[notation.decimal])
        return self._check(cells.name, notation.decimal, own, decimal_evidence, misread)

    def later_order(self, cells: pl.Series, stored: str) -> tuple[str, list[Finding]]:
        """The order to read a model's column with, and any doubt. Only a model that has none takes the table's."""
        own = order_evidence(cells)
        if stored == YEAR_FIRST and own.unclear:
            if not _dotted(own.unclear):
                order = self.first_order(cells)
                text = f"The dates in {cells.name!r} were read with {_DESCRIBED[order]}, as other dates here have it."
                return order, [Finding("spelling", [cells.name], text)]
            stored = DAY_FIRST
        if not own.unclear:
            return max(own.proofs, key=own.count, default=stored), []
        return stored, self._check(cells.name, stored, own, order_evidence, lambda _: own.unclear)

    def _check(
        self, name: str, stored: str, own: Evidence, gather: Gather, misread: Callable[[str], list[str]]
    ) -> list[Finding]:
        """An error if the model's columns plainly have another spelling now, and a finding if they only may have."""
        witnesses = {name: own} if own.proofs or not own.unclear else self._by_column(gather)
        for other in dict.fromkeys(spelling for evidence in witnesses.values() for spelling in evidence.proofs):
            against = {
                column: evidence
                for column, evidence in witnesses.items()
                if other in evidence.proofs and other not in (stored, self._stored.get(column))
            }
            if not against or not (doubted := misread(other)):
                continue
            text = f"Some cells in {name!r} could mean two things, and this table has {_DESCRIBED[other]}"
            example = f"{doubted[0]!r} is in doubt because of {next(iter(against.values())).proofs[other][0]!r}."
            proofs = [
                evidence.count(other)
                for column, evidence in against.items()
                if column in self._stored and len(evidence.proofs) == 1 and evidence.shown
            ]
            if sum(proofs) > 1:  # one may be a slip
                remedy = "numbers as in training" if other in OTHER_MARK else "dates as in training, or as YYYY-MM-DD"
                raise NetletError(f"{text}, unlike the model: {example} Write the {remedy}.")
            return [Finding("spelling", [name], f"{text} in places. They were read the model's way.", example)]
        return []

    def _by_column(self, gather: Gather) -> dict[str, Evidence]:
        if gather not in self._gathered:
            written = [cells for cells in self._frame.head(_ROWS_TO_ASK).get_columns() if cells.dtype == pl.String]
            self._gathered[gather] = {cells.name: gather(cells) for cells in written[:_COLUMNS_TO_ASK]}
        return self._gathered[gather]


def _dotted(dates: list[str]) -> bool:
    """Dates with points have the day first wherever they are usual."""
    return all("." in date[:3] for date in dates)
