"""95% intervals for the coefficients of a linear model, whatever its loss.

They surround the coefficients that have no penalty, since a penalty's bias would make them miss. Their size comes from
how far those move when each cluster of rows is left out: the sandwich estimators known as HC3 and CR3. That holds under
unequal noise, and for weighted rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from netlet.tasks.losses import Loss

# Penalties too slight to matter, except that they keep finite what the rows do not settle. Classes that a term
# separates need the larger one.
QUADRATIC_PENALTY, PENALTY = 1e-7, 1e-3
MOST_STEPS = 30
UNSETTLED = 0.25  # of a coefficient's variance: if so much rests on the penalty or on one cluster, it has no bounds
LONE_LEVERAGE = 0.999


@dataclass(frozen=True)
class LinearFit:
    loss: Loss
    design: np.ndarray  # (rows, terms)
    target: np.ndarray
    weight: np.ndarray  # with mean 1
    clusters: np.ndarray  # rows with the same number are not independent
    pinned: np.ndarray  # (sums, terms): sums of coefficients that change no output, and stay as they are

    def intervals(self, coefficients: np.ndarray, terms: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The (len(outputs), len(terms), 2) bounds of `terms @ coefficients @ outputs.T`, which always hold it."""
        stated = (terms @ coefficients @ outputs.T).T
        bounds = np.empty((*stated.shape, 2))
        for basis in free_directions(self.loss, self.design @ coefficients, self.target):
            own = np.flatnonzero(np.abs(outputs @ basis).sum(1) > 1e-9 * np.abs(outputs).sum(1))
            optimum, contrasts = self._optimum(coefficients, basis), np.kron(outputs[own] @ basis, terms)
            centres = (terms @ optimum @ outputs[own].T).T
            margins = self._margins(optimum, basis, contrasts).reshape(centres.shape)
            bounds[own] = np.stack(
                [np.minimum(centres - margins, stated[own]), np.maximum(centres + margins, stated[own])], 2
            )
        return bounds

    @property
    def _penalty(self) -> float:
        return QUADRATIC_PENALTY if self.loss.is_quadratic else PENALTY

    def _optimum(self, start: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """By Newton's method, along the outputs' directions in `basis`. The penalty pulls toward the `start`."""

        def objective(coefficients: np.ndarray) -> float:
            losses = self.loss.with_gradient((self.design @ coefficients).T, self.target)[0]
            return float(self.weight @ losses + self._penalty * np.square(coefficients - start).sum() / 2)

        coefficients = start
        for _ in range(MOST_STEPS):
            scores, roots = self._derivatives(coefficients, basis)
            gradient = scores.sum(0) + self._penalty * ((coefficients - start) @ basis).T.ravel()
            step = np.linalg.solve(self._hessian(roots), gradient)
            move, before = step.reshape(basis.shape[1], -1).T @ basis.T, objective(coefficients)
            lengths = (length for length in 0.5 ** np.arange(12) if objective(coefficients - length * move) <= before)
            coefficients = coefficients - next(lengths, 0.0) * move
            if self.loss.is_quadratic or step @ gradient < 1e-3:
                break
        return coefficients

    def _derivatives(self, coefficients: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient, and (rows, directions, parameters) roots of its Hessian."""
        outputs, (rows, width) = self.design @ coefficients, self.design.shape
        errors = self.loss.with_gradient(outputs.T, self.target)[1].T @ basis * self.weight[:, None]
        sizes, axes = np.linalg.eigh(_curvatures(self.loss, outputs, self.target, basis) * self.weight[:, None, None])
        roots = (axes * np.sqrt(sizes.clip(0))[:, None]).transpose(0, 2, 1)
        scores = (errors[:, :, None] * self.design[:, None]).reshape(rows, -1)
        return scores, (roots[..., None] * self.design[:, None, None]).reshape(rows, -1, basis.shape[1] * width)

    def _hessian(self, roots: np.ndarray) -> np.ndarray:
        flat, pins = roots.reshape(-1, roots.shape[2]), np.kron(np.eye(roots.shape[1]), self.pinned)
        return flat.T @ flat + len(roots) * pins.T @ pins + self._penalty * np.eye(flat.shape[1])

    def _margins(self, optimum: np.ndarray, basis: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
        scores, roots = self._derivatives(optimum, basis)
        sizes, axes = np.linalg.eigh(self._hessian(roots))
        sizes = sizes.clip(self._penalty)
        whiten = axes / np.sqrt(sizes)  # after which the Hessian is the identity
        roots, contrasts = (roots.reshape(-1, len(sizes)) @ whiten).reshape(roots.shape), contrasts @ whiten
        moves, lone = _left_out(scores @ whiten, roots, self.clusters, self._penalty / sizes)
        squares = np.square(moves @ contrasts.T)
        variances = squares.sum(0)
        # Satterthwaite's degrees of freedom: few where a few clusters make up the variance.
        excess = np.square(squares / np.maximum(variances, 1e-300)).sum(0) - 1 / len(moves)
        freedom = np.clip(2 / np.maximum(excess, 1e-12), 1, max(len(moves) - 1, 1))
        margins = stdtrit(freedom, 0.975) * np.sqrt(variances)
        if not self.loss.is_quadratic:  # rows that are all of one class have no errors to show, but still say little
            weighted = (roots * np.sqrt(self.weight)[:, None, None]).reshape(-1, len(sizes))
            margins = np.maximum(margins, 1.96 * np.sqrt(((contrasts @ (weighted.T @ weighted)) * contrasts).sum(1)))
        unsettled = np.square(contrasts) @ (self._penalty / sizes) + np.square(contrasts @ lone.T).sum(1)
        return np.where(unsettled >= UNSETTLED * np.square(contrasts).sum(1), np.inf, margins)


def free_directions(loss: Loss, outputs: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """Sets of (outputs, directions) in which the loss changes: each output alone, unless they compete like classes."""
    each = np.eye(outputs.shape[1])
    first = _curvatures(loss, outputs, target, each[:, :2]).mean(0)
    if len(first) == 1 or abs(first[0, 1]) < 1e-9 * first[0, 0]:
        return [direction[:, None] for direction in each]
    return [np.linalg.eigh(each - 1 / len(each))[1][:, 1:]]  # adding one number to all changes nothing


def _curvatures(loss: Loss, outputs: np.ndarray, target: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Each row's (directions, directions) Hessian, by central differences of the gradient."""

    def gradient(shift: np.ndarray) -> np.ndarray:
        return loss.with_gradient((outputs + shift).T, target)[1].T @ basis

    return np.stack([(gradient(1e-4 * each) - gradient(-1e-4 * each)) / 2e-4 for each in basis.T], 1)


def _left_out(
    scores: np.ndarray, roots: np.ndarray, clusters: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How the whitened parameters move without each cluster, and the directions in which no other has a say."""
    order, counts, width = np.argsort(clusters, kind="stable"), np.bincount(clusters), scores.shape[1]
    moves, lone = [], []
    for size in np.unique(counts[counts > 0]):
        rows = order[counts[clusters[order]] == size].reshape(-1, size)
        own, score = roots[rows].reshape(len(rows), -1, width), scores[rows].sum(1)
        own = np.asarray(np.linalg.qr(own, mode="r")) if own.shape[1] > width else own
        leverages, axes = np.linalg.eigh(own @ own.transpose(0, 2, 1))
        directions = axes.transpose(0, 2, 1) @ own
        gains = np.einsum("cdp,cp->cd", directions, score) / (1 - np.minimum(leverages, LONE_LEVERAGE))
        moves.append(score + np.einsum("cd,cdp->cp", gains, directions))
        of_penalty = np.square(directions) @ penalties / np.maximum(leverages, 1e-12)
        lone.append(directions[leverages + of_penalty > LONE_LEVERAGE])
    return np.concatenate(moves), np.concatenate(lone)
