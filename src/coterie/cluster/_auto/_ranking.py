"""Ranking clusterings that were made elsewhere, by the criteria of `AutoClustering`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coterie import core
from coterie._base import training_pairs
from coterie._common import Doubles, MetricLike, MetricParams, Seed, Table
from coterie.cluster._auto._counting import STRICT, Count, count_clusters, is_few_values
from coterie.cluster._auto._evidence import is_clustering, measure, separation
from coterie.cluster._auto._methods import Candidate, Methods
from coterie.cluster._auto._sample import draw_sample
from coterie.cluster._auto._search import search
from coterie.cluster._clusterers import clustered_rows, draw_seed
from coterie.core._data import thread_count
from coterie.core._hierarchy import check_distance_table, number_by_first_row
from coterie.core._metric import metric_rows
from coterie.core._validity import as_partition

_MAX_CLUSTERS = 100


class Ranking(NamedTuple):
    scores: Doubles  # From 0 to 1; higher is better.
    recommended: int | None  # None if no clustering does more than set outliers apart.
    has_structure: bool  # If False, the scores only say which split is the least arbitrary.


class SeparationJudge:
    """A scorer of one table's clusterings by `separation`. They share one sample and one graph."""

    def __init__(
        self,
        X: Table,
        metric: MetricLike,
        params: MetricParams,
        seed: int,
        n_jobs: int | None,
        n_clusters: int = 1,
    ) -> None:
        n_threads = thread_count(n_jobs)
        rows = metric_rows(X, "X", metric, params, n_threads)
        pairs = training_pairs(rows, metric, params, n_threads)
        check_distance_table(pairs, n_threads)
        chosen, _, self.sample = draw_sample(rows, pairs.metric, n_clusters, seed, n_threads)
        self.seed, self._n_rows = seed, rows.shape[0]
        self._rows, self._saw_gaps = chosen[self.sample.firsts], False

    def read(self, labels: ArrayLike) -> tuple[Candidate, float]:
        """Return the labels as a candidate, and the fraction of the rows that are not noise.

        In the candidate, each noise row has the label of the nearest row that is not noise.
        """
        given, sample = np.asarray(labels), self.sample
        codes = as_partition(given, self._n_rows).codes[self._rows].astype(np.int64)
        kept = clustered_rows(given.ravel()[self._rows])
        if 0 < len(kept) < len(sample):
            nearest = core.knn(sample.points[kept], sample.points, 1, n_jobs=sample.n_threads)[0]
            codes = codes[kept[nearest[:, 0]]]
        share = len(clustered_rows(given.ravel())) / self._n_rows
        return Candidate("given", number_by_first_row(codes)), share

    def score(self, labels: Any) -> float:
        """Return the separation. If positive, it is scaled by the fraction that is not noise.

        The score is NaN for a single cluster, with or without a few outliers.
        """
        candidate, share = self.read(labels)
        if not is_clustering(self.sample, candidate.labels):
            return np.nan
        if is_few_values(self.sample):
            candidate.overlaps = np.zeros(candidate.n_clusters)
        measure(self.sample, [candidate])
        self._saw_gaps |= separation(self.sample, candidate, STRICT) > 0
        score = separation(self.sample, candidate, self._count.tolerance)
        return min(score, share * score)

    def found_structure(self) -> bool:
        """Return whether the data, or any clustering scored so far, shows several clusters."""
        return self._saw_gaps or self._count.has_structure

    def expected_count(self) -> int:
        """Return the number of clusters that `AutoClustering` finds in the data."""
        return self._count.k if self._count.has_structure else 1

    @cached_property
    def _count(self) -> Count:
        return count_clusters(Methods(self.sample, self.seed), _MAX_CLUSTERS)


def rank_clusterings(
    X: Table,
    labelings: Sequence[ArrayLike],
    *,
    metric: MetricLike = "euclidean",
    metric_params: MetricParams = None,
    n_clusters: int | None = None,
    max_clusters: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> Ranking:
    """Score clusterings of `X`, with any numbers of clusters and negative labels for noise.

    They compete with the candidates of `AutoClustering` with the same `n_clusters` and
    `max_clusters`. Each one's score is its agreement with the winner, times the share of its rows
    that is not noise. Ties go to the first.
    """
    seed = draw_seed(random_state)
    judge = SeparationJudge(X, metric, metric_params, seed, n_jobs, n_clusters or 1)
    sample, given = judge.sample, [judge.read(labels) for labels in labelings]
    most = max_clusters or _MAX_CLUSTERS
    verdict = search(Methods(sample, seed), n_clusters, most, [each for each, _ in given])
    scores = np.array(
        [
            share * verdict.score(sample, each) if is_clustering(sample, each.labels) else 0.0
            for each, share in given
        ]
    )
    recommended = int(scores.argmax()) if scores.any() else None
    return Ranking(scores, recommended, verdict.has_structure is not False)
