"""Seeded random files: good ones read back as written, and damaged ones give a table or a NetletError."""

import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile
from contextlib import suppress

import polars as pl
import pytest

from netlet.data.output import write_table
from netlet.data.tables import TableOptions, read_chunks, read_table
from netlet.errors import NetletError

WORDS = {
    "utf-8": ["北京", "Köln", "🙂"],
    "utf-8-sig": ["Москва", "é"],
    "utf-16": ["서울", "é"],
    "cp1250": ["Łódź", "Świętokrzyskie"],
    "cp1251": ["Москва", "город"],
    "cp1252": ["Zürich", "Besançon"],
    "cp932": ["はい", "いいえ"],
    "cp949": ["서울", "지역"],
    "gbk": ["北京", "质量很好"],
    "big5": ["台北", "高雄"],
}
SEEDS = [
    'Title\n\nid,"na,me",x\n,,kg\n1,"a\nb",2\n2,c,3\n3,,4\n4,d,5\n5,e,6\nTotal,,20\n\nSource: us\n',
    "Who\tOwns\t\tAge\n\tBike\tCar\tResponse\n1\tBike\t\t3\n2\t\tCar\t4\n3\t\t\t5\n",
    "1 2.5\n3 4\n",
    '[{"a": 1, "b": [1, 2], "c": {"d": "x"}}, {"a": 2.5, "b": []}]',
    '{"a": true, "": null}\n{"a": false, "b": [[1]]}\n',
    "__label__a one two\n__label__b three\n",
    "@relation r\n@attribute a numeric\n@attribute b {x,y}\n@data\n1,x\n2,y\n",
    "1 1:2 3:4\n-1 2:1\n",
]
PIECES = [
    *',;\t|"\n\r #0-.:[]{}\\\0\x1a\ufeffé',
    '""',
    ",,,",
    "\n\n",
    "Total",
    "1e999",
    "9" * 30,
    "^a$",
    "*",
    "\\ud83d",
]


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("table.csv", content)
    return packed.getvalue()


@pytest.mark.parametrize("seed", range(100))
def test_a_table_reads_back_however_it_was_saved(tmp_path, seed):
    draw = random.Random(seed)
    encoding = draw.choice(list(WORDS))
    pieces = [*WORDS[encoding], "plain", "a,b", "c;d", "e|f", 'say "hi"', "two\nlines", "1.5"]
    rows = [
        [f"row {n}", *(" ".join(draw.choices(pieces, k=draw.randrange(3))) for _ in "ab"), str(draw.randrange(999))]
        for n in range(draw.randrange(30, 300))
    ]
    for _ in range(draw.randrange(3)):
        rows.insert(draw.randrange(1, len(rows)), [""] * 4)
    text = io.StringIO()
    quoting, end = draw.choice([(csv.QUOTE_MINIMAL, "\n"), (csv.QUOTE_MINIMAL, "\r\n"), (csv.QUOTE_ALL, "\r")])
    writer = csv.writer(text, delimiter=draw.choice(",;\t|"), quoting=quoting, lineterminator=end)
    writer.writerows([["id", "a", "b", "n"], *rows])
    pack = draw.choice([bytes, gzip.compress, bz2.compress, lambda content: lzma.compress(content, preset=0), zipped])
    (tmp_path / "table").write_bytes(pack(text.getvalue().encode(encoding)))

    options = TableOptions(blank_rows=True)
    chunks = list(read_chunks(tmp_path / "table", options, size=draw.choice([200, 1 << 20])))
    assert [list(row) for row in pl.concat(chunks).fill_null("").rows()] == rows
    out = tmp_path / f"out.{draw.choice(['csv', 'tsv', 'csv.gz', 'parquet'])}"
    write_table(chunks, out)
    assert read_table(out, options).equals(pl.concat(chunks))


@pytest.mark.parametrize("seed", range(len(SEEDS)))
def test_a_damaged_file_gives_a_table_or_a_message(tmp_path, seed):
    draw, tables = random.Random(seed), 0
    for _ in range(60):
        text = SEEDS[seed % len(SEEDS)]
        for _ in range(draw.randrange(6)):
            place = draw.randrange(len(text) + 1)
            text = text[:place] + draw.choice(["", *PIECES]) + text[place + draw.choice([0, 0, 1, 8]) :]
        (tmp_path / "table").write_bytes(text.encode(draw.choice(["utf-8"] * 5 + ["utf-16", "cp1252"]), "replace"))
        options = TableOptions(header=draw.random() < 0.7, blank_rows=draw.random() < 0.5)
        with suppress(NetletError):
            assert read_table(tmp_path / "table", options).height
            tables += 1
    assert tables
