"""The measures by which candidates are compared."""

import numpy as np

from coterie import core
from coterie._common import Doubles, Indices
from coterie.cluster._auto._methods import Candidate
from coterie.cluster._auto._sample import Sample
from coterie.core._boundaries import measure_boundaries
from coterie.core._data import serial_blas
from coterie.core._linalg import centered, product

# Chance alone leaves a narrow neck with few edges. A cluster whose cuts hold c edges for each
# neighbor must have a boundary that is exp(_CHANCE / sqrt(c)) times lighter to make up for that.
_CHANCE = 3.0
# With one feature the valley is the only evidence, so it must be this many times as deep.
_LONE_VALLEY = 2.0
# A cluster with under so many rows, or this share of them, is a handful of outliers.
_HANDFUL, _HANDFUL_SHARE = 10, 0.005
_N_FOR_CUTS = 10
# The test for structure: its rows, its neighbors, the share of rows that it sets aside as
# outliers, and how much closer than in structureless data the neighbors must be.
_TESTED_ROWS, _TESTED_NEIGHBORS, _TRIMMED, _CLOSER = 1000, 5, 0.03, 0.03


def measure(sample: Sample, candidates: list[Candidate]) -> None:
    """Set each candidate's `overlaps` and `cut`.

    A cluster's overlap is 0 if a gap surrounds it, and 1 or more if its boundary runs through data
    as dense as its inside. It is the geometric mean of two ratios, since each has a blind spot:
    the graph is noisy in many dimensions, and the line between means misses curved gaps.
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
    overlaps = np.sqrt(necks * np.exp(_CHANCE / np.sqrt(widths)) * found.valley)
    if sample.n_features == 1:  # The line shows everything, and the graph only adds noise.
        overlaps = _LONE_VALLEY * found.valley
    cuts = found.outer / np.maximum(found.volume, 1e-300)
    for at, equal in enumerate(new.values()):
        for each in equal:
            each.overlaps = overlaps[at, : each.n_clusters]
            each.cut = float(cuts[at, : each.n_clusters].mean())


def are_sizable(sample: Sample, labels: Indices) -> np.ndarray:
    """For each cluster, whether it is more than a handful of rows."""
    n = sample.n_rows
    return sample.sizes(labels) >= max(min(_HANDFUL, n // 8), 2, _HANDFUL_SHARE * n / 2)


def is_clustering(sample: Sample, labels: Indices) -> bool:
    """Whether the labels do more than set outliers apart from the rest."""
    sizes = sample.sizes(labels)[are_sizable(sample, labels)]
    return len(sizes) > 1 and bool(sizes.sum() - sizes.max() >= _HANDFUL_SHARE * sample.n_rows)


def separation(sample: Sample, candidate: Candidate, tolerance: float) -> float:
    """The entropy of the labels, with each cluster's part scaled by 1 - overlap / tolerance.

    So a finer clustering gains if its new boundaries lie in gaps, and loses if they do not. One
    cluster scores 0.
    """
    assert candidate.overlaps is not None
    shares = sample.sizes(candidate.labels) / sample.n_rows
    factors = np.maximum(1 - candidate.overlaps / tolerance, -1)
    factors[~are_sizable(sample, candidate.labels)] = -1
    if not is_clustering(sample, candidate.labels):
        return -np.inf
    return float(-(shares * np.log(shares) * factors).sum())


def agreement(first: Indices, second: Indices, counts: Indices) -> float:
    """Normalized mutual information: 1 for equal clusterings, and near 0 for unrelated ones."""
    cells = first * (second.max() + 1) + second
    if cells.max() > 16 * len(cells):
        cells = np.unique(cells, return_inverse=True)[1]
    apart = _entropy(first, counts) + _entropy(second, counts)
    return float(np.clip(2 - 2 * _entropy(cells, counts) / apart, 0, 1)) if apart else 1.0


def _entropy(labels: Indices, counts: Indices) -> float:
    sizes = np.bincount(labels, counts)
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-(shares * np.log(shares)).sum())


def has_structure(sample: Sample, seed: int) -> bool:
    """Whether the points crowd together more than both kinds of structureless data would.

    One is a Gaussian with their covariance. The other has their columns shuffled apart, which
    leaves uniform data as it is.
    """
    rng, n_threads = np.random.default_rng(seed), sample.n_threads
    points = sample.points[rng.permutation(len(sample))[:_TESTED_ROWS]]
    if len(points) < 4 * _TESTED_NEIGHBORS:
        return False
    # Outliers would widen the Gaussian.
    order = np.argsort(_log_radii(points, n_threads), kind="stable")
    points = centered(points[order[: len(order) - int(_TRIMMED * len(order))]])
    n, own = len(points), _log_radii(points, n_threads)
    with serial_blas():
        root = np.linalg.qr(points, mode="r") / np.sqrt(n - 1)
    gaussian = product(rng.standard_normal((n, len(root))), root, n_threads)
    for reference in gaussian, rng.permuted(points, axis=0):
        other = _log_radii(reference, n_threads)
        error = np.sqrt((own.var() + other.var()) / n)
        if other.mean() - own.mean() < _CLOSER + 3 * error:
            return False
    return True


def _log_radii(points: Doubles, n_threads: int) -> Doubles:
    distances = core.knn(points, None, _TESTED_NEIGHBORS, n_jobs=n_threads)[1]
    return np.log(np.maximum(distances[:, -1], 1e-300))
