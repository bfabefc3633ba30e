"""Renumbering one labeling to match another."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from coterie._common import Indices
from coterie.core._validity import as_partition


def align_labels(labels: ArrayLike, reference: ArrayLike) -> Indices:
    """Renumber `labels` so that as many rows as possible keep their number in `reference`.

    The clusters stay as they are, and so does noise (-1). A cluster that is left with no partner
    gets a number above all of those in `reference`.

    Examples
    --------
    >>> align_labels([1, 1, 0, 0, 2, -1], [0, 0, 1, 1, 1, 1])
    array([ 0,  0,  1,  1,  2, -1])
    """
    new = as_partition(labels, None)
    old = as_partition(reference, len(new.codes), "reference")
    if old.names.dtype.kind not in "iu":
        raise ValueError(
            f"reference has the dtype {old.names.dtype}; give it as whole numbers, for example "
            "from numpy.unique(reference, return_inverse=True)"
        )
    is_cluster, k, k_old = new.names != -1, len(new.names), len(old.names)
    counted = is_cluster[new.codes] & (old.names != -1)[old.codes]
    shared = csr_array(
        (np.ones(counted.sum()), (new.codes[counted], old.codes[counted])), (k, k_old)
    )
    # Each cluster also gets a dummy partner, so that it can stay unmatched. A weight of 0 means no
    # edge, so 1 is added to all weights.
    shared.data += 1
    edges = hstack([shared, eye_array(k)], format="csr")
    partners = min_weight_full_bipartite_matching(edges, maximize=True)[1]
    matched, numbers = partners < k_old, np.full(k, -1)
    numbers[matched] = old.names[partners[matched]]
    left = is_cluster & ~matched
    numbers[left] = max(int(old.names[-1]), -1) + 1 + np.arange(left.sum())
    return numbers[new.codes]
