"""Fresh copies of a user's clusterer, for the methods that fit it many times."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from coterie._common import Indices, Seed, native_seed

_MOST_DEFAULT_K = 10


def draw_seed(random_state: Seed) -> int:
    """Return a seed that any estimator accepts."""
    return native_seed(random_state) % 2**31


def seeded_copy(clusterer: Any, seed: int, n_jobs: int | None, *, reseed: bool = False) -> Any:
    """Return an unfitted copy. It keeps its own thread count, and its seed unless `reseed`."""
    model, settings = clone(clusterer), dict[str, Any]()
    for path, value in model.get_params().items():
        name = path.rpartition("__")[2]
        if name == "random_state" and (reseed or value is None):
            settings[path] = seed
        elif name == "n_jobs" and value is None:
            settings[path] = n_jobs
    return model.set_params(**settings)


def copy_for(clusterer: Any, k: int, seed: int, n_jobs: int | None) -> Any:
    """Return an unfitted clusterer that will find k clusters."""
    if not hasattr(clusterer, "get_params") and callable(clusterer):
        return seeded_copy(clusterer(k), seed, n_jobs)
    is_instance = hasattr(clusterer, "fit_predict") and not isinstance(clusterer, type)
    for name in ("n_clusters", "n_components"):
        if is_instance and name in clusterer.get_params():
            return seeded_copy(clusterer, seed, n_jobs).set_params(**{name: k})
    raise TypeError(
        f"clusterer={clusterer!r} cannot be asked for k clusters; give an estimator that has "
        "fit_predict and n_clusters or n_components, or a function from k to an estimator"
    )


def as_k_values(k_values: ArrayLike | None, n_rows: int) -> Indices:
    """Check `k_values`, and return the distinct counts in increasing order."""
    given = np.arange(1, min(_MOST_DEFAULT_K + 1, n_rows)) if k_values is None else k_values
    counts = np.asarray(given)
    if (
        counts.ndim != 1
        or not len(counts)
        or counts.dtype.kind not in "iu"
        or not 1 <= counts.min() <= counts.max() < n_rows
    ):
        raise ValueError(
            f"k_values must list whole numbers from 1 to n_samples - 1 = {n_rows - 1}, such as "
            f"range(1, 11); got {k_values!r}"
        )
    return np.unique(counts).astype(np.int64)


def clustered_rows(labels: NDArray[Any]) -> Indices:
    """Return the rows that are not noise, which has negative labels."""
    return np.flatnonzero(labels >= 0) if labels.dtype.kind in "if" else np.arange(len(labels))


def metric_of(model: Any) -> dict[str, Any]:
    """Return the metric by which a model's clusters are judged, and its parameters, as keywords."""
    if hasattr(model, "categorical_features"):
        named = model.categorical_features
        return {"metric": "gower", "categorical": None if isinstance(named, str) else named}
    params = getattr(model, "metric_params", None) or {}
    return {"metric": getattr(model, "metric", "euclidean"), **params}
