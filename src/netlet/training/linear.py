"""Ridge and logistic regression, solved to their optimum."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

MOST_WHITENED = 1_000  # terms


def solve_linear(
    design: Any, target: np.ndarray, weight: np.ndarray, outputs: int, penalty: np.ndarray, iterations: int
) -> np.ndarray:
    """The (terms, outputs) coefficients that minimise the summed loss plus `penalty / 2` times their squares.

    `design` is a dense or sparse (n, terms) matrix. `target` is (n,) class numbers or (n, outputs) numbers.
    """
    rows, terms = design.shape
    classifies = target.ndim == 1
    bend = 0.5 / outputs if classifies else 1.0  # of the loss, roughly
    weighted = sparse.diags_array(weight) @ design if sparse.issparse(design) else design * weight[:, None]

    # L-BFGS needs few steps once the terms are uncorrelated, or at least equal in size.
    if terms <= MOST_WHITENED:
        products = weighted.T @ design
        products = bend * (products.toarray() if sparse.issparse(products) else products)
        products[np.diag_indices(terms)] += penalty + 1e-12 * products.diagonal()
        whiten = solve_triangular(np.linalg.cholesky(products), np.eye(terms), lower=True)
        if not classifies:
            return whiten.T @ (whiten @ (weighted.T @ target))
    else:
        whiten = sparse.diags_array((bend * (weighted * design).sum(0) + penalty) ** -0.5)

    def loss_and_slope(whitened: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = whiten.T @ whitened.reshape(terms, outputs)
        scores = np.ascontiguousarray((design @ coefficients).T)  # NumPy is slow to sum along a short last axis
        if classifies:
            scores -= scores.max(0)
            errors = np.exp(scores)
            totals = errors.sum(0)
            losses = np.log(totals) - scores[target, np.arange(rows)]
            errors /= totals
            errors[target, np.arange(rows)] -= 1
        else:
            errors = scores - target.T
            losses = np.square(errors).sum(0) / 2
        pull = penalty[:, None] * coefficients
        return weight @ losses + np.vdot(pull, coefficients) / 2, (whiten @ ((errors @ weighted).T + pull)).ravel()

    options = {"maxiter": iterations, "gtol": 1 / iterations**1.5, "ftol": 1e-12}
    found = minimize(loss_and_slope, np.zeros(terms * outputs), jac=True, method="L-BFGS-B", options=options)
    return whiten.T @ found.x.reshape(terms, outputs)
