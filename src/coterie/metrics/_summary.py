"""A table that describes each cluster."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie import core
from coterie._common import (
    ClusterDistances,
    Indices,
    MetricLike,
    Seed,
    Table,
    as_generator,
    progress_bar,
)
from coterie.core._data import Rows, as_count, column_names, require_memory, thread_count
from coterie.core._metric import metric_rows, traits_of
from coterie.core._validity import Partition, as_partition, silhouettes
from coterie.metrics._features import (
    Feature,
    distinctive,
    effects_of,
    features_of,
    with_twins_and_gaps,
)
from coterie.metrics._profile import Profile, feature_values, profile
from coterie.metrics._sample import sampled_rows
from coterie.metrics._summary_table import ClusterSummary, Trait
from coterie.metrics._topics import name_topics, sample_for_naming

# A sample takes at least this many rows of each cluster, so that its figures are meaningful.
_LEAST_SAMPLE = 20
# Features that say the same thing are sought among this many, on this many rows.
_MOST_COMPARED_FEATURES, _MOST_COMPARED_ROWS = 500, 5000
_N_TYPICAL = 3


def cluster_summary(
    X: Table,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    feature_names: Sequence[str] | None = None,
    n_traits: int = 3,
    measured: Table | None = None,
    texts: Iterable[str | None] | None = None,
    sample_size: int | None = 20_000,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
    **kwds: Any,
) -> ClusterSummary:
    """Summarize each cluster's size, distances and distinctive features, as a printable table.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        -1 is noise, which belongs to no cluster but counts in the overall means.
    metric, n_jobs, verbose, **kwds
        As for `pairwise_distances`.
    feature_names : list of str, optional
        By default a data frame's, or x0, x1 and so on.
    n_traits : int, default=3
        The most features to name for each cluster.
    measured : table with the same rows, optional
        What was clustered, if that is not `X`: scaled features, or precomputed distances. Distances
        are then taken from it, while features are described in the units of `X`, which may hold
        categories and missing cells.
    texts : list or column of str, optional
        A document for each row. Each cluster is then named by its most distinctive words and
        phrases. A missing document counts as empty.
    sample_size : int or None, default=20000
        Distances take quadratic time, so above this many rows they are those within a sample that
        has at least 20 rows of each cluster. Diameters can then be too small and separations too
        large. None measures all rows.
    random_state : int, RandomState, Generator or None, default=0

    Returns
    -------
    labels, sizes : arrays of shape (n_clusters,)
    within, diameters
        The mean and the greatest distance between two rows of the cluster.
    between, separation
        The mean over its rows of their mean distance to the nearest other cluster, and the least
        distance to a row of another. Both are infinite if there is no other.
    nearest
        The cluster that is the nearest for most of its rows.
    silhouettes
        The mean over its rows.
    traits : for each cluster, a list of (feature, mean, overall, effect)
        The features whose means are the most standard deviations from the overall ones. A
        column gives at most one, and so do columns that say the same thing.
    descriptions : for each cluster, a list of str
        The traits as sentences.
    means, feature_names
        All means, of shape (n_clusters, len(feature_names)). That of a category is its share.
    n_noise, n_measured : int
    typical_rows
        For each cluster, the numbers of the three measured rows that are closest to its others on
        average, the closest first. Rows with missing cells come last.
    effects
        How many standard deviations each of `means` is from the overall mean.
    features : list of (column, level, kind, overall, deviation, twin, has_gaps)
        For each of `feature_names`. `twin` is the index of the first that says the same thing.
    names, words : lists, or None without `texts`
        Each cluster's name, which no other has, and up to ten distinctive words and phrases.

    The result is a named tuple that also has `to_frame()`.

    Examples
    --------
    >>> cluster_summary([[0, 5], [2, 5], [10, 5], [14, 5]], [0, 0, 1, 1], feature_names=["a", "b"])
    cluster  size  within  diameter  between  separation  nearest  silhouette
          0     2       2         2       11           8        1        0.82
          1     2       4         4       11           8        0        0.62
    <BLANKLINE>
    cluster  what sets it apart
          0  Lower a: 1.0 on average, against 6.5 overall.
          1  Higher a: 12.0 on average, against 6.5 overall.
    """
    n_threads, n_traits = thread_count(n_jobs), as_count(n_traits, "n_traits", 0)
    name = "X" if measured is None else "measured"
    rows = described = metric_rows(
        X if measured is None else measured, name, metric, kwds, n_threads
    )
    if measured is not None:
        described = _as_described(X, n_threads)
        as_partition(labels, described.shape[0])
    everything = as_partition(labels, rows.shape[0])
    kept = everything.names != -1
    topics = [None, None] if texts is None else _topics(texts, everything)
    names, sizes = everything.names[kept], everything.sizes[kept]
    if metric == "precomputed" and measured is None:
        profiled = Profile([], np.empty((len(kept), 0)), np.empty(0), np.empty(0), np.empty((2, 0)))
    else:
        d = described.shape[1]
        given = column_names(X) if feature_names is None else feature_names
        titles = [f"x{j}" for j in range(d)] if given is None else list(map(str, given))
        if len(titles) != d:
            raise ValueError(
                f"feature_names has {len(titles)} names; give one for each of the {d} columns"
            )
        require_memory(24 * len(kept) * d, "Holding the clusters' means", "pass fewer columns")
        profiled = profile(described, everything, titles, n_threads)
    chosen = _choose_rows(everything, sample_size, random_state)
    figures: list[Any] = [np.empty(0)] * 4 + [names, np.empty(0)]
    typical = []
    if len(chosen):
        sample = rows if len(chosen) == rows.shape[0] else sampled_rows(rows, chosen, metric)
        clusters = as_partition(everything.codes[chosen], None)
        with progress_bar(verbose, "cluster_summary") as progress:
            found = core.cluster_distances(
                sample,
                clusters.codes,
                metric=metric,
                metric_params=kwds,
                extremes=True,
                n_jobs=n_jobs,
                progress=progress,
            )
        figures = _by_cluster(found, clusters, names)
        in_rows = np.arange(len(chosen)) if sample is rows else chosen
        # A row with missing values is compared on fewer cells, and so looks closer than it is.
        has_missing = (
            np.isnan(sample.values).any(axis=1)
            if traits_of(metric).takes_holes
            else np.zeros(len(chosen))
        )
        ranked = in_rows[np.lexsort((in_rows, found.within, has_missing, clusters.codes))]
        typical = [
            own[:_N_TYPICAL].copy() for own in np.split(ranked, clusters.sizes.cumsum()[:-1])
        ]
    means, features = profiled.means[kept], _features(profiled, described, everything)
    effects = effects_of(means, features)
    traits = [
        [
            Trait(profiled.names[j], means.item(c, j), features[j].overall, effects.item(c, j))
            for j in own
        ]
        for c, own in enumerate(distinctive(features, effects, n_traits))
    ]
    n_noise = int(everything.sizes[~kept].sum())
    described_by = [traits, means, profiled.names, n_noise, len(chosen), typical, effects, features]
    return ClusterSummary._make([names, sizes, *figures, *described_by, *topics])


def _topics(texts: Iterable[str | None], clusters: Partition) -> list[Any]:
    """Return the summary's fields `names` and `words`."""
    is_table = isinstance(texts, str) or len(getattr(texts, "shape", ())) > 1
    documents = [] if is_table else [*getattr(texts, "to_pylist", lambda: texts)()]
    if len(documents) != len(clusters.codes) or not any(isinstance(own, str) for own in documents):
        raise ValueError(
            f"texts must hold a string for each of the {len(clusters.codes)} rows; pass a list or "
            "one column of documents"
        )
    rows = sample_for_naming(codes := clusters.codes.astype(np.int64))
    sample = [own if isinstance(own := documents[row], str) else "" for row in rows]
    (named,) = name_topics(sample, codes[rows, None])
    return [[*itertools.compress(field, clusters.names != -1)] for field in named]


def _as_described(X: Table, n_threads: int) -> Rows:
    is_plain = hasattr(X, "tocsr") or (isinstance(X, np.ndarray) and X.dtype.kind in "iuf")
    return metric_rows(
        X, "X", "euclidean" if is_plain else "gower", None, n_threads, allow_nan=True
    ).wide()


def _choose_rows(clusters: Partition, sample_size: int | None, random_state: Seed) -> Indices:
    sizes = np.where(clusters.names != -1, clusters.sizes, 0)
    if sample_size is None or sizes.sum() <= as_count(sample_size, "sample_size"):
        return np.flatnonzero(sizes[clusters.codes])
    quotas = np.minimum(sizes, np.maximum(sizes * sample_size // sizes.sum(), _LEAST_SAMPLE))
    shuffled = as_generator(random_state).permutation(len(clusters.codes))
    order = shuffled[np.argsort(clusters.codes[shuffled], kind="stable")]
    ends = clusters.sizes.cumsum() - clusters.sizes + quotas
    return order[np.arange(len(order)) < np.repeat(ends, clusters.sizes)]


def _by_cluster(found: ClusterDistances, clusters: Partition, names: NDArray[Any]) -> list[Any]:
    """Return the summary's fields from `within` to `silhouettes`."""
    assert found.farthest is not None
    assert found.closest is not None
    k, codes = len(names), clusters.codes
    within, between, widths = (
        np.bincount(codes, values) / clusters.sizes
        for values in (found.within, found.between, silhouettes(found, clusters))
    )
    diameters, separation = np.zeros(k), np.full(k, np.inf)
    np.maximum.at(diameters, codes, found.farthest)
    np.minimum.at(separation, codes, found.closest)
    links, votes = np.unique(
        codes.astype(np.int64) * k + found.neighbors.clip(0), return_counts=True
    )
    links = links[np.lexsort((-votes, links // k))]
    nearest = links[np.searchsorted(links // k, np.arange(k))] % k
    return [within, diameters, between, separation, names[nearest], widths]


def _features(profiled: Profile, rows: Rows, clusters: Partition) -> list[Feature]:
    """Return the features, with twins among those that differ most between the clusters."""
    features = features_of(profiled.names, profiled.overall, profiled.variances)
    if not features:
        return features
    strengths = np.nan_to_num(np.abs(effects_of(profiled.means, features))).max(axis=0)
    compared = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_COMPARED_FEATURES])
    n = rows.shape[0]
    chosen = np.sort(np.random.default_rng(0).choice(n, min(n, _MOST_COMPARED_ROWS), replace=False))
    values = feature_values(rows, chosen, profiled.origins[:, compared])
    return with_twins_and_gaps(features, compared, values, clusters.codes[chosen])
