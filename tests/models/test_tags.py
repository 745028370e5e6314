"""Any number of tags for each row: how they are given, scored, saved and shown."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, sparse
from sklearn import metrics

from netlet import Classifier, NetletError, load
from netlet.tasks.registry import choose_task
from netlet.tasks.tag_metrics import best_threshold
from netlet.tasks.tagging import Tagging

TAGS = ["damaged", "late", "wrong size"]
random = np.random.default_rng(0)
TABLE = pl.DataFrame({name: random.normal(size=300) for name in ("knocks", "days", "gap")})
FLAGS = (TABLE.to_numpy() + random.normal(0, 0.3, (300, 3)) > 0.4).astype(int)
LISTS = [[str(tag) for tag in random.permutation(np.array(TAGS)[row > 0])] for row in FLAGS]
JOINED = [";".join(tags) for tags in LISTS]
WORDS = {"damaged": "the box was crushed", "late": "we waited weeks", "wrong size": "far too small"}
TEXTS = [" and ".join([f"my order number {n} came", *map(WORDS.get, tags)]) for n, tags in enumerate(LISTS)]


def linear(y, X=TABLE, **options):
    return Classifier(model="linear", random_state=0, n_jobs=1, **options).fit(X, y)


def found(model):
    return {finding["kind"]: finding for finding in model.findings_}


@pytest.fixture(scope="module")
def model():
    return linear(LISTS)


@pytest.mark.parametrize(
    "cells",
    [
        ["late;damaged", "late", "damaged"],
        ["a;b", "b;c", "c;a"],
        ["a | b", "b | c", "a", "c", None],
        ["good", "bad", "good,price,post", "bad,post", "good,post,size", "bad,size", "bad,price"],
        ["1,2", "2,3", "1,2,3", "3", "1"],
        ["迟到、破损", "破损、退货", "退货", "迟到"],
        ["['late', 'damaged']", "[]", "['late']"],
    ],
)
def test_tags_are_recognised(cells):
    assert choose_task(pl.Series("y", cells * 30))[0] is Tagging


@pytest.mark.parametrize(
    "cells",
    [
        ["Smith, John", "Smith, Mary", "Jones, John", "Jones, Mary", "Madonna"],
        ["Lee, Thomas", "Thomas, Lee", "Smith, John", "John, Elton"],
        ["Food, drink", "Home, garden", "Food", "Toys"],
        ["Food, drink", "Food", "drink", "Toys"],
        ["Toys|Dolls", "Toys|Cars", "Toys", "Toys|Cars|Red", "Books|Crime"],
        ["Austin, Texas, USA", "Texas, USA", "USA", "Reno, Nevada, USA", "Nevada, USA"],
        ["1,5", "2,5", "1", "2", "5", "5,1"],
        ["cat", "dog"] * 100 + ["cat;dog"],
        ["[0, 10]", "[10, 20]"],
        ["very good", "good", "very bad", "bad"],
    ],
)
def test_a_separator_in_a_name_makes_no_tags(cells):
    assert choose_task(pl.Series("y", cells * 30))[0] is not Tagging
    assert Tagging.recognise(cells * 30) is None


def test_a_categorical_target_stays_classes():
    assert linear(pd.Series(JOINED, dtype="category")).task_ == "classification"


@pytest.mark.parametrize(
    "y",
    [
        *(FLAGS, FLAGS > 0, FLAGS.astype("f4"), FLAGS.tolist(), sparse.csr_array(FLAGS)),
        *(pd.DataFrame(FLAGS, columns=TAGS), pl.DataFrame(np.where(FLAGS, "x", ""), TAGS)),
    ],
)
def test_a_matrix_gives_a_matrix(model, y):
    own = linear(y)
    np.testing.assert_allclose(own.predict_proba(TABLE), model.predict_proba(TABLE))
    np.testing.assert_array_equal(own.predict(TABLE), own.predict_proba(TABLE) > own.threshold_)
    assert own.predict(TABLE).dtype == getattr(y, "dtype", int)
    assert own.classes_.tolist() == (TAGS if hasattr(y, "columns") else [0, 1, 2])


@pytest.mark.parametrize(
    "y", [list(map(set, LISTS)), pd.Series(LISTS), pl.Series(LISTS), pd.DataFrame({"y": LISTS}), list(map(str, LISTS))]
)
def test_lists_give_lists(model, y):
    answers = linear(y).predict(TABLE)
    assert answers == model.predict(TABLE)
    assert np.mean([tags == sorted(truth) for tags, truth in zip(answers, LISTS, strict=True)]) > 0.7


@pytest.mark.parametrize(("separator", "empty"), [(";", ""), (", ", ""), ("|", "none")])
def test_texts_give_texts(model, separator, empty):
    own = linear(pd.Series([separator.join(tags) or empty for tags in LISTS]))
    assert own.predict(TABLE).tolist() == [separator.join(tags) or empty for tags in model.predict(TABLE)]


def test_tags_keep_their_type_in_lists_of_one_length():
    y = pd.Series([[7, 20 + int(late)] for late in FLAGS[:, 1]])
    for given in (y, y.tolist()):
        assert repr(linear(given).predict({"knocks": [0], "days": [3], "gap": [0]})) == "[[7, 21]]"


def test_a_blank_is_no_tag_unless_that_has_a_spelling_of_its_own():
    blanks = JOINED.count("")
    plain = linear([cell or None for cell in JOINED[:-2]] + ["?", "NA"])
    assert plain.n_rows_ == 298 and "2 rows" in found(plain)["blank_target"]["message"] and "no_tags" in found(plain)
    spelled = linear([None] * 5 + [cell or "none" for cell in JOINED[5:]])
    assert blanks > 5 and spelled.n_rows_ == 295 and "no_tags" not in found(spelled)
    assert linear([None] * 5 + LISTS[5:]).n_rows_ == 295
    assert linear(np.where(np.arange(900).reshape(300, 3) == 4, np.nan, FLAGS)).n_rows_ == 299
    assert "NA" in linear([cell.replace("late", "NA") for cell in JOINED]).classes_


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([["a", "b"]] * 300, "Every row has the same tags"),
        ([[]] * 299 + [None], "Every row has the same tags"),
        ([["a"], []] * 150, "only one tag"),
        ([[f"{n}-{m}" for m in range(7 + n % 2)] for n in range(300)], "at most 2,000"),
        (FLAGS * 2, "one label for each row"),
    ],
)
def test_what_cannot_be_learned_is_refused(y, message):
    with pytest.raises(NetletError, match=message):
        linear(y)


def test_the_metrics_are_those_of_scikit_learn(model):
    weight = np.random.default_rng(1).uniform(0.1, 3, 300)
    chances = model.predict_proba(TABLE)
    given, weighted = chances > model.threshold_, {"sample_weight": weight}
    expected = {
        "micro_f1": metrics.f1_score(FLAGS, given, average="micro", **weighted),
        "macro_f1": metrics.f1_score(FLAGS, given, average="macro", **weighted),
        "micro_precision": metrics.precision_score(FLAGS, given, average="micro", **weighted),
        "micro_recall": metrics.recall_score(FLAGS, given, average="micro", **weighted),
        "subset_accuracy": metrics.accuracy_score(FLAGS, given, **weighted),
        "average_precision": metrics.average_precision_score(FLAGS, chances, **weighted),
        "log_loss": metrics.log_loss(FLAGS.ravel(), chances.ravel(), sample_weight=weight.repeat(3)),
    }
    for y in (LISTS, FLAGS, pd.DataFrame(FLAGS, columns=TAGS).iloc[:, ::-1]):
        assert model.evaluate(TABLE, y, weight).scores.metrics == pytest.approx(expected)
        assert model.score(TABLE, y, weight) == pytest.approx(expected["subset_accuracy"])


def test_a_rows_influence_is_the_slope_of_the_metric(model):
    task, chances, shares = model.result_.model.task, model.predict_proba(TABLE).round(1), np.full(300, 1 / 300)
    direction = np.random.default_rng(2).normal(size=300)
    moved = shares * (1 + 1e-6 * direction)
    for before, after in zip(*(task.measures(FLAGS, chances, x / x.sum()) for x in (shares, moved)), strict=True):
        assert before.influence @ direction == pytest.approx((after.value - before.value) / 1e-6, rel=1e-3)


def test_the_threshold_suits_rare_tags_without_seeing_them():
    draw = np.random.default_rng(3)
    chances = draw.beta(0.3, 4, (20_000, 2))
    truth = draw.random(chances.shape) < chances
    scores = [metrics.f1_score(truth, chances > x, average="micro") for x in (best_threshold(chances), 0.1, 0.3, 0.5)]
    assert scores[0] == max(scores) > 2 * scores[-1]


def test_the_blend_undoes_overconfidence_and_drops_noise():
    draw, loss = np.random.default_rng(4), Tagging.loss
    logits = draw.normal(0, 2, (4_000, 3))
    truth = draw.random(logits.shape) < loss.activate(logits - 1)
    outputs = np.stack([2 * logits - 1, draw.normal(-1, 2, logits.shape)])
    assert loss.blend(outputs, np.full(3, -1.0), truth, np.ones(4_000)) == pytest.approx([0.5, 0], abs=0.04)
    slope = optimize.approx_fprime(logits[0], lambda x: loss.with_gradient(x[:, None], truth[:1])[0][0])
    assert loss.with_gradient(logits[:1].T, truth[:1])[1][:, 0] == pytest.approx(slope, abs=1e-5)


def test_rare_and_unseen_tags(model):
    assert "'stolen'" in found(linear([["stolen"], *LISTS[1:]]))["rare_class"]["message"]
    usual, later = (model.evaluate(TABLE, y) for y in (LISTS, [[*tags, "lost"] for tags in LISTS]))
    kept = FLAGS.sum() / (FLAGS.sum() + 300)
    assert later.scores.metrics["micro_recall"] == pytest.approx(usual.scores.metrics["micro_recall"] * kept)
    assert [finding["kind"] for finding in later.findings] == ["unseen_label"]


def test_a_class_weight_makes_its_tag_likelier(model):
    usual = model.predict_proba(TABLE).mean(0)
    change = linear(LISTS, class_weight={"late": 8}).predict_proba(TABLE).mean(0) - usual
    assert change[1] > 0.05 > 2 * np.abs(change[[0, 2]]).max()
    rare = np.column_stack([FLAGS[:, 0], np.arange(300) % 12 == 0])
    assert linear(rare, class_weight="balanced").predict_proba(TABLE)[:, 1].mean() > 0.25
    with pytest.raises(NetletError, match="'lat'"):
        linear(LISTS, class_weight={"lat": 8})


def test_findings_of_a_leaked_tag_and_of_noise(model):
    assert not found(model)
    leak = found(linear(LISTS, TABLE.with_columns(refund=FLAGS[:, 1])))["leak"]
    assert leak["columns"] == ["refund"] and "the tag 'late'" in leak["message"]
    assert "baseline" in found(linear(LISTS[::-1]))


def test_a_network_is_tuned_saved_and_exported(tmp_path):
    model = Classifier(effort="quick", hidden=(8,), engine="native", n_jobs=1, random_state=0)
    assert model.tune(TABLE, JOINED, trials=1).metrics_["micro_f1"] > 0.8
    model.save(tmp_path / "model.netlet")
    assert load(tmp_path / "model.netlet").predict(TABLE).tolist() == model.predict(TABLE).tolist()
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    given, chances = session.run(["prediction", "probabilities"], {x.name: x.to_numpy() for x in TABLE})
    np.testing.assert_allclose(chances, model.predict_proba(TABLE), atol=1e-4)
    np.testing.assert_array_equal(given, chances > model.threshold_)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == TAGS


def test_pictures_and_texts_beside_a_table():
    pixels = np.random.default_rng(5).integers(0, 100, (300, 6, 6), np.uint8)
    pixels[:, ::2] += 150 * FLAGS.astype(np.uint8)[:, :, None]
    assert linear(LISTS, pixels).metrics_["micro_f1"] > 0.95
    both = pl.DataFrame({"text": TEXTS, "noise": TABLE["gap"].reverse()})
    assert linear(LISTS, both, effort="quick", types={"text": "text"}).metrics_["micro_f1"] > 0.95


def test_texts_on_the_command_line(netlet):
    pl.DataFrame({"text": TEXTS, "tags": JOINED}).write_csv("orders.csv")
    trained = netlet("train", "orders.csv", "--target", "tags", "--effort", "quick", "--test", "orders.csv")
    assert (
        "The task is multilabel" in trained.err
        and "Micro F1" in trained.out
        and "Each tag" in Path("model.html").read_text("utf-8")
    )
    answer = netlet("predict", "model.netlet", "--text", "we waited weeks and the box was crushed").out.splitlines()
    assert set(answer[0].split(", ")) == {"late", "damaged"}
    for _ in range(2):  # the second replaces the first
        netlet("predict", "model.netlet", "orders.csv")
    written = pl.read_csv("predictions.csv")
    assert written.columns == ["text", "tags", "prediction", *(f"p_{tag}" for tag in TAGS)]
    assert written["prediction"].to_list() == [";".join(sorted(tags)) for tags in LISTS]
    assert "waited" in str(load("model.netlet").telling_words(TEXTS, 3)["late"])


def test_columns_are_tags_only_when_asked(netlet):
    TABLE.hstack(pl.DataFrame(FLAGS, TAGS)).write_csv("orders.csv")
    train = ["train", "orders.csv", "--target", ",".join(TAGS), "--model", "linear", "--json"]
    assert json.loads(netlet(*train).out)["task"] == "regression"
    assert json.loads(netlet(*train, "--task", "multilabel").out)["task"] == "multilabel"
    assert json.loads(netlet("evaluate", "model.netlet", "orders.csv", "--json").out)["metrics"]["micro_f1"] > 0.8
    for _ in range(2):
        netlet("predict", "model.netlet", "orders.csv")
    assert np.mean(pl.read_csv("predictions.csv")["prediction_late"].to_numpy() == FLAGS[:, 1]) > 0.85
    refused = netlet("train", "orders.csv", "--target", "late,days", "--task", "multilabel", status=2)
    assert "must hold 0 and 1, but 'days' holds" in refused.err
