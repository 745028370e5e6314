import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import netlet
from netlet import Classifier, Regressor
from netlet.errors import NetletError
from netlet.evaluation.splits import Fold
from netlet.learners.base import Job
from netlet.learners.text import network, stacking

QUICK = {"effort": "quick", "random_state": 0, "n_jobs": 1}


def test_learns_mixed_languages_natively(model, reviews):
    texts, labels = reviews(seed=1)
    assert (model.kind_, model.engine_, model.columns_) == ("text", "native", {"text": "text"})
    assert model.score(texts, labels) > 0.85
    assert model.metrics_["accuracy"] == pytest.approx(0.9, abs=0.05)
    assert model.predict(["衣服太差", "a lovely box"]).tolist() == ["bad", "good"]
    assert model.scores_.baselines["linear"]["log_loss"] < 0.8 * model.scores_.baselines["constant"]["log_loss"]


def test_every_container_gives_the_same(model, reviews):
    texts = reviews(5)[0]
    for X in (np.array(texts), tuple(texts), pd.Series(texts), pl.Series(texts), pd.DataFrame({"other": texts})):
        np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(texts))
    assert model.predict_proba([]).shape == (0, 2)


def test_empty_and_unknown_texts_get_the_class_shares(model, reviews):
    texts = ["", None, "  ", "qqq zzzz", "龘靐", "greatest lovelier", "?!"]
    np.testing.assert_allclose(model.predict_proba(texts)[:, 1], np.mean(reviews()[1] == "good"), atol=0.01)
    assert [finding["message"] for finding in model.predict_frame([*texts, "great"])[1]] == [
        "The model knows no word of 7 texts in 'text'."
    ]


def test_names_are_learned_from_their_parts():
    draw = np.random.default_rng(0)
    endings = draw.choice(["ski", "son"], 400)
    names = ["".join(draw.choice(list("abdeglmru"), 6)) + ending for ending in endings]
    assert Classifier(**QUICK).fit(names, endings).metrics_["accuracy"] > 0.95


def test_a_list_of_short_repeated_strings_is_still_text():
    fitted = Classifier(**QUICK).fit(["very good", "so good", "very bad", "so bad"] * 10, [1, 1, 0, 0] * 10)
    assert fitted.columns_ == {"text": "text"}
    assert fitted.predict(["good", "bad"]).tolist() == [1, 0]
    for opening, kind in (("it is like", "text"), ("Port", "category")):
        cells = [f"{opening} {letter}" for letter in "abcdefghijkl"] * 10
        assert Classifier(**QUICK, model="linear").fit({"x": cells}, [1, 0] * 60).columns_ == {"x": kind}


def test_odd_cells(model):
    assert model.predict([None]).tolist() == model.predict(pd.Series([np.nan])).tolist() == ["good"]
    assert model.predict(["awful \ud83d"]).tolist() == ["bad"]
    with pytest.raises(NetletError, match="list of texts"):
        model.predict("awful")


def test_copies_of_texts_with_random_labels_score_at_chance(reviews):
    texts, labels = reviews(300)[0], np.random.default_rng(0).integers(2, size=300)
    copies = [*texts, *(f" {text.upper()}" for text in texts), *texts]
    beside = pl.DataFrame({"review": copies, "noise": np.random.default_rng(0).normal(size=900)})
    for X, options in ((copies, {}), (beside, {"model": "linear", "effort": "quick"})):
        fitted = Classifier(random_state=0, n_jobs=1, **options).fit(X, np.tile(labels, 3))
        assert fitted.metrics_["accuracy"] < 0.58
        assert {"repeated_rows", "baseline"} <= {finding["kind"] for finding in fitted.findings_}


def test_held_out_rows_have_no_say_in_the_weights(model, reviews):
    texts, labels = reviews()
    result, target = model.result_, (labels == "good").astype(int)

    def trained(texts, target):
        batch = result.model.preprocessor.transform(pl.DataFrame({"text": texts}))[0]
        learner = network.TextLearner(result.settings, result.model.task, result.model.preprocessor, batch)
        job = Job(batch, target, None, np.zeros(2), Fold.of_training(np.arange(300)), 0, learner.variants[1])
        return learner.train(job, lambda _: None).member.weights

    changed = trained(texts[:300] + ["great 太差"] * 200, np.r_[target[:300], 1 - target[300:]])
    np.testing.assert_equal(changed, trained(texts, target))


def test_a_seed_repeats_on_any_threads(model, reviews):
    again = Classifier(random_state=0, n_jobs=2).fit(*reviews())
    np.testing.assert_array_equal(again.predict_proba(reviews()[0]), model.predict_proba(reviews()[0]))


def test_saved_model_agrees_and_holds_no_words(model, reviews, tmp_path):
    texts = reviews(20, seed=2)[0]
    model.save(tmp_path / "model.netlet")
    loaded = netlet.load(tmp_path / "model.netlet")
    np.testing.assert_array_equal(loaded.predict_proba(texts), model.predict_proba(texts))
    assert loaded.explain(texts) == model.explain(texts)
    for saved in ((tmp_path / "model.netlet").read_bytes(), pickle.dumps(model)):
        assert b"lovely" not in saved
        assert "失望".encode() not in saved
    with pytest.raises(NetletError, match="some texts"):
        loaded.telling_words()


def test_explanations_point_at_the_deciding_word(model):
    texts = [" the  box came broken today. ", "昨天衣服很好", ""]
    english, chinese, empty = (row["text"] for row in model.explain(texts))
    assert ["".join(text for text, _ in pieces) for pieces in (english, chinese, empty)] == texts
    assert max(english, key=lambda piece: piece[1])[0] == "broken"
    assert {text for text, _ in sorted(chinese, key=lambda piece: piece[1])[-2:]} == {"很", "好"}


def test_telling_words(model):
    telling = model.telling_words(count=4)
    assert {phrase for phrase, _ in telling["bad"]} == {"awful", "broken", "太差", "失望"}
    assert {phrase for phrase, _ in telling["good"]} == {"great", "lovely", "很好", "满意"}
    assert model.telling_words([""]) == {"bad": [], "good": []}


def test_only_text_models_have_words():
    table = Regressor(model="linear").fit(np.arange(20.0)[:, None] ** 2, np.arange(20.0))
    with pytest.raises(NetletError, match="text column"):
        table.explain([[1.0]])


def test_numeric_targets_are_explained_in_their_units(reviews):
    texts = reviews()[0]
    price = np.array([1000 + 500 * ("blue" in text) for text in texts])
    fitted = Regressor(random_state=0, n_jobs=1).fit(texts, price)
    assert fitted.metrics_["r2"] > 0.9
    assert fitted.predict([""])[0] == pytest.approx(price.mean())
    phrase, weight = next(iter(fitted.telling_words().values()))[0]
    assert phrase == "blue"
    assert 300 < weight < 600


@pytest.mark.parametrize("options", [{"hidden": (8,)}, {"engine": "torch"}, {"optimizer": "adam"}])
def test_options(reviews, options):
    assert Classifier(**QUICK, **options).fit(*reviews()).score(*reviews(seed=1)) > 0.8


def test_many_classes_share_factors(monkeypatch, reviews):
    monkeypatch.setattr(network, "MOST_WEIGHTS", 1)
    draw = np.random.default_rng(0)
    words, labels = ["".join(draw.choice(list("abcdefgh"), 7)) for _ in range(40)], np.arange(1200) % 40
    texts = [f"{text} {words[label]}" for text, label in zip(reviews(1200)[0], labels, strict=True)]
    fitted = Classifier(**QUICK).fit(texts, labels)
    assert fitted.module_.members[0].table.shape[1] < 40
    assert fitted.metrics_["accuracy"] > 0.95


def test_texts_with_nothing_in_common_train():
    fitted = Classifier(**QUICK, types={"note": "text"}).fit({"note": ["甲", "乙乙乙", "", ""]}, [0, 1, 0, 1])
    np.testing.assert_allclose(fitted.predict_proba({"note": ["甲", "丁"]}), 0.5)


def test_text_beside_numbers_and_categories(reviews, tmp_path):
    draw, texts = np.random.default_rng(0), reviews(600)[0]
    size, city = draw.normal(size=600), draw.choice(["north", "south"], 600)
    price = 5 * size + 2 * np.array(["blue" in text for text in texts]) + (city == "north")
    X = pl.DataFrame({"size": size, "review": texts, "city": city})
    fitted = Regressor(**QUICK).fit(X, price)
    assert fitted.columns_ == {"size": "number", "review": "text", "city": "category"}
    assert fitted.metrics_["rmse"] < 0.6  # without the text it would be about 1
    assert sorted(fitted.importances_, key=fitted.importances_.get) == ["city", "review", "size"]
    assert next(iter(fitted.telling_words().values()))[0][0] == "blue"
    fitted.save(tmp_path / "mixed.netlet")
    np.testing.assert_allclose(netlet.load(tmp_path / "mixed.netlet").predict(X), fitted.predict(X), atol=1e-4)
    linear = Regressor(**QUICK, model="linear").fit(X, price)
    assert next(iter(linear.coefficients_.values()))["size"] == pytest.approx(5, abs=0.1)


def test_two_text_columns_are_told_apart(reviews):
    (titles, _), (bodies, labels) = reviews(seed=3), reviews()
    fitted = Classifier(**QUICK, model="linear").fit({"title": titles, "body": bodies}, labels)
    assert fitted.metrics_["accuracy"] > 0.84
    assert fitted.importances_["body"] > 0.9


def test_inner_folds_keep_copies_and_groups_whole(model, reviews):
    features = model.result_.model.preprocessor
    batch = features.transform(pl.DataFrame({"text": reviews(50)[0] * 2}))[0]
    job = Job(batch, np.zeros(100), None, np.zeros(1), Fold.of_training(np.arange(100)), 0)
    hands = stacking.inner_folds(job, features.encoders[0], 4)
    assert set(hands) == {0, 1, 2, 3}
    assert (hands[:50] == hands[50:]).all()
    grouped = stacking.inner_folds(replace(job, blocks=np.arange(100) // 10), features.encoders[0], 4)
    assert set(grouped) == {0, 1, 2, 3}
    assert not np.ptp(grouped.reshape(10, 10), axis=1).any()
    near = stacking.inner_folds(replace(job, originals=np.arange(100) // 5 * 5), features.encoders[0], 4)
    assert not np.ptp(near.reshape(20, 5), axis=1).any()


def test_a_refusal_by_the_engine_falls_back_to_pytorch(reviews, monkeypatch):
    def refuse(*_):
        raise netlet.NotCompilable("no such operation")

    monkeypatch.setattr("netlet.engine.native.NativeTraining.run", refuse)
    with pytest.warns(UserWarning, match="no such operation"):
        fitted = Classifier(**QUICK).fit(*reviews(200))
    assert fitted.engine_ == "torch"
    assert fitted.score(*reviews(seed=1)) > 0.75
