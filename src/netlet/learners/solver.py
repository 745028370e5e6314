"""A linear model with a ridge penalty, solved to its optimum."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from netlet.tasks.base import Task

MOST_WHITENED = 1_000  # terms


def solve_linear(
    task: Task, design: Any, target: np.ndarray, weight: np.ndarray, penalty: np.ndarray, iterations: int
) -> np.ndarray:
    """The (terms, outputs) coefficients that minimise the summed loss plus `penalty / 2` times their squares.

    `design` is a dense or sparse (n, terms) matrix.
    """
    terms, outputs, curvature = design.shape[1], task.outputs, task.hints.curvature
    weighted = sparse.diags_array(weight) @ design if sparse.issparse(design) else design * weight[:, None]

    # L-BFGS needs few steps once the terms are uncorrelated, or at least equal in size.
    if terms <= MOST_WHITENED:
        products = weighted.T @ design
        products = curvature * (products.toarray() if sparse.issparse(products) else products)
        products[np.diag_indices(terms)] += penalty + 1e-12 * products.diagonal()
        whiten = solve_triangular(np.linalg.cholesky(products), np.eye(terms), lower=True)
        if task.loss.is_quadratic:
            return whiten.T @ (whiten @ (weighted.T @ target))
    else:
        whiten = sparse.diags_array((curvature * (weighted * design).sum(0) + penalty) ** -0.5)

    def loss_and_gradient(whitened: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = whiten.T @ whitened.reshape(terms, outputs)
        scores = np.ascontiguousarray((design @ coefficients).T)  # NumPy is slow to sum along a short last axis
        losses, errors = task.loss.with_gradient(scores, target)
        pull = penalty[:, None] * coefficients
        return weight @ losses + np.vdot(pull, coefficients) / 2, (whiten @ ((errors @ weighted).T + pull)).ravel()

    options = {"maxiter": iterations, "gtol": 1 / iterations**1.5, "ftol": 1e-12}
    found = minimize(loss_and_gradient, np.zeros(terms * outputs), jac=True, method="L-BFGS-B", options=options)
    return whiten.T @ found.x.reshape(terms, outputs)
