"""A category whose names share words, as job titles do, is also read by its parts: runs of two or three characters.

Which parts a name has is boiled down to a few numbers (latent semantic analysis), so that like names get like numbers.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from netlet.columns.categories import MISSING, UNSEEN, Categories
from netlet.columns.privacy import SHARED_ROWS, is_personal
from netlet.encoders.base import Encoded, NumberFeature
from netlet.encoders.categories import CategoryEncoder
from netlet.onnx_graph import Graph
from netlet.sampling import subsample

FEWEST_LEVELS, MOST_LEVELS = 15, 3_000  # that are looked at
MOST_PARTS = 500  # each is a node of an exported file
MOST_NUMBERS, LEVELS_A_NUMBER = 16, 3
_BREAK, _ONNX_BREAK = re.compile(r"[\W_]+"), r"[^\pL\pN]"
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\d_\u3400-\u9fff]+|^\d\d(?=\d{2,4}$)|\d+")  # a postcode starts with its region


@dataclass(frozen=True)
class PartsEncoder(CategoryEncoder):
    parts: list[str] = field(default_factory=list)  # a space stands for the start or the end of a word
    loadings: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # (parts, numbers)

    @property
    def stored_as(self) -> str:
        return "category with parts"

    @property
    def plain(self) -> CategoryEncoder:
        return CategoryEncoder(self.column, codes=self.codes)

    @classmethod
    def of(cls, plain: CategoryEncoder, values: Categories) -> Self | None:
        """None where the names have too little in common."""
        some = subsample(np.arange(len(values.levels)), MOST_LEVELS)
        names = [values.levels[place] for place in some]
        if len(names) < FEWEST_LEVELS or any(map(is_personal, names)) or not _share_words(names):
            return None
        rows = np.bincount(values.codes + 1, minlength=len(values.levels) + 1)[1:][some]
        owned, levels, seen = list(map(_parts, names)), Counter[str](), Counter[str]()
        for parts, count in zip(owned, rows.tolist(), strict=True):
            levels.update(parts)
            seen.update(dict.fromkeys(parts, count))
        telling = (part for part, count in levels.items() if count < 0.9 * len(names) and seen[part] >= SHARED_ROWS)
        kept = sorted(telling, key=lambda part: (-levels[part], -seen[part], part))[:MOST_PARTS]
        if not kept:
            return None
        rarity = np.log(len(names) / np.array([levels[part] for part in kept]))
        table = np.array([[part in parts for part in kept] for parts in owned]) * rarity
        table = table / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)
        table = (table - table.mean(0)) * rows[:, None] ** 0.25  # common names count more, but do not drown the rest
        count = min(len(names) // LEVELS_A_NUMBER, MOST_NUMBERS, len(kept))
        axes = np.linalg.eigh(table.T @ table)[1][:, ::-1][:, :count]
        numbers = [NumberFeature(plain.column, f"parts {place + 1}", False) for place in range(count)]
        # On a grid, so that a sum is exact in any order, here and in ONNX.
        loadings = np.round(axes * rarity[:, None] * 1024) / 1024
        return cls(plain.column, kept, np.ascontiguousarray(loadings), numbers=numbers, codes=plain.codes)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {part: place for place, part in enumerate(self.parts)}

    @cached_property
    def _spellings(self) -> np.ndarray:
        """By a cell's place among the levels. The last two are for UNSEEN and MISSING.

        A known value has the parts that it had in training, even if "02134" has since become 2134.
        """
        return np.array([*self.codes[0].levels, "", ""], object)

    def transform(self, values: Categories) -> Encoded:
        cells = [*values.levels, ""]
        places = self.vocabulary.lookup(Categories(values.levels, np.r_[: len(values.levels), MISSING]))
        sums = np.zeros((len(cells), len(self.numbers)))
        for line, cell, place in zip(sums, cells, places.tolist(), strict=True):
            parts = _parts(cell if place == UNSEEN else self._spellings[place])
            line += self.loadings[[self._places[part] for part in parts & self._places.keys()]].sum(0)
        return Encoded((each[values.codes] for each in sums.T), [places[values.codes]])

    def export(self, graph: Graph) -> Encoded:
        places = self.looked_up(cells := graph.input(self.column, object))
        names = (places > UNSEEN).apply("Where", graph.apply("Gather", self._spellings, places.cast(np.int64)), cells)
        flags = [names.apply("RegexFullMatch", pattern=_pattern(part)).apply("Unsqueeze", [1]) for part in self.parts]
        sums = graph.apply("Concat", *flags, axis=1).cast(float).apply("MatMul", self.loadings)
        return Encoded([sums.apply("Gather", place, axis=1) for place in range(len(self.numbers))], [places])


def _parts(name: str) -> set[str]:
    """Pairs count at the start of a word, and in scripts whose every character has a meaning."""
    text = f" {_BREAK.sub(' ', _folded(name)).strip()} "
    pairs = {text[at : at + 2] for at in range(len(text) - 1) if text[at] == " " or text[at] >= "\u3400"}
    return {text[at : at + 3] for at in range(len(text) - 2)} | pairs - {"  "}


def _folded(name: str) -> str:
    """In lower case, letter for letter, as a regular expression ignores case: "İ" stays, and all sigmas are one."""
    if name.isascii():
        return name.lower()
    return "".join(next(each for each in (x.casefold(), x.lower(), x) if len(each) == 1) for x in name)


def _pattern(part: str) -> str:
    """A regular expression for the cells that have the part."""
    before = f"(?:.*{_ONNX_BREAK})?" if part[0] == " " else ".*"
    after = f"(?:{_ONNX_BREAK}.*)?" if part[-1] == " " else ".*"
    return f"(?is){before}{part.strip().replace(' ', _ONNX_BREAK + '+')}{after}"


def _share_words(names: list[str]) -> bool:
    """Whether most names have a word in common with some others, though not with all, as in "shop 1" and "shop 2"."""
    words = [set(_WORD.findall(name.lower())) for name in names]
    counts = Counter(word for own in words for word in own)
    return sum(any(1 < counts[word] < 0.9 * len(names) for word in own) for own in words) > len(names) / 2
