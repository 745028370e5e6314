import numpy as np
import polars as pl
import pytest

from netlet.findings import columns_named
from netlet.pipeline.dataset import Dataset
from netlet.pipeline.rows import Roles
from netlet.pipeline.suspects import leaks, repeated_entities
from netlet.settings import Settings
from netlet.tasks.classification import Classification
from netlet.tasks.regression import Regression

ROWS = 1200


@pytest.fixture
def random():
    return np.random.default_rng(0)


def read(columns, y, drop=(), **roles):
    noise = np.random.default_rng(1).normal(size=len(y))
    task = Regression if y.dtype.kind == "f" else Classification
    return Dataset.read({**columns, "noise": noise}, y, task, Roles(**roles), Settings(drop=list(drop)))


def named(columns, y, **options):
    return set(columns_named(leaks(read(columns, y, **options), np.arange(len(y)))[0], "leak"))


def shifted(values, lag):
    """Along the last axis, which is time."""
    moved = np.roll(values, lag, -1).astype(float)
    moved[..., slice(lag) if lag > 0 else slice(lag, None)] = np.nan
    return moved


@pytest.mark.parametrize("written", [False, True])
def test_a_column_that_is_filled_for_one_class_is_found_behind_another_leak(random, written):
    lived = random.random(ROWS) < 0.4
    body = np.where(~lived & (random.random(ROWS) < 0.15), random.integers(9, size=ROWS), np.nan)
    body = [None if np.isnan(cell) else f"ship {cell}" for cell in body] if written else body
    columns = {"boat": np.where(lived, random.normal(size=ROWS), np.nan), "body": body}
    assert named(columns, lived) == {"boat", "body"}
    assert named(columns, lived, drop=["boat"]) == {"body"}
    assert not named(columns, lived, drop=["boat", "body"])


def test_a_measurement_that_one_class_never_exceeds(random):
    accepted, income = random.random(ROWS) < 0.75, random.lognormal(0, 0.4, ROWS)
    spent = random.lognormal(5, 1, ROWS) * accepted * (random.random(ROWS) < 0.97)
    columns = {"spent": spent, "share": (spent + 1) / income, "income": income}
    assert named(columns, accepted) == {"spent", "share"}
    assert named(columns, accepted, drop=["spent"]) == {"share"}


@pytest.mark.parametrize("noise", [0.1, 0.3])
@pytest.mark.parametrize("threshold", [0, 1.6])
def test_a_strong_column_and_telling_blanks_are_no_leak(random, noise, threshold):
    x = random.normal(size=ROWS)
    y = x + random.normal(0, noise, ROWS) > threshold
    assert not named({"x": x, "test": np.where(random.random(ROWS) < np.where(y, 0.6, 0.1), x % 0.01, np.nan)}, y)


def test_columns_that_tell_whether_an_amount_is_zero(random):
    claims = random.poisson(0.4, ROWS)
    lawyer = np.where((claims > 0) & (random.random(ROWS) < 0.3), random.normal(size=ROWS), np.nan)
    assert named({"claims": claims, "fee": lawyer}, (claims > 0) * random.lognormal(size=ROWS)) == {"claims", "fee"}


def test_the_search_goes_on_until_no_sum_is_left(random):
    y, columns = random.normal(size=ROWS), {}
    for place in range(8):
        part = random.normal(0, 0.5, ROWS)
        columns |= {f"a{place}": y / 2 + part, f"b{place}": y / 2 - part}
    found = named(columns, y)
    assert found and not named(columns, y, drop=found)


def history(random, shape):
    """The target, with a row for each series, and the columns that place it."""
    series, length = (1, ROWS) if shape in ("walk", "trend", "season") else (200, 6) if shape == "short" else (20, 60)
    time, noise = np.arange(length), random.normal(size=(series, length))
    y = {
        "walk": (noise + 0.1).cumsum(1),
        "trend": 0.05 * time + noise,
        "season": 30 * np.sin(time * np.pi / 6) + 0.05 * time + noise,
    }.get(shape, random.lognormal(5, 1, (series, 1)) * (1 + 0.03 * noise + 0.002 * time))
    shops = [f"shop {shop}" for shop in np.repeat(np.arange(series), length)]
    return y + 100, {"when": np.tile(time + 2000.0, series), "place": shops}


SHAPES = ["walk", "trend", "season", "panel", "short"]


@pytest.mark.parametrize("shape", SHAPES)
def test_lags_and_trends_are_no_leak(random, shape):
    y, columns = history(random, shape)
    columns["a"] = shifted(y, 1).ravel()
    columns["b"] = shifted(y, 2 if shape == "short" else 12).ravel()
    columns["c"] = np.mean([shifted(y, lag) for lag in (1, 2, 3)], axis=0).ravel()
    columns["d"] = columns["when"] * 3 + random.normal(size=ROWS)
    assert named(columns, y.ravel())
    assert not named(columns, y.ravel(), time="when")
    assert not named(columns, y.ravel(), time="when", drop=["place"])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("leak", ["tax", "noisy", "parts", "change", "last"])
def test_a_leak_is_found_beside_a_lag(random, shape, leak):
    y, columns = history(random, shape)
    part = y * random.uniform(0.3, 0.7, y.shape)
    added = {
        "tax": {"tax": (0.2 * y).round(2)},
        "noisy": {"copy": y + random.normal(0, 0.5, y.shape)},
        "parts": {"web": part, "counter": y - part},
        "change": {"change": y - shifted(y, 1)},
        "last": {"last_price": 1.2 * y},
    }[leak]
    columns |= {name: values.ravel() for name, values in {"a": shifted(y, 1), **added}.items()}
    assert named(columns, y.ravel(), time="when") == set(added)


@pytest.mark.parametrize("shape", ["walk", "trend", "panel"])
def test_the_next_value_is_a_leak(random, shape):
    y, columns = history(random, shape)
    columns |= {"a": shifted(y, 1).ravel(), "b": shifted(y, -1).ravel()}
    assert named(columns, y.ravel(), time="when") == {"b"}


def test_a_copy_of_a_count_is_not_taken_for_the_key_of_a_series(random):
    y = random.integers(300, size=ROWS) + 0.0
    assert named({"points": 2 * y}, y, time=np.arange(ROWS) // 3) == {"points"}


def test_series_may_have_two_keys_and_come_in_any_order(random):
    y, columns = history(random, "panel")
    series, order = np.arange(ROWS) // 60, random.permutation(ROWS)
    columns = {"when": columns["when"], "x": series // 5, "z": series % 5, "a": shifted(y, 1).ravel()}
    columns |= {"growth": (y / shifted(y, 1)).ravel()}
    assert named({name: each[order] for name, each in columns.items()}, y.ravel()[order], time="when") == {"growth"}


def test_a_cause_of_each_step_is_no_leak(random):
    cause = random.normal(size=ROWS)
    y = (cause + random.normal(0.3, 0.5, ROWS)).cumsum()
    assert not named({"a": shifted(y, 1), "cause": cause}, y, time=np.arange(ROWS))


def test_a_name_clears_a_lag_whose_past_is_not_in_the_table(random):
    y, time = random.lognormal(5, 1, ROWS), np.arange(ROWS)
    close = y * random.normal(1, 0.05, ROWS)
    assert not named({"LastYearSales": close}, y, time=time)
    assert named({"estimate": close}, y, time=time) == {"estimate"}


def test_the_previous_class_is_no_leak(random):
    state = (random.random(ROWS) < 0.02).cumsum() % 2
    words = np.array(["dry", "wet"])
    columns = {"a": words[np.roll(state, 1)].tolist(), "b": words[state].tolist()}
    assert named(columns, state, time=np.arange(ROWS)) == {"b"}


@pytest.mark.parametrize(
    ("name", "spelling", "expected"),
    [
        ("patient_id", int, True),
        ("Customer", "Ann {} Lee".format, True),
        ("ref", "P{:04}".format, True),
        ("state", "S{:02}".format, False),
        ("product_type_id", int, False),
        ("customer_age", int, False),
        ("visits per user", int, False),
        ("job", "fitter of {}s".format, False),
    ],
)
def test_repeated_entities_are_told_from_categories(random, name, spelling, expected):
    who = np.arange(ROWS) // 10
    y, columns = random.normal(size=120)[who] + random.normal(size=ROWS), {name: list(map(spelling, who))}
    for data in (read(columns, y), read(columns, y > 0), read(columns, y, drop=[name])):
        assert repeated_entities(data) == (name if expected else None)


def test_entities_must_repeat_and_agree(random):
    y = random.normal(size=ROWS)
    assert repeated_entities(read({"patient_id": np.arange(ROWS) // 10}, y)) is None
    assert repeated_entities(read({"patient_id": np.arange(ROWS)}, y)) is None
    assert repeated_entities(read({"patient_id": pl.Series([None, *range(9)] * 120)}, np.tile(y[:10], 120))) is None


def test_pictures_have_no_entities(random):
    pictures = random.integers(255, size=(40, 8, 8), dtype=np.uint8)
    assert repeated_entities(Dataset.read(pictures, np.arange(40) % 2, Classification, Roles(), Settings())) is None
