"""Leiden's method and the spectral embedding, on a dense matrix."""

from typing import Any

import numpy as np

from coterie._common import (
    Communities,
    Doubles,
    Indices,
    Levels,
    Progress,
    Seed,
    Table,
    as_generator,
)


def _dense(graph: Table) -> Doubles:
    return np.array(graph.toarray() if hasattr(graph, "toarray") else graph, np.float64)


def modularity(A: Doubles, labels: Indices, resolution: float) -> float:
    shares = A / (A.sum() or 1)
    expected = resolution * np.outer(shares.sum(axis=1), shares.sum(axis=1))
    return float((shares - expected)[labels[:, None] == labels].sum())


def _move_nodes(B: Doubles, labels: Indices, rng: Any) -> Indices:
    """Move nodes between communities. B[i, j] is a pair's gain in modularity, 0 on the diagonal."""
    labels, has_moved = np.unique(labels, return_inverse=True)[1], True
    while has_moved:
        has_moved = False
        for node in rng.permutation(len(B)):
            gains = np.bincount(labels, B[node], len(B))
            if gains.max() > gains[labels[node]] + 1e-12:
                labels[node], has_moved = gains.argmax(), True
    return labels


def _refine(B: Doubles, labels: Indices, rng: Any) -> Indices:
    parts = np.arange(len(B))

    def is_well_connected(part: Any) -> bool:
        inside = parts == part
        return bool(B[inside][:, (labels == labels[part]) & ~inside].sum() >= 0)

    for node in rng.permutation(len(B)):
        if (parts == parts[node]).sum() == 1 and is_well_connected(node):
            gains = np.bincount(parts, B[node] * (labels == labels[node]), len(B))
            options = [part for part in np.flatnonzero(gains > 0) if is_well_connected(part)]
            parts[node] = max(options, key=lambda part: gains[part], default=node)
    return np.unique(parts, return_inverse=True)[1]


def _iterate(B: Doubles, labels: Indices, rng: Any) -> Indices:
    B = B - np.diag(B.diagonal())
    labels = _move_nodes(B, labels, rng)
    parts = _refine(B, labels, rng)
    if parts.max() + 1 == len(B):
        return labels
    members = np.eye(parts.max() + 1)[parts]
    return _iterate(members.T @ B @ members, labels[members.argmax(axis=0)], rng)[parts]


def leiden(
    graph: Table,
    resolution: float = 1.0,
    *,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Communities:
    """Iterate until an iteration gains nothing. The random order differs from that of `core`."""
    A, rng = _dense(graph), as_generator(random_state)
    shares = A / (A.sum() or 1)
    B = shares - resolution * np.outer(shares.sum(axis=1), shares.sum(axis=1))
    labels, best = np.arange(len(A)), -np.inf
    while (found := modularity(A, labels, resolution)) > best + 1e-12:
        labels, best = _iterate(B, labels, rng), found
    _, firsts, codes, sizes = np.unique(labels, True, True, True)
    return Communities(np.lexsort((firsts, -sizes)).argsort()[codes], found)


def merge_communities(
    graph: Table,
    labels: Indices,
    resolution: float = 1.0,
    *,
    n_clusters: int | None = None,
    min_cluster_size: int = 1,
) -> Indices:
    """Merge one pair at a time, first to reach `min_cluster_size` and then `n_clusters`."""
    A = _dense(graph)
    while True:
        labels = np.unique(labels, return_inverse=True)[1]
        members, sizes = np.eye(labels.max() + 1)[labels], np.bincount(labels)
        between, total = members.T @ A @ members, A.sum() or 1
        shares = between.sum(axis=1) / total
        gains = between / total - resolution * np.outer(shares, shares)
        gains[(between == 0) | np.eye(len(sizes), dtype=bool)] = -np.inf
        by_size, has_edge = np.argsort(sizes, kind="stable"), np.isfinite(gains).any(axis=1)
        small = by_size[sizes[by_size] < min_cluster_size]
        if len(sizes) == 1 or (not len(small) and len(sizes) <= (n_clusters or len(sizes))):
            return np.argsort(-sizes, kind="stable").argsort()[labels]
        if has_edge[small].any():
            a = small[has_edge[small]][0]
            b = gains[a].argmax()
        elif has_edge.any() and not len(small):
            a, b = np.unravel_index(gains.argmax(), gains.shape)
        else:
            a, b = by_size[:2]
        labels[labels == max(a, b)] = min(a, b)


def leiden_levels(
    graph: Table,
    resolution: float = 1.0,
    *,
    n_clusters: int | None = None,
    min_cluster_size: int | None = None,
    n_levels: int = 1,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Levels:
    """Find nested communities. Where `core` searches for a resolution, this doubles it in turn."""
    A, rng = _dense(graph), as_generator(random_state)

    def clusters(A: Doubles, resolution: float, least: int) -> Indices:
        labels = leiden(A, resolution, random_state=rng).labels
        return merge_communities(A, labels, resolution, min_cluster_size=least)

    least = min_cluster_size or (-(-len(A) // (10 * n_clusters)) if n_clusters else 1)
    for tried in 2.0 ** np.arange(-8, 30) if n_clusters else [resolution]:
        if (labels := clusters(A, tried, least)).max() + 1 >= (n_clusters or 1):
            break
    levels, finer = [merge_communities(A, labels, tried, n_clusters=n_clusters)], max(tried, 0.05)
    while len(levels) < n_levels:
        parents = levels[-1]
        within = A * (parents[:, None] == parents)
        within += np.diag((A - within).sum(axis=1))
        options = [parents]
        while len(options) <= 3 and options[-1].max() + 1 < 2 * (parents.max() + 1):
            finer *= 4
            options.append(clusters(within, finer, min_cluster_size or 1))
        levels.append(max(options, key=np.max))
    return Levels(np.column_stack(levels), modularity(A, levels[0], tried), float(tried))


def spectral_embedding(
    graph: Table,
    n_components: int,
    *,
    tol: float = 0.0,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Doubles:
    """Return the leading eigenvectors of D^-1/2 A D^-1/2, divided by sqrt of the degrees D."""
    A = _dense(graph)
    np.fill_diagonal(A, 0)
    roots = np.sqrt(np.where(A.any(axis=1), A.sum(axis=1), 1))[:, None]
    vectors = np.linalg.eigh(A / roots / roots.T)[1][:, ::-1][:, :n_components] / roots
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(n_components)])
