import numpy as np
import pytest

from netlet import Classifier, Regressor
from netlet.learners.table.bins import place_bins


def test_jump_bins_lie_where_the_target_jumps_and_nowhere_else():
    random = np.random.default_rng(0)
    numbers = random.integers(100, size=(3_000, 2)).astype(np.float32)
    target = (numbers[:, :1] > 70) + 2.0 * (numbers[:, :1] == 20) + random.normal(0, 0.3, (3_000, 1))
    bins = place_bins(numbers, target, quantiles=0, most_jumps=6, least_evidence=16)
    used = bins.ends > bins.starts
    assert sorted(zip(bins.starts[used], bins.ends[used], strict=True)) == [(19, 20), (20, 21), (70, 71)]
    assert bins.evidence[0] > 1_000 > 16 > bins.evidence[1]


@pytest.mark.parametrize("classes", [1, 2, 40])
def test_quantile_bins_join_end_to_end_across_each_column(classes):
    random = np.random.default_rng(1)
    numbers = np.column_stack([random.lognormal(0, 3, 999), np.arange(999) % 2, np.ones(999)]).astype(np.float32)
    bins = place_bins(
        numbers, np.eye(classes)[random.integers(classes, size=999)], quantiles=8, most_jumps=0, least_evidence=6
    )
    assert (bins.ends > bins.starts).sum(1).tolist() == [8, 1, 0]
    np.testing.assert_array_equal(bins.starts[0, 1:], bins.ends[0, :-1])
    np.testing.assert_allclose([(numbers[:, 0] <= end).mean() for end in bins.ends[0]], np.arange(1, 9) / 8, atol=0.01)


def test_a_few_special_amounts_are_learned():
    X = np.random.default_rng(2).integers(150, size=(4_000, 3)) * 50
    model = Classifier(effort="quick", random_state=0).fit(X, np.isin(X[:, 0], [1_000, 4_250, 7_000]))
    assert model.metrics_["accuracy"] > 0.998 > model.scores_.baselines["constant"]["accuracy"]


def test_a_column_that_tells_nothing_alone_still_counts_beside_another():
    X = np.random.default_rng(3).normal(size=(1_000, 3))
    assert Regressor(effort="quick", random_state=0).fit(X, np.sign(X[:, 0]) * X[:, 1]).metrics_["r2"] > 0.85


def test_even_a_tiny_table_trains_natively():
    X = np.random.default_rng(4).normal(size=(100, 3))
    assert Regressor(effort="quick", random_state=0).fit(X, X[:, 0]).engine_ == "native"
