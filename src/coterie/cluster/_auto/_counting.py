"""Choosing the number of clusters, by finding the candidate with the highest `separation`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie._common import Progress
from coterie.cluster._auto._evidence import is_clustering, measure, separation
from coterie.cluster._auto._methods import Candidate, Methods
from coterie.cluster._auto._sample import Sample
from coterie.cluster._auto._structure import has_structure

# The two tolerances of `separation`: a cluster with this much overlap adds 0 to the score. Under
# STRICT, no split of structureless data has a positive score. In many dimensions real clusters
# overlap more, so LENIENT is used to count them.
STRICT, LENIENT = 0.9, 1.3
_RESOLUTIONS = (0.03, 0.1, 0.3, 1.0)
# Every k up to _DENSE_GRID is tried. After that, k grows by the factor _GRID_STEP.
_DENSE_GRID, _GRID_STEP = 10, 1.25
# If there are at most _FEW_VALUES distinct rows, with at least _MANY_COPIES copies on average, each
# distinct row is a cluster.
_FEW_VALUES, _MANY_COPIES = 12, 5
_FEWEST_POINTS = 4
# This many of the largest well separated clusters are tested for structure within them.
_CLUSTERS_TESTED = 3


class Count(NamedTuple):
    k: int  # If there is no structure, this is the k of the best-scoring split, or 1.
    has_structure: bool
    tolerance: float
    tried: list[Candidate]


def count_clusters(
    methods: Methods, max_clusters: int, given: Sequence[Candidate] = (), progress: Progress = None
) -> Count:
    """Choose k. The `given` candidates compete with those that the methods find."""
    sample, tried = methods.sample, list(given)
    if is_few_values(sample) and len(sample) <= max_clusters:
        return Count(len(sample), True, STRICT, tried)
    if len(sample) < _FEWEST_POINTS:
        return Count(1, False, STRICT, tried)
    measure(sample, tried)
    tried += _scan(methods, max_clusters, progress)
    tolerance = widest_tolerance(sample)
    strict, leader = _leader(sample, tried, STRICT), _leader(sample, tried, tolerance)
    if not is_clustering(sample, leader.labels):
        return Count(1, False, STRICT, tried)
    if separation(sample, strict, STRICT) <= 0:
        is_found = tolerance == LENIENT and has_structure(sample, slice(None), methods.seed)
        return Count(leader.n_clusters, is_found, tolerance, tried)
    # LENIENT would also split a large Gaussian, so its larger k is accepted only if one of STRICT's
    # clusters has structure within it.
    if leader.n_clusters > strict.n_clusters:
        largest = np.argsort(-sample.sizes(strict.labels), kind="stable")[:_CLUSTERS_TESTED]
        if not any(has_structure(sample, strict.labels == c, methods.seed) for c in largest):
            leader, tolerance = strict, STRICT
    return Count(leader.n_clusters, True, tolerance, tried)


def widest_tolerance(sample: Sample) -> float:
    return STRICT if sample.has_few_dimensions else LENIENT


def is_few_values(sample: Sample) -> bool:
    """Return whether the rows are copies of so few points that a neighbor graph is useless."""
    is_few = len(sample) <= min(_FEW_VALUES, sample.n_rows / _MANY_COPIES)
    return is_few and is_clustering(sample, np.arange(len(sample)))


def _leader(sample: Sample, measured: Sequence[Candidate], tolerance: float) -> Candidate:
    return max(measured, key=lambda each: (separation(sample, each, tolerance), -each.n_clusters))


def _scan(methods: Methods, max_clusters: int, progress: Progress) -> list[Candidate]:
    """Return Leiden's candidates, and those of the quick methods for a range of k.

    The grid of k is refined around the best values.
    """
    sample, counts = methods.sample, set[int]()
    most = min(max_clusters, max(len(sample) // 3, 2))
    communities = [methods.leiden(resolution) for resolution in _RESOLUTIONS]
    distinct = {each.labels.tobytes(): each for each in communities}.values()
    tried = [each for each in distinct if 1 < each.n_clusters <= most]
    tolerances = sorted({STRICT, widest_tolerance(sample)})

    def best_counts(*new_counts: int) -> list[int]:
        """Try these values of k too, and return the best k so far under each tolerance."""
        counts.update(new_counts)
        tried.extend(each for k in new_counts for each in methods.quick(k))
        measure(sample, tried)
        return [_leader(sample, tried, tolerance).n_clusters for tolerance in tolerances]

    # There are rarely more well separated clusters than Leiden finds at its highest resolution.
    k, expected = 2, max(communities[-1].n_clusters, _DENSE_GRID)
    while True:
        best = best_counts(k)
        if k >= min(most, max(expected, 1.5 * max(best))):
            break
        if progress:
            progress(0.8 * min(k / expected, 1))
        k = min(k + 1 if k < _DENSE_GRID else round(k * _GRID_STEP), most)
    while untried := {near for k in best for near in _halfway(k, counts)} - counts:
        best = best_counts(*sorted(untried))
    return tried


def _halfway(k: int, counts: set[int]) -> tuple[int, int, int]:
    """Return k, and the midpoints between k and the nearest `counts` below and above it."""
    below = max((other for other in counts if other < k), default=k)
    above = min((other for other in counts if other > k), default=k)
    return (below + k + 1) // 2, k, (k + above) // 2
