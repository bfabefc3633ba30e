"""Measuring a sample of the rows in place of all of them."""

import numpy as np

from coterie._common import Indices, MetricLike
from coterie.core._data import Rows
from coterie.core._metric import make_pairs


def sampled_rows(rows: Rows, chosen: Indices, metric: MetricLike) -> Rows:
    """Return these rows, or the part of a precomputed table that lies between them."""
    if metric != "precomputed":
        return rows.subset(chosen)
    make_pairs(rows, None, metric, None, 1)  # The sample would hide a table that is not square.
    table = rows.matrix()[np.ix_(chosen, chosen)]
    return Rows(table.toarray() if rows.is_sparse else table, table.shape, rows.magnitude)
