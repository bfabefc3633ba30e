"""k-medians: Manhattan distance and coordinate-wise medians."""

from numpy.typing import ArrayLike

from coterie._common import Doubles, KMeansResult, Labels, Progress, Table
from coterie._native import extension
from coterie.core._data import as_weights, center_rows, dense_rows, thread_count
from coterie.core._kmeans import alternate, as_centers, check_start, two_nearest


def kmedians(
    X: Table,
    centers: Table,
    *,
    sample_weight: ArrayLike | None = None,
    max_iter: int = 300,
    tol: float = 0.0,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Minimize the sum of Manhattan distances from the given centers. The rest is as in `kmeans`.

    Examples
    --------
    >>> fit = kmedians([[0], [1], [5], [40]], [[0], [30]])
    >>> fit.centers.ravel(), fit.inertia
    (array([ 1., 40.]), 5.0)
    """
    n_threads = thread_count(n_jobs)
    rows = dense_rows(X, "k-medians", n_threads)
    start = as_centers(centers, rows, n_threads)
    check_start(start, rows, max_iter, tol)
    weights = as_weights(sample_weight, rows.shape[0])

    def assign(current: Doubles, _: bool) -> tuple[Labels, Doubles]:
        return two_nearest("manhattan", rows, center_rows(current), n_threads)[:2]

    def update(labels: Labels, current: Doubles) -> Doubles:
        medians = current.copy()
        extension.cluster_medians(rows, weights, labels, medians, n_threads)
        return medians

    return alternate(rows, start, weights, assign, update, max_iter, tol, n_threads, progress)
