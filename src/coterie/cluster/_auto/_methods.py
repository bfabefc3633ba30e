"""The methods that are tried. They share the sample's neighbor lists and spanning tree."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from coterie import core
from coterie._common import Doubles, Indices
from coterie.cluster._agglomerative import AgglomerativeClustering
from coterie.cluster._auto._sample import Sample
from coterie.cluster._kmeans import KMeans
from coterie.cluster._leiden import Leiden
from coterie.cluster._spanning import Genie, Lumbermark
from coterie.cluster._spectral import SpectralClustering
from coterie.core._graph import labels_by_pivots, listing_graph
from coterie.core._hierarchy import genie_labels, lumbermark_labels, number_by_first_row, top_nodes
from coterie.mixture import GaussianMixture

# Eigenvectors take time quadratic in their number. The first limit applies during the search for k,
# and the second once k is known.
_SCANNED_EIGENVECTORS, _MOST_EIGENVECTORS = 12, 40
# The largest k d^2 for a mixture with full covariances, which cost that much for each row.
_MOST_COVARIANCE_VALUES = 100_000
# This fraction of the variance within the k-means clusters is added to a mixture's variances.
# Without it, a mixture would collapse on a column that is constant within a cluster.
_REGULARIZATION, _REGULARIZATION_IN_FEW_DIMENSIONS = 0.1, 0.01
# The settings of k-means during the search for k, and once k is known.
_ROUGH: dict[str, Any] = {"n_init": 1, "max_iter": 8, "tol": 1e-2}
_THOROUGH: dict[str, Any] = {"n_init": 3, "max_iter": 50}


@dataclass(eq=False)
class Candidate:
    """A clustering of a sample's points, and what is known of it."""

    method: str
    labels: Indices
    # Returns the fitted estimator that gives these clusters, with its labels for the points.
    build: Callable[[], Any] | None = field(default=None, repr=False)
    can_predict: bool = False  # Whether that estimator labels new points.
    resolution: float | None = None  # Only Leiden's candidates have one.
    overlaps: Doubles | None = None

    @cached_property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1


class Methods:
    """Each method gives a candidate with k clusters, or None where it would cost too much."""

    def __init__(self, sample: Sample, seed: int) -> None:
        self.sample, self.seed = sample, seed
        self.shared: dict[str, Any] = {"random_state": seed, "n_jobs": sample.n_threads}
        self.weights = sample.counts.astype(np.float64)
        self._kmeans: dict[tuple[int, bool], KMeans] = {}

    def quick(self, k: int) -> list[Candidate]:
        """Return the candidates that are cheap enough to try for many k."""
        found = [self.kmeans(k, rough=True), self.ward(k), self.lumbermark(k), self.genie(k)]
        return found + ([self._spectral_scan(k)] if k <= self._eigenvectors.shape[1] else [])

    def thorough(self, k: int) -> list[Candidate]:
        """Return a candidate from each method, with the simplest to explain and apply first."""
        found = [self.kmeans(k), self.mixture(k, "tied"), self.mixture(k, "full"), self.ward(k)]
        found += [self.spectral(k), self.lumbermark(k), self.genie(k)]
        return [each for each in found if each is not None]

    def kmeans(self, k: int, *, rough: bool = False) -> Candidate:
        model = self._fitted_kmeans(k, rough)
        return _candidate("k-means", model.labels_, lambda: model, can_predict=True)

    def mixture(self, k: int, kind: str) -> Candidate | None:
        points, start = self.sample.points, self._fitted_kmeans(k, False)
        d, sizes = points.shape[1], np.bincount(start.labels_, self.weights, k)
        variance = start.inertia_ / self.sample.n_rows / d
        if not (variance > 0 and sizes.all()) or (
            kind == "full" and k * d * d > _MOST_COVARIANCE_VALUES
        ):
            return None
        few = self.sample.has_few_dimensions
        model = GaussianMixture(
            k,
            covariance_type=kind,
            reg_covar=variance * (_REGULARIZATION_IN_FEW_DIMENSIONS if few else _REGULARIZATION),
            max_iter=30,
            weights_init=sizes / sizes.sum(),
            means_init=start.cluster_centers_,
            precisions_init=np.tile(np.eye(d) / variance, (k, 1, 1) if kind == "full" else 1),
            **self.shared,
        )
        try:
            with warnings.catch_warnings(action="ignore"):  # A rough fit serves as a candidate.
                labels = model.fit_predict(points, sample_weight=self.weights)
        except ValueError:  # The covariances are too ill-conditioned to factorize.
            return None
        if len(np.unique(labels)) < k:
            return None
        name = "tied mixture" if kind == "tied" else "mixture"
        return _candidate(name, labels, lambda: model, can_predict=True)

    def ward(self, k: int) -> Candidate:
        model = AgglomerativeClustering(k, n_jobs=self.sample.n_threads)
        labels = top_nodes(self._ward_linkage, len(self.sample) - k)
        return _candidate("Ward", labels, lambda: model.fit(self.sample.points))

    def lumbermark(self, k: int) -> Candidate:
        sample = self.sample
        model = Lumbermark(k, n_neighbors=sample.n_for_cores, n_jobs=sample.n_threads)
        labels = lumbermark_labels(sample.tree, sample.counts, k, skip_leaves=model.n_neighbors > 0)
        return _candidate("Lumbermark", labels, lambda: model.fit(sample.points[sample.inverse]))

    def genie(self, k: int) -> Candidate:
        sample = self.sample
        model = Genie(k, n_neighbors=sample.n_for_cores, n_jobs=sample.n_threads)
        labels = genie_labels(sample.tree, sample.counts, k)
        return _candidate("Genie", labels, lambda: model.fit(sample.points[sample.inverse]))

    def spectral(self, k: int) -> Candidate | None:
        if k > _MOST_EIGENVECTORS:
            return None
        model = SpectralClustering(
            k,
            affinity="precomputed",
            assign_labels="cluster_qr",
            eigen_tol=self._tol,
            **self.shared,
        )
        with warnings.catch_warnings(action="ignore"):  # A disconnected graph is fine here.
            model.fit(self._affinities)
        return _candidate("spectral", model.labels_, lambda: model)

    def leiden(self, resolution: float) -> Candidate:
        model = Leiden(resolution=resolution, affinity="precomputed", **self.shared)
        labels = model.fit(self._affinities).labels_
        return _candidate("Leiden", labels, lambda: model, resolution=resolution)

    def consensus(self, k: int, voters: list[Candidate]) -> Candidate:
        """Run k-means on the voters' one-hot labels. Rows that most voters join stay together."""
        counts = [each.n_clusters for each in voters]
        columns = np.column_stack([each.labels for each in voters]) + np.cumsum(counts) - counts
        model = KMeans(k, refine=True, **_THOROUGH, **self.shared)
        with warnings.catch_warnings(action="ignore"):
            model.fit(listing_graph(columns, sum(counts)), sample_weight=self.weights)
        return _candidate("consensus", model.labels_, lambda: model)

    def _spectral_scan(self, k: int) -> Candidate:
        """Return `spectral(k)`, up to rounding, from eigenvectors that are computed only once."""
        vectors = np.ascontiguousarray(self._eigenvectors[:, :k])
        return _candidate("spectral", labels_by_pivots(vectors, self.sample.n_threads), None)

    def _fitted_kmeans(self, k: int, rough: bool) -> KMeans:
        if (k, rough) not in self._kmeans:
            model = KMeans(k, refine=True, **(_ROUGH if rough else _THOROUGH), **self.shared)
            with warnings.catch_warnings(action="ignore"):
                self._kmeans[k, rough] = model.fit(self.sample.points, sample_weight=self.weights)
        return self._kmeans[k, rough]

    @cached_property
    def _ward_linkage(self) -> Doubles:
        return core.linkage(self.sample.points, "ward", n_jobs=self.sample.n_threads)

    @cached_property
    def _affinities(self) -> Any:
        """Return the neighbor graph for spectral clustering and Leiden.

        In many dimensions it has more neighbors, to average out the noise, weighted by 1 / rank.
        """
        few = self.sample.has_few_dimensions
        neighbors = self.sample.nearest(self.sample.n_close)[0] if few else self.sample.lists[0]
        listed = listing_graph(neighbors, len(neighbors))
        if not few:
            listed.data /= np.tile(np.arange(1, neighbors.shape[1] + 1), len(neighbors))
        return scipy.sparse.csr_array(listed + listed.T)

    @property
    def _tol(self) -> float:
        return 0.0 if self.sample.has_few_dimensions else 1e-3

    @cached_property
    def _eigenvectors(self) -> Doubles:
        count = min(_SCANNED_EIGENVECTORS, len(self.sample))
        with warnings.catch_warnings(action="ignore"):
            return core.spectral_embedding(self._affinities, count, tol=self._tol, **self.shared)


def _candidate(
    method: str, labels: Any, build: Callable[[], Any] | None, **known: Any
) -> Candidate:
    return Candidate(method, number_by_first_row(labels.astype(np.int64)), build, **known)
