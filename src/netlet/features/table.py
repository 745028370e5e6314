"""A table's numbers, dates and categories as two compact arrays."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from netlet.columns.categories import MISSING, UNSEEN, Vocabulary
from netlet.columns.cells import Cells
from netlet.data.scratch import roomy_empty, transposed

MOST_LEVELS = 20_000
LARGEST = 1e15  # whose square still fits a float32
DAY = 86_400


def _months(seconds: np.ndarray) -> np.ndarray:
    return (seconds // DAY).astype("datetime64[D]").astype("datetime64[M]")


# What is taken from a date, given in seconds since 1970. Cycles also give their length, and become categories.
DATE_NUMBERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "days since 1970": lambda seconds: seconds / DAY,
    "day of month": lambda seconds: seconds // DAY - _months(seconds).astype("datetime64[D]").astype(np.int64) + 1.0,
}
DATE_CYCLES: dict[str, tuple[range, Callable[[np.ndarray], np.ndarray]]] = {
    "month": (range(1, 13), lambda seconds: _months(seconds).astype(np.int64) % 12),
    "weekday": (range(1, 8), lambda seconds: (seconds // DAY + 3) % 7),  # Monday is 1
    "hour": (range(24), lambda seconds: seconds % DAY // 3600),
}


@dataclass(frozen=True)
class Slot:
    """One column of an encoded array."""

    column: str
    part: str  # of a date, or ""
    blanks: bool  # whether training had any

    @property
    def name(self) -> str:
        return f"{self.column} ({self.part})" if self.part else self.column


@dataclass(frozen=True)
class NumberSlot(Slot):
    """Stored as `(value - origin) / unit`, only so that a float32 holds it well. Each network fits its own scale."""

    origin: float
    unit: float


@dataclass(frozen=True)
class CodeSlot(Slot):
    """Codes run through the whole table: 0 is any unknown value, `first` is a blank here, and the levels follow."""

    first: int
    levels: list[str]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels)


@dataclass
class Encoded:
    numbers: np.ndarray  # float32 (rows, number slots), NaN for a blank
    codes: np.ndarray  # int32 (rows, code slots)
    unknown: dict[str, int] = field(default_factory=dict)  # cells with a category that is not among the levels


@dataclass(frozen=True)
class TableLayout:
    numbers: list[NumberSlot]  # those with blanks come first
    codes: list[CodeSlot]

    @classmethod
    def of(cls, cells: Cells) -> "TableLayout":
        numbers = [_number_slot(name, "", values) for name, values in cells.numbers.items()]
        vocabularies = []
        for name, categories in cells.categories.items():
            counts = np.bincount(categories.codes + 1, minlength=len(categories.levels) + 1)
            # A value that occurs once teaches nothing, and may well be someone's name.
            common = [place for place in np.argsort(-counts[1:], kind="stable")[:MOST_LEVELS] if counts[place + 1] > 1]
            vocabularies.append((name, "", bool(counts[0]), sorted(categories.levels[place] for place in common)))
        for name, seconds in cells.dates.items():
            known = seconds[~np.isnan(seconds)].astype(np.int64)
            blanks = len(known) < len(seconds)
            for part, number in DATE_NUMBERS.items():
                if not numbers or numbers[-1].column != name or _varies(number(known)):
                    numbers.append(_number_slot(name, part, _of_known(number, seconds, np.nan)))
            for part, (levels, cycle) in DATE_CYCLES.items():
                if _varies(cycle(known)):
                    vocabularies.append((name, part, blanks, [str(level) for level in levels]))
        codes, first = [], 1
        for name, part, blanks, names in vocabularies:
            codes.append(CodeSlot(name, part, blanks, first, names))
            first += len(names) + 1
        return cls(sorted(numbers, key=lambda slot: not slot.blanks), codes)

    @property
    def code_count(self) -> int:
        return 1 + sum(len(slot.levels) + 1 for slot in self.codes)

    @property
    def blank_count(self) -> int:
        return sum(slot.blanks for slot in self.numbers)

    def encode(self, cells: Cells) -> Encoded:
        numbers = roomy_empty((len(self.numbers), cells.rows), np.float32)
        for line, slot in zip(numbers, self.numbers, strict=True):
            if slot.part:
                values = _of_known(DATE_NUMBERS[slot.part], cells.dates[slot.column], np.nan)
            else:
                values = cells.numbers[slot.column]
            reach = LARGEST * slot.unit
            line[:] = np.maximum(np.minimum(values - slot.origin, reach), -reach) / slot.unit
        codes, unknown = roomy_empty((len(self.codes), cells.rows), np.int32), {}
        for column, category in zip(codes, self.codes, strict=True):
            if category.part:
                places = _of_known(DATE_CYCLES[category.part][1], cells.dates[category.column], MISSING)
            else:
                places = category.vocabulary.lookup(cells.categories[category.column])
            column[:] = places + (category.first + 1)
            if count := np.count_nonzero(unseen := places == UNSEEN):
                column[unseen], unknown[category.column] = 0, int(count)
        return Encoded(transposed(numbers), transposed(codes), unknown)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "TableLayout":
        return cls([NumberSlot(**slot) for slot in saved["numbers"]], [CodeSlot(**slot) for slot in saved["codes"]])


def _number_slot(column: str, part: str, values: np.ndarray) -> NumberSlot:
    known = values[~np.isnan(values)]
    sample = np.unique(known[:: len(known) // 1000 + 1])
    if len(sample) < 2:
        sample = np.unique(known) if len(known) else np.zeros(1)
    spread = sample[(3 * len(sample) - 1) // 4] - sample[len(sample) // 4]
    unit = float(2.0 ** np.round(np.log2(spread))) if 0 < spread < 1e280 else 1.0
    origin = float(np.round(sample[(len(sample) - 1) // 2] / unit) * unit)
    return NumberSlot(column, part, len(known) < len(values), origin, unit)


def _of_known(function: Callable[[np.ndarray], np.ndarray], seconds: np.ndarray, blank: float) -> np.ndarray:
    unknown = np.isnan(seconds)
    return np.where(unknown, blank, function(np.where(unknown, 0, seconds).astype(np.int64)))


def _varies(values: np.ndarray) -> bool:
    return bool(len(values) and values.min() < values.max())
