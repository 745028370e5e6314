import io
import json

import numpy as np
import polars as pl
import pytest
from pictures.drawings import bars
from PIL import Image
from scipy.ndimage import gaussian_filter

from netlet import Classifier
from netlet.parallel.workers import limited_threads
from netlet.pipeline.copies import find_copies
from netlet.pipeline.copies.sets import linked
from netlet.pipeline.dataset import Dataset
from netlet.pipeline.rows import Roles
from netlet.settings import Settings
from netlet.tasks.registry import TASKS

COUNT = 200
SOURCES = np.tile(np.arange(COUNT), 3)
COINS = np.random.default_rng(1).integers(2, size=COUNT)[SOURCES]
DATES = np.repeat(["2024-01-05", "2024-02-05", "2024-03-05"], COUNT)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def copies_in(X, y=COINS, **roles):
    task = TASKS["regression" if y.dtype.kind == "f" else "classification"]
    return find_copies(Dataset.read(X, y, task, Roles(**roles), Settings()))


def recall(copies):
    """The share of rows whose set is that of their source, provided that no two sources are merged."""
    assert (SOURCES[copies.originals] == SOURCES).all()
    return np.mean(copies.originals == SOURCES)


def words(random, count):
    return ["".join(letters) for letters in random.choice(list("abcdefghiklmnoprstuw"), (count, 5))]


def sentences(random, count=COUNT):
    return [" ".join(row) for row in random.choice(words(random, 800), (count, 12))]


def jittered(random, columns=8):
    return random.normal(size=(COUNT, columns))[SOURCES] + random.normal(0, 0.01, (3 * COUNT, columns))


def replaced(text, start, new):
    return text[:start] + new + text[start + len(new) :]


TEXT_CHANGES = {
    "mark": lambda text, random: text + "!",
    "retweet": lambda text, random: f"RT @ann{random.integers(99)}: {text}",
    "link": lambda text, random: f"{text} https://example.com/{random.integers(10**9):x}",
    "signature": lambda text, random: f"{text} -- Sent from my phone, by the sales team",
    "typo": lambda text, random: replaced(text, random.integers(len(text)), "x"),
    "word": lambda text, random: replaced(text, 6 * random.integers(12), words(random, 1)[0]),
}


@pytest.mark.parametrize("change", TEXT_CHANGES)
def test_changed_texts_join_their_source(random, change):
    texts = sentences(random)
    assert recall(copies_in([*texts, *(TEXT_CHANGES[change](text, random) for text in texts * 2)])) > 0.98


@pytest.mark.parametrize(("slots", "choices"), [(3, 100), (5, 20), (8, 6)])
def test_texts_from_one_template_are_no_copies(random, slots, choices):
    fillings = np.transpose([random.choice(words(random, choices), 2000) for _ in range(slots)])
    texts = sorted({f"Dear customer, your {' and the '.join(row)} has shipped" for row in fillings})
    assert not copies_in(texts, random.integers(2, size=len(texts))).findings


def test_texts_that_are_only_marks_or_links_are_told_apart(random):
    texts = [*sentences(random), ":)", ":(", "https://example.com/news", "www.example.org"]
    assert not copies_in(texts, random.integers(2, size=len(texts))).findings


def test_rows_that_share_only_a_text_are_said_to(random):
    X = {"review": sentences(random) * 3, "age": random.normal(size=3 * COUNT)}
    (finding,) = copies_in(X).findings
    assert finding.columns == ["review"]
    assert finding.message.startswith("Found 400 rows with the same words in 'review' as an earlier row.")


def test_a_stock_phrase_beside_other_columns_makes_no_copies(random):
    X = {"review": sentences(random, 594) + ["very good thanks"] * 6, "age": random.normal(size=600)}
    assert not copies_in(X).findings


@pytest.mark.parametrize("columns", [4, 100])
def test_jittered_rows_join_their_source(random, columns):
    copies = copies_in(jittered(random, columns))
    assert recall(copies) == 1
    assert "400 rows with nearly the same inputs" in copies.findings[0].message


def test_sets_depend_on_neither_types_nor_threads(random):
    X = pl.DataFrame(jittered(random).round(4))
    with limited_threads(2):
        assert (copies_in(X.cast(pl.String)).sets == copies_in(X).sets).all()


def test_copies_are_found_among_more_rows_than_are_screened(random):
    sources = np.tile(np.arange(20_000), 2)
    X = random.normal(size=(20_000, 6))[sources] + random.normal(0, 1e-3, (40_000, 6))
    assert np.mean(copies_in(X, random.integers(2, size=20_000)[sources]).originals == sources) > 0.999


@pytest.mark.parametrize("changing", ["dates", "numbers"])
def test_rows_that_differ_in_one_column_join_their_source(random, changing):
    X = pl.DataFrame(random.normal(size=(COUNT, 4))[SOURCES])
    X = X.with_columns(export=DATES if changing == "dates" else random.normal(size=len(X)))
    copies = copies_in(X)
    assert recall(copies) == 1
    assert copies.findings[0].columns == ["export"]
    assert "the same inputs apart from 'export'" in copies.findings[0].message
    assert not copies_in(X, time="export").together


def test_repeated_measurements_with_other_targets_are_no_copies(random):
    y = random.normal(size=COUNT)[SOURCES] + random.normal(0, 0.5, 3 * COUNT)
    panel = pl.DataFrame(random.normal(size=(COUNT, 4))[SOURCES]).with_columns(day=DATES)
    assert not copies_in(panel, y).findings
    assert not copies_in(jittered(random), y).findings


SIMILAR = {
    "line": lambda random, steps: random.random((len(steps), 1)),
    "plane": lambda random, steps: random.random((len(steps), 2)),
    "grid": lambda random, steps: np.c_[steps % 20, steps // 20] / 2,
    "series": lambda random, steps: np.c_[np.sin(steps / 30), np.cos(steps / 47), steps / 9],
    "walk": lambda random, steps: random.normal(size=(len(steps), 6)).cumsum(0),
    "blobs": lambda random, steps: 100 * random.normal(size=(4, 5))[steps % 4] + random.normal(size=(len(steps), 5)),
    "skewed": lambda random, steps: np.exp(3 * random.normal(size=(len(steps), 3))),
    "counts": lambda random, steps: np.unique(random.poisson(2, (len(steps), 7)), axis=0) / 2,
}


@pytest.mark.parametrize("rows", [100, 2000])
@pytest.mark.parametrize("sort", SIMILAR)
def test_merely_similar_rows_are_no_copies(random, sort, rows):
    X = SIMILAR[sort](random, np.arange(rows))
    assert not copies_in(X, X[:, 0]).findings


def test_no_chain_joins_a_giant_set(random):
    originals = linked(1000, np.stack([np.arange(999), np.arange(1, 1000)]), random.random(999), 10)
    assert 1 < np.bincount(originals).max() <= 10


def recompressed(picture, random):
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=int(random.integers(40, 80)))
    return np.asarray(Image.open(file))


PICTURE_CHANGES = {
    "noise": lambda picture, random: picture + random.normal(0, 8, picture.shape),
    "jpeg": recompressed,
    "brightness": lambda picture, random: picture * random.uniform(0.8, 1.1) + 10,
    "size": lambda picture, random: np.asarray(Image.fromarray(picture).resize((17, 17)).resize((24, 24))),
    "shift": lambda picture, random: np.pad(picture, ((0, 0), (1, 0), (0, 0)), "edge")[:, :-1],
}


@pytest.mark.parametrize("change", PICTURE_CHANGES)
def test_changed_pictures_join_their_source(random, change):
    clouds = gaussian_filter(random.normal(size=(COUNT, 24, 24, 3)), (0, 2, 2, 1))
    pictures = (128 + 35 * clouds / clouds.std()).clip(0, 255).astype(np.uint8)
    assert not copies_in(pictures, COINS[:COUNT]).findings
    changed = [PICTURE_CHANGES[change](picture, random) for picture in [*pictures, *pictures]]
    assert recall(copies_in(np.stack([*pictures, *changed]).clip(0, 255).astype(np.uint8))) > 0.98


def test_a_few_shapes_in_noise_are_no_copies():
    assert not copies_in(*bars(600)).findings


def test_near_copies_with_coin_flip_labels_score_at_chance(random):
    texts = sentences(random)
    texts += [TEXT_CHANGES["typo"](text, random) for text in texts * 2]
    for X in (jittered(random, 150), texts):
        assert Classifier(model="linear", effort="quick", random_state=0).fit(X, COINS).metrics_["accuracy"] < 0.65


def overlaps(netlet, training, test):
    training.write_csv("train.csv")
    test.write_csv("test.csv")
    options = ["--target", "y", "--model", "linear", "--effort", "quick", "--json"]
    found = json.loads(netlet("train", "train.csv", "--test", "test.csv", *options).out)["test_findings"]
    return [each["message"] for each in found if each["kind"] == "test_overlap"]


def test_a_test_file_of_near_copies_is_reported(netlet, random):
    table = pl.DataFrame(jittered(random)).with_columns(y=np.array(["a", "b"])[COINS])
    unknown_class = table[:1].with_columns(y=pl.lit("c"))
    (message,) = overlaps(netlet, table[:150], pl.concat([table[300:400], unknown_class]))
    assert "51 of the 101 rows" in message
    assert not overlaps(netlet, table[:150], table[150:200])
    assert overlaps(netlet, table[:400], table[400:])


def test_test_rows_that_agree_by_chance_are_not_reported(netlet, random):
    table = pl.DataFrame({name: random.choice(list("uvwxyz"), 1500) for name in "abcd"})
    table = table.with_columns(y=random.choice(["yes", "no"], 1500))
    assert not overlaps(netlet, table[:1000], table[1000:])
    assert overlaps(netlet, table[:1000], table[:500])


def test_test_rows_may_repeat_as_often_as_training_rows_do(netlet, random):
    table = pl.DataFrame(random.normal(size=(2000, 3))).with_columns(y=random.choice(["yes", "no"], 2000))
    table = table[random.integers(2000, size=700)]
    assert not overlaps(netlet, table[:500], table[500:])


def test_test_rows_are_recognised_though_their_numbers_are_spelled_otherwise(netlet, random):
    table = pl.DataFrame(random.integers(1000, size=(100, 3))).with_columns(y=random.choice(["yes", "no"], 100))
    table = table.with_columns(day=DATES[::6], shop=random.choice(["north", "south", ""], 100))
    (message,) = overlaps(netlet, table, table[:40].cast({pl.Int64: pl.Float64}).rename({"shop": "Shop"}))
    assert "40 of the 40 rows" in message
