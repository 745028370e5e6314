import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal

from netlet.data import limits
from netlet.data.tables import TableOptions, read_chunks, read_table
from netlet.errors import NetletError

NAMES = ["code", "city", "price (€)", "note"]
ROWS = [
    ["007", "Köln", "1.5", "fine, thanks"],
    ["7", "None", "20", 'a 5" nail'],
    ["8", "NA", "", "two\nlines"],
    ["9", "São Paulo", "-3.25", ""],
    ["10", "Köln", "4", "=1+1"],
    ["11", "Zürich", "5", "a;b|c"],
]
CLEAN = pl.DataFrame([[cell or None for cell in row] for row in ROWS], schema=NAMES, orient="row")


def written(rows=(NAMES, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, TableOptions(**options))

    return read


def zipped(**files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


SAVED = {
    "clean": written(),
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "crlf": written(lineterminator="\r\n"),
    "cr": written(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "no last line end": written().rstrip(),
    "empty rows": written([NAMES, [], *ROWS[:2], [""] * 4, ["  "], *ROWS[2:], [], [""] * 4]),
    "title": "Sales report\n\n" + written(),
    "title with commas": "Sales, by city, 2024\n" + written(),
    "padded title": "Sales,,,\n,,,\n" + written(),
    "title over semicolons": "Sales, 2024\n" + written(delimiter=";"),
    "comments": "# exported: today\n# by: a, b, c, d\n" + written(),
    "separator line": "sep=;\n" + written(delimiter=";"),
    "units": written([NAMES, ["", "", "EUR", ""], *ROWS]),
    "totals": written([NAMES, *ROWS, ["Total", "", "27.25", ""]]),
    "footnote": written() + "\nSource: the shop\n",
    "joined files": written([NAMES, *ROWS[:3], NAMES, *ROWS[3:]]),
    "separator after every row": written([[*row, ""] for row in (NAMES, *ROWS)]),
    "separator after the data rows": written([NAMES, *([*row, ""] for row in ROWS)]),
    "separator after the names": written([[*NAMES, ""], *ROWS]),
    "spaces before quotes": "\n".join(", ".join(written([[cell]]).strip() for cell in row) for row in (NAMES, *ROWS)),
    "bom": written().encode("utf-8-sig"),
    "utf-16": written(delimiter="\t").encode("utf-16"),
    "cp1252": written().encode("cp1252"),
    "gzip": gzip.compress(written().encode()),
    "bzip2": bz2.compress(written().encode()),
    "xz": lzma.compress(written().encode()),
    "zip": zipped(**{"a/table.csv": written(), "__MACOSX/a/._table.csv": "x", "README.txt": "x"}),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(read, way):
    assert_frame_equal(read(SAVED[way]), CLEAN)


def test_gbk_is_detected(read):
    table = read("城市,评价\n北京,质量很好\n上海,不太满意\n广州,物流很快\n".encode("gbk"))
    assert table.rows() == [("北京", "质量很好"), ("上海", "不太满意"), ("广州", "物流很快")]


def test_the_first_accent_may_come_late(read, monkeypatch):
    monkeypatch.setattr("netlet.data.packing._BLOCK", 1000)
    assert read(("a,b\n" + "1,x\n" * 2000 + "2,Café Müller\n").encode("cp1252"))["b"][-1] == "Café Müller"


def test_an_encoding_can_be_given(read):
    assert read("имя,n\nда,1\n".encode("cp1251"), encoding="cp1251").row(0) == ("да", "1")
    with pytest.raises(NetletError, match="not valid utf-8"):
        read("имя,n\nда,1\n".encode("cp1251"), encoding="utf-8")
    with pytest.raises(NetletError, match="'klingon' is unknown"):
        read("a,b\n1,2\n", encoding="klingon")


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"], [("1,5", "2,5"), ("3,5", "4,5")]),
        ("a,b\nx|y,1\nz|w,2\n", ["a", "b"], [("x|y", "1"), ("z|w", "2")]),
        ("x\n1,5\n2,5\n3,25\n", ["x"], [("1,5",), ("2,5",), ("3,25",)]),
        ('text\ngood, really\nbad\n""\nfine\n', ["text"], [("good, really",), ("bad",), (None,), ("fine",)]),
        ("text\ngood\n\nbad\n\n", ["text"], [("good",), (None,), ("bad",)]),
        (",x\n0,5\n1,6\n", ["Unnamed: 0", "x"], [("0", "5"), ("1", "6")]),
        ("a,a,a.1\n1,2,3\n", ["a", "a.2", "a.1"], [("1", "2", "3")]),
        ("0,1\n0,1\n1,1\n", ["0", "1"], [("0", "1"), ("1", "1")]),
        ('"x"\t"y"\n"1"\t5\t6\n"2"\t7\t8\n"3"\t9\t0\n', ["Unnamed: 0", "x", "y"], None),
        ("^a.*$,*,[b] 价格\n1,,3\n", ["^a.*$ ", "*", "[b] 价格"], [("1", None, "3")]),
        (
            'a\tb\n1\t"Hi, he said\n2\tno" way\n3\t"x" y\n',
            ["a", "b"],
            [("1", '"Hi, he said'), ("2", 'no" way'), ("3", '"x" y')],
        ),
        ("a,b\n1,5'10\"\n2,6'1\"\n", ["a", "b"], [("1", "5'10\""), ("2", "6'1\"")]),
        ('a,b\n"say \\"hi\\", ok",1\n', ["a", "b"], [('say "hi", ok', "1")]),
        ("kind,n\nsmall,1\nbig,2\ntotal,3\nbig,4\ntotal,5\n", ["kind", "n"], None),
        ("a  b c\n1  2 3\n4 5  6\n", ["a", "b", "c"], [("1", "2", "3"), ("4", "5", "6")]),
    ],
)
def test_unusual_layouts(read, text, names, rows):
    table = read(text)
    assert table.columns == names
    assert table.rows() == rows if rows else table.height == text.count("\n") - 1


def test_without_a_header_the_first_row_is_data(read):
    table = read("5.1,,a\n4.9,3,b\n", header=False)
    assert table.to_dict(as_series=False) == {
        "column_1": ["5.1", "4.9"],
        "column_2": [None, "3"],
        "column_3": ["a", "b"],
    }
    assert read("5.1,,,\n4.9,3,b,c\n4,3,b,c\n", header=False).height == 3


def picture():
    file = io.BytesIO()
    Image.new("RGB", (4, 4)).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (" \n\n", "it is empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,broken\nline,3\n6,x,8\n", "line 3 has 2 cells"),
        ("a,b,c\n1,2,3\n\n4,5,6,7\n", "line 4 has 4 cells"),
        ('a,b\n"x\ny",2\n1,2,3\n', "line 4 has 3 cells"),
        ("a,b\n1,2\noops\n3,4\n", "line 3 has 1 cell,"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "line 2 has 3 cells"),
        ("a,b,c\n" + "1,2,3\n" * 500 + "4,5,6,7\n", "line 502 has 4 cells"),
        (picture(), "it is a picture"),
        ('{"a": 1}\n{"a": }', "not valid JSON at line 2"),
        ('[{"a": 1}, 2]', "item 2 of its JSON is not a record"),
        ('{"a": {"0": 1}, "b": {"0": 2}}', "one JSON object"),
        ("@relation r\n@attribute a string\n@data\nx\n", "an ARFF file"),
        ("1 1:2\n1 1:x\n", "not a valid libsvm file"),
        (bytes(range(256)) * 4, "not valid utf-8 text"),
        (gzip.compress(written().encode())[:-20], "damaged or cut short"),
        (b"PAR1\x15 and no more", "damaged or cut short"),
        (zipped(**{"a.csv": "x", "b.csv": "y"}), "holds a.csv, b.csv"),
        (",".join(["x"] * 10_001) + "\n", "10,001 columns"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_with_the_cause(read, content, cause):
    with pytest.raises(NetletError, match=f"table.csv: .*{cause}"):
        read(content)


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped(**{"a.csv": data})])
def test_a_file_that_unpacks_too_far_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "FREELY_UNPACKED", 100_000)
    with pytest.raises(NetletError, match="unpacks to over"):
        read(pack(b"a,b\n" + b"1,2\n" * 100_000))


def test_too_many_cells_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 20)
    CLEAN.write_csv(tmp_path / "a.csv")
    CLEAN.write_parquet(tmp_path / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        with pytest.raises(NetletError, match="limit"):
            read_table(tmp_path / name)


@pytest.mark.parametrize("seed", range(4))
def test_chunks_add_up_to_what_was_written(tmp_path, seed):
    draw = random.Random(seed)
    pieces = ["a", "b c", ",", '"', "\n", "\r\n", "é", "1", ";"]
    rows = [[str(n), *("".join(draw.choices(pieces, k=draw.randrange(4))) for _ in "ab")] for n in range(600)]
    text = written([["n", "a", "b"], *rows], lineterminator=draw.choice(["\n", "\r\n"]))
    (tmp_path / "a.csv").write_bytes(text.replace("\n300,", "\n\n300,").encode())
    chunks = list(read_chunks(tmp_path / "a.csv", size=draw.randrange(50, 500)))
    assert len(chunks) > 5
    assert [list(row) for row in pl.concat(chunks).fill_null("").rows()] == rows


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_may_be_many_files(tmp_path, suffix):
    write = getattr(pl.DataFrame, f"write_{suffix}")
    write(CLEAN[:2], tmp_path / f"part [0].{suffix}")
    write(CLEAN[2:][NAMES[::-1]], tmp_path / f"part [1].{suffix}")
    (tmp_path / "_SUCCESS").touch()
    assert_frame_equal(read_table(tmp_path), CLEAN)
    assert_frame_equal(pl.concat(read_chunks(tmp_path / f"*.{suffix}", size=64)), CLEAN)
    write(CLEAN.drop("city"), tmp_path / f"part [2].{suffix}")
    with pytest.raises(NetletError, match=r"part \[2\].*'city'"):
        read_table(tmp_path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(NetletError, match=r"nothing\.csv: there is no such file"):
        read_table(tmp_path / "nothing.csv")
