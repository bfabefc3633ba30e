"""Probabilities from the decisions of each pair of classes.

A sigmoid is fitted to each pair's cross-validated decisions (Platt 1999; Lin, Lin and Weng 2007),
and the pairs' probabilities are then coupled (Wu, Lin and Weng 2004, second method).
"""

import numpy as np
from scipy.special import expit

from coterie._common import Doubles, Floats, Indices, Seed, as_generator, part_of
from coterie.core._data import Rows
from coterie.core._kernels import Points, Terms, sole_factor
from coterie.core._svm import Solver, fit_machines
from coterie.svm._model import Model, pair_number

_N_FOLDS = 5
_CELLS_PER_BLOCK = 1 << 20
# These are LIBSVM's values, so that it gives the same probabilities from an exported model.
_LEAST_CHANCE, _COUPLING_TOL = 1e-7, 0.005
_MOST_STEPS, _GRADIENT_TOL, _MOST_HALVINGS = 100, 1e-5, 33


def _vectors_and_queries(
    terms: Terms, points: Points, support: Indices, rows: Indices
) -> tuple[object, Points]:
    if not isinstance(points, Rows):
        return [points[i] for i in support], [points[i] for i in rows]
    factor = sole_factor(terms)
    if factor is not None and factor.kind == "precomputed":
        table = points.take(rows)[:, support]
        return None, Rows(table, table.shape)
    return points.matrix()[support], points.subset(rows)


def held_out_decisions(
    terms: Terms,
    points: Points,
    labels: Indices,
    costs: Doubles,
    solver: Solver,
    nu: float,
    random_state: Seed,
) -> tuple[Indices, Doubles, Doubles]:
    """Return cross-validated decisions, as arrays of the pair, the decision and the truth.

    There is an entry for each row with a positive cost and each pair that includes its class. Every
    class must have such a row. The folds are stratified by class.
    """
    rows = as_generator(random_state).permutation(np.flatnonzero(costs))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    own, k = labels[rows, None], labels[rows[-1]] + 1
    others = np.arange(k - 1) + (np.arange(k - 1) >= own)
    truths = np.where(own < others, 1.0, -1.0)
    # A class whose only row is held out loses all its pairs.
    decisions = -truths
    for fold in range(min(_N_FOLDS, len(rows))):
        held, fold_costs = np.arange(fold, len(rows), _N_FOLDS), costs.copy()
        fold_costs[rows[held]] = 0
        class_costs = np.bincount(labels[rows], fold_costs[rows], k)
        voters = np.flatnonzero(class_costs)
        held = held[class_costs[own[held, 0]] > 0]
        decisions[held] = truths[held]
        if len(voters) < 2:
            continue
        least, most = class_costs[voters].min(), class_costs.max()
        fold_nu = min(nu, 1.999 * least / (least + most))
        fold_solver = solver._replace(
            progress=part_of(solver.progress, fold / _N_FOLDS, (fold + 1) / _N_FOLDS)
        )
        fit = fit_machines(
            terms, points, labels.clip(max=k - 1).astype(np.int32), fold_costs, fold_solver, fold_nu
        )
        starts = np.r_[0, np.bincount(labels[fit.support], minlength=k)[voters].cumsum()]
        ranks = np.cumsum(class_costs > 0) - 1
        step = max(1, _CELLS_PER_BLOCK // len(fit.intercepts))
        for block in (held[at : at + step] for at in range(0, len(held), step)):
            vectors, queries = _vectors_and_queries(
                terms, points, fit.support.astype(np.intp), rows[block]
            )
            model = Model(
                terms, vectors, starts, fit.coefficients, fit.intercepts, fit.origin, voters
            )
            has_met = class_costs[others[block]] > 0
            pairs = pair_number(len(voters), ranks[own[block]], ranks[others[block]]) * has_met
            found = np.take_along_axis(model.decisions(queries, solver.n_threads), pairs, axis=1)
            decisions[block] = np.where(has_met, found, decisions[block])
    return pair_number(k, own, others).ravel(), decisions.ravel(), truths.ravel()


def fit_sigmoids(pairs: Indices, decisions: Doubles, truths: Doubles) -> tuple[Doubles, Doubles]:
    """Fit each pair's A and B. Its first class has probability 1 / (1 + exp(A decision + B))."""

    def totals(values: Floats) -> Doubles:
        return np.asarray(np.bincount(pairs, values), np.float64)

    def loss(A: Doubles, B: Doubles) -> Doubles:
        z = A[pairs] * decisions + B[pairs]
        return totals(np.logaddexp(0, z) - (1 - targets) * z)

    n_first, n_second = totals(1.0 * (truths > 0)), totals(1.0 * (truths < 0))
    targets = np.where(truths > 0, 1 - 1 / (n_first[pairs] + 2), 1 / (n_second[pairs] + 2))
    A, B = np.zeros(len(n_first)), np.log((n_second + 1) / (n_first + 1))
    is_open = np.ones(len(A), bool)
    for _ in range(_MOST_STEPS):
        chances = expit(-(A[pairs] * decisions + B[pairs]))
        slope_a, slope_b = totals((targets - chances) * decisions), totals(targets - chances)
        is_open &= np.maximum(abs(slope_a), abs(slope_b)) >= _GRADIENT_TOL
        if not is_open.any():
            break
        curvature = chances * (1 - chances)
        aa, ab, bb = (totals(curvature * decisions**power) for power in (2, 1, 0))
        aa, bb = aa * (1 + 1e-12) + 1e-12, bb + 1e-12
        scale = is_open / (aa * bb - ab**2)
        step_a, step_b = (
            scale * (ab * slope_b - bb * slope_a),
            scale * (ab * slope_a - aa * slope_b),
        )
        before, length = loss(A, B), np.ones(len(A))
        for _ in range(_MOST_HALVINGS):
            promised = 1e-4 * length * (slope_a * step_a + slope_b * step_b)
            is_too_long = loss(A + length * step_a, B + length * step_b) > before + promised
            if not is_too_long.any():
                break
            length[is_too_long] /= 2
        is_open &= ~is_too_long
        A, B = A + is_open * length * step_a, B + is_open * length * step_b
    return A, B


def coupled_probabilities(log_odds: Doubles, k: int) -> Doubles:
    """Return the probabilities p that minimize the sum of (r[j, i] p[i] - r[i, j] p[j])^2."""
    step = max(1, _CELLS_PER_BLOCK // k**2)
    return np.vstack([_couple(log_odds[at : at + step], k) for at in range(0, len(log_odds), step)])


def _couple(log_odds: Doubles, k: int) -> Doubles:
    first, second = np.triu_indices(k, 1)
    r = np.zeros((k, k, len(log_odds)))
    r[first, second] = expit(log_odds.T).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    r[second, first] = 1 - r[first, second]
    Q = -r * r.transpose(1, 0, 2)
    Q[np.arange(k), np.arange(k)] = (r**2).sum(axis=0)
    p = np.full((k, len(log_odds)), 1 / k)
    for _ in range(max(_MOST_STEPS, k)):
        slopes = (Q * p).sum(axis=1)
        is_open = abs(slopes - (p * slopes).sum(axis=0)).max(axis=0) >= _COUPLING_TOL / k
        if not is_open.any():
            break
        for c in range(k):
            change = is_open * ((p * slopes).sum(axis=0) - slopes[c]) / Q[c, c]
            p[c] += change
            slopes = (slopes + change * Q[c]) / (1 + change)
            p /= 1 + change
    return p.T
