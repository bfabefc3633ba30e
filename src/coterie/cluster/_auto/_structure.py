"""A test for structure that needs no gaps, for groups that overlap in many dimensions."""

import numpy as np

from coterie import core
from coterie._common import Doubles, Flags
from coterie.cluster._auto._evidence import HANDFUL
from coterie.cluster._auto._sample import Sample
from coterie.core._data import serial_blas
from coterie.core._linalg import centered, principal_axes, product

# The test uses up to _TESTED_ROWS rows, tries each k in _TESTED_COUNTS, and draws _N_REFERENCES
# data sets of each kind. The data's log inertia must lie below the references' mean by _TIGHTER
# plus _DEVIATIONS standard deviations.
_TESTED_ROWS, _TESTED_COUNTS, _N_REFERENCES = 2000, (2, 4, 8, 32), 5
_TIGHTER, _DEVIATIONS = 0.015, 4.0
_ROWS_PER_CLUSTER = 12


def has_structure(sample: Sample, members: Flags | slice, seed: int) -> bool:
    """Return whether k-means finds tighter clusters in these points than in structureless data.

    This is the gap statistic against two kinds of reference data. One is a Gaussian with the
    points' covariance. In the other, each column is shuffled independently, so that uniform data
    stays uniform.
    """
    rng, n_threads = np.random.default_rng(seed), sample.n_threads
    # Repeated rows keep their weight, but a repetition of the whole table is divided out.
    rows = np.repeat(np.arange(len(sample))[members], sample.counts[members] // sample.counts.min())
    points = sample.points[rng.permutation(rows)[:_TESTED_ROWS]]
    n_distinct = len(np.unique(rows))
    if not (ks := [k for k in _TESTED_COUNTS if _ROWS_PER_CLUSTER * k <= n_distinct]):
        return False
    # Outliers alone would pass the test, so they are dropped: first those far from the rest, and
    # then those that are far only after whitening.
    points = centered(points[_are_near(points)])
    deviations, axes = principal_axes(points)
    points = centered(points[_are_near(product(points, axes.T, n_threads) / deviations)])
    with serial_blas():
        root = np.asarray(np.linalg.qr(points, mode="r"))
    tables = [points]
    tables += [rng.permuted(points, axis=0) for _ in range(_N_REFERENCES)]
    for _ in range(_N_REFERENCES):
        with serial_blas():  # Orthonormal draws give exactly the same covariance.
            draws = np.linalg.qr(centered(rng.standard_normal((len(points), len(root)))))[0]
        tables.append(product(draws, root, n_threads))
    fits = core.kmeans_batch(
        [table for table in tables for _ in ks],
        np.tile(ks, len(tables)),
        n_init=2,
        max_iter=20,
        random_state=seed,
        n_jobs=n_threads,
    )
    logs = np.log(np.maximum(fits.inertia, 1e-300)).reshape(len(tables), -1)
    references = logs[1:].reshape(2, _N_REFERENCES, -1)
    limits = references.mean(axis=1) - _DEVIATIONS * references.std(axis=1, ddof=1) - _TIGHTER
    return bool((logs[0] < limits.min(axis=0)).any())


def _are_near(points: Doubles) -> Flags:
    """Return which points lie within twice the radius, about the median, that holds nearly all."""
    radii = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    usual = np.sort(radii)[-1 - min(max(HANDFUL, len(radii) // 20), len(radii) // 2)]
    return radii <= (2 * usual or np.inf)
