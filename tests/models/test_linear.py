import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from netlet import Classifier, Regressor
from netlet.learners import solver
from netlet.tasks.classification import Classification
from netlet.tasks.regression import Regression

random = np.random.default_rng(0)
HOUSES = pl.DataFrame(
    {"area": random.normal(1500, 400, 500), "age": random.uniform(0, 80, 500), "town": random.choice(["a", "b"], 500)}
)
AREA, AGE, IN_B = HOUSES["area"].to_numpy(), HOUSES["age"].to_numpy(), (HOUSES["town"] == "b").to_numpy()


def test_coefficients_are_least_squares_in_own_units():
    price = pl.Series("price", 20_000 + 120 * AREA - 700 * AGE + random.normal(0, 9_000, 500))
    terms = Regressor(model="linear").fit(HOUSES.drop("town"), price).coefficients_["price"]
    exact = np.linalg.lstsq(np.column_stack([np.ones(500), AREA, AGE]), price.to_numpy())[0]
    assert terms == pytest.approx(dict(zip(["intercept", "area", "age"], exact, strict=True)), rel=1e-4)


def test_polynomial_coefficients_are_multiplied_out():
    terms = Regressor(model="linear", polynomial=2).fit(HOUSES, 5 + 0.5 * AGE**2 - 0.01 * AREA * AGE + 900 * IN_B)
    terms = terms.coefficients_["target"]
    assert (terms["age^2"], terms["area * age"]) == pytest.approx((0.5, -0.01), rel=0.01)
    assert terms["town = b"] - terms["town = a"] == pytest.approx(900, rel=0.01)


def test_sinusoids_follow_a_wave_and_are_spelled_as_formulas():
    y = np.sin(AGE / 8) + AGE / 50
    model = Regressor(model="linear", sinusoids=4).fit(HOUSES[["age"]], y)
    assert model.metrics_["r2"] > 0.99 > 0.7 > model.scores_.baselines["linear"]["r2"]
    names = {"age": AGE, "intercept": 1, "sin": np.sin, "cos": np.cos}
    by_hand = sum(factor * eval(term, names) for term, factor in model.coefficients_["target"].items())
    np.testing.assert_allclose(by_hand, model.predict(HOUSES[["age"]]), atol=1e-3)


def test_two_classes_give_the_log_odds_of_the_second():
    model = Classifier(model="linear").fit(HOUSES, np.where(AGE / 20 - 2 + random.logistic(size=500) > 0, "yes", "no"))
    terms = model.coefficients_["yes"]
    odds = terms["intercept"] + terms["area"] * AREA + terms["age"] * AGE
    odds += np.where(IN_B, terms["town = b"], terms["town = a"])
    np.testing.assert_allclose(1 / (1 + np.exp(-odds)), model.predict_proba(HOUSES)[:, 1], atol=1e-5)
    assert terms["age"] == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("most_whitened", [0, 1000])
def test_the_solver_agrees_with_scikit_learn(form, most_whitened, monkeypatch):
    monkeypatch.setattr(solver, "MOST_WHITENED", most_whitened)
    random = np.random.default_rng(1)
    X, weight, penalty = random.normal(size=(200, 6)), random.uniform(0.5, 2, 200), np.ones(6)
    numbers = X[:, :3] + random.normal(size=(200, 3))
    ridge = Ridge(fit_intercept=False).fit(X, numbers, weight)
    solved = solver.solve_linear(Regression(list("abc"), False), form(X), numbers, weight, penalty, 500)
    np.testing.assert_allclose(solved, ridge.coef_.T, atol=1e-3)
    logistic = LogisticRegression(fit_intercept=False, tol=1e-8).fit(X, numbers.argmax(1), weight)
    solved = solver.solve_linear(Classification(["y"], np.arange(3)), form(X), numbers.argmax(1), weight, penalty, 500)
    np.testing.assert_allclose(solved, logistic.coef_.T, atol=1e-3)
