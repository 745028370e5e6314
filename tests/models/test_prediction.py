import numpy as np
import pandas as pd
import polars as pl
import pytest

from netlet import Classifier, NetletError, Regressor

random = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": random.normal(50, 10, 200),
        "rooms": pd.array(random.integers(1, 6, 200), dtype="Int64"),
        "town": random.choice(["north", "south", "None"], 200),
        "grade": pd.Categorical(random.choice([10, 20, 30], 200)),
        "garden": random.random(200) > 0.5,
        "sold": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(random.integers(900, size=200), "D"),
    }
)
PRICE = 2 * TABLE["size"] + 30 * (TABLE["town"] == "north") + random.normal(0, 5, 200)


@pytest.fixture(scope="module", params=[{"model": "linear"}, {"effort": "quick", "hidden": (16,), "epochs": 30}])
def model(request):
    return Regressor(**request.param, lr=0.03, random_state=0).fit(TABLE, PRICE)


def test_pandas_columns_keep_their_kinds(model):
    assert list(model.columns_.values()) == ["number", "number", "category", "category", "category", "date"]
    assert model.feature_names_in_.tolist() == list(TABLE)


def test_columns_are_matched_by_name(model):
    moved = TABLE[TABLE.columns[::-1]].assign(price=PRICE, note="extra").rename(columns={"size": " SIZE"})
    np.testing.assert_array_equal(model.predict(moved), model.predict(TABLE))


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table.to_numpy(),
        lambda table: table.to_numpy().tolist(),
        lambda table: table.to_dict("records"),
        lambda table: table.to_dict("list"),
        lambda table: table.astype(object),
        lambda table: table.convert_dtypes(),
        lambda table: pl.read_csv(table.to_csv(index=False).encode(), infer_schema=False),
        lambda table: pl.read_csv(table.to_csv(index=False).encode(), try_parse_dates=True).lazy(),
    ],
)
def test_every_form_of_the_table_predicts_alike(model, form):
    np.testing.assert_allclose(model.predict(form(TABLE)), model.predict(TABLE), rtol=1e-5)


def test_a_missing_column_is_named(model):
    with pytest.raises(NetletError, match="needs the column 'town'"):
        model.predict(TABLE.drop(columns="town"))


def test_new_categories_and_blanks_are_predicted_and_counted(model):
    new = TABLE.assign(town=["west"] * 150 + ["north"] * 50, size=[None] * 7 + list(TABLE["size"][7:]))
    predicted, findings = model.predict_frame(new)
    assert predicted.columns == ["prediction", "lower", "upper"]
    assert predicted["prediction"][:150].mean() == pytest.approx(PRICE.mean(), abs=12)
    assert (predicted["prediction"][:7] - PRICE.mean()).abs().max() < 25
    counts = {finding["kind"]: finding["message"].split(": ")[1] for finding in findings}
    assert "'town'" in counts.pop("drift")
    assert counts == {"new_category": "150 in 'town'.", "new_blank": "7 in 'size'."}


def test_cells_that_are_not_numbers_give_a_warning(model):
    with pytest.warns(UserWarning, match="1 in 'size'"):
        model.predict(TABLE[:2].assign(size=["big", "50"]))
    with pytest.raises(NetletError, match="reads 'size' as numbers"):
        model.predict(TABLE[:2].assign(size=["big", None]))


def test_one_row_and_none(model):
    assert model.predict(TABLE[3:4]) == pytest.approx(model.predict(TABLE)[3:4], rel=1e-5)
    assert model.predict(TABLE[:0]).shape == (0,) and model.predict_frame(TABLE[:0])[0].shape == (0, 3)


def test_class_columns_follow_the_prediction():
    model = Classifier(model="linear").fit(TABLE[["size"]], np.where(TABLE["size"] > 50, "large", "small"))
    frame, _ = model.predict_frame(pd.DataFrame({"size": [10, 90]}))
    assert frame.columns == ["prediction", "p_large", "p_small"] and frame["prediction"].to_list() == ["small", "large"]


def test_held_out_rows_line_up_with_the_input(model):
    held = model.held_out_
    np.testing.assert_array_equal(held.truth[:, 0], PRICE[held.rows])
    np.testing.assert_array_equal(held.sample["size"], TABLE["size"][held.rows[held.sampled]])
    assert np.sqrt(np.mean((held.predicted - held.truth) ** 2)) == pytest.approx(model.metrics_["rmse"])


def test_one_row_may_be_a_dictionary_or_a_series(model):
    for row in (TABLE.iloc[3], TABLE.iloc[3].to_dict()):
        np.testing.assert_allclose(model.predict(row), model.predict(TABLE)[3:4], rtol=1e-5)


def test_numbered_pandas_columns_are_matched_by_their_numbers():
    numbered = TABLE[["size", "rooms"]].set_axis([5, 9], axis=1)
    fitted = Regressor(model="linear").fit(numbered, PRICE)
    np.testing.assert_array_equal(fitted.predict(numbered[[9, 5]]), fitted.predict(numbered))
