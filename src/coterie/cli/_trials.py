"""What `coterie compare` measures of one method."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import coterie
from coterie import _tables as tables
from coterie._common import Indices, Labels, Table
from coterie.report._facts import Report, scores_of
from coterie.report._trust import REFITTED_SHARE, refits

# The silhouette and DBCV take quadratic time.
_MOST_SCORED_ROWS = 5000


def scored_rows(n: int, seed: int) -> Indices:
    return np.sort(np.random.default_rng(seed).choice(n, min(n, _MOST_SCORED_ROWS), replace=False))


def try_clusterer(
    estimator: Any, X: Table, truth: Indices | None, plan: Any, seed: int
) -> Iterator[Report]:
    if plan.counting:
        estimator, _ = tables.choose_count(estimator, X, None, plan.counting)
    plan = plan._replace(counting=None)
    started = time.perf_counter()
    _, labels, _ = tables.cluster_whole(estimator, X, None, plan)
    seconds, rows = time.perf_counter() - started, scored_rows(len(labels), seed)
    labels = np.maximum(labels, -1)
    sizes = np.unique(labels[labels >= 0], return_counts=True)[1]
    yield {
        "seconds": seconds,
        "clusters": len(sizes),
        "k": getattr(estimator, tables.count_name(estimator) or "", None),
        "sizes": sorted(sizes.tolist(), reverse=True),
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
        yield {"stability": _stability(estimator, X, labels, plan, seed)}


def _inner_scores(X: Table, labels: Labels, n_jobs: int | None) -> Report:
    inside = np.flatnonzero(labels >= 0)
    sizes, scores = np.unique(labels[inside], return_counts=True)[1], {}
    if 2 <= len(sizes) < len(inside):
        scores["silhouette"] = coterie.silhouette_score(X[inside], labels[inside], n_jobs=n_jobs)
    if (sizes > 1).sum() >= 2 and not tables.is_sparse(X):
        scores["dbcv"] = coterie.metrics.dbcv_score(X, labels, n_jobs=n_jobs)
    return scores


def _stability(estimator: Any, X: Table, labels: Labels, plan: Any, seed: int) -> float:
    """Return how well fits to most of the rows, from other seeds, agree with the fit to all."""
    from sklearn.metrics import adjusted_rand_score

    again = refits(estimator, X, None, plan, seed, round(REFITTED_SHARE * len(labels)))
    return float(np.mean([adjusted_rand_score(labels[rows], found) for rows, found in again]))


def try_classifier(
    candidates: list[Any], dataset: Any, n_folds: int, seed: int
) -> Iterator[Report]:
    started = time.perf_counter()
    found = tables.cross_validate(candidates, dataset, n_folds, seed)
    seconds, scores = time.perf_counter() - started, scores_of(found)
    yield {
        "seconds": seconds,
        **{name: scores[name] for name in ("accuracy", "balanced_accuracy", "roc_auc")},
        "drawn": found.classes[np.c_[found.truth, found.predicted]],
    }
