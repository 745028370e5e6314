"""Texts to hashed n-grams, by two small native loops. Saved models depend on every number here.

A token is a word, a mark, or one character of a script that has no spaces. A text's n-grams are its runs of one to
three tokens; each word's runs of three letters, its stem and its pattern of digits and capitals; and its rough length.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from netlet.encoders import characters
from netlet.encoders.characters import CAPITAL, CODE_MASK, DIGIT, JOINS, MEANINGFUL, TABLE_SIZE, VISIBLE
from netlet.engine.loops import IntExpr, run

_WORD_BITS, _OTHER_BITS = 21, 23
WORD_BUCKETS = 1 << _WORD_BITS  # whole words have the first buckets to themselves
BUCKETS = WORD_BUCKETS + (1 << _OTHER_BITS)
_STEM = 5  # letters
_MOST_GRAMS = 7  # for each character
_ODD = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F, 0xE7037ED1A0B428DB)


@dataclass(frozen=True)
class Grams:
    """Text `i` has the n-grams `buckets[offsets[i]:offsets[i + 1]]`, repeats included."""

    buckets: np.ndarray
    offsets: np.ndarray
    places: np.ndarray  # if traced: (n-grams, 3) of the last character, the tokens covered, and 1 for a token itself


def find_grams(texts: str, *, traced: bool = False) -> Grams:
    """`texts` is what `characters.joined` returns."""
    codes = np.frombuffer(texts.encode("utf-32-le"), np.int32)
    starts = np.concatenate([[0], np.flatnonzero(codes == 0) + 1])
    buckets, offsets = np.empty(_MOST_GRAMS * len(codes), np.int32), np.zeros(len(starts), np.int32)
    places = np.empty((len(buckets) * traced, 3), np.int32)
    run(
        _trace if traced else _find,
        len(starts) - 1,
        codes,
        starts,
        characters.character_table(),
        buckets,
        offsets,
        places,
    )
    return Grams(buckets[: offsets[-1]], offsets, places[: offsets[-1]])


def rank_table(buckets: np.ndarray | None = None) -> np.ndarray:
    """For each run of 32 buckets, a bit for those that are among the sorted `buckets` and the count of earlier ones."""
    if buckets is None:
        return np.arange(0, BUCKETS, 32) << 32 | 0xFFFF_FFFF
    table = np.zeros((BUCKETS // 32, 2), np.uint32)
    np.add.at(table[:, 0], buckets >> 5, np.uint32(1) << (buckets & 31).astype(np.uint32))
    np.cumsum(np.bitwise_count(table[:-1, 0]), out=table[1:, 1])
    return table.view(np.int64).ravel()


def select_grams(grams: Grams, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranks of each text's distinct n-grams that a `rank_table` holds, written over `grams`, and their offsets."""
    offsets = np.zeros_like(grams.offsets)
    seen = np.zeros((int(table[-1]) >> 32) + 33, np.int8)  # a flag for each rank, after one for all unknown n-grams
    seen[0] = 1
    run(_select, len(offsets) - 1, grams.buckets, grams.offsets, table, seen, offsets)
    return grams.buckets[: offsets[-1]], offsets


def _find(
    rows: IntExpr,
    codes: IntExpr,
    starts: IntExpr,
    table: IntExpr,
    buckets: IntExpr,
    offsets: IntExpr,
    places: IntExpr,
    traced: bool = False,
) -> None:
    # No branch depends on the text: every candidate is written, and the count moves on only past those that are wanted.
    def emit(count: IntExpr, wanted: IntExpr, bucket: IntExpr, *place: IntExpr | int) -> IntExpr:
        buckets.write(count, bucket)
        for index, number in enumerate(place if traced else ()):
            places.write(count * 3 + index, number)
        return count + wanted

    def other(hashed: IntExpr) -> IntExpr:
        return (hashed >> 64 - _OTHER_BITS) + WORD_BUCKETS

    def entry(at: IntExpr) -> IntExpr:
        code = codes.read(at)
        return (code < TABLE_SIZE).choose(table.read(code & TABLE_SIZE - 1), code | VISIBLE | MEANINGFUL)

    def character(
        at: IntExpr, count: IntExpr, tokens: IntExpr, last: IntExpr, pair: IntExpr, *in_word: IntExpr
    ) -> list[IntExpr]:
        this, (length, word, stem, window, digits, capitals) = entry(at), in_word
        code, joins = this & CODE_MASK, this.has(JOINS)
        goes_on = joins & entry(at + 1).has(JOINS)
        ends = this.has(VISIBLE) ^ goes_on
        length, digits, capitals = length + 1, digits + this.has(DIGIT), capitals + this.has(CAPITAL)
        word, window = (word ^ word >> 29 ^ code) * _ODD[0], window << 21 | code
        stem = (length < _STEM + 1).choose(word, stem)
        token = (word ^ word >> 32) * _ODD[1]
        two, three = last * _ODD[2] + token, pair * _ODD[2] + token
        pattern = digits.at_most(15) << 3 | capitals.at_most(2) << 1 | (digits + capitals < length)
        for wanted, hashed, covered in (
            (joins & (length > 1), (window << 1) * _ODD[3], 1),
            (joins & ends, (window << 22) * _ODD[3], 1),
            (ends & joins & (length > _STEM - 1), (stem ^ stem >> 32) * _ODD[4], 1),
            (ends & (digits * 2 + capitals > 1), (pattern + 1) * _ODD[4], 1),
            (ends, two, 2),
            (ends & (tokens > 0), three, 3),
        ):
            count = emit(count, wanted, other(hashed), at, covered, 0)
        count = emit(count, ends, this.has(MEANINGFUL).choose(token >> 64 - _WORD_BITS, other(token)), at, 1, 1)
        kept = [goes_on.choose(each, 0) for each in (length, word, stem, window, digits, capitals)]
        return [count, tokens + ends, ends.choose(token, last), ends.choose(two, pair), *kept]

    def text(row: IntExpr, count: IntExpr) -> list[IntExpr]:
        stop = starts.read(row + 1, "int64") - 1
        count, tokens, last, *_ = stop.loop(starts.read(row, "int64"), character, count, 0, _ODD[3], *[0] * 7)
        half_octaves = (tokens * tokens).leading_zeros()
        for hashed in (last * _ODD[2] + _ODD[4], half_octaves * _ODD[2]):
            count = emit(count, tokens > 0, other(hashed), stop, 0, 0)
        offsets.write(row + 1, count)
        return [count]

    rows.loop(0, text, 0)


_trace = partial(_find, traced=True)


def _select(rows: IntExpr, buckets: IntExpr, starts: IntExpr, table: IntExpr, seen: IntExpr, offsets: IntExpr) -> None:
    # A loop of its own, in which nothing waits for the large table, so that its cache misses overlap.
    def look_up(at: IntExpr) -> list[IntExpr]:
        bucket = buckets.read(at)
        entry = table.read(bucket >> 5, "int64")
        up_to = entry << (bucket & 31 ^ 63)  # the bucket's own bit is now the highest
        buckets.write(at, ((entry >> 32) + up_to.ones()) * (up_to >> 63) - 1)
        return []

    def keep(at: IntExpr, count: IntExpr) -> list[IntExpr]:
        rank = buckets.read(at)
        fresh = seen.read(rank + 1, "int8") ^ 1
        seen.write(rank + 1, 1, "int8")
        buckets.write(count, rank)
        return [count + fresh]

    def forget(at: IntExpr) -> list[IntExpr]:
        seen.write(buckets.read(at) + 1, 0, "int8")
        return []

    def text(row: IntExpr, first: IntExpr) -> list[IntExpr]:
        (count,) = starts.read(row + 1).loop(starts.read(row), keep, first)
        count.loop(first, forget)
        offsets.write(row + 1, count)
        return [count]

    starts.read(rows).loop(0, look_up)
    rows.loop(0, text, 0)
