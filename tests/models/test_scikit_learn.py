import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from netlet import Classifier, Regressor

SMALL = {"effort": "quick", "hidden": (16,), "epochs": 10, "lr": 0.05, "n_jobs": 1, "random_state": 0}
SMALL["options"] = {"per_number": 0, "dropout": 0.0}


def expected_failures(estimator):
    weights = "a repeated row changes the folds, the quartiles and the batches, and a weight does not"
    return {
        "check_sample_weight_equivalence_on_dense_data": weights,
        "check_sample_weight_equivalence_on_sparse_data": weights,
    }


@parametrize_with_checks([Classifier(**SMALL), Regressor(**SMALL)], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def shop():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": random.normal(size=150), "town": random.choice(list("abcdefgh"), 150)})
    return X, 3 * X["size"] + 2 * (X["town"] == "a") + random.normal(0, 0.8, 150)


def test_in_a_pipeline_after_a_sparse_encoder(shop):
    encoder = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["town"]), sparse_threshold=1)
    assert cross_val_score(make_pipeline(encoder, Regressor(**SMALL)), *shop, cv=2).min() > 0.8


def test_a_grid_search_finds_the_setting_that_learns(shop):
    X, y = shop
    search = GridSearchCV(Classifier(**SMALL), {"lr": [1e-7, 0.05]}, cv=2, scoring="neg_log_loss").fit(X, y > 0)
    assert search.best_params_ == {"lr": 0.05}


def test_a_pickle_predicts_alike_and_holds_no_rows(shop):
    model = Regressor(model="linear").fit(*shop)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.held_out_ is None and model.held_out_ is not None
    np.testing.assert_array_equal(copy.predict(shop[0]), model.predict(shop[0]))
