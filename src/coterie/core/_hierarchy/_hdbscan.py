"""HDBSCAN: single linkage under mutual reachability, and the clusters that last longest in it."""

from numpy.typing import ArrayLike

from coterie._common import DensityClusters, MetricLike, MetricParams, Progress, Seed, Table
from coterie.core._data import Rows, as_weights, is_symmetric, thread_count
from coterie.core._hierarchy._condensed import select_clusters, selection_rule
from coterie.core._hierarchy._reachability import CoreOptions, reachability_tree
from coterie.core._metric import Pairs, make_pairs, metric_rows


def hdbscan(
    X: Table,
    min_cluster_size: int = 5,
    *,
    min_samples: int | None = None,
    cluster_selection_method: str = "eom",
    cluster_selection_epsilon: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    alpha: float = 1.0,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    algorithm: str = "auto",
    sample_weight: ArrayLike | None = None,
    recall: float = 1.0,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> DensityClusters:
    """Find clusters of varying density. The parameters are those of `coterie.HDBSCAN`.

    Examples
    --------
    >>> hdbscan([[0], [1], [2], [30], [31], [32], [99]], 3).labels
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    n_threads = thread_count(n_jobs)
    rows = metric_rows(X, "X", metric, metric_params, n_threads, allow_inf=metric == "precomputed")
    weights = as_weights(sample_weight, rows.shape[0])
    if weights is not None and not weights.all():
        raise ValueError("sample_weight must be positive here; drop the rows of weight 0")
    rule = selection_rule(
        min_cluster_size,
        cluster_selection_method,
        cluster_selection_epsilon,
        max_cluster_size,
        allow_single_cluster,
    )
    search = CoreOptions(
        rule.min_size if min_samples is None else min_samples,
        alpha,
        algorithm,
        (metric_params or {}).get("max_distance", 0),
        recall,
        random_state,
    )
    pairs = density_pairs(rows, metric, metric_params, n_threads)
    Z, cores = reachability_tree(pairs, weights, search, n_threads, progress)
    return select_clusters(Z, cores, weights, rule)


def density_pairs(rows: Rows, metric: MetricLike, params: MetricParams, n_threads: int) -> Pairs:
    if rows.shape[0] == 1:
        raise ValueError("n_samples=1 while HDBSCAN requires more than one sample")
    if metric == "precomputed":
        _check_symmetric(rows, n_threads)
        params = {key: value for key, value in (params or {}).items() if key != "max_distance"}
    return make_pairs(rows, None, metric, params, n_threads)


def _check_symmetric(table: Rows, n_threads: int) -> None:
    if table.shape[0] != table.shape[1]:
        raise ValueError(
            "The precomputed distance matrix is expected to be symmetric, however it has shape "
            f"{table.shape}. Pass the distances between the rows"
        )
    if not is_symmetric(table, n_threads):
        raise ValueError(
            "The precomputed distance matrix is expected to be symmetric, however its values "
            "appear to be asymmetric. Take the greater of D and D.T"
        )
