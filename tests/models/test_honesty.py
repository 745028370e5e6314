"""No row has a say in its own score."""

import numpy as np
import polars as pl
import pytest

from netlet import Classifier, NetletError, Regressor
from netlet.learners.table.scaling import centres_and_scales
from netlet.pipeline import cross_validation

SMALL = {"effort": "quick", "hidden": (32,), "epochs": 12, "lr": 0.03, "n_jobs": 1, "random_state": 0}
SMALL["options"] = {"per_number": 0, "dropout": 0.0}


def kinds(model):
    return {finding["kind"] for finding in model.findings_}


@pytest.fixture
def folds(monkeypatch):
    """The folds of every job that is run."""
    seen, real = [], cross_validation.map_jobs

    def spy(function, jobs, *others):
        seen.extend(job.fold for job in jobs)
        return real(function, jobs, *others)

    monkeypatch.setattr(cross_validation, "map_jobs", spy)
    return seen


def test_shuffled_labels_score_at_chance():
    random = np.random.default_rng(0)
    model = Classifier(**SMALL | {"effort": "normal"}).fit(random.normal(size=(600, 30)), random.integers(2, size=600))
    low, high = model.scores_.intervals["accuracy"]
    assert low < 0.5 < high and high - low < 0.12  # chance alone gives 0.08
    assert model.metrics_["log_loss"] > 0.68
    assert "baseline" in kinds(model) and "leak" not in kinds(model)


@pytest.mark.parametrize("effort", ["quick", "best"])
def test_a_rows_weight_does_not_move_its_own_prediction(effort):
    """A huge weight would sway any stopping epoch, blend or temperature that the row took part in."""
    random = np.random.default_rng(1)
    X = random.normal(size=(200, 5))
    y = X[:, 0] + random.normal(size=200) > 0
    model = Classifier(**SMALL | {"effort": effort, "epochs": 4 if effort == "best" else 12})
    before = model.fit(X, y, np.ones(200)).held_out_
    worst, weight = before.losses.argmax(), np.ones(200)
    weight[before.rows[worst]] = 1000
    after = model.fit(X, y, weight).held_out_
    np.testing.assert_allclose(after.predicted[worst], before.predicted[worst], atol=1e-6)
    assert np.abs(after.predicted - before.predicted).max() > 0.05


def test_scales_and_vocabulary_come_from_training_rows(folds):
    random = np.random.default_rng(2)
    X = pl.DataFrame({"size": random.lognormal(size=200), "shop": [f"s{n}" for n in random.integers(60, size=200)]})
    model = Regressor(**SMALL, types={"shop": "category"}).fit(X, random.normal(size=200))
    number, shop = model.result_.model.preprocessor.numbers[0], model.result_.model.preprocessor.codes[0]
    distrusted = set()
    for member, fold in zip(model.module_.members, folds, strict=False):
        sizes = (X[fold.train].select("size").to_numpy() - number.origin) / number.unit
        assert member.inputs.centre.item() == pytest.approx(centres_and_scales(sizes)[0][0], rel=1e-5)
        trusted = {level for code, level in enumerate(shop.levels, 2) if member.inputs.trust[code] > 0}
        assert trusted == set(X[fold.train].filter(pl.len().over("shop") > 1)["shop"]) & set(shop.levels)
        distrusted |= set(shop.levels) - trusted
    assert distrusted


@pytest.mark.parametrize("options", [{"model": "linear"}, SMALL])
def test_the_saved_model_learns_from_every_row(folds, options):
    X = np.random.default_rng(3).normal(size=(100, 2))
    Regressor(**options).fit(X, X[:, 0])
    assert len(np.unique(np.concatenate([fold.train for fold in folds]))) == 100


def test_folds_are_stratified_though_rows_are_sorted_by_class(folds):
    y = np.repeat([0, 1, 2], [200, 80, 20])
    X = np.random.default_rng(4).normal(size=(300, 3)) + 2.5 * np.eye(3)[y]
    model = Classifier(**SMALL | {"effort": "normal"}).fit(X, y)
    assert all(np.bincount(y[fold.held]).tolist() == [40, 16, 4] for fold in folds)
    assert model.metrics_["accuracy"] > 0.9


def test_copies_stay_on_one_side_of_every_split(folds):
    random = np.random.default_rng(5)
    original = random.integers(80, size=400)
    model = Classifier(**SMALL).fit(random.normal(size=(80, 20))[original], random.integers(2, size=80)[original])
    for fold in folds:
        assert not set(original[fold.train]) & set(original[fold.held])
        assert len(set(zip(original[fold.held], fold.parts, strict=True))) == len(set(original[fold.held]))
    assert {"repeated_rows", "baseline"} <= kinds(model)


def test_rows_that_agree_by_chance_are_not_held_out_together():
    random = np.random.default_rng(6)
    shop = random.integers(40, size=600)
    X = pl.DataFrame({"shop": [f"s{n}" for n in shop], "town": [f"t{n // 2}" for n in shop]})
    y = random.normal(size=40)[shop] + random.normal(0, 0.5, 600)
    assert Regressor(model="linear", random_state=0).fit(X, y).metrics_["r2"] > 0.6
    assert Classifier(model="linear", random_state=0).fit(X[["shop"]], shop % 2).metrics_["accuracy"] == 1


def test_groups_stay_whole_and_widen_the_interval(folds):
    random = np.random.default_rng(7)
    patient = random.integers(30, size=600)
    X = pl.DataFrame(random.normal(size=(30, 40))[patient] + random.normal(0, 0.1, (600, 40)))
    y = random.integers(2, size=30)[patient]
    model = Classifier(model="linear", random_state=0).fit(X.with_columns(patient=patient), y, groups="Patient")
    assert model.columns_["patient"] == "ignored"
    for fold in folds:
        assert not set(patient[fold.train]) & set(patient[fold.held])
        assert len(set(zip(patient[fold.held], fold.parts, strict=True))) == len(set(patient[fold.held]))
    low, high = model.scores_.intervals["accuracy"]
    assert low < 0.6 and high - low > 0.2
    assert Classifier(model="linear", random_state=0).fit(X, y).metrics_["accuracy"] > 0.95


@pytest.mark.parametrize("grouped", [False, True])
def test_time_runs_forward_in_every_split(folds, grouped):
    random = np.random.default_rng(8)
    day, shop = random.integers(100, size=500), random.integers(24, size=500)
    X = pl.DataFrame({"when": (np.datetime64("2024-01-01") + day).astype(str), "size": random.normal(size=500)})
    model = Regressor(**SMALL).fit(
        X, X["size"] + random.normal(size=500), time="when", groups=shop if grouped else None
    )
    for fold in (fold for fold in folds if len(fold.held)):
        assert day[fold.train].max() < day[fold.held].min()
        assert not (grouped and set(shop[fold.train]) & set(shop[fold.held]))
        for part in np.unique(fold.parts[fold.scored]):
            own, advising = fold.held[fold.parts == part], fold.held[fold.validators[part][fold.parts]]
            assert day[advising].max() < day[own].min()
            assert not (grouped and set(shop[advising]) & set(shop[own]))
    assert sum(len(fold.train) == 500 for fold in folds) == len(model.module_.members)
    assert model.held_out_.time.min() > np.datetime64("2024-02-20")


def test_splits_that_cannot_be_made_are_explained():
    X = np.random.default_rng(9).normal(size=(40, 2))
    with pytest.raises(NetletError, match="one group"):
        Regressor(model="linear").fit(X, X[:, 0], groups=np.zeros(40))
    with pytest.raises(NetletError, match="times are all the same"):
        Regressor(model="linear").fit(X, X[:, 0], time=np.zeros(40))
    with pytest.raises(NetletError, match="dates or numbers"):
        Regressor(model="linear").fit(X, X[:, 0], time=["early", "late"] * 20)


def test_an_overconfident_model_is_calibrated():
    random = np.random.default_rng(10)
    X = random.normal(size=(6000, 100))
    y = X[:, :10].sum(1) / 2 + random.logistic(size=6000) > 0
    sure = Classifier(model="linear", random_state=0).fit(X[:600], y[:600]).predict_proba(X[600:])
    assert abs(sure.max(1).mean() - (sure.argmax(1) == y[600:]).mean()) < 0.04


def test_intervals_cover_nine_in_ten_and_follow_the_noise():
    random = np.random.default_rng(11)
    x = random.uniform(1, 10, (6000, 1))
    y = x[:, 0] * (3 + random.normal(0, 0.4, 6000))
    model = Regressor(model="linear", random_state=0).fit(x[:2000], y[:2000])
    lower, upper = model.predict_interval(x[2000:]).T
    inside = (lower <= y[2000:]) & (y[2000:] <= upper)
    for side in (x[2000:, 0] < 4, x[2000:, 0] > 7):
        assert 0.86 < inside[side].mean() < 0.94
    assert model.evaluate(x[2000:], y[2000:]).scores.metrics["coverage"] == pytest.approx(inside.mean())
    assert (np.diff(model.predict_interval(x[2000:], 0.5))[:, 0] < upper - lower).all()
