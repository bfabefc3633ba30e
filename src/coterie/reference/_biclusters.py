"""Cheng and Church's three algorithms."""

import numpy as np

from coterie._common import Biclusters, Doubles, Flags, Progress, Seed, Table, as_generator

TIE = 1e-9


def scores(A: Doubles, rows: Flags, columns: Flags) -> tuple[float, list[Doubles]]:
    """Return a submatrix's mean squared residue, and the score of every row and every column."""
    residues = A - A[:, columns].mean(axis=1, keepdims=True) - A[rows].mean(axis=0)
    squares = (residues + A[rows][:, columns].mean()) ** 2
    H = squares[rows][:, columns].mean() if min(rows.sum(), columns.sum()) > 1 else 0.0
    return H, [squares[:, columns].mean(axis=1), squares[rows].mean(axis=0)]


def shrink(A: Doubles, members: list[Flags], limit: float, alpha: float) -> None:
    size = 0
    while size != (size := sum(side.sum() for side in members)):
        for axis, side in enumerate(members):
            H, found = scores(A, *members)
            if limit < H and side.sum() >= 100:
                side &= found[axis] <= alpha * H * (1 + TIE)
    while (state := scores(A, *members))[0] > limit:
        each = np.where(np.concatenate(members), np.concatenate(state[1]), -1)
        worst = (each >= each.max() * (1 - TIE)).argmax()
        axis = int(worst >= len(A))
        members[axis][worst - axis * len(A)] = False


def grow(A: Doubles, members: list[Flags], limit: float) -> None:
    size = 0
    while size != (size := sum(side.sum() for side in members)):
        for axis in (1, 0):
            H, found = scores(A, *members)
            members[axis] |= found[axis] <= min(max(H * (1 + TIE), 1e-12 * A.var()), limit)


def cheng_church(
    X: Table,
    n_clusters: int,
    *,
    delta: float | None = None,
    alpha: float = 1.2,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Biclusters:
    """Shrink the whole table to a bicluster, let it grow again, hide it under noise, and repeat."""
    cells, rng = np.array(X), as_generator(random_state)
    cells = cells if cells.dtype == np.float32 else cells.astype(np.float64)
    low, high = float(np.nanmin(cells)), float(np.nanmax(cells))
    cells[np.isnan(cells)] = rng.uniform(low, high, np.isnan(cells).sum())
    A, found = cells.astype(np.float64) - (low + high) / 2, []
    if delta is None:
        delta = scores(A, *(np.ones(length, bool) for length in A.shape))[0] / 10
    limit = max(delta * (1 + TIE), (2.0**-46 * (high - low)) ** 2)
    for _ in range(n_clusters):
        rows, columns = members = [np.ones(length, bool) for length in A.shape]
        shrink(cells.astype(np.float64) - (low + high) / 2, members, limit, alpha)
        shrink(A, members, limit, alpha)
        grow(A, members, limit)
        found.append((rows, columns, scores(A, rows, columns)[0]))
        cells[np.ix_(rows, columns)] = rng.uniform(low, high, (rows.sum(), columns.sum()))
    return Biclusters._make([*map(np.array, zip(*found, strict=True)), delta])
