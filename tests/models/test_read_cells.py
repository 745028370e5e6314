"""What the estimators and the commands tell of the cells that they read, and what they remember of the target's."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest

from netlet import Classifier, NetletError, Regressor, load

SIZES = np.random.default_rng(0).uniform(1, 9, 60).round(2)


def linear(**options):
    return Regressor(model="linear", random_state=0, **options)


def messages(findings, kind):
    return [finding["message"] for finding in findings if finding["kind"] == kind]


def test_codes_and_placeholders_are_reported_for_inputs_and_targets():
    X = {"size": np.r_[SIZES[:55], [-9999] * 5], "other": SIZES[::-1]}
    y = pl.Series("price", ["ND"] * 4 + ["-200"] * 4 + [f"{2 * size:.2f}" for size in SIZES[8:]])
    model = linear().fit(X, y)
    for findings in (model.findings_, model.evaluate(X, y).findings):
        assert [each["columns"] for each in findings if each["kind"] == "missing_code"] == [["size"], ["price"]]
        assert "4 cells in 'price'" in messages(findings, "placeholder")[0]
    assert "5 cells in 'size'" in messages(model.predict_frame(X)[1], "missing_code")[0]


def test_a_wide_table_gets_few_findings_that_name_every_column():
    X = {f"x{place}": np.r_[np.roll(SIZES, place)[:55], [-9999] * 5] for place in range(30)}
    found = [each for each in linear().fit(X, SIZES).findings_ if each["kind"] == "missing_code"]
    assert len(found) == 6
    assert [name for each in found for name in each["columns"]] == list(X)


def test_predict_warns_of_a_changed_unit():
    model = linear().fit({"share": [f"{size}%" for size in SIZES]}, SIZES)
    with pytest.warns(UserWarning, match="face value"):
        model.predict({"share": ["0.05"]})


def test_an_unreadable_cell_is_shown_but_not_saved(tmp_path):
    model = linear().fit({"size": [*map(str, SIZES[:59]), "ask 4 me"]}, SIZES)
    assert "'ask 4 me'" in messages(model.findings_, "unreadable")[0]
    model.save(tmp_path / "model")
    assert b"ask 4 me" not in (tmp_path / "model").read_bytes()
    with pytest.raises(NetletError, match="10 of its cells are not numbers, such as 'x0'"):
        linear().fit({"size": SIZES}, [*SIZES[:50], *(f"x{n}" for n in range(10))])


def test_unreadable_amounts_are_named_also_when_no_column_is_left():
    bands = [f"${n}-${n + 20}" for n in range(60)]
    model = linear().fit({"size": SIZES, "band": bands}, SIZES)
    assert "'$0-$20'" in messages(model.findings_, "amounts")[0]
    with pytest.raises(NetletError, match=r"No column is left.*'band' looks like amounts.*'\$0-\$20'"):
        linear().fit({"band": bands}, SIZES)


def test_unreadable_amounts_may_be_classes_if_that_is_asked_for(netlet):
    pl.DataFrame({"size": SIZES, "band": [f"${n % 15}-${n % 15 + 20}" for n in range(60)]}).write_csv("data.csv")
    command = ["train", "data.csv", "--target", "band", "--model", "linear"]
    assert "looks like amounts" in netlet(*command, status=2).err
    for choice in (["--task", "classification"], ["--type", "band=category"]):
        netlet(*command, *choice)
        assert len(load("model.netlet").classes_) == 15


def test_evaluate_reads_the_target_as_training_did(tmp_path):
    y = [f"{size:.2f}".replace(".", ",") for size in SIZES[:55]] + ["-200"] * 5
    linear().fit({"size": SIZES}, y).save(tmp_path / "model")
    scores = load(tmp_path / "model").evaluate({"size": [2.5, 3.0, 1.0]}, ["2,500", "3,000", "-200"]).scores
    assert scores.rows == 2
    assert scores.metrics["rmse"] < 0.01


def test_types_reach_the_target_and_the_weights(netlet):
    table = pl.DataFrame({"size": SIZES, "w": [999] * 4 + [*range(1, 9)] * 7, "y": np.r_[[-9999] * 5, SIZES[5:]]})
    types = {"y": "number:keep-codes", "w": "number:keep-codes"}
    assert linear(types=types).fit(table.drop("y"), table["y"], "w").evaluate(table, table["y"], "w").scores.rows == 60
    table.write_csv("data.csv")
    typed = [part for name, kind in types.items() for part in ("--type", f"{name}={kind}")]
    netlet("train", "data.csv", "--target", "y", "--model", "linear", "--weight", "w", "--test", "data.csv", *typed)
    assert load("model.netlet").n_rows_ == 60
    assert "60 rows" in netlet("evaluate", "model.netlet", "data.csv").out


def test_onnx_takes_a_missing_code_for_a_blank(tmp_path):
    model = linear().fit({"size": np.r_[SIZES[:55], [-999.9] * 5]}, SIZES)
    model.export(tmp_path / "model.onnx")
    rows = {"size": np.array([-999.9, np.float32(-999.9), np.nan, 3.0])}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], rows)
    np.testing.assert_allclose(exported, model.predict(rows), rtol=1e-4)
    assert exported[0] == exported[1] == exported[2]


@pytest.mark.parametrize(
    ("written", "labels"),
    [(["0", "1"], [0, 1]), (["-1", "10"], [-1, 10]), (["0.0", "1.0"], [0.0, 1.0]), (["007", "8"], ["007", "8"])],
)
def test_labels_in_a_text_file_come_back_as_numbers_if_that_keeps_their_spelling(netlet, written, labels):
    high = (SIZES > 5).astype(int)
    table = pl.DataFrame({"size": SIZES + high, "y": np.array(written)[high]})
    pl.concat(
        [table, pl.DataFrame({"size": [3.0], "y": ["NA" if labels[0] != "007" else None]}, table.schema)]
    ).write_csv("data.csv")
    netlet("train", "data.csv", "--target", "y", "--model", "linear")
    model = load("model.netlet")
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, labels))
    assert model.score(table.drop("y"), np.array(labels)[high]) > 0.95
    netlet("predict", "model.netlet", "data.csv")
    assert set(pl.read_csv("predictions.csv", infer_schema=False)["prediction"]) == set(written)
    if labels == [0, 1]:
        model.export("model.onnx")
        (exported,) = onnxruntime.InferenceSession(Path("model.onnx")).run(["prediction"], {"size": np.array([9.0])})
        assert exported.tolist() == [1]


def test_intervals_as_labels_are_refused_with_a_way_out():
    y = pd.Series(pd.qcut(SIZES, 3))
    with pytest.raises(NetletError, match=r"intervals.*astype\(str\)"):
        Classifier(model="linear").fit({"size": SIZES}, y)
    assert Classifier(model="linear").fit({"size": SIZES}, y.astype(str)).score({"size": SIZES}, y.astype(str)) > 0.8


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("seed", "options"), [(0, {"model": "linear"}), (1, {"effort": "quick"})])
def test_rows_get_the_same_answers_together_and_one_by_one(seed, options):
    draw = np.random.default_rng(seed)
    spellings = {
        "plain": lambda n: f"{n / 7:.3f}",
        "money": lambda n: draw.choice([f"${n * 37:,}", f"${n / 10}k", "ND"]),
        "share": lambda n: f"{n / 10}%",
        "coded": lambda n: draw.choice([str(n), "-9999"], p=[0.8, 0.2]),
        "took": lambda n: f"{n // 60}h {n % 60}m",
        "day": lambda n: f"{n % 28 + 1:02}/{n % 12 + 1:02}/2024",
        "kind": lambda n: ["007", "7", "red", "NA"][n % 4],
        "place": lambda n: f"[{n / 9:.2f}, {n % 13}]",
    }

    def table(rows):
        cells = {name: [str(spell(n)) for n in draw.integers(1, 900, rows)] for name, spell in spellings.items()}
        return pl.DataFrame({name: [None if draw.random() < 0.1 else x for x in each] for name, each in cells.items()})

    X = table(150)
    y = X["plain"].cast(float).fill_null(0) + X["coded"].is_null().cast(float) * 30
    model = Regressor(random_state=0, **options).fit(X, y)
    assert "ignored" not in model.columns_.values()
    new = pl.concat([table(40), X.clear(1), table(40)])
    together = model.predict(new)
    assert together.shape == (81,)
    np.testing.assert_allclose([model.predict(row)[0] for row in new.iter_rows(named=True)], together, atol=1e-3)
    order = draw.permutation(81)[:30]
    np.testing.assert_allclose(model.predict(new[order].to_dict(as_series=False)), together[order], atol=1e-3)
