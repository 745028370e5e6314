"""A saved model gives no cell of its table back."""

import pickle
import re

import numpy as np
import pytest

from netlet import Regressor
from netlet.columns.privacy import is_personal
from netlet.learners.table.binning import PRIOR_ROWS, binned
from netlet.learners.table.bins import place_bins

DRAW = np.random.default_rng(0)
SALARIES = DRAW.integers(30_000, 150_000, 60).astype(float)
TABLE = {
    "salary": SALARIES,
    "bonus": np.r_[7_777.0, 5_151.0, np.full(58, np.nan)],
    "mail": [f"user{n % 10}@example.com" for n in range(60)],
    "team": ["red", "blue"] * 30,
}
RENTS = np.r_[9e7, SALARIES[1:] // 3 + 9_000 * (SALARIES[1:] > 90_000)]


@pytest.mark.parametrize("options", [{"effort": "quick"}, {"model": "linear"}])
def test_no_number_or_address_can_be_read_back(tmp_path, options):
    model = Regressor(random_state=0, **options).fit(TABLE, RENTS)
    assert {"personal", "extreme_target"} <= {finding["kind"] for finding in model.findings_}
    model.save(tmp_path / "model")
    assert b"example.com" not in (tmp_path / "model").read_bytes() + pickle.dumps(model)

    saved = pickle.loads(pickle.dumps(model))
    stated = re.findall(r"\d[\d,]*", " ".join(finding["message"] for finding in saved.findings_))
    assert not {float(each.replace(",", "")) for each in stated} & set(RENTS)
    for place, feature in enumerate(saved.result_.model.preprocessor.numbers):
        for member in saved.result_.model.members:
            fitted = {name.rpartition(".")[2]: values for name, values in member.weights.items()}
            centre = fitted["centre"][place]
            if "starts" in fitted:
                starts, slopes = fitted["starts"][place, :, 0], fitted["slopes"][place, :, 0]
                points = [*starts, *(starts[slopes > 0] + 1 / slopes[slopes > 0])]
            else:
                deviation = 1 / (fitted["inverse_scale"][place] or np.inf)
                low, high = centre + deviation * np.array([fitted["low"][place], fitted["high"][place]])
                reach = (high - low) * 10 / 21
                points = [low + reach, high - reach, centre - deviation, centre + deviation]
            points = feature.origin + feature.unit * np.array([0, centre, *points], float)
            assert np.nanmin(np.abs(points[:, None] - TABLE[feature.column])) > 0.5


def test_a_jump_bin_still_lies_between_its_two_values():
    numbers = np.sort(SALARIES).astype(np.float32)[:, None]
    bins = place_bins(numbers, np.arange(60)[:, None] >= 25, quantiles=0, most_jumps=1, least_evidence=6)
    assert numbers[24, 0] < bins.starts[0, 0] < bins.ends[0, 0] < numbers[25, 0]


@pytest.mark.parametrize(("rows", "kept"), [(20, ["three", "two", "usual"]), (60, ["three", "usual"])])
def test_a_category_is_kept_if_enough_rows_share_it(rows, kept):
    cells = ["one", *["two"] * 2, *["three"] * 3, *["usual"] * (rows - 6)]
    model = Regressor(model="linear").fit({"name": cells}, np.arange(rows))
    assert model.result_.model.preprocessor.codes[0].levels == kept


def test_what_looks_personal():
    personal = ["Ann <a@example.org>", "+44 20 7946 0958", "(555) 555-0100", "555-555-0100", "07700900123"]
    assert all(map(is_personal, [*personal, "4111 1111 1111 1111", "GB82 WEST 1234 5698 7654 32"]))
    others = ["2024-01-31", "10 000-20 000", "10000-20000", "4006381333931", "02134", "meet @ 5", "1.2.3", "+100"]
    assert not any(map(is_personal, others))


def test_the_trees_hold_no_target_of_a_rare_category():
    """Code 1 has one row, and code 2 has two or three. The second fold holds out the first row."""
    codes, salaries = np.r_[2, 2, 2, 1, np.full(56, 3)][:, None], SALARIES[:, None]
    sums = []
    for first in (0, 1):
        batch = {"numbers": np.zeros((60 - first, 0), np.float32), "codes": codes[first:]}
        levels = binned(batch, salaries[first:], 4, 32, np.random.default_rng(0)).levels
        assert levels[1] == 0 and levels[2] != 0
        sums.append(levels[2] * (3 - first + PRIOR_ROWS) + (3 - first) * salaries[first:].mean())
    assert abs(sums[0] - sums[1] - SALARIES[0]) > 100
