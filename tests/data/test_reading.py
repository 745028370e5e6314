"""Files that are easily misread give the right rows, and a note for whatever was assumed or left out."""

import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.styles import PatternFill

from netlet.data.tables import TableOptions, read_table
from netlet.data.texts import read_labelled_texts
from netlet.errors import NetletError
from netlet.terms import command_line_terms


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, **options):
        Path("table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table("table", TableOptions(**options))

    with command_line_terms():
        yield read


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", ["Łódź", "Poznań", "Gdańsk"]),
        ("cp1251", ["Москва", "Казань"]),
        ("cp1252", ["£5", "£20"]),
        ("cp1252", ["€€", "€€€", "“£”"]),
        ("cp1252", ["Café", "naïve"]),
        ("cp1252", ["José", "Peña", "Müller", "Gonçalves", "Søren", "Zoë"]),
        ("cp1252", ["créé"]),
        ("cp1252", ["°C", "µg/m³"]),
        ("cp1252", ["Città", "Forlì"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp1254", ["İstanbul", "Eskişehir", "Muğla"]),
        ("cp1255", ["ירושלים", "חיפה"]),
        ("cp1256", ["القاهرة", "الرياض"]),
        ("cp932", ["はい", "いいえ"]),
        ("cp949", ["서울", "부산", "대구"]),
        ("gb18030", ["男", "女"]),
        ("big5hkscs", ["台北", "高雄", "臺中"]),
    ],
)
def test_a_legacy_encoding_is_read_and_named(read, caplog, encoding, words):
    cells = ["plain"] * 500 + words * 10
    table = read("".join(f"{cell},{n or 'n'}\n" for n, cell in enumerate(["name", *cells])).encode(encoding))
    assert table["name"].to_list() == cells
    (message,) = caplog.messages
    assert encoding in message
    assert any(word in message for word in words)


@pytest.mark.parametrize(("encoding", "title"), [("cp1252", "film"), ("utf-8", "Amélie à Köln")])
def test_a_stray_byte_is_placed_and_a_working_encoding_named(read, encoding, title):
    content = ("title,n\n" + f"{title},1\n" * 30).encode(encoding) + b"caf\xe9 \x81,2\n"
    with pytest.raises(NetletError, match=f"not valid {encoding} text at line 32.*--encoding latin-1"):
        read(content)
    assert read(content, encoding="latin-1").height == 31


def test_a_wrong_encoding_is_answered_with_the_right_one(read):
    with pytest.raises(NetletError, match=r"line 2.*--encoding cp1251"):
        read("city,n\nМосква,1\n".encode("cp1251"), encoding="utf-8")


def test_a_folder_of_texts_shares_an_encoding_and_a_note(read, caplog):
    texts = {"bad/1.txt": "ужасная посылка", "bad/2.txt": "я", "good/1.txt": "очень хорошо"}
    write({f"texts/{name}": text.encode("cp1251") for name, text in texts.items()} | {"texts/good/2.txt": "да"})
    assert read_labelled_texts(Path("texts"), None, training=True).rows["text"].to_list() == [*texts.values(), "да"]
    assert ["cp1251" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize("closed_at", [5, 25, None])
def test_stray_quotes_swallow_no_rows(read, separator, closed_at):
    rows = [(("good", "bad")[n % 2], '"' * (n == 4) + f"text {n}" + '"' * (n == closed_at)) for n in range(30)]
    assert read("\n".join(map(separator.join, [("label", "text"), *rows]))).rows() == rows


def test_a_stray_quote_leaves_the_cells_of_several_lines_whole(read):
    table = read('n,text\n1,"two\nlines"\n2,"so" I said\n3,"and\ntwo more"\n')
    assert table["text"].to_list() == ["two\nlines", '"so" I said', "and\ntwo more"]


def test_lines_in_a_cell_that_may_be_rows_are_counted(read, caplog):
    assert read('who,text\nann,"hello\nbob,fine\ncy,bye"\ndi,yes\n').height == 2
    assert "3 lines (from line 2) between two quotes as part of a cell" in caplog.text


def test_prose_of_several_lines_needs_no_note(read, caplog):
    assert read('label,text\ngood,"yes, sir"\nbad,"no\nwell, maybe"\n').height == 2
    assert not caplog.messages


@pytest.mark.parametrize("title", ["", "Counts\n"])
def test_rows_may_omit_their_blank_last_cells(read, caplog, title):
    rows = [(f"day {n}", "5", "x" if n % 3 else None, "shut" if n % 3 == 2 else None) for n in range(30)]
    table = read(title + "day,n,a,remark\n" + "".join(",".join(filter(None, row)) + "\n" for row in rows))
    assert table.rows() == rows
    assert f"20 lines (from line {2 + bool(title)})" in caplog.text


def test_short_rows_of_one_cell_are_no_footnote(read):
    assert read("name,remark\nann\nbob,late\ncy\n").rows() == [("ann", None), ("bob", "late"), ("cy", None)]
    assert read("name,remark\nbob,late\ncy\n").rows() == [("bob", "late"), ("cy", None)]


@pytest.mark.parametrize(
    "text",
    [
        "0,0.94,1,22\n1,1.6,1,52\n0,-2.23,1,50\n1,3.2,0,17\n",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,other\n",
        "ham\tsee you\nspam\twin now\nham\tlater\nham\tfine\n",
        "2024-01-01,ann\n2024-01-02,bob\n2024-01-03,cy\n",
    ],
)
def test_a_missing_header_is_noticed(read, text):
    with pytest.raises(NetletError, match=r"looks like data.*--no-header"):
        read(text)
    assert read(text, header=False).height == text.count("\n")


@pytest.mark.parametrize("names", ["land,2019,2020", "0,1,2", "land,5000,9000"])
def test_numerals_that_name_columns_are_kept_with_a_note(read, caplog, names):
    assert read(f"{names}\na,1,2021\nb,0,1\nc,2,2\n").columns == names.split(",")
    assert "--no-header" in caplog.text


@pytest.mark.parametrize("options", [2, 6])
def test_a_surveys_two_header_rows_are_joined(read, caplog, options):
    things = ["Bike", "Car", "Boat", "Van", "Scooter", "Kayak"][:options]
    rows = [["Who", "Do you cycle?", "Owns", *[""] * (options - 1), "Age"], ["", "Response", *things, "Response"]]
    rows += [[str(n), ("Yes", "No")[n % 2], *(x * (n % 3 > 0) for x in things), "young"] for n in range(12)]
    table = read("\n".join(map(",".join, rows)))
    assert table.columns == ["Who", "Do you cycle?", *(f"Owns {thing}" for thing in things), "Age"]
    assert table.height == 12
    assert "two rows" in caplog.text


@pytest.mark.parametrize("upper", [",Height,,Weight,", ",Height,Height,Weight,Weight"])
def test_groups_of_columns_are_joined_to_their_members(read, upper):
    table = read(f"{upper}\nid,min,max,min,max\n1,2,3,4,5\n2,3,4,5,6\n3,4,5,6,7\n")
    assert table.columns == ["id", "Height min", "Height max", "Weight min", "Weight max"]
    assert table.height == 3


def test_two_rows_of_descriptions_are_left_out(read):
    rows = "".join(f"{n},{n * n}\n" for n in range(9))
    assert read(f"Q1,Q2\nYour age?,Your pay?\nImport QID1,Import QID2\n{rows}").height == 9


@pytest.mark.parametrize("total", ["Total,1,2", "World,45,285", ",45,285"])
@pytest.mark.parametrize("place", [0, 10])
def test_a_row_of_totals_is_left_out(read, caplog, total, place):
    rows = [f"town {n},{n},{n * n}" for n in range(10)]
    assert read("\n".join(["town,a,b", *rows[:place], total, *rows[place:]])).height == 10
    assert f"the {'last' if place else 'first'} row holds totals" in caplog.text


def test_every_line_that_is_left_out_is_counted(read, caplog):
    table = read("Sales\n\na,b\nx,1\n# checked\n,\na,b\n" + "y,2\n" * 9 + "\nSource: us\nand them\n")
    assert table.rows() == [("x", "1"), *[("y", "2")] * 9]
    for counted in ("1 row above", "1 line (from line 5) of comments", "1 blank row", "1 repeated header", "2 lines"):
        assert counted in caplog.text


def test_files_that_are_left_out_are_named(read, caplog):
    write({"parts/a.csv": "a,b\nx,1\n", "parts/b.xlsx": "x", "parts/old/c.csv": "x", "parts/_SUCCESS": ""})
    read_table("parts")
    assert "left out b.xlsx and 1 more" in caplog.text
    write({"texts/good/1.txt": "a", "texts/bad/1.txt": "b", "texts/bad/2.md": "c"})
    read_labelled_texts(Path("texts"), None, training=True)
    assert "left out bad/2.md" in caplog.text
    with zipfile.ZipFile("both.zip", "w") as archive:
        archive.write("parts/a.csv")
        archive.write("parts/b.xlsx")
    read_table("both.zip")
    assert "left out parts/b.xlsx" in caplog.text


def test_a_part_whose_link_is_broken_is_refused(read):
    write({"parts/a.csv": "a,b\nx,1\n"})
    Path("parts/b.csv").symlink_to("gone.csv")
    with pytest.raises(NetletError, match=r"b\.csv"):
        read_table("parts")


RECORDS = [
    {"n": 1, "x": 1.5, "text": "é\n", "vector": [1, 2.5], "user": {"id": 10**20}, "mixed": 1},
    {"n": 2, "x": float("nan"), "vector": [0, 1], "mixed": "a", "late": True},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text", ["\n\n".join(map(json.dumps, RECORDS)), json.dumps(RECORDS, indent=1), json.dumps({"data": RECORDS})]
)
def test_json_records(read, text, encoding):
    table = read(text.encode(encoding))
    assert table.columns == ["n", "x", "text", "vector", "user.id", "mixed", "late"]
    assert table.rows() == [(1, 1.5, "é\n", [1, 2.5], str(10**20), "1", None), (2, None, None, [0, 1], None, "a", True)]
    assert table["vector"].dtype == pl.List(pl.Float64)


def test_fasttext_lines(read, caplog):
    table = read("__label__good fine, thanks\n__label__b __label__a both\nlast __label__bad\nnone\n")
    assert table.to_dict(as_series=False) == {
        "label": ["good", "a b", "bad", None],
        "text": ["fine, thanks", "both", "last", "none"],
    }
    assert "1 line with several" in caplog.text


def test_arff(read):
    table = read("% toy\n@relation r\n@attribute a numeric\n@attribute class {yes,no}\n@data\n1.5,yes\n?,?\n")
    assert table.to_dicts() == [{"a": 1.5, "class": "yes"}, {"a": None, "class": None}]


def test_libsvm(read):
    assert read("+1 1:82\n-1 2:0.5\n").to_dicts() == [
        {"label": 1, "feature_1": 82, "feature_2": 0},
        {"label": -1, "feature_1": 0, "feature_2": 0.5},
    ]
    assert read("+1 1:82\n", header=False).columns == ["column_1", "feature_1"]


def test_parquet_with_an_offset_for_a_zone(read):
    pq.write_table(pa.table({"at": pa.array([3600], pa.timestamp("s", tz="+05:30"))}), "a.parquet")
    assert read_table("a.parquet").item() == datetime(1970, 1, 1, 1, tzinfo=UTC)


def test_a_far_cell_with_only_a_format_does_not_count(read):
    book = openpyxl.Workbook()
    for row in [["a", "b"], *([n, n] for n in range(20))]:
        book.active.append(row)
    book.active["XFD1048576"].fill = PatternFill("solid", fgColor="FFFF00")
    book.save("a.xlsx")
    assert read_table("a.xlsx").shape == (20, 2)


@pytest.mark.parametrize("before", [1, 5000])
def test_an_over_long_line_is_placed(read, monkeypatch, before):
    monkeypatch.setattr("netlet.data.delimited.MAX_LINE", 1000)
    with pytest.raises(NetletError, match=f"line {before + 2:,} has over 1,000 characters"):
        read("a,b\n" + "x,1\n" * before + "y" * 1500 + ",2")
