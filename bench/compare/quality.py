"""A figure for each kind of answer, from the answer and the input alone, in NumPy and SciPy."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

_MOST_JUDGED = 20_000


def total(values: Any, *_: Any) -> float:
    return np.sum(values, dtype=np.float64)


def inertia(centers: Any, X: Any, *_: Any) -> float:
    """Of evenly spaced rows, when there are many."""
    return cdist(X[:: 1 + len(X) // _MOST_JUDGED], centers, "sqeuclidean").min(axis=1).sum()


def summed_inertia(centers: Any, problems: Any) -> float:
    return sum(map(inertia, centers, problems))


def log_likelihood(model: Any, X: Any, *_: Any) -> float:
    rows = X[:_MOST_JUDGED].astype(np.float64)
    parts = [
        np.log(weight) + multivariate_normal(mean, spread, allow_singular=True).logpdf(rows)
        for weight, mean, spread in zip(*model, strict=True)
    ]
    return logsumexp(parts, axis=0).mean()


def medoid_cost(chosen: Any, table: Any) -> float:
    return total(table[chosen].min(axis=0))


def neighbor_distance(found: Any, X: Any, queries: Any) -> float:
    step = 1 + len(queries) // 2000
    gaps = X[found[::step].astype(np.int64)].astype(np.float64) - queries[::step, None]
    return np.linalg.norm(gaps, axis=2).sum()


def clusters_and_noise(labels: Any, *_: Any) -> float:
    """Both counts in one number."""
    return 1e8 * (labels.max() + 1) + np.sum(labels < 0)


def clustered_share(labels: Any, *_: Any) -> float:
    return np.mean(labels >= 0)


def error_rate(predicted: Any, *data: Any) -> float:
    return np.mean(predicted != data[-1])


def svm_objective(model: Any, X: Any, y: Any) -> float:
    w, b = model
    loss = np.maximum(0, 1 - (2 * y - 1) * (X @ w + b))
    return (w @ w + b * b) / 2 + loss @ loss


def lasso_objective(model: Any, X: Any, y: Any) -> float:
    w, b = model
    return np.abs(w).sum() + np.logaddexp(0, (1 - 2 * y) * (X @ w + b)).sum()


def graph_length(found: Any, X: Any, _: Any) -> float:
    return neighbor_distance(found, X, X)


def negative_modularity(labels: Any, graph: Any) -> float:
    """Of a graph whose edges all weigh 1."""
    first, second = (labels[ends] for ends in graph.nonzero())
    return np.sum((np.bincount(first) / len(first)) ** 2) - np.mean(first == second)


def spread_within(labels: Any, X: Any, *_: Any) -> float:
    clusters = (X[labels == label] for label in np.unique(labels))
    return sum(len(rows) * total(rows.var(axis=0, dtype=np.float64)) for rows in clusters)


def spread_in_file(output: Path, *_: Any) -> float:
    import pyarrow.dataset

    table = pyarrow.dataset.dataset(output, format=output.suffix[1:]).to_table()
    X = np.column_stack(table.drop_columns("cluster").columns)
    return spread_within(table["cluster"].to_numpy(), X)


def lost_neighbors(points: Any, X: Any, *_: Any) -> float:
    """The share of 1,000 rows' 15 nearest that is not among their 100 nearest on the map."""
    rows = np.arange(0, len(X), len(X) // 1000)
    true = np.argpartition((X * X).sum(axis=1) - 2 * X[rows] @ X.T, 16)[:, :16]
    shown = np.argpartition(cdist(points[rows], points), 101)[:, :101]
    return 1 - np.mean([np.isin(a, b).sum() - 1 for a, b in zip(true, shown, strict=True)]) / 15
