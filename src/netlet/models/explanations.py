"""Which words drove a text model's predictions."""

from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import polars as pl
import torch

from netlet.engine.bags import Bags
from netlet.features.cells import parse_cells
from netlet.features.characters import joined
from netlet.features.grams import find_grams
from netlet.features.lexicon import Lexicon
from netlet.models.fitted import Fitted
from netlet.models.texts import TextRecipe

Pieces = list[tuple[str, float]]
"""A text cut into its tokens and the spaces between them, each with its weight."""

_BLOCK_ROWS = 2_000
_MOST_CHARACTERS = 400_000  # in which to look for telling words
_LONGEST_PHRASE = 4  # tokens
_PAUSES = frozenset(",.;:，。；：、")


def explain(fitted: Fitted, X: Any) -> list[dict[str, Pieces]]:
    result: list[dict[str, Pieces]] = []
    for start in range(0, len(X), _BLOCK_ROWS):
        columns = _weigh(fitted, X[np.arange(start, min(start + _BLOCK_ROWS, len(X)))], 0)[1]
        pieces = [[_with_spaces(*each) for each in rows] for rows in columns.values()]
        result += [dict(zip(columns, row, strict=True)) for row in zip(*pieces, strict=True)]
    return result


def telling_words(fitted: Fitted, X: Any, count: int) -> dict[Any, Pieces]:
    """The phrases that move the predictions for `X` most, with their mean weights."""
    X = X[np.random.default_rng(0).permutation(len(X))[: 2 * _BLOCK_ROWS]]
    texts = parse_cells(X, [each for each in fitted.recipe.readings if each.kind == "text"]).texts.values()
    sizes = np.cumsum(np.sum([each.str.len_chars().to_numpy() for each in texts], axis=0))
    X = X[np.arange(min(np.searchsorted(sizes, _MOST_CHARACTERS) + 1, len(X)))]
    if (classes := fitted.target.classes) is None:
        tables = [_phrases(*_weigh(fitted, X, index)) for index in range(fitted.target.outputs)]
        return {name: _strongest(table, count) for name, table in zip(fitted.target.names, tables, strict=True)}
    parts = _phrases(*_weigh(fitted, X, 0)).filter(pl.col("weight") > 0).partition_by("output", as_dict=True)
    return {
        label: _strongest(parts[index,], count) if (index,) in parts else []
        for index, label in enumerate(classes.tolist())
    }


def driving_phrases(pieces: Pieces, count: int) -> Pieces:
    """The strongest runs of tokens that pull the same way, strongest first."""
    floor = 0.1 * max((abs(weight) for _, weight in pieces), default=0)
    signs: list[float] = []
    for text, weight in pieces:
        counts = abs(weight) > floor and text not in _PAUSES
        signs.append(signs[-1] if text.isspace() and signs else np.sign(weight) * counts)
    totals: dict[str, float] = {}
    for sign, run in groupby(zip(signs, pieces, strict=True), key=lambda pair: pair[0]):
        texts, weights = zip(*(piece for _, piece in run), strict=True)
        if sign:
            phrase = " ".join("".join(texts).split())
            totals[phrase] = totals.get(phrase, 0.0) + sum(weights)
    return sorted(totals.items(), key=lambda phrase: -abs(phrase[1]))[:count]


Weighed = tuple[list[str], np.ndarray]  # a text's tokens, each with the spaces before it, then any spaces at its end


def _weigh(fitted: Fitted, X: pl.DataFrame, target: int) -> tuple[np.ndarray, dict[str, list[Weighed]]]:
    """Each row's predicted class or else `target`, and by column the weights of its tokens toward that.

    An n-gram's weight is the gradient for its presence. Where the network is linear, that is its exact share.
    """
    recipe = fitted.recipe
    assert isinstance(recipe, TextRecipe)
    numbers, codes, *plain = recipe.encode(X).inputs
    bags = [
        replace(each, weights=torch.ones(len(each.indices), requires_grad=True))
        for each in plain
        if isinstance(each, Bags)
    ]
    with torch.enable_grad():
        outputs = fitted.ensemble(numbers, codes, *bags)
        if fitted.target.classes is None:
            chosen, aims = torch.full([len(X)], target), fitted.ensemble.in_own_units(outputs)[:, target]
        else:
            best, chosen = outputs.max(1)
            aims = best - outputs.scatter(1, chosen[:, None], -torch.inf).logsumexp(1)  # the log odds
        slopes = torch.autograd.grad(aims.sum(), [each.parts()[-1] for each in bags])
    texts = parse_cells(X, recipe.readings).texts
    return chosen.numpy(), {
        name: _spread(texts[name], lexicon, each, weights.numpy())
        for (name, lexicon), each, weights in zip(recipe.lexicons.items(), bags, slopes, strict=True)
    }


def _spread(texts: pl.Series, lexicon: Lexicon, bags: Bags, weights: np.ndarray) -> list[Weighed]:
    """Share each n-gram's weight among the places where it stands, and then among the tokens there."""
    whole = joined(texts)
    grams = find_grams(whole, traced=True)
    (lasts, covered, is_token), rows = grams.places.T, np.arange(len(texts))
    owners = np.repeat(rows, np.diff(grams.offsets))
    known = np.repeat(rows, np.diff(bags.offsets.numpy())) << 32 | lexicon.buckets[bags.indices.numpy()]
    distinct, places = np.unique(np.concatenate([known, owners << 32 | grams.buckets]), return_inverse=True)
    found = places[len(known) :]
    shares = np.bincount(places[: len(known)], weights, len(distinct))[found] / np.bincount(found)[found]

    ends = lasts[is_token == 1] + 1
    edges = np.searchsorted(owners[is_token == 1], np.arange(len(texts) + 1))
    tokens = np.searchsorted(ends, lasts, side="right")
    covered = np.minimum(covered, tokens - edges[owners] + 1)
    totals = np.zeros(len(ends))
    for back in range(3):
        reaches = covered > back
        totals += np.bincount(tokens[reaches] - back, shares[reaches] / covered[reaches], len(ends))

    result, start = [], 0
    for first, last in pairwise(edges):
        stop = whole.index("\0", start)
        cuts = [start, *ends[first:last].tolist(), stop]
        result.append(([whole[left:right] for left, right in pairwise(cuts)], totals[first:last]))
        start = stop + 1
    return result


def _with_spaces(tokens: list[str], weights: np.ndarray) -> Pieces:
    pieces = []
    for token, weight in zip(tokens, [*weights.tolist(), 0.0], strict=True):
        bare = token.lstrip()
        pieces += [(token.removesuffix(bare), 0.0), (bare, weight)]
    return [piece for piece in pieces if piece[0]]


def _phrases(chosen: np.ndarray, columns: dict[str, list[Weighed]]) -> pl.DataFrame:
    """Each run of words that several texts share, with its mean weight toward each output and a score to rank it."""
    texts = [each for rows in columns.values() for each in rows]
    lengths = [len(weights) for _, weights in texts]
    tokens = pl.DataFrame(
        {
            "row": np.repeat(np.arange(len(texts)), lengths),
            "output": np.repeat(np.tile(chosen, len(columns)), lengths),
            "token": pl.Series([token for each, _ in texts for token in each[:-1]], dtype=pl.String),
            "weight": np.concatenate([weights for _, weights in texts]),
        }
    ).with_columns(pl.col("token").str.to_lowercase().str.replace(r"^\s+", " "))
    tokens = tokens.with_columns(
        word=pl.col("token").str.contains(r"[\w\p{So}]"), spaced=pl.col("token").str.contains(r"^ |\w\w|[[:ascii:]]")
    )
    table = pl.concat(_runs(tokens, size) for size in range(1, _LONGEST_PHRASE + 1)).filter(
        pl.col("row").n_unique().over("phrase") >= np.clip(len(chosen) // 20, 1, 3)
    )
    # Without spaces, a run that mostly has the same neighbour is the broken end of a longer phrase.
    table = table.with_columns(count=pl.len().over("phrase"))
    shares = [pl.col(side).count().over("phrase", side) / pl.col("count") for side in ("before", "after")]
    table = table.with_columns(bound=pl.max_horizontal(shares)).filter(pl.col("bound").max().over("phrase") < 0.6)
    means = table.group_by("output", "phrase").agg(
        pl.col("weight").sum() / pl.col("count").first(), pl.col("count", "words").first()
    )
    return means.with_columns(score=pl.col("weight").abs() * pl.col("count").sqrt() / pl.col("words") ** 0.7)


def _runs(tokens: pl.DataFrame, size: int) -> pl.DataFrame:
    """Every `size` tokens in a row that cross no mark, with the characters of a script without spaces beside them."""

    def along(name: str) -> list[pl.Expr]:
        return [pl.col(name).shift(-step) for step in range(size)]

    def neighbour(step: int) -> pl.Expr:
        attached = (pl.col("word") & ~pl.col("spaced")).shift(step) & (pl.col("row").shift(step) == pl.col("row"))
        return pl.when(attached).then(pl.col("token").shift(step))

    words = along("word")
    unbroken = [word | token.is_in(["'", "’", "-"]) for word, token in zip(words, along("token"), strict=True)]
    return tokens.select(
        "row",
        "output",
        phrase=pl.concat_str(along("token")).str.strip_chars(),
        weight=pl.sum_horizontal(along("weight")),
        words=((size + pl.sum_horizontal(along("spaced"))) / 2).clip(1),  # without spaces, two tokens make a word
        before=neighbour(1),
        after=neighbour(-size),
        usable=pl.all_horizontal(pl.col("row") == along("row")[-1], words[0], words[-1], *unbroken),
    ).filter("usable")


def _strongest(table: pl.DataFrame, count: int) -> Pieces:
    """The best phrases, without those that hold a better one or are part of one."""
    kept: Pieces = []
    best = table.filter(pl.col("score") > 0).sort(-pl.col("score").round_sig_figs(6), "phrase").head(50 * count)
    for phrase, weight in best.select("phrase", "weight").iter_rows():
        if len(kept) < count and not any(_overlaps(phrase, other) for other, _ in kept):
            kept.append((phrase, weight))
    return kept


def _overlaps(first: str, second: str) -> bool:
    if first.isascii() and second.isascii():
        first, second = f" {first} ", f" {second} "
    return first in second or second in first
