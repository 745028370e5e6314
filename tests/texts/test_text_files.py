import json
from pathlib import Path

import polars as pl
import pytest

from netlet.data.texts import read_labelled_texts
from netlet.errors import NetletError

GOOD = ["衣服质量很好，非常满意，下次还会再来买的", 'It said "great", and it was', "快递很快，颜色也很漂亮"]
BAD = ["质量太差了，穿了一天就坏了，非常失望", "awful; broken"]


def write(folder, files, encoding="utf-8"):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))


def read(folder, training=True):
    return read_labelled_texts(folder, None, training=training).rows.select("label", "text").rows()


@pytest.fixture
def netlet(netlet, model):
    model.save("saved.netlet")
    return netlet


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("gbk", "\r\n\r\n"), ("utf-16", "\r")]
)
def test_a_file_for_each_class(tmp_path, encoding, end):
    write(tmp_path, {"good.txt": end.join(GOOD) + end, "bad.TXT": end.join(BAD)}, encoding)
    write(tmp_path, {"README.txt": "About", "._good.txt": "x", "__MACOSX/bad.txt": "x"})
    assert read(tmp_path) == [("bad", text) for text in BAD] + [("good", text) for text in GOOD]


def test_a_sub_folder_for_each_class(tmp_path, caplog):
    files = {"pos/1.txt": "<html>one\r\ntwo\n", "pos/more/2.txt": "", "neg/1.txt": "坏", "urls.txt": "x"}
    write(tmp_path, files | {"neg/.ipynb_checkpoints/1.txt": "x"})
    assert read(tmp_path) == [("neg", "坏"), ("pos", "<html>one\ntwo"), ("pos", "")]
    assert "urls.txt" in caplog.text


@pytest.mark.parametrize("ending", [".txt", "/1.txt"])
def test_train_and_test_folders_are_not_classes(tmp_path, ending):
    write(tmp_path, {f"{part}/{label}{ending}": f"{part}\n{part}" for part in ("train", "test") for label in "ab"})
    for part in ("train", "test"):
        assert {(label, text.split()[0]) for label, text in read(tmp_path, part == "train")} == {
            ("a", part),
            ("b", part),
        }


def test_a_note_beside_a_table_is_not_a_class(tmp_path):
    write(tmp_path, {"part-1.csv": "a,b\n1,2", "notes.txt": "hello"})
    assert read_labelled_texts(tmp_path, None, training=True) is None


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"good.txt": "a\nb"}, "one class only"),
        ({"good.txt": "a\nb", "bad.txt": " \n"}, r"bad\.txt: it is empty"),
        ({"1.txt": "a", "2.txt": "b"}, "sub-folder for each class"),
        ({"good.txt": "a\nb", "bad.txt": "\x89PNG\r\n\x1a\n\0\0\0\xff\x81" * 9}, r"bad\.txt: it is not valid"),
    ],
)
def test_refusals(tmp_path, files, message):
    write(tmp_path, files, "latin-1")
    with pytest.raises(NetletError, match=message):
        read(tmp_path)


def test_train_evaluate_and_predict_a_folder(netlet, reviews):
    table = pl.DataFrame(dict(zip(("text", "label"), reviews(), strict=True)))
    write("data", {f"{label}.txt": "\n".join(part["text"]) for (label,), part in table.group_by("label")})
    trained = json.loads(netlet("train", "data", "--json", "--threads", "1").out)
    assert (trained["columns"], trained["engine"]) == ({"text": "text"}, "native")
    assert "lovely" in Path("model.html").read_text("utf-8")
    assert json.loads(netlet("evaluate", "model.netlet", "data", "--json").out)["metrics"]["accuracy"] > 0.85
    netlet("predict", "model.netlet", "data")
    predicted = pl.read_csv("predictions.csv")
    assert predicted.columns == ["label", "text", "prediction", "p_bad", "p_good"]
    assert predicted.height == 500
    netlet("predict", "model.netlet", "data", "--out", "data/good.txt", status=2)


def test_a_model_of_a_column_takes_folders(netlet, reviews):
    pl.DataFrame(dict(zip(("review", "mood"), reviews(), strict=True))).write_csv("data.csv")
    netlet("train", "data.csv", "--target", "mood", "--effort", "quick")
    write("more", {"good.txt": "great box\n很好", "bad.txt": "awful box"})
    assert json.loads(netlet("evaluate", "model.netlet", "more", "--json").out)["metrics"]["accuracy"] == 1
    assert netlet("predict", "model.netlet", "--text", "太差").out.startswith("bad")


def test_predict_lines_documents_and_tables(netlet):
    write(".", {"lines.txt": "great, really\n\n太差\n", "table.txt": "id\ttext\n1\tawful\n"})
    write("unsorted", {"1.txt": "the box\nwas broken", "2.txt": "满意"})
    expected = {"lines.txt": ["good", "good", "bad"], "table.txt": ["bad"], "unsorted": ["bad", "good"]}
    for data, classes in expected.items():
        netlet("predict", "saved.netlet", data)
        assert pl.read_csv("predictions.csv")["prediction"].to_list() == classes


def test_one_text(netlet):
    lines = netlet("predict", "saved.netlet", "--text", "the box\x1b[2J was broken").out.splitlines()
    assert lines[0] == "bad"
    assert lines[2].startswith("For: ")
    assert "broken" in lines[2]
    assert "\x1b" not in "".join(lines)
    answer = json.loads(netlet("predict", "saved.netlet", "--text", "衣服很好", "--json").out)
    assert answer["prediction"] == "good"
    assert answer["p_good"] > 0.8
    assert "很好" in answer["words"][0]["text"]
    assert "knows no word" in netlet("predict", "saved.netlet", "--text", "").err
    assert not Path("predictions.csv").exists()


def test_one_text_mistakes(netlet):
    assert "either DATA" in netlet("predict", "saved.netlet", status=2).err
    assert "either DATA" in netlet("predict", "saved.netlet", "x.csv", "--text", "a", status=2).err
    pl.DataFrame({"x": [1.5, 2, 4, 7] * 3, "y": [1.5, 2, 3, 4] * 3}).write_csv("data.csv")
    netlet("train", "data.csv", "--target", "y", "--model", "linear")
    assert "reads the column 'x'" in netlet("predict", "model.netlet", "--text", "a", status=2).err
