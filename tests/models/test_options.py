"""Options are checked before any training, and messages name them as the user would type them."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

from netlet import Classifier, NetletError
from netlet.learners.embeddings import HeadOptions
from netlet.learners.pictures.options import PictureOptions
from netlet.learners.table.options import TableOptions
from netlet.learners.text.options import TextOptions

y = np.arange(60) % 2
DATA = {
    "table": np.random.default_rng(0).normal(size=(60, 2)),
    "text": [f"order {row} came late that day" for row in range(60)],
    "pictures": np.random.default_rng(0).integers(256, size=(60, 8, 8), dtype=np.uint8),
}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("table", {"dropout": 1.5}, r"options\['dropout'\] must be a number from 0"),
        ("table", {"steps": "many"}, "whole number of at least 1, not 'many'"),
        ("table", {"hidden": 64}, "the layers' widths"),
        ("table", {"lr": float("nan")}, "a positive number"),
        ("table", {"activation": "softmax"}, "one of relu"),
        ("table", {"droput": 0.1}, "Did you mean 'dropout'"),
        ("text", {"checks": 0}, "at least 1"),
        ("text", {"dropout": 0.1}, "no option 'dropout' for a text alone"),
        ("pictures", {"mirrors": "no"}, "True or False"),
        ("pictures", {"layers": [(4, 0)]}, "for each layer"),
        ("pictures", {"layers": [(4, 9, 1, 0, 1)]}, "leaves nothing"),
    ],
)
def test_a_bad_option_is_named(data, options, message):
    with pytest.raises(NetletError, match=message):
        Classifier(options=options).fit(DATA[data], y)


def test_the_linear_model_has_no_options():
    with pytest.raises(NetletError, match="no option 'dropout' for the linear model"):
        Classifier(model="linear", options={"dropout": 0.1}).fit(DATA["table"], y)


def test_the_manual_lists_every_option():
    page = (Path(__file__).parents[2] / "docs/options.md").read_text(encoding="utf-8")
    kinds = (TableOptions, TextOptions, PictureOptions, HeadOptions)
    for section, options in zip(page.split("\n## ")[1:], kinds, strict=True):
        listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE)))
        assert sorted(listed) == sorted(field.name for field in dataclasses.fields(options))


@pytest.mark.parametrize(
    ("options", "arguments", "in_python", "on_command_line"),
    [
        ({"polynomial": 2}, ["--polynomial", "2"], "model='linear'", "--model linear"),
        ({"drop": ["z"]}, ["--drop", "z"], "drop: ", "--drop: "),
        ({"lr": 1e6, "effort": "quick"}, ["--lr", "1e6", "--effort", "quick"], "(lr)", "(--lr)"),
        ({"class_weight": {7: 1}}, ["--class-weight", "7=1"], "class_weight names", "--class-weight names"),
    ],
)
def test_each_interface_has_its_own_terms(netlet, options, arguments, in_python, on_command_line):
    Path("data.csv").write_text(
        "x,y\n" + "".join(f"{row[0]},{label}\n" for row, label in zip(DATA["table"], y, strict=True))
    )
    assert on_command_line in netlet("train", "data.csv", "--target", "y", *arguments, status=2).err
    with pytest.raises(NetletError) as caught:
        Classifier(**options).fit(DATA["table"], y)
    assert in_python in str(caught.value) and "--" not in str(caught.value)
