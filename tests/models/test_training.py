import pickle
import random as python_random
import threading

import numpy as np
import polars as pl
import pytest
import torch

from netlet import Classifier, NetletError, Regressor, settings
from netlet.pipeline import cross_validation

SMALL = {"effort": "quick", "hidden": (32,), "epochs": 15, "lr": 0.03, "batch_size": 32, "random_state": 0}
X = np.random.default_rng(0).normal(size=(300, 3))
RING = np.hypot(X[:, 0], X[:, 1]) > 1.2


def test_the_default_network_learns_what_a_line_cannot():
    model = Classifier(effort="quick", random_state=0).fit(X, RING)
    assert model.metrics_["accuracy"] > 0.9 > 0.7 > model.scores_.baselines["linear"]["accuracy"]
    assert all(curve.kept in curve.epochs and len(curve.held) == len(curve.train) for curve in model.held_out_.curves)


def test_the_plain_module_gives_the_same_probabilities():
    model = Classifier(**SMALL).fit(X, RING)
    logits = model.module_(*model.encode(X))
    np.testing.assert_allclose(logits.softmax(1).detach(), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("optimizer", "activation"),
    [("sgd", "relu"), ("adam", "tanh"), ("adamw", "mish"), ("adagrad", "gelu"), ("rmsprop", "leaky_relu")],
)
def test_the_users_own_network(optimizer, activation):
    options = {"optimizer": optimizer, "activation": activation, "hidden": (24, 12), "lr": None, "epochs": 8}
    model = Regressor(**SMALL | options).fit(X, X[:, 0] + X[:, 1] / 2 + np.sin(X[:, 2]))
    assert [len(bias) for bias in model.module_.members[0].layers.biases] == [24, 12, 1]
    assert model.held_out_.curves[0].epochs[-1] == pytest.approx(8, abs=0.2)
    assert model.metrics_["r2"] > 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "fast"}, "quick, normal, best"),
        ({"epochs": 0}, "at least 1"),
        ({"lr": -1}, "positive"),
        ({"hidden": (8, 0)}, "widths"),
        ({"polynomial": 2}, "model='linear'"),
        ({"options": {"depth": 2}}, "no option 'depth'"),
        ({"drop": ["x9"]}, "no column 'x9'"),
        ({"drop": ["x0", "x1", "x2"]}, "No column is left"),
        ({"class_weight": {"maybe": 2}}, "'maybe'"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"device": "abacus"}, "abacus"),
        ({"model": "linear", "polynomial": 40}, "at most"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(NetletError, match=message):
        Classifier(**options).fit(X, RING)


@pytest.mark.parametrize(("optimizer", "lr"), [("sgd", 1e3), ("adam", 1e4), (None, 1e6)])
def test_divergence_is_said_and_leaves_no_model(optimizer, lr):
    model = Regressor(**SMALL | {"optimizer": optimizer, "lr": lr})
    with pytest.raises(NetletError, match="diverged"):
        model.fit(X, X[:, 0])
    assert not hasattr(model, "module_")


def test_a_seed_repeats_the_model_and_global_state_is_untouched():
    def global_state():
        return python_random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before, threads = global_state(), torch.get_num_threads()
    first, again, other = (Classifier(**SMALL | {"random_state": seed}, n_jobs=2).fit(X, RING) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.predict_proba(X), again.predict_proba(X))
    assert first.scores_ == again.scores_ != other.scores_
    Classifier(model="linear").fit(X, RING)
    assert global_state() == before and torch.get_num_threads() == threads


@pytest.mark.parametrize("rows", [2, 3, 5, 33])
def test_very_few_rows_and_one_left_over(rows):
    assert np.isfinite(Regressor(**SMALL).fit(X[:rows], X[:rows, 0]).predict_interval(X)).all()


def test_threads_follow_the_containers_quota(monkeypatch):
    monkeypatch.setattr(settings, "usable_cpus", lambda: 2)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    workers, shares = set(), []

    def progress(share):
        workers.add(threading.current_thread())
        shares.append(share)

    Classifier(**SMALL | {"effort": "normal", "epochs": 3}).fit(X, RING, progress=progress)
    assert len(workers - {threading.current_thread()}) == 2
    assert shares == sorted(shares) and shares[0] < 0.2 and shares[-1] == 1


def test_jobs_can_be_sent_to_another_process(monkeypatch):
    local, real = Classifier(**SMALL, n_jobs=1).fit(X, RING), cross_validation.map_jobs

    def by_post(function, jobs, *others):
        return pickle.loads(pickle.dumps(real(*pickle.loads(pickle.dumps((function, jobs))), *others)))

    monkeypatch.setattr(cross_validation, "map_jobs", by_post)
    np.testing.assert_array_equal(Classifier(**SMALL, n_jobs=1).fit(X, RING).predict_proba(X), local.predict_proba(X))


@pytest.mark.parametrize("options", [SMALL, {"model": "linear", "random_state": 0}])
def test_weights_shift_the_answer(options):
    y = np.arange(300) % 5 == 0
    for model, weight, share in [
        (Classifier(**options), None, 0.2),
        (Classifier(**options, class_weight="balanced"), None, 0.5),
        (Classifier(**options, class_weight={True: 16}), None, 0.8),
        (Classifier(**options), np.where(y, 4e6, 1e6), 0.5),
    ]:
        assert model.fit(X, y, weight).predict_proba(X)[:, 1].mean() == pytest.approx(share, abs=0.08)


def test_rows_of_no_weight_are_not_there():
    y, weight = np.where(np.arange(300) < 200, X[:, 0], 1e6), np.arange(300) < 200
    weighted = Regressor(model="linear", random_state=0).fit(X, y, weight)
    assert weighted.metrics_ == pytest.approx(Regressor(model="linear", random_state=0).fit(X[:200], y[:200]).metrics_)
    with pytest.raises(NetletError, match="row 2 of 'sample_weight'"):
        weighted.fit(X, y, [1, -1] * 150)


@pytest.mark.parametrize("options", [SMALL, {"model": "linear", "random_state": 0}])
def test_one_wild_input_spoils_no_other_row(options):
    wild, y = X.copy(), X[:, 0] + X[:, 1] ** 3 / 10
    wild[7, 0] = 1e6
    model = Regressor(**options).fit(wild, y)
    assert model.score(X, y) > 0.9
    assert np.isfinite(model.predict([[1e300, -1e300, np.inf]])).all()


@pytest.mark.parametrize("options", [SMALL | {"epochs": 5, "batch_size": 256}, {"model": "linear"}])
def test_thousands_of_categories(options):
    random = np.random.default_rng(1)
    shop = random.integers(2_000, size=16_000)
    y = random.normal(size=2_000)[shop] + random.normal(0, 0.3, len(shop))
    assert Regressor(**options).fit(pl.DataFrame({"shop": [f"s{n}" for n in shop]}), y).metrics_["r2"] > 0.7


def test_dates_give_their_weekday_and_trend():
    days = np.datetime64("2022-01-01") + np.random.default_rng(2).permutation(700)
    y = 5 * ~np.is_busday(days) + (days - days.min()).astype(int) / 100
    model = Regressor(model="linear").fit(pl.DataFrame({"day": days}).select(pl.col("day").dt.strftime("%d/%m/%Y")), y)
    np.testing.assert_allclose(model.predict(pl.DataFrame({"day": ["01/04/2022", "02/04/2022"]})), [0.9, 5.9], atol=0.1)


def test_a_small_table_learned_by_heart_leaves_room_for_doubt():
    X = np.random.default_rng(0).normal(size=(120, 3))
    X[:, 0] += np.sign(X[:, 0])
    model = Classifier(effort="quick", random_state=0, n_jobs=1).fit(X, X[:, 0] > 0)
    assert model.engine_ == "native"
    assert 1e-5 < model.predict_proba(X).min() < 0.05


def test_the_caller_s_pytorch_settings_change_nothing():
    usual = Regressor(**SMALL, n_jobs=1).fit(X, X[:, 0]).predict(X)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            predicted = Regressor(**SMALL, n_jobs=1).fit(X, X[:, 0]).predict(X)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(predicted, usual)
