"""The n-grams that a model knows in one text column. It holds their hashes, and never their spelling."""

from array import array
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
import torch

from netlet.engine.bags import Bags
from netlet.errors import NetletError
from netlet.features.characters import joined
from netlet.features.grams import BUCKETS, WORD_BUCKETS, find_grams, rank_table, select_grams

FEWEST_TEXTS = 2  # that share an n-gram, for it to be learned
MOST_GRAMS = 1 << 19
_LISTED_ROWS = 10_000
_PIECE = 1 << 15  # characters, so that a piece's n-grams stay in the cache
_MOST_ENTRIES = 2**31 - 1


class Lexicon:
    """Numbers the known n-grams from 0. The first `words` of them are whole words."""

    def __init__(self, buckets: np.ndarray) -> None:
        self.buckets, self.words = buckets, int(np.searchsorted(buckets, WORD_BUCKETS))
        self._table = rank_table(buckets)

    def __len__(self) -> int:
        return len(self.buckets)

    @classmethod
    def of(cls, texts: pl.Series) -> "Lexicon":
        counts, everything = np.zeros(BUCKETS, np.uint8), rank_table()
        for piece in _pieces(texts, 16 * _PIECE):
            buckets, found = np.unique(select_grams(find_grams(piece), everything)[0], return_counts=True)
            counts[buckets] = np.minimum(counts[buckets] + found, 255)
        shared = np.flatnonzero(counts >= FEWEST_TEXTS)
        if len(shared) > MOST_GRAMS:
            shared = np.sort(shared[np.argsort(~counts[shared], kind="stable")[:MOST_GRAMS]])
        return cls(shared.astype(np.int32))

    def encode(self, texts: pl.Series) -> Bags:
        """Each text's distinct known n-grams."""
        ranks, offsets, total = array("i"), [np.zeros(1, np.int32)], 0  # an array grows without a second copy
        for piece in _pieces(texts, _PIECE):
            found, edges = select_grams(find_grams(piece), self._table)
            if total + len(found) > _MOST_ENTRIES:
                raise NetletError(f"{texts.name!r} has over {_MOST_ENTRIES:,} n-grams, the limit. Use fewer rows.")
            ranks.frombytes(found.view(np.uint8).data)
            offsets.append(edges[1:] + total)
            total += len(found)
        return Bags(torch.from_numpy(np.frombuffer(ranks, np.int32)), torch.from_numpy(np.concatenate(offsets)))


def knows_a_word(bags: Bags, words: int) -> np.ndarray:
    """Whether each text has one of the first `words` n-grams."""
    offsets = bags.offsets.numpy()
    known = offsets[1:] > offsets[:-1]
    if known.any():
        known[known] = np.minimum.reduceat(bags.indices.numpy(), offsets[:-1][known]) < words
    return known


def _pieces(texts: pl.Series, size: int) -> Iterator[str]:
    """Joined texts, of about `size` characters at a time."""
    for first in range(0, len(texts), _LISTED_ROWS):
        cells = texts.slice(first, _LISTED_ROWS).to_list()
        numbers = np.cumsum(np.fromiter(map(len, cells), np.int64, len(cells))) // size
        edges = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), len(cells)]
        yield from (joined(cells[start:stop]) for start, stop in pairwise(edges))
