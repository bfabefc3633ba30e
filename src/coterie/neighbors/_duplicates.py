"""Near-duplicate rows."""

from numpy.typing import ArrayLike

from coterie import core
from coterie._common import Indices, MetricLike, MetricParams, Seed, Table, progress_bar


def find_duplicates(
    X: Table,
    radius: float,
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    recall: float = 1.0,
    priority: ArrayLike | str | None = None,
    against: Table | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Indices:
    """Return, for each row, the index of the row that is kept in its place: itself, if it is kept.

    Rows are taken in order. A row is kept unless a row that was kept before it lies within
    `radius`. Then it goes to the nearest such row, and to the lower index on a tie. So every row is
    within `radius` of its replacement, and unlike rows are never chained together as in DBSCAN.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    radius : float
        The largest distance between duplicates. Under "cosine" it is 1 minus the least similarity.
    metric : str or callable, default="euclidean"
        Any metric of `pairwise_distances`, or "precomputed".
    metric_params : dict, default=None
        The metric's own parameters.
    recall : float, default=1.0
        The least share of the pairs within `radius` that the search must find. Below 1, a large
        table of many features takes far less than quadratic time. A missed pair can leave both of
        its rows kept, but no row ever goes to one beyond `radius`.
    priority : array of shape (n_samples,) or "neighbors", default=None
        Numbers or dates by which higher rows are taken first, and so are kept. Equal ones stay in
        order. "neighbors" takes the rows with most neighbors first and the later row on a tie, so
        the kept rows are the centroids of RDKit's Butina clustering.
    against : array, data frame or sparse matrix, default=None
        Another table. The result is then each row's nearest row of it within `radius`, or -1.
    random_state : int, RandomState, Generator or None
        Seeds the search for a `recall` below 1.
    n_jobs : int, default=None
        The number of threads. None uses all cores.
    verbose : int, default=0
        Whether to show a progress bar.

    Examples
    --------
    >>> X = [[0.0], [0.8], [1.6], [0.1]]
    >>> find_duplicates(X, 1)
    array([0, 0, 2, 0])
    >>> find_duplicates(X, 1, priority=[0, 9, 0, 0])
    array([1, 1, 1, 1])
    >>> find_duplicates(X, 0.5, against=[[5.0], [1.5]])
    array([-1, -1,  1, -1])
    """
    with progress_bar(verbose, "find_duplicates") as progress:
        return core.find_duplicates(
            X,
            radius,
            metric=metric,
            metric_params=metric_params,
            recall=recall,
            priority=priority,
            against=against,
            random_state=random_state,
            n_jobs=n_jobs,
            progress=progress,
        )
