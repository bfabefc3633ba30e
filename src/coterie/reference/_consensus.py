"""Evidence accumulation on the whole table of pairs."""

import numpy as np
from numpy.typing import ArrayLike

from coterie._common import Consensus, Progress, Table
from coterie.reference._hierarchy import linkage as link


def consensus(
    labelings: Table,
    n_clusters: int | None = None,
    *,
    linkage: str = "average",
    anchors: ArrayLike | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Consensus:
    """Link the anchors by how often they are together, and let them vote on the other rows."""
    L = np.asarray(labelings, np.float64)
    n, clustered = len(L), ~np.isnan(L) & (L != -1)
    same = (L[:, None] == L) & clustered  # n x n x runs
    together, met = same.sum(axis=2), (~np.isnan(L[:, None] + L)).sum(axis=2)
    chosen = np.arange(n) if anchors is None else np.unique(np.asarray(anchors))
    chosen = chosen[clustered[chosen].any(axis=1)]
    apart = np.where(met, (met - together) / np.maximum(met, 1), 1)[np.ix_(chosen, chosen)]
    Z = link(apart[np.triu_indices(len(chosen), 1)], linkage)
    lifetimes = np.diff([0, *Z[:, 2], Z[-1, 2]])[::-1]
    k = n_clusters or 1 + int((lifetimes >= lifetimes.max() - 1e-12).argmax())
    groups = np.arange(len(chosen))  # The lowest index in each anchor's cluster.
    leaders = list(groups)
    for a, b in Z[: len(chosen) - k, :2].astype(int):
        leaders.append(min(leaders[a], leaders[b]))
        groups[np.isin(groups, [leaders[a], leaders[b]])] = leaders[-1]
    groups = np.unique(groups, return_inverse=True)[1]
    companions = same[:, chosen].transpose(2, 0, 1) @ np.eye(k)[groups]  # runs x n x k
    votes = (companions / np.maximum(companions.sum(axis=2, keepdims=True), 1)).sum(axis=0)
    labels = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    labels[chosen] = groups
    mates = (labels[:, None] == labels) & (labels >= 0) & ~np.eye(n, dtype=bool)
    kept, chances = (together * mates).sum(axis=1), (met * mates).sum(axis=1)
    member = labels == np.arange(k)[:, None]
    by_cluster = member @ kept / np.maximum(member @ chances, 1)
    return Consensus(labels, chosen, Z, kept / np.maximum(chances, 1), by_cluster)
