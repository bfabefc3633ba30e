"""Many k-means problems in one call."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from coterie import core
from coterie._common import KMeansBatch, Seed, Table, progress_bar


def kmeans_batch(
    problems: Iterable[Table],
    n_clusters: ArrayLike,
    *,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    refine: bool = False,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> KMeansBatch:
    """Run k-means on each of many tables, in one native call.

    Each gets the fit that `KMeans` with the same parameters and seed would give it alone. One that
    cannot be solved does not stop the others: one warning sums up all such problems.

    Parameters
    ----------
    problems : array of shape (n_problems, n_samples, n_features), or list of tables of any shapes
    n_clusters : int, or one for each problem
    n_init, max_iter, tol, refine, random_state, n_jobs, verbose
        As for `KMeans`. With `refine`, a problem of one feature gets its optimum in the same call,
        and wider ones are refined one after another.

    Returns
    -------
    labels, centers, inertia, n_iter, status
        A named tuple whose fields are indexed by problem. A status is "ok", "few_distinct_rows"
        (solved, with empty clusters), "too_few_rows", "not_finite" or "out_of_range". The last
        three have labels of -1, and NaN for centers and inertia.

    Examples
    --------
    >>> fits = kmeans_batch([[[0], [2], [9]], [[5], [6]]], [2, 1], random_state=0)
    >>> fits.labels[0], fits.centers[1], fits.inertia
    (array([0, 0, 1], dtype=int32), array([[5.5]]), array([2. , 0.5]))
    """
    with progress_bar(verbose, "kmeans_batch") as progress:
        fits = core.kmeans_batch(
            problems,
            n_clusters,
            n_init=n_init,
            max_iter=max_iter,
            tol=tol,
            refine=refine,
            random_state=random_state,
            n_jobs=n_jobs,
            progress=progress,
        )
    warn_of_trouble(fits.status.tolist(), range(len(fits.status)), "problem")
    return fits


def warn_of_trouble(statuses: list[str], keys: Sequence[Any], noun: str) -> None:
    counts = Counter(statuses)
    if n_troubled := len(statuses) - counts.pop("ok", 0):
        kinds = "; ".join(
            f"{count:,} {status} (first: {noun} {keys[statuses.index(status)]!r})"
            for status, count in counts.items()
        )
        warnings.warn(
            f"{n_troubled:,} of {len(statuses):,} {noun}s are not 'ok': {kinds}. See the result's "
            "status; rows without a fit have the label -1",
            ConvergenceWarning,
            stacklevel=3,
        )
