"""Biclustering by mean squared residue."""

from numbers import Real
from typing import Any, ClassVar, Self

from sklearn.base import BiclusterMixin
from sklearn.utils import Tags

from coterie import core
from coterie._base import COUNT, N_JOBS, RANDOM_STATE, Estimator, Interval, Shapes, atomic_fit
from coterie._common import Floats, Seed, Table, progress_bar
from coterie.core._data import as_rows


class ChengChurch(BiclusterMixin, Estimator):
    """Cheng and Church's biclusters: sets of rows that rise and fall together in some columns.

    A cell's residue is its value minus its row's and its column's mean, plus the overall mean, all
    within the bicluster. The search is greedy, and biclusters may overlap. Missing cells (NaN) are
    filled with uniform noise, so a bicluster tends to avoid them.

    Parameters
    ----------
    n_clusters : int, default=3
    delta : float, optional
        The greatest mean squared residue of a bicluster; by default a tenth of the whole table's.
    alpha : float, default=1.2
        Among 100 or more rows or columns, all that score above `alpha` times the mean are dropped
        at once. Higher is slower and more careful.
    random_state : int, RandomState, Generator or None
        For the noise that fills missing cells and hides the biclusters already found.
    n_jobs, verbose
        As for `KMeans`.

    Attributes
    ----------
    rows_ : bool array of shape (n_clusters, n_samples)
    columns_ : bool array of shape (n_clusters, n_features)
    residues_ : array of shape (n_clusters,)
        Mean squared residues in `X`, as it was filled.
    delta_ : float
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> X = [[9, 0, 5], [1, 2, 3], [2, 3, 4]]
    >>> ChengChurch(1, delta=0).fit(X).get_submatrix(0, X)
    array([[1., 2., 3.],
           [2., 3., 4.]])
    """

    _method = "biclusters"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [COUNT],
        "delta": [Interval(Real, 0, None, closed="left"), None],
        "alpha": [Interval(Real, 1, None, closed="left")],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_clusters: int = 3,
        delta: float | None = None,
        alpha: float = 1.2,
        random_state: Seed = None,
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.delta = delta
        self.alpha = alpha
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Table, y: object = None) -> Self:
        """Find the biclusters of the dense table `X`. `y` is ignored."""
        rows = self._read(X, reset=True, accept_sparse=False, allow_nan=True)
        with progress_bar(self.verbose, "ChengChurch") as progress:
            self.rows_, self.columns_, self.residues_, self.delta_ = core.cheng_church(
                rows,
                self.n_clusters,
                delta=self.delta,
                alpha=self.alpha,
                random_state=self.random_state,
                n_jobs=self.n_jobs,
                progress=progress,
            )
        return self

    def get_submatrix(self, i: int, data: Table) -> Floats:
        """Return the cells of bicluster `i` in `data`, which may have missing ones."""
        rows, columns = self.get_indices(i)
        return as_rows(data, "data", self._n_threads(), allow_nan=True).take(rows)[:, columns]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_state(self, state: Shapes) -> None:
        state.array("rows_", "flags", "kn")
        state.array("columns_", "flags", "kd")
