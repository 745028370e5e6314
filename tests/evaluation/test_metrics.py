import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn import metrics

from netlet.evaluation.metrics import Scorer
from netlet.tasks.classification import Classification
from netlet.tasks.cross_entropy import restraint
from netlet.tasks.regression import Regression


def scorer(truth, weight, clusters):
    if truth.ndim == 1:
        return Scorer(Classification(["y"], np.unique(truth)), truth, weight, clusters)
    return Scorer(Regression(["a", "b"][: truth.shape[1]], False), truth, weight, clusters)


def classes(random, rows, count=2):
    chances = softmax(random.normal(0, 1.2, (rows, count)).round(1), axis=1)
    return (random.random((rows, 1)) > chances.cumsum(1)).sum(1), chances


def numbers(random, rows):
    predicted = random.normal(size=(rows, 2))
    return predicted + random.normal(0, 0.7, (rows, 2)), predicted


@pytest.mark.parametrize("count", [2, 4])
def test_class_metrics_agree_with_scikit_learn(count):
    random = np.random.default_rng(0)
    (truth, chances), weight = classes(random, 300, count), random.uniform(0.1, 3, 300)
    expected = {
        "accuracy": metrics.accuracy_score(truth, chances.argmax(1), sample_weight=weight),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, chances.argmax(1), sample_weight=weight),
        "log_loss": metrics.log_loss(truth, chances, sample_weight=weight),
        "brier": metrics.brier_score_loss(truth, chances, sample_weight=weight),
    }
    if count == 2:
        expected["auc"] = metrics.roc_auc_score(truth, chances[:, 1], sample_weight=weight)
        expected["average_precision"] = metrics.average_precision_score(truth, chances[:, 1], sample_weight=weight)
        expected["recall"] = metrics.recall_score(truth, chances.argmax(1), sample_weight=weight)
        expected["precision"] = metrics.precision_score(truth, chances.argmax(1), sample_weight=weight)
    assert scorer(truth, weight, None).metrics(chances) == pytest.approx(expected)


def test_number_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    (truth, predicted), weight = numbers(random, 300), random.uniform(0.1, 3, 300)
    found = scorer(truth, weight, None).metrics(predicted)
    oracles = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    for name, oracle in oracles.items():
        assert found[name] == pytest.approx(oracle(truth, predicted, sample_weight=weight))
        assert found[f"{name}[b]"] == pytest.approx(oracle(truth[:, 1], predicted[:, 1], sample_weight=weight))


@pytest.mark.parametrize("draw", [classes, numbers])
@pytest.mark.parametrize("copies", [1, 4])
def test_intervals_hold_the_true_value_19_times_in_20(draw, copies):
    random = np.random.default_rng(1)
    truth, predicted = draw(random, 200_000)
    true_values = scorer(truth, None, None).metrics(predicted)
    hits = []
    for start in range(0, 120_000, 300):
        rows = np.repeat(np.arange(start, start + 300), copies)
        intervals = scorer(truth[rows], None, rows).intervals(predicted[rows])
        hits.append([low <= true_values[name] <= high for name, (low, high) in intervals.items()])
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.035)


def test_a_perfect_score_on_few_rows_is_not_certain():
    low, high = scorer(np.arange(20) % 2, None, None).intervals(np.eye(2)[np.arange(20) % 2])["accuracy"]
    assert (low, high) == pytest.approx((0.839, 1), abs=1e-3)


@pytest.mark.parametrize("boldness", [0.3, 1, 4, 40])
def test_blending_finds_the_best_factors(boldness):
    random = np.random.default_rng(2)
    truth, chances = classes(random, 1000, 3)
    outputs = boldness * (np.log(chances) + random.normal(size=(2, 1000, 3)) * np.array([0.3, 1])[:, None, None])

    def loss(factors):
        fit = Classification.loss.of_predictions(truth, softmax(np.tensordot(factors, outputs, 1), axis=1)).sum()
        return fit + (factors - 0.5) @ restraint(2) @ (factors - 0.5) / 2

    best = minimize(loss, [0.1 / boldness] * 2, bounds=[(0, None)] * 2).fun
    assert loss(Classification.loss.blend(outputs, np.zeros(3), truth, np.ones(1000))) < best + 0.5


def test_blending_numbers_favours_the_better_variant():
    random = np.random.default_rng(3)
    truth = random.normal(size=(5000, 1))
    outputs = truth + random.normal(size=(2, 5000, 1)) * np.array([1, 2])[:, None, None]
    assert Regression.loss.blend(outputs, np.zeros(1), truth, np.ones(5000)) == pytest.approx([0.8, 0.2], abs=0.02)


def test_two_groups_that_agree_by_luck_give_no_narrow_interval():
    errors = np.tile(np.random.default_rng(0).normal(size=(10, 1)), (2, 1))
    grouped, independent = (
        np.ptp(scorer(errors, None, clusters).intervals(0 * errors)["mae"])
        for clusters in (np.repeat([0, 1], 10), None)
    )
    assert grouped > independent > 0
