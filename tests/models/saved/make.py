"""Save small models in today's format, with their predictions. Run it once when the format number goes up."""

import json
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import netlet
from netlet.learners.base import Plan
from netlet.learners.table.options import EFFORTS, SHARP
from netlet.model.file import FORMAT

sys.path.append(str(Path(__file__).parents[2]))
from tiny_encoders import picture_encoder, text_encoder, texts

os.environ["NETLET_BFLOAT16"] = "0"
os.chdir((scratch := tempfile.TemporaryDirectory()).name)  # a model keeps the path of its encoder
random = np.random.default_rng(0)
table = pl.DataFrame(
    {
        "size": np.where(random.random(80) < 0.1, np.nan, random.normal(50, 10, 80).round(1)),
        "town": random.choice(["north", "south", "east"], 80),
        "sold": (np.datetime64("2020-01-01") + random.integers(900, size=80)).astype(str),
    }
).fill_nan(None)
price = 2 * table["size"].fill_null(50) + 30 * (table["town"] == "north").to_numpy() + random.normal(0, 9, 80)
notes = pl.DataFrame(
    {
        "text": [
            f"{town} 房子很{'贵' if x > 110 else '便宜'}, NO {x:.0f}"
            for town, x in zip(table["town"], price, strict=True)
        ]
    }
)
pixels = random.integers(0, 256, (80, 4, 4), np.uint8)
tiny = {"layers": [(3, 2, 1, 0, 1)], "hidden": (4,), "anywhere": True}
small = {"effort": "quick", "hidden": (4,), "random_state": 0}
both, pair = table.hstack(notes), pl.DataFrame({"price": price, "tax": price / 7 + random.normal(0, 1, 80)})
band = np.digitize(price, [95, 125])
tags = [["dear"] * int(x > 110) + ["north"] * (town == "north") for town, x in zip(table["town"], price, strict=True)]
larger = pixels.repeat(2, 2).repeat(2, 1)
titles = [
    f"{rank} {job}" for rank in ("Junior", "Senior", "Chief", "İlk") for job in ("Nurse", "Cook", "Clerk", "护士")
]
title, store = random.integers([16, 17], size=(200, 2)).T
staff = pl.DataFrame({"title": np.take(titles, title), "store_id": 101 + store})
wage = np.exp(title // 4 / 2 + random.normal(0, 0.4, 17)[store] + random.normal(0, 0.1, 200))
staff[0, "title"], staff[1, "store_id"] = "Senoir Cook", 999
# The default blend, with fewer folds and a smaller network, so that the file is small.
EFFORTS["normal"] = Plan(folds=2, share=0.5), [replace(SHARP, hidden=(4,), per_number=0)]
samples = {
    "pictures": (netlet.Classifier(effort="quick", options=tiny, random_state=0), pixels, pixels[:, 0, 0] > 127),
    "text": (netlet.Classifier(random_state=0), notes, price > 110),
    "network": (netlet.Classifier(**small), table, price > 110),
    "linear": (netlet.Regressor(model="linear", polynomial=2, sinusoids=1, random_state=0), table, price),
    "text-beside-table": (netlet.Classifier(**small, types={"text": "text"}), both, band),
    "text-beside-linear": (netlet.Regressor(model="linear", types={"text": "text"}, random_state=0), both, price),
    "text-numbers": (netlet.Regressor(**small), notes, price),
    "picture-numbers": (netlet.Regressor(**small, model="mlp"), pixels / 255, pixels.mean((1, 2))),
    "several-targets": (netlet.Regressor(**small), table, pair),
    "text-encoder": (
        netlet.Classifier(encoder=text_encoder(Path("reader")), **small),
        pl.DataFrame({"text": texts()[0]}),
        texts()[1],
    ),
    "picture-encoder": (
        netlet.Classifier(encoder=picture_encoder(Path("viewer")), **small),
        larger,
        pixels[:, 0, 0] > 127,
    ),
    "tuned": (netlet.Classifier(**small, class_weight={0: 2.0}), table, band),
    "tags": (netlet.Classifier(**small), table, tags),
    "costs": (netlet.Classifier(model="linear", cost={0: 9}, random_state=0), table, band),
    "trees": (netlet.Classifier(random_state=0), table, price > 110),
    "log-link": (netlet.Regressor(**small, options={"log_link": True}), table, np.exp(price / 20)),
    "parts-and-codes": (netlet.Regressor(**small, options={"per_number": 0}), staff, wage),
}
for name, (model, X, y) in samples.items():
    path = Path(__file__).with_name(f"format-{FORMAT}-{name}.netlet")
    if not path.exists():
        (model.tune(X, y, trials=3) if name == "tuned" else model.fit(X, y)).save(path)
        rows = X[:6].tolist() if isinstance(X, np.ndarray) else X[:6].to_dicts()
        expected = {"rows": rows, "predictions": model.predict_frame(rows)[0].to_dicts()}
        path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
