"""The sorts of data on which honesty.py tries the scores. Each gives training rows, and many fresh ones like them."""

from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import polars as pl

FRESH = 20_000


@dataclass
class Case:
    X: pl.DataFrame
    y: np.ndarray
    rows: int  # the first are for training, and the rest are fresh
    classes: bool = False
    roles: dict = field(default_factory=dict)
    clean: bool = True  # whether it has signal, no leak and no drift, so that a finding of those is a false alarm
    remedy: str | None = None  # the field of the scores that speaks of fresh rows, if that is not the headline


def numbers(random, rows, columns=6):
    values = random.normal(size=(rows, columns))
    signal = values[:, 0] + np.sin(2 * values[:, 1]) + 0.5 * values[:, 2] * values[:, 3]
    return pl.DataFrame(values, schema=[f"x{place}" for place in range(columns)]), signal


def coin(random, logits):
    return (random.logistic(size=len(logits)) < logits).astype(int)


def amounts(random, rows, noise, columns=6):
    X, signal = numbers(random, rows + FRESH, columns)
    return Case(X, noise(random, signal, X), rows)


def two_classes(random, rows, shift=0.0):
    X, signal = numbers(random, rows + FRESH)
    return Case(X, coin(random, 2 * signal + shift), rows, classes=True)


def many_rare_classes(random):
    y = np.minimum(random.zipf(1.5, 800 + FRESH), 5_000)
    X = random.normal(size=(5_001, 6))[y] + random.normal(0, 0.5, (len(y), 6))
    return Case(pl.DataFrame(X), y, 800, classes=True)


def new_categories(random):
    X, signal = numbers(random, 1_000 + FRESH)
    shops = np.minimum(random.zipf(1.4, len(X)), 9_999)
    y = signal + 2 * random.normal(size=10_000)[shops] + random.normal(0, 0.5, len(X))
    return Case(X.with_columns(shop=pl.Series([f"shop {each}" for each in shops])), y, 1_000)


def jittered_copies(random):
    X, signal = numbers(random, 300 + FRESH)
    rows = np.r_[np.arange(300).repeat(3), np.arange(300, len(X))]
    X = pl.DataFrame(X.to_numpy()[rows] + random.normal(0, 0.003, (len(rows), X.width)))
    return Case(X, coin(random, 2 * signal)[rows], 900, classes=True)


def retweets(random):
    """Coin-flip labels, on texts that are each repeated in two other forms."""
    words = np.array(["".join(random.choice(list("abcdefghiklmnoprstu"), 6)) for _ in range(2_000)])
    texts = [" ".join(each) for each in random.choice(words, (300 + FRESH // 4, 10))]
    labels = random.integers(2, size=len(texts))
    copies = [form.format(text) for text in texts[:300] for form in ("{}", "{}!", "RT @ann: {}")]
    X, y = pl.DataFrame({"text": copies + texts[300:]}), np.r_[labels[:300].repeat(3), labels[300:]]
    return Case(X, y, 900, classes=True, clean=False)


def patients(random, classes, named):
    """Ten rows for each, who differ from one another in their inputs and their outcomes."""
    X, signal = numbers(random, 100 + FRESH // 10)
    who = np.arange(len(X)).repeat(10)
    visits = pl.DataFrame(X.to_numpy()[who] + random.normal(0, 0.5, (len(who), X.width)))
    level = (1.5 * signal + 1.5 * random.normal(size=len(X)))[who]
    y = coin(random, 2 * level) if classes else level + random.normal(size=len(who))
    X = visits.with_columns(patient_id=pl.Series([f"P{each:05}" for each in who]))
    if named:
        return Case(X, y, 1_000, classes, {"groups": "patient_id"})
    return Case(X, y, 1_000, classes, clean=False, remedy="on_new_groups")


def series(random, level):
    """The fresh rows are the next sixth in time, about as long as a stretch that is held out."""
    days = np.arange(1_200)
    X, signal = numbers(random, len(days), 4)
    X = X.with_columns(day=pl.Series(np.datetime64("2020-01-01") + days))
    y = level(random, days, X) + signal + random.normal(0, 0.5, len(days))
    return Case(X, y, 1_000, roles={"time": "day"}, clean=False)


@cache
def whole_table(folder):
    return pl.concat([pl.read_csv(folder / f"{part}.csv", infer_schema=False) for part in ("train", "test")])


def real(random, folder, target, classes):
    table = whole_table(folder)
    table = table[random.permutation(len(table))[: 1_000 + FRESH]]
    return Case(
        table.drop(target),
        table[target].to_numpy() if classes else table[target].cast(float).to_numpy(),
        1_000,
        classes,
    )


def normal(size):
    return lambda random, signal, X: signal + random.normal(0, size, len(X))


MADE_UP = {
    "independent classes": partial(two_classes, rows=1_000),
    "independent amounts": partial(amounts, rows=1_000, noise=normal(1)),
    "little noise": partial(amounts, rows=1_000, noise=normal(0.2)),
    "wide": partial(amounts, rows=400, noise=normal(0.7), columns=40),
    "tiny classes": partial(two_classes, rows=80),
    "tiny amounts": partial(amounts, rows=80, noise=normal(0.5)),
    "heavy-tailed": partial(amounts, rows=1_000, noise=lambda random, signal, X: signal + random.standard_t(3, len(X))),
    "skewed": partial(amounts, rows=1_000, noise=lambda random, signal, X: random.lognormal(signal / 2, 0.7)),
    "zero-inflated": partial(
        amounts,
        rows=1_000,
        noise=lambda random, signal, X: coin(random, 1.5 * signal - 1) * random.gamma(2, 50, len(X)),
    ),
    "counts": partial(amounts, rows=1_000, noise=lambda random, signal, X: random.poisson(np.exp(signal / 2)) * 1.0),
    "uneven noise": partial(
        amounts, rows=1_000, noise=lambda random, signal, X: signal + random.normal(0, np.exp(X["x5"].to_numpy() / 2))
    ),
    "rare class": partial(two_classes, rows=1_000, shift=-5.5),
    "many rare classes": many_rare_classes,
    "new categories": new_categories,
    "near-copied rows": jittered_copies,
    "near-copied texts": retweets,
    "groups of classes": partial(patients, classes=True, named=True),
    "groups of amounts": partial(patients, classes=False, named=True),
    "unnamed groups": partial(patients, classes=True, named=False),
    "steady series": partial(series, level=lambda random, days, X: np.sin(days * 2 * np.pi / 7)),
    "trend": partial(series, level=lambda random, days, X: days * random.uniform(0.01, 0.04)),
    "random walk": partial(series, level=lambda random, days, X: random.normal(0, 0.3, len(days)).cumsum()),
    "drift": partial(series, level=lambda random, days, X: X["x0"].to_numpy() * days / 400 + np.square(days / 600)),
}
# A thousand rows drawn from each, with all the others as the fresh ones.
REAL = {
    "adult": ("income", True),
    "otto": ("target", True),
    "waimai": ("label", True),
    "california": ("median_house_value", False),
    "bike": ("cnt", False),
}


def sorts(folder):
    tables = {
        name: partial(real, folder=folder / name, target=target, classes=classes)
        for name, (target, classes) in REAL.items()
    }
    return MADE_UP | tables
