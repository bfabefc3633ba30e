"""The measures by which candidates are compared."""

import math
from typing import Any

import numpy as np
from scipy.special import digamma

from coterie._common import Doubles, Flags, Indices
from coterie.cluster._auto._methods import Candidate
from coterie.cluster._auto._sample import Sample
from coterie.core._boundaries import measure_boundaries

# A thin cluster has few edges across any cut, so its boundary can be light by chance. Its neck
# ratio is therefore multiplied by exp(_CHANCE / sqrt(c)), where c is the number of edges in a cut
# through the cluster, divided by the number of neighbors per point.
_CHANCE = 3.0
# A categorical or integer column has empty gaps between its values, which look like valleys. So in
# many dimensions, and where most rows repeat, the valley ratio is raised to at least this.
_LOWEST_VALLEY = 0.3
# Where the valley ratio is the only evidence, it is multiplied by this to be safe.
_LONE_VALLEY = 2.0
# A cluster with fewer than about this many rows, or this fraction of all rows, counts as outliers.
HANDFUL, _HANDFUL_SHARE = 10, 0.005
# A gap separates a cluster by its width alone if it is this many times as long as the cluster's
# longest spanning-tree edge.
_WIDE_GAP = 2.0
# Small clusters have gaps by chance. For a cluster of m rows, _FEW_ROWS / m is a lower limit on a
# nonzero valley ratio, and is added to _WIDE_GAP.
_FEW_ROWS = 8.0
_N_FOR_ENTROPY = 5


def measure(sample: Sample, candidates: list[Candidate]) -> None:
    """Set each candidate's `overlaps`.

    A cluster's overlap is 0 if a gap surrounds it, and 1 or more if its boundary runs through data
    as dense as its inside. It is the geometric mean of two ratios.

    The neck ratio is the weight of the graph's edges that leave the cluster, divided by the weight
    of a typical cut through it, parallel to its boundary. The valley ratio comes from a histogram
    along the line between two clusters' means: it is the height of the valley divided by that of
    the peak. Both are needed, because the graph is noisy in many dimensions, and the line misses
    curved gaps.
    """
    new: dict[bytes, list[Candidate]] = {}
    for each in candidates:
        if each.overlaps is None:
            new.setdefault(each.labels.tobytes(), []).append(each)
    if not new:
        return
    labelings = [equal[0].labels for equal in new.values()]
    found = measure_boundaries(sample.points, sample.graph, labelings, sample.n_threads)
    widths = np.maximum(found.inner_edges, 1) / sample.n_joined
    necks = found.outer / np.maximum(found.inner, 1e-9 * found.outer + 1e-300)
    necks *= np.exp(_CHANCE / np.sqrt(widths))
    is_continuous = sample.has_few_dimensions and sample.n_rows < 2 * len(sample)
    for at, (labels, equal) in enumerate(zip(labelings, new.values(), strict=True)):
        k, sizes = equal[0].n_clusters, sample.sizes(labels)
        neck, valley = necks[at, :k], found.valley[at, :k]
        valley = np.where(valley > 0, np.maximum(valley, _FEW_ROWS / sizes), 0)
        # Along a line the graph has light cuts by chance. With one feature it is ignored, and in a
        # strip it counts only if it falls apart or some valley confirms it.
        is_unconfirmed = sample.is_strip and neck.all() and _LONE_VALLEY * valley.min() >= 1
        if sample.n_features == 1 or is_unconfirmed:
            overlaps = _LONE_VALLEY * valley
        else:
            overlaps = np.sqrt(neck * np.maximum(valley, 0 if is_continuous else _LOWEST_VALLEY))
        overlaps = np.minimum(overlaps, _gap_overlaps(sample, labels, sizes))
        for each in equal:
            each.overlaps = overlaps


def _gap_overlaps(sample: Sample, labels: Indices, sizes: Indices) -> Doubles:
    """Return overlaps that are low for clusters surrounded by a wide gap, and otherwise infinite.

    A gap is wide if it is much longer than any spanning-tree edge within the cluster.

    The neighbor graph bridges such a gap if the rows are few, as between the arms of a thin spiral.
    """
    k, links = labels.max() + 1, sample.shortest_links
    gaps, spans = np.full(k, np.inf), np.zeros(k)
    first, second = labels[links.row], labels[links.col]
    is_inner = first == second
    np.maximum.at(spans, first[is_inner], links.data[is_inner])
    for ends in first, second:
        np.minimum.at(gaps, ends[~is_inner], links.data[~is_inner])
    spans[spans == 0] = np.median(links.data)  # A cluster of equal rows has no inner edge.
    spans *= _WIDE_GAP + _FEW_ROWS / sizes
    is_clear = (gaps > spans) & np.isfinite(gaps)
    return np.divide(spans, gaps, out=np.full(k, np.inf), where=is_clear) ** 2


def cut(sample: Sample, labels: Indices) -> float:
    """Return the normalized cut: the mean fraction of a cluster's edge weight that leaves it."""
    edges = sample.close_edges
    own = labels[edges.row]
    leaving = np.bincount(own, edges.data * (own != labels[edges.col]))
    return float(np.mean(leaving / np.bincount(own, edges.data)))


def are_sizable(sample: Sample, labels: Indices) -> Flags:
    """Return, for each cluster, whether it has too many rows to count as outliers."""
    n = sample.n_rows
    return sample.sizes(labels) >= max(min(HANDFUL, n // 8), 2, _HANDFUL_SHARE * n / 2)


def is_clustering(sample: Sample, labels: Indices) -> bool:
    """Return whether the labels do more than set outliers apart from the rest."""
    sizes = sample.sizes(labels)[are_sizable(sample, labels)]
    return len(sizes) > 1 and bool(sizes.sum() - sizes.max() >= _HANDFUL_SHARE * sample.n_rows)


def separation(sample: Sample, candidate: Candidate, tolerance: float) -> float:
    """Return the labels' entropy, with each cluster's term scaled by 1 - overlap / tolerance.

    A finer clustering therefore scores higher if its new boundaries lie in gaps, and lower if they
    do not. Labels that fail `is_clustering`, such as a single cluster, score minus infinity.
    """
    assert candidate.overlaps is not None
    shares = sample.sizes(candidate.labels) / sample.n_rows
    factors = np.maximum(1 - candidate.overlaps / tolerance, -1)
    factors[~are_sizable(sample, candidate.labels)] = -1
    if not is_clustering(sample, candidate.labels):
        return -np.inf
    return float(-(shares * np.log(shares) * factors).sum())


def agreement(first: Indices, second: Indices, counts: Indices) -> float:
    """Return the normalized mutual information: 1 if the labels agree, and near 0 if unrelated."""
    cells = first * (second.max() + 1) + second
    if cells.max() > 16 * len(cells):
        cells = np.unique(cells, return_inverse=True)[1]
    apart = _entropy(first, counts) + _entropy(second, counts)
    return float(np.clip(2 - 2 * _entropy(cells, counts) / apart, 0, 1)) if apart else 1.0


def _entropy(labels: Indices, counts: Indices) -> float:
    sizes = np.bincount(labels, counts)
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-(shares * np.log(shares)).sum())


def misfit(sample: Sample, mixture: Any) -> float:
    """Return the Kullback-Leibler divergence of a mixture from the data, in nats.

    The data's entropy is estimated from the distances to neighbors (Kozachenko and Leonenko 1987).
    """
    (n, d), distances = sample.points.shape, sample.nearest(_N_FOR_ENTROPY)[1]
    log_volumes = d * np.log(np.maximum(distances[:, -1], 1e-300) * math.sqrt(math.pi))
    entropy = digamma(n) - digamma(distances.shape[1]) + log_volumes.mean() - math.lgamma(d / 2 + 1)
    return float(-mixture.score(sample.points) - entropy)
