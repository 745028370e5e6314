"""A text becomes the bag of its known n-grams. The vocabulary holds their hashes, and never their spelling."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from netlet.encoders.base import Encoded, Encoder
from netlet.encoders.characters import joined
from netlet.encoders.ngrams import BUCKETS, WORD_BUCKETS, find_grams, rank_table, select_grams
from netlet.engine.bags import Bags
from netlet.errors import NetletError
from netlet.findings import Finding, counted

FEWEST_TEXTS = 2  # that share an n-gram, for it to be learned
MOST_GRAMS = 1 << 19
_LISTED_ROWS = 10_000
_PIECE = 1 << 15  # characters, so that a piece's n-grams stay in the cache
_MOST_ENTRIES = 2**31 - 1


@dataclass(frozen=True)
class TextEncoder(Encoder):
    """Numbers the known n-grams from 0, the whole words first."""

    kind = "text"
    vocabulary: np.ndarray  # the hashes, ascending

    @cached_property
    def words(self) -> int:
        return int(np.searchsorted(self.vocabulary, WORD_BUCKETS))

    @cached_property
    def _ranks(self) -> np.ndarray:
        return rank_table(self.vocabulary)

    @classmethod
    def fit(cls, column: str, values: pl.Series) -> Self:
        counts, everything = np.zeros(BUCKETS, np.uint8), rank_table()
        for piece in _pieces(values, 16 * _PIECE):
            buckets, found = np.unique(select_grams(find_grams(piece), everything)[0], return_counts=True)
            counts[buckets] = np.minimum(counts[buckets] + found, 255)
        shared = np.flatnonzero(counts >= FEWEST_TEXTS)
        if len(shared) > MOST_GRAMS:
            shared = np.sort(shared[np.argsort(~counts[shared], kind="stable")[:MOST_GRAMS]])
        return cls(column, shared.astype(np.int32))

    def transform(self, values: pl.Series) -> Encoded:
        ranks, offsets, total = array("i"), [np.zeros(1, np.int32)], 0  # an array grows without a second copy
        for piece in _pieces(values, _PIECE):
            found, edges = select_grams(find_grams(piece), self._ranks)
            if total + len(found) > _MOST_ENTRIES:
                raise NetletError(f"{self.column!r} has over {_MOST_ENTRIES:,} n-grams, the limit. Use fewer rows.")
            ranks.frombytes(found.view(np.uint8).data)
            offsets.append(edges[1:] + total)
            total += len(found)
        bags = Bags(np.frombuffer(ranks, np.int32), np.concatenate(offsets))
        encoded = Encoded(inputs={self.input_name: bags})
        if count := int(np.count_nonzero(~self._know_a_word(bags))):
            message = f"The model knows no word of {counted(count, 'text')} in {self.column!r}."
            encoded.novelties.append(Finding("unknown_words", [self.column], message))
        return encoded

    def signal(self, values: Bags, rows: np.ndarray) -> np.ndarray:
        return np.where(self._know_a_word(values)[rows], 0.0, np.nan)

    def _know_a_word(self, texts: Bags) -> np.ndarray:
        known = texts.offsets[1:] > texts.offsets[:-1]
        if known.any():
            known[known] = np.minimum.reduceat(texts.indices, texts.offsets[:-1][known]) < self.words
        return known


def _pieces(texts: pl.Series, size: int) -> Iterator[str]:
    """Joined texts, of about `size` characters at a time."""
    for first in range(0, len(texts), _LISTED_ROWS):
        cells = texts.slice(first, _LISTED_ROWS).to_list()
        numbers = np.cumsum(np.fromiter(map(len, cells), np.int64, len(cells))) // size
        edges = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), len(cells)]
        yield from (joined(cells[start:stop]) for start, stop in pairwise(edges))
