"""What `coterie compare` measures of one method."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import coterie
from coterie._common import Indices, Labels, Table
from coterie._tables._adapting import copy_with
from coterie._tables._model import is_sparse
from coterie._tables._preparing import Prepared
from coterie.cli._fitting import Choosing, choose_count, fit_whole
from coterie.cli._report import Report
from coterie.cli._validating import cross_validate

# The silhouette and DBCV take quadratic time.
_MOST_SCORED_ROWS = 5000
_N_RESAMPLES, _RESAMPLED_SHARE = 3, 0.8


def scored_rows(n: int, seed: int) -> Indices:
    return np.sort(np.random.default_rng(seed).choice(n, min(n, _MOST_SCORED_ROWS), replace=False))


def try_clusterer(
    estimator: Any, X: Table, truth: Indices | None, choosing: Choosing | None, seed: int
) -> Iterator[Report]:
    if choosing:
        estimator, _ = choose_count(estimator, X, None, choosing)
    started = time.perf_counter()
    _, labels = fit_whole(estimator, X, None, None)
    seconds, rows = time.perf_counter() - started, scored_rows(len(labels), seed)
    labels = np.maximum(labels, -1)
    yield {
        "seconds": seconds,
        "clusters": len(np.unique(labels[labels >= 0])),
        "noise": int((labels < 0).sum()),
        "drawn": labels[rows],
    }
    if truth is not None and (known := truth >= 0).any():
        from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

        yield {
            "adjusted_rand": adjusted_rand_score(truth[known], labels[known]),
            "adjusted_mutual_info": adjusted_mutual_info_score(truth[known], labels[known]),
        }
    yield _inner_scores(X[rows], labels[rows], estimator.n_jobs)
    if len(np.unique(labels)) > 1:  # One cluster always comes back, which says nothing.
        yield {"stability": _stability(estimator, X, labels, seed)}


def _inner_scores(X: Table, labels: Labels, n_jobs: int | None) -> Report:
    inside = np.flatnonzero(labels >= 0)
    sizes, scores = np.unique(labels[inside], return_counts=True)[1], {}
    if 2 <= len(sizes) < len(inside):
        scores["silhouette"] = coterie.silhouette_score(X[inside], labels[inside], n_jobs=n_jobs)
    if (sizes > 1).sum() >= 2 and not is_sparse(X):
        scores["dbcv"] = coterie.metrics.dbcv_score(X, labels, n_jobs=n_jobs)
    return scores


def _stability(estimator: Any, X: Table, labels: Labels, seed: int) -> float:
    """How well fits to most of the rows, from other seeds, agree with the fit to all."""
    from sklearn.metrics import adjusted_rand_score

    rng, n, agreements = np.random.default_rng(seed), len(labels), []
    for _ in range(_N_RESAMPLES):
        rows = np.sort(rng.choice(n, round(_RESAMPLED_SHARE * n), replace=False))
        draws = hasattr(estimator, "random_state")
        again = copy_with(
            estimator, **({"random_state": int(rng.integers(2**31))} if draws else {})
        )
        with warnings.catch_warnings(action="ignore"):
            _, found = fit_whole(again, X[rows], None, None)
        agreements.append(adjusted_rand_score(labels[rows], found))
    return float(np.mean(agreements))


def try_classifier(
    prepared: Prepared, classes: NDArray[Any], n_folds: int, seed: int
) -> Iterator[Report]:
    started = time.perf_counter()
    scores, predicted = cross_validate(prepared, classes, n_folds, seed)
    yield {
        "seconds": time.perf_counter() - started,
        "accuracy": scores["accuracy"],
        "balanced_accuracy": scores["balanced_accuracy"],
        "drawn": np.c_[prepared.features.keys[:, 0], predicted],
    }
