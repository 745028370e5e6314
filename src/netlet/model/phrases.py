"""From the weights of tokens to phrases that a person can read."""

from itertools import groupby

import numpy as np
import polars as pl

Pieces = list[tuple[str, float]]
"""A text cut into its tokens and the spaces between them, each with its weight."""
Weighed = tuple[list[str], np.ndarray]  # a text's tokens, each with the spaces before it, then any spaces at its end

_LONGEST_PHRASE = 4  # tokens
_PAUSES = frozenset(",.;:，。；：、")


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


def shared_phrases(chosen: np.ndarray, columns: dict[str, list[Weighed]]) -> pl.DataFrame:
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


def strongest(table: pl.DataFrame, count: int) -> Pieces:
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
