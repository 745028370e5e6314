"""Texts that repeat another with other marks, a mention, a link, a signature or a word changed."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from netlet.encoders.characters import joined
from netlet.encoders.ngrams import BUCKETS, find_grams, rank_table, select_grams
from netlet.encoders.texts import TextEncoder
from netlet.engine.loops import IntExpr, run
from netlet.pipeline.copies.sets import linked, originals_of, set_sizes
from netlet.pipeline.dataset import Dataset

OWN_TEXT_BYTES = 20  # a text this long is no stock phrase,
MOST_COPIES = 0.01  # unless this share of the rows, and over ten, have it
FEWEST_WORD_BYTES = 10  # in a shorter text, such as ":)" or a link alone, the trimmings are what it says
BINS = 32  # of a one-permutation MinHash signature (Li, Owen and Zhang, 2012)
LEAST_AGREEMENT = 0.3  # of two signatures, for their texts to be compared
# What two texts share, with rare n-grams counting for more, is a share of the shorter (containment) and of the longer.
SURE_CONTAINMENT, LIKELY_CONTAINMENT, LEAST_RESEMBLANCE = 0.78, 0.45, 0.35
MUCH_COPIED = 0.1  # the share of texts with a sure copy, above which likely ones count too
LEAST_YIELD = 0.15  # of sure copies among the candidates so far, for more to be compared
FEWEST_OWN_GRAMS = 4  # that near copies share with each other and with few other texts
_TRIMMINGS = r"(?:https?://|www\.)[!-~]+|^rt +@[a-z0-9_]+|@[a-z0-9_]+|[\s\p{P}]"
_EMPTY = 2**31 - 1  # a bin that no n-gram fell in
_ODD = 0x9E3779B97F4A7C15
_BLOCK_BYTES = 1 << 17


def longest(data: Dataset) -> TextEncoder:
    return max(data.features.of_kind("text"), key=lambda each: len(data.batch[each.input_name].indices))


def same_words(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """The sets among `rows` whose texts differ only in case, spacing, punctuation, mentions and links."""
    texts = pl.DataFrame([_texts(data, each, rows) for each in data.features.of_kind("text")])
    originals, sizes = _equal_without(texts, _TRIMMINGS)
    unsure = (sizes < FEWEST_WORD_BYTES) | (set_sizes(originals) > _most_copies(len(rows)))
    if len(again := np.flatnonzero(unsure)):
        originals[again] = again[_equal_without(texts[again], r"\s")[0]]
    if texts.width == len(data.features.encoders):
        return originals
    lengths = texts.select(pl.sum_horizontal(pl.all().str.len_bytes())).to_series().to_numpy()
    own = (lengths[originals] >= OWN_TEXT_BYTES) & (set_sizes(originals) <= _most_copies(len(rows)))
    return np.where(own, originals, np.arange(len(rows)))


def near_copies(data: Dataset, encoder: TextEncoder, rows: np.ndarray) -> np.ndarray:
    """The sets among `rows` in which one text holds most of another."""
    bags, common = data.batch[encoder.input_name], np.array([2 * max(_most_copies(len(rows)), 30)])
    counts, signatures = np.zeros(len(encoder.vocabulary) + 1, np.int32), np.full((len(rows), BINS), _EMPTY, np.int32)
    run(_sign, len(rows), rows.astype(np.int64), bags.indices, bags.offsets, common, counts, signatures)
    texts = _texts(data, encoder, rows)
    lengths = texts.str.len_bytes().to_numpy()
    if len(data.features.encoders) > 1:
        signatures[lengths < OWN_TEXT_BYTES] = _EMPTY
    pairs = _candidates(signatures)
    ends = np.cumsum(lengths[pairs].sum(0, dtype=np.int64)) // _BLOCK_BYTES
    measures, sure = [np.empty((3, 0))], 0
    for block in np.split(pairs, np.flatnonzero(np.diff(ends)) + 1, axis=1) if pairs.size else ():
        measures.append(_compare(texts, block, encoder.vocabulary, counts))
        sure += np.sum(measures[-1][0] >= SURE_CONTAINMENT)
        if sure < LEAST_YIELD * sum(each.shape[1] for each in measures):
            break  # templates and paraphrases give candidates without end, and the likeliest came first
    measured = np.hstack(measures)
    return _joined_sets(len(rows), pairs[:, : measured.shape[1]], *measured)


def _joined_sets(
    count: int, pairs: np.ndarray, containments: np.ndarray, resemblances: np.ndarray, rarities: np.ndarray
) -> np.ndarray:
    def sets(kept: np.ndarray) -> np.ndarray:
        return linked(count, pairs[:, kept], -resemblances[kept], _most_copies(count))

    close = (containments >= SURE_CONTAINMENT) & (resemblances >= LEAST_RESEMBLANCE)
    # Texts from one template are alike too, but whatever two of them share, many unlike ones have as well.
    close &= rarities <= 1.5 * set_sizes(sets(close))[pairs[0]]
    if len(np.unique(pairs[:, close])) > MUCH_COPIED * count:
        # A short text with a word changed is no closer than a paraphrase, but here it is far likelier to be a copy.
        best = np.zeros(count)
        np.maximum.at(best, pairs.ravel(), np.tile(containments, 2))
        close |= (containments >= LIKELY_CONTAINMENT) & (containments == best[pairs]).any(0)
    return sets(close)


def _texts(data: Dataset, encoder: TextEncoder, rows: np.ndarray) -> pl.Series:
    return data.X[encoder.column].gather(rows).cast(pl.String).fill_null("")


def _most_copies(rows: int) -> int:
    return max(int(MOST_COPIES * rows), 10)


def _equal_without(texts: pl.DataFrame, pattern: str) -> tuple[np.ndarray, np.ndarray]:
    """The sets that are equal in lower case with `pattern` taken out, and the bytes that are then left of each row."""
    hashes, sizes = [], []
    for piece in texts.iter_slices():
        plain = piece.select(pl.all().str.to_lowercase().str.replace_all(pattern, ""))
        hashes.append(plain.hash_rows().to_numpy())
        sizes.append(np.sum([each.str.len_bytes().to_numpy() for each in plain], axis=0))
    return originals_of(np.concatenate(hashes)), np.concatenate(sizes)


def _sign(
    count: IntExpr, rows: IntExpr, grams: IntExpr, offsets: IntExpr, common: IntExpr, counts: IntExpr, bins: IntExpr
) -> None:
    """Count the texts that have each n-gram. Then put the least hash of a text's uncommon ones in each of its bins."""

    def tally(_: IntExpr, gram: IntExpr) -> None:
        counts.write(gram, counts.read(gram) + 1)

    def keep_least(text: IntExpr, gram: IntExpr) -> None:
        mixed = (gram + 1) * _ODD
        mixed = (mixed ^ mixed >> 32) * _ODD
        hashed = (counts.read(gram) > common.read(0, "int64")).choose(_EMPTY, mixed >> 34)
        place = text * BINS + (mixed >> 24 & BINS - 1)
        least = bins.read(place)
        bins.write(place, (hashed < least).choose(hashed, least))

    def for_each_gram(step: Callable[[IntExpr, IntExpr], None]) -> None:
        def of_text(text: IntExpr) -> list[IntExpr]:
            def of_gram(at: IntExpr) -> list[IntExpr]:
                step(text, grams.read(at))
                return []

            row = rows.read(text, "int64")
            return offsets.read(row + 1).loop(offsets.read(row), of_gram)

        count.loop(0, of_text)

    for_each_gram(tally)
    for_each_gram(keep_least)


def _candidates(signatures: np.ndarray) -> np.ndarray:
    """(2, n) of the texts that share a band and a good part of the rest, those that agree most first."""
    count, found, filled = len(signatures), [], np.sum(signatures != _EMPTY, 1)
    for band in signatures.view(np.uint64).T.copy():  # two bins each
        texts = np.flatnonzero(band != _EMPTY << 32 | _EMPTY)
        # A band's hash above the text's number, so that one plain sort brings the partners together.
        keys = np.sort((band[texts] * np.uint64(_ODD) >> 28 << 28) + texts.astype(np.uint64))
        texts, shared = (keys & (1 << 28) - 1).astype(np.int64), np.diff(keys >> 28) == 0
        first, second = texts[:-1][shared], texts[1:][shared]
        left = signatures[first]
        agreed = np.sum((left == signatures[second]) & (left != _EMPTY), 1)
        shares = agreed / np.minimum(filled[first], filled[second])
        kept = (shares >= LEAST_AGREEMENT) & (agreed >= FEWEST_OWN_GRAMS)
        found.append(((first * count + second)[kept], shares[kept]))
    numbers, shares = map(np.concatenate, zip(*found, strict=True))
    numbers, places = np.unique(numbers, return_index=True)
    return np.stack(np.divmod(numbers[np.argsort(-shares[places], kind="stable")], count))


def _compare(texts: pl.Series, pairs: np.ndarray, vocabulary: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each pair, the containment, the resemblance, and how many texts have its few rarest shared n-grams.

    The texts are read anew, since the batch lacks the n-grams that only one of them has.
    """
    members, places = np.unique(pairs, return_inverse=True)
    buckets, offsets = select_grams(find_grams(joined(texts.gather(members).to_list())), rank_table())
    grams = csr_array((np.ones(len(buckets), np.float32), buckets, offsets), shape=(len(members), BUCKETS))
    grams.sum_duplicates()
    ranks = np.searchsorted(vocabulary, grams.indices)
    grams.data = np.where(np.append(vocabulary, -1)[ranks] == grams.indices, counts[ranks], 1).clip(1).astype(float)
    shared = grams[places[0]].minimum(grams[places[1]])

    def weights(bags: csr_array) -> np.ndarray:
        return csr_array((np.log((len(texts) + 1) / bags.data), bags.indices, bags.indptr), shape=bags.shape).sum(1)

    owners = np.repeat(np.arange(pairs.shape[1]), sizes := np.diff(shared.indptr))
    rarest = np.sort(owners << 32 | shared.data.astype(np.int64)) & 0xFFFF_FFFF
    enough, rarities = sizes >= FEWEST_OWN_GRAMS, np.full(len(sizes), np.inf)
    rarities[enough] = rarest[shared.indptr[:-1][enough] + FEWEST_OWN_GRAMS - 1]
    return np.vstack([weights(shared) / np.sort(weights(grams)[places], axis=0), rarities])
