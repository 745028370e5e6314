import numpy as np
import polars as pl
import pytest

from netlet.encoders.characters import joined
from netlet.encoders.ngrams import BUCKETS, find_grams, rank_table, select_grams
from netlet.encoders.texts import TextEncoder


def buckets(text):
    return find_grams(joined([text])).buckets.tolist()


def rows(values, offsets):
    return [part.tolist() for part in np.split(np.asarray(values), np.asarray(offsets)[1:-1])]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It's 5km away!", ["It", "'", "s", "5km", "away", "!"]),
        ("这个iPhone很好", ["这", "个", "iPhone", "很", "好"]),
        ("очень хорошо 👍🏽", ["очень", "хорошо", "👍", "🏽"]),
        (" \t\n", []),
    ],
)
def test_tokens(text, tokens):
    places = find_grams(joined([text]), traced=True).places
    ends = (places[places[:, 2] == 1, 0] + 1).tolist()
    assert [text[start:stop].strip() for start, stop in zip([0, *ends], ends, strict=False)] == tokens


@pytest.mark.parametrize(
    "other", ["Café it’s 12, ok", "cafe\u0301 it's 12, ok", "ｃａｆé　it's １２，ok", " café\0it's\n12 ,  ok\u200b"]
)
def test_spellings_of_one_text_agree(other):
    assert buckets(other) == buckets("café it's 12, ok")


def test_word_order_and_capitals_count():
    assert set(buckets("not good")) != set(buckets("good not"))
    assert set(buckets("FREE")) > set(buckets("free"))


def test_selection_matches_a_plain_reference():
    draw = np.random.default_rng(0)
    texts = ["".join(draw.choice(list("abA1 好差,😀"), draw.integers(40))) for _ in range(200)]
    grams = find_grams(joined(texts))
    assert rows(grams.buckets, grams.offsets) == [buckets(text) for text in texts]
    known = np.union1d(np.unique(grams.buckets)[::2], [0, 31, 32, BUCKETS - 1])
    ranks = {bucket: rank for rank, bucket in enumerate(known.tolist())}
    selected = rows(*select_grams(grams, rank_table(known)))
    assert [set(row) for row in selected] == [{ranks[x] for x in buckets(text) if x in ranks} for text in texts]
    assert all(len(row) == len(set(row)) for row in selected)


def test_a_long_text_keeps_each_gram_once():
    draw = np.random.default_rng(0)
    words = ["".join(draw.choice(list("abcdefghijklmnop"), 6)) for _ in range(3000)]
    texts = pl.Series([" ".join(draw.choice(words, 4000)) for _ in range(3)])
    bags = TextEncoder.fit("x", texts).transform(texts).inputs["text: x"]
    assert all(len(row) == len(set(row)) > 8192 for row in rows(bags.indices, bags.offsets))


def test_a_text_is_encoded_alike_wherever_it_stands():
    texts = ["a fine day", "", "1" * 100_000, "a fine night", "天气很好 " * 20_000, "天气不好"] * 2
    encoder = TextEncoder.fit("x", pl.Series(texts))
    together, *alone = (encoder.transform(pl.Series(x)).inputs["text: x"] for x in [texts, *([x] for x in texts)])
    assert rows(together.indices, together.offsets) == [each.indices.tolist() for each in alone]


def test_a_word_needs_two_texts():
    encoder = TextEncoder.fit("x", pl.Series(["shared once once", "shared", "!", "!"]))
    assert [x for x in ("", "once", "shared", "!") if not encoder.transform(pl.Series([x])).novelties] == ["shared"]
    assert "4 texts" in encoder.transform(pl.Series(["", "once", "shared", "!", ""])).novelties[0].message
