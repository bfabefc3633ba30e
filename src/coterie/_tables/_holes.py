"""Clustering rows with missing cells, by a method that takes none.

A mean would put all such rows on one value, where they might pass for a cluster. So a row takes
its missing cells from the complete row that is nearest in the cells that it has. Before the fit
that is a donor from the table, and afterward an anchor: a center, or a row of a cluster.
"""

from typing import Any

import numpy as np

from coterie._base import as_fitted
from coterie._common import Flags, Floats, Indices, Labels
from coterie._tables._schema import Schema, rows_by_group
from coterie.core._blockwise import spans_of
from coterie.core._data import thread_count
from coterie.core._medoids import MixedRows

# Each row with a missing cell is compared with every donor, and later with every anchor.
_MOST_DONORS, _FEWEST_DONORS = 1000, 50
_MOST_SAMPLED_CELLS = 1 << 20
_MOST_ANCHORS, _MOST_ANCHOR_CELLS, _LEAST_ANCHORS_OF_A_CLUSTER = 2000, 1 << 18, 3
# Rows that have only categories are equally near to many donors. They are split into this many
# parts, each with its own order of the donors, so that they do not all get the same.
_DONOR_ORDERS = 16
_DRAWS_FOR_A_HOLE = 100


def incomplete_rows(X: Floats) -> Flags:
    flags = np.empty(len(X), bool)
    for span in spans_of(*X.shape):
        flags[span] = np.isnan(X[span]).any(axis=1)
    return flags


def complete_from(anchors: Floats, X: Floats, n_jobs: int | None) -> Indices:
    """Complete the rows in place. Return the anchor of each one that had a missing cell."""
    rows = np.flatnonzero(incomplete_rows(X))
    nearest, is_category = np.empty(len(rows), np.int64), np.zeros(X.shape[1], bool)
    anchors = np.asarray(anchors, np.float64)
    for span in spans_of(len(rows), X.shape[1]) if len(rows) else ():
        block = np.asarray(X[rows[span]], np.float64)
        nearest[span] = MixedRows(block, is_category, 1.0, thread_count(n_jobs)).nearest(anchors)[0]
        X[rows[span]] = np.where(np.isnan(block), anchors[nearest[span]], block)
    return nearest


def fill_from_donors(X: Floats, n_jobs: int | None) -> None:
    """Complete the rows in place. The draws are fixed, so that the seed cannot change a filling."""
    rng = np.random.default_rng(0)
    size = min(len(X), max(_MOST_DONORS, _MOST_SAMPLED_CELLS // X.shape[1]))
    sample = np.asarray(X[rng.choice(len(X), size, replace=False)], np.float64)
    n_missing = np.isnan(sample).sum(axis=1)
    # If few rows are complete, the fullest serve too, filled in from random rows.
    count = np.clip(
        np.count_nonzero(n_missing == 0), min(_FEWEST_DONORS, size // 2 + 1), _MOST_DONORS
    )
    donors = sample[np.argsort(n_missing, kind="stable")[:count]]
    for _ in range(_DRAWS_FOR_A_HOLE if np.isnan(donors).any() else 0):
        np.copyto(donors, sample[rng.integers(size, size=count)], where=np.isnan(donors))
    np.nan_to_num(donors, copy=False)
    for part in range(min(_DONOR_ORDERS, len(X))):
        complete_from(rng.permutation(donors), X[part::_DONOR_ORDERS], n_jobs)


def centers_of(estimator: Any) -> Floats | None:
    """Return a fitted estimator's centers or means, if it labels a row by them."""
    own = as_fitted(estimator)
    centers = getattr(own, "cluster_centers_", getattr(own, "means_", None))
    return centers.toarray() if centers is not None and hasattr(centers, "toarray") else centers


def anchors_for(schema: Schema, estimator: Any, group: int) -> Floats:
    assert schema.anchors is not None
    anchors = centers_of(estimator) if (own := schema.anchors[group]) is None else own
    assert anchors is not None
    return anchors


def choose_anchors(labels: Labels, n_features: int) -> Indices:
    """Return rows of each cluster, in proportion to its size. Noise serves only if all is noise."""
    rng, n_clustered = np.random.default_rng(0), int((labels >= 0).sum())
    clusters = rows_by_group(np.maximum(labels, -1) + 1)[1:] if n_clustered else [np.arange(1)]
    share = min(_MOST_ANCHORS, _MOST_ANCHOR_CELLS / n_features) / max(n_clustered, 1)
    counts = (max(_LEAST_ANCHORS_OF_A_CLUSTER, int(share * len(rows))) for rows in clusters)
    chosen = (rng.permutation(rows)[:count] for rows, count in zip(clusters, counts, strict=True))
    return np.sort(np.concatenate([*chosen]))
