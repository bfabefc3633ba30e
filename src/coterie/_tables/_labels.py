"""The labels of a table's rows."""

import numpy as np

from coterie._common import Labels
from coterie.core._blockwise import spans_of

# The label of a row that lacks the cells for one, or whose group has no model. Noise is -1.
UNLABELED = np.iinfo(np.int32).min


def count_labels(labels: Labels) -> dict[int, int]:
    """Count the rows of each label in blocks, since NumPy would widen all the labels at once."""
    counts: dict[int, int] = {}
    for span in spans_of(len(labels), 1):
        own = labels[span][labels[span] != UNLABELED]
        found = np.bincount(own - (least := int(own.min(initial=0))))
        for index in np.flatnonzero(found).tolist():
            counts[index + least] = counts.get(index + least, 0) + int(found[index])
    return dict(sorted(counts.items()))
