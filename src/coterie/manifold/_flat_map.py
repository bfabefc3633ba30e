"""Rows in a plane, for a picture: by principal axes where those show enough, or else by UMAP."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse.linalg import aslinearoperator, svds

from coterie._common import Doubles, Indices, MetricLike, Seed, Table, as_generator
from coterie.core._data import Rows, as_rows, check_range, distinct_rows, thread_count, widened
from coterie.core._linalg import centered, principal_axes
from coterie.manifold._umap import UMAP

# Two principal axes must show this share of the variance.
_LEAST_SHARE = 0.5
# With fewer distinct rows, each row's neighbors are so much of the whole that UMAP shows little.
_FEWEST_ROWS_FOR_UMAP = 100
# Rows from which the principal axes are found, and the width up to which that is by a full SVD.
_AXIS_ROWS = 20_000
_MOST_FULL_FEATURES = 64
_BLOCK_VALUES = 1 << 20


class FlatMap(NamedTuple):
    """The points of a picture, and how they were found."""

    points: Doubles
    method: Literal["features", "axes", "umap"]
    axis_names: tuple[str, str]
    rows: Indices | slice  # The rows that have a point.
    # Unless the method is UMAP, a row's point is (row - origin) @ axes.T.
    origin: Doubles
    axes: Doubles
    model: UMAP | None = None

    def place(self, X: Doubles) -> Doubles:
        """Return the points of other rows, such as centers."""
        if self.model is None:
            return (X - self.origin) @ self.axes.T
        return self.model.transform(X).astype(np.float64)


def flat_map(
    X: Table,
    *,
    metric: MetricLike = "euclidean",
    most_rows: int | None = None,
    keep_features: bool = True,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> FlatMap:
    """Return two coordinates for each row of a dense, compact or sparse table of finite numbers.

    With `keep_features`, two features are the coordinates, and a single one is drawn against the
    row number. Otherwise they are the first two principal axes, unless those would hide most of the
    variance. Then they come from `UMAP` under `metric`, for a random sample if there are more than
    `most_rows`.

    Examples
    --------
    >>> flat_map([[0, 0, 0], [1, 1, 1], [5, 5, 5]]).axis_names
    ('component 1 (100% of variance)', 'component 2 (0% of variance)')
    """
    n_threads = thread_count(n_jobs)
    rows, everything = as_rows(X, "X", n_threads, compact=True), slice(None)
    check_range(rows.magnitude)
    n, d = rows.shape
    if d <= 2 and keep_features:
        points = rows.take(np.arange(n)).astype(np.float64)
        points, names = (
            (points, ("x0", "x1")) if d == 2 else (np.c_[points, np.arange(n)], ("x0", "row"))
        )
        return FlatMap(points, "features", names, everything, np.zeros(d), np.eye(d))
    origin, axes, shares = _principal_plane(rows)
    if 0 < shares.sum() < _LEAST_SHARE:
        rng = as_generator(random_state)
        chosen = None if n <= (most_rows or n) else np.sort(rng.permutation(n)[:most_rows])
        mapped = rows if chosen is None else rows.subset(chosen)
        if len(distinct_rows(mapped, n_threads).firsts) >= _FEWEST_ROWS_FOR_UMAP:
            model = UMAP(metric=metric, random_state=rng, n_jobs=n_jobs).fit(mapped.stored())
            note = "" if chosen is None else f" ({len(chosen):,} of {n:,} rows)"
            points, names = model.embedding_.astype(np.float64), (f"UMAP 1{note}", "UMAP 2")
            shown = everything if chosen is None else chosen
            return FlatMap(points, "umap", names, shown, origin, axes, model)
    first, second = (f"component {j + 1} ({shares[j]:.0%} of variance)" for j in range(2))
    return FlatMap(_project(rows, origin, axes), "axes", (first, second), everything, origin, axes)


def _principal_plane(rows: Rows) -> tuple[Doubles, Doubles, Doubles]:
    """Return a mean, two axes, and their shares of the variance. A missing axis is 0."""
    (n, d), rng = rows.shape, np.random.default_rng(0)
    sample = rows.subset(np.sort(rng.choice(n, min(n, _AXIS_ROWS), replace=False))).matrix()
    sample, is_large = sample.astype(np.float64), min(sample.shape) > _MOST_FULL_FEATURES
    mean, m = sample.mean(axis=0), sample.shape[0]
    if rows.is_sparse and is_large:
        total = (sample**2).sum() - m * mean @ mean
        moved = aslinearoperator(sample) - aslinearoperator(np.ones((m, 1))) @ aslinearoperator(
            mean[None]
        )
    else:
        moved = centered(sample.toarray() if rows.is_sparse else sample)
        total = (moved**2).sum()
    axes, shares = np.zeros((2, d)), np.zeros(2)
    if total > 0:
        if is_large:
            lengths, found = (part[::-1] for part in svds(moved, 2, rng=rng)[1:])
        else:
            deviations, found = (part[:2] for part in principal_axes(moved))
            lengths = deviations * np.sqrt(m - 1)
        axes[: len(found)], shares[: len(found)] = found, lengths**2 / total
    return mean, axes, shares


def _project(rows: Rows, origin: Doubles, axes: Doubles) -> Doubles:
    if rows.is_sparse:
        return rows.matrix() @ axes.T - axes @ origin
    blocks = np.array_split(rows.values, 1 + rows.values.size // _BLOCK_VALUES)
    return np.vstack([(widened(block) - origin) @ axes.T for block in blocks])
