import numpy as np
import onnxruntime
import polars as pl
import pytest

import netlet
from netlet.report import effects
from netlet.report.numbers import NumberView

RANKS = {"Junior": 0, "Associate": 10, "Senior": 20, "Principal": 30, "Chief": 50}
JOBS = {"Nurse": 40, "Engineer": 70, "Librarian": 30, "Bus Operator": 35, "Attorney": 90, "Analyst": 55}
QUICK = {"effort": "quick", "random_state": 0, "n_jobs": 1}


def stored(model):
    return {each.column: each.stored_as for each in model._result.model.preprocessor.encoders}


def exported(model, X, folder):
    model.export(folder / "model.onnx")
    feeds = {x.name: x.fill_null("").to_numpy() if x.dtype == pl.String else x.cast(float).to_numpy() for x in X}
    return onnxruntime.InferenceSession(folder / "model.onnx").run(["prediction"], feeds)[0]


@pytest.fixture(scope="module")
def payroll():
    random = np.random.default_rng(0)
    pay = {f"{rank} {job}": RANKS[rank] + JOBS[job] for rank in RANKS for job in JOBS}
    del pay["Chief Attorney"], pay["Junior Librarian"]
    titles = random.choice(list(pay), 1_500)
    X = pl.DataFrame({"title": titles, "years": random.normal(size=len(titles))})
    return netlet.Regressor(**QUICK).fit(X, np.array([pay[each] for each in titles]) + random.normal(0, 3, len(X)))


def test_a_new_spelling_lands_near_the_old_one(payroll):
    new = ["Senior Enginer", "engineer, senior", "Principal Atorney", "Junior Nurse II", "Chief Attorney"]
    predicted = payroll.predict(pl.DataFrame({"title": new, "years": 0.0}))
    np.testing.assert_allclose(predicted, [90, 90, 120, 40, 140], atol=17)  # the mean of all is 75


def test_parts_are_saved_and_exported(payroll, tmp_path):
    titles = ["Senior Engineer", "SENIOR  enginer.", "chief-nurse", "(Attorney)", "a", "护士", "Bus\nOperator", None]
    titles += ["null", "NaN"]  # blanks too, though they start like "nurse"
    X = pl.DataFrame({"title": titles, "years": 0.5})
    payroll.save(tmp_path / "model.netlet")
    np.testing.assert_array_equal(netlet.load(tmp_path / "model.netlet").predict(X), payroll.predict(X))
    np.testing.assert_allclose(exported(payroll, X, tmp_path), payroll.predict(X), rtol=1e-4)


def test_names_with_nothing_in_common_and_the_linear_model_have_no_parts():
    random = np.random.default_rng(1)
    X = pl.DataFrame({"shop": [f"shop {each}" for each in random.integers(40, size=400)]})
    X = X.with_columns(title=pl.Series(random.choice([f"{rank} {job}" for rank in RANKS for job in JOBS], 400)))
    y = random.normal(size=400)
    assert stored(netlet.Regressor(**QUICK).fit(X, y)) == {"shop": "category", "title": "category with parts"}
    assert set(stored(netlet.Regressor(model="linear").fit(X, y)).values()) == {"category"}


def test_a_store_number_gets_an_embedding_and_an_age_does_not(tmp_path):
    random = np.random.default_rng(2)
    store, age = random.integers(1, 200, 5_000), random.integers(18, 90, 5_000)
    X, y = pl.DataFrame({"store": store, "age": age}), random.normal(size=200)[store] + (age > 65) + age / 30
    model = netlet.Regressor(**QUICK).fit(X[:4_000], y[:4_000] + random.normal(0, 0.3, 4_000))
    assert stored(model) == {"store": "number code", "age": "number"}
    assert np.std(model.predict(X[4_000:]) - y[4_000:]) < 0.2

    odd = pl.DataFrame({"store": [3.0, 3.5, 999, None, -1e300], "age": 40.0})
    model.save(tmp_path / "model.netlet")
    np.testing.assert_array_equal(netlet.load(tmp_path / "model.netlet").predict(odd), model.predict(odd))
    np.testing.assert_allclose(exported(model, odd, tmp_path), model.predict(odd), atol=1e-4)


@pytest.fixture(scope="module")
def shops():
    random = np.random.default_rng(3)
    names = [f"{rank} {job}" for rank in ("İlk", "ΝΕΟΣ", "Νεοσύλλεκτος", "C++ (lead)") for job in JOBS]
    postcodes = [f"0{region}{place}" for region in range(1, 5) for place in range(100, 105)]
    title, postcode, store = random.integers([24, 20, 20], size=(600, 3)).T
    X = pl.DataFrame({"title": np.take(names, title), "zip": np.take(postcodes, postcode)})
    X = X.with_columns(store_id=np.where(np.arange(600) % 20, 10_001 + store, -999.9))
    y = title // 6 + postcode // 5 + random.normal(0, 2, 20)[store] + random.normal(0, 0.3, 600)
    model = netlet.Regressor(**QUICK).fit(X, y, groups=np.arange(600) // 2)
    assert stored(model) == {"store_id": "number code", "title": "category with parts", "zip": "category with parts"}
    return model


def test_a_postcode_keeps_its_parts_when_it_loses_its_zero(shops):
    row = {"title": "İlk Nurse", "store_id": 10_005}
    assert shops.predict(row | {"zip": 4100}) == shops.predict(row | {"zip": "04100"})


def test_other_scripts_and_codes_for_missing_are_exported(shops, tmp_path):
    titles = ["İlk Nurs", "ilk nurse II", "ΝΕΟΣ Analys", "νεοσύλλεκτος", "c++ (LEAD)", "İlk Nurse"]
    X = pl.DataFrame(
        {"title": titles, "zip": ["4100", "01109"] * 3, "store_id": [10_005, -999.9, -999] * 2}, strict=False
    )
    np.testing.assert_allclose(exported(shops, X, tmp_path), shops.predict(X), atol=1e-4)


def test_a_store_number_is_shown_as_a_category():
    random = np.random.default_rng(4)
    store = random.integers(20, size=400)
    X, y = pl.DataFrame({"store_id": 10_001 + 10 * store}), random.normal(size=20)[store] + random.normal(0, 0.1, 400)
    model = netlet.Regressor(**QUICK).fit(X, y)
    assert model.reasons({"store_id": 10_011})[0].startswith("store_id = 10011 (")
    (chart,) = effects.blocks(NumberView(model.result_))
    assert chart.title == "The effect of store_id" and [trace["type"] for trace in chart.traces] == ["bar"]
