"""Fitting a clusterer for several k, and keeping the best."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from coterie._base import take_rows
from coterie._common import Doubles, Indices, Seed, Table, progress_bar
from coterie.cluster._auto import SeparationJudge
from coterie.cluster._clusterers import as_k_values, clustered_rows, copy_for, draw_seed, metric_of
from coterie.cluster._gap import gap_statistic
from coterie.cluster._kmeans import KMeans
from coterie.core._data import MAX_LENGTH
from coterie.core._validity import as_partition
from coterie.metrics import (
    calinski_harabasz_score,
    davies_bouldin_score,
    dbcv_score,
    silhouette_score,
)
from coterie.mixture import GaussianMixture

# The sign is 1 where higher scores are better.
_SIGNS = {
    "separation": 1,
    "gap": 1,
    "silhouette": 1,
    "calinski_harabasz": 1,
    "davies_bouldin": -1,
    "dbcv": 1,
    "bic": -1,
}
_N_INIT = 10
_MOST_K = 100  # The default range grows no further.


class Choice(NamedTuple):
    """The chosen count and its model. The arrays have an entry for each of `k_values`."""

    best_k: int
    scores: Doubles
    model: Any
    k_values: Indices
    criterion: str
    standard_error: Doubles | None = None


def choose_k(
    X: Table,
    k_values: ArrayLike | None = None,
    criterion: str | None = None,
    *,
    clusterer: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **options: Any,
) -> Choice:
    """Fit a clusterer for each of `k_values`, and return the scores and the best model.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
        Only the separation, the silhouette and DBCV take sparse rows.
    k_values : list of int, optional
        The counts to try, each below n_samples. By default they run from 1 to 10, and then on to
        twice the best so far, up to 100. For the separation they also run to twice the number of
        clusters that `AutoClustering` finds.
    criterion : str, optional
        By default "separation", or "silhouette" if k is not the number of clusters.
        "separation" is the score by which `AutoClustering` chooses k: it rises with each boundary
        that lies in a gap, and falls with each that does not. The others are "silhouette", "gap",
        "calinski_harabasz", "davies_bouldin", "dbcv" and "bic". Only the separation, the gap and
        BIC can answer 1; the others score a single cluster as NaN. Ties go to the lower k. Noise
        takes no part in a score, and counts as 0 in the separation, the silhouette and DBCV.
    clusterer : estimator or callable, optional
        An estimator with `n_clusters` or `n_components`, or a function from k to an estimator. By
        default `KMeans` with 10 starts, and for BIC `GaussianMixture`. A `TableModel` prepares
        the table once, and the scores are those of its features.
    random_state : int, RandomState, Generator or None
        Also seeds a clusterer that has no seed of its own.
    n_jobs, verbose
        As for `KMeans`.
    **options
        Options for `gap_statistic`, such as `n_references`, or for `silhouette_score` or
        `dbcv_score`, such as `sample_size` or `d`. The separation takes `metric` and that metric's
        parameters. The metric is by default the clusterer's.

    Returns
    -------
    best_k, scores, model, k_values, criterion, standard_error
        A named tuple. `k_values` is sorted, and only the gap has a `standard_error`.

    Examples
    --------
    >>> choice = choose_k([[0], [1], [10], [11], [20], [21]], [2, 3, 4], "silhouette")
    >>> choice.best_k, choice.scores.round(2), choice.model.inertia_
    (3, array([0.63, 0.9 , 0.6 ]), 1.5)
    >>> X = np.random.default_rng(0).normal(size=(600, 12)) + np.tile(12 * np.eye(12), (50, 1))
    >>> choose_k(X, random_state=0).best_k
    12
    """
    criterion = criterion or _default_criterion(clusterer, k_values)
    check_criterion(criterion)
    if options and criterion not in ("separation", "gap", "silhouette", "dbcv"):
        raise TypeError(f"The criterion {criterion!r} has no options; remove {', '.join(options)}")
    seed, given = draw_seed(random_state), clusterer
    if hasattr(clusterer, "_features"):  # A `TableModel`, which is in a layer above.
        features, inner = clusterer._features(X)
        settings = {"random_state": seed, "n_jobs": n_jobs, "verbose": verbose, **options}
        choice = choose_k(features, k_values, criterion, clusterer=inner, **settings)
        best = copy_for(clusterer.estimator, choice.best_k, draw_seed(seed), n_jobs)
        return choice._replace(model=clone(clusterer).set_params(estimator=best).fit(X))
    if clusterer is None:
        n_init = options.get("n_init", _N_INIT)
        clusterer = GaussianMixture() if criterion == "bic" else KMeans(n_init=n_init)
    if criterion != "gap":
        return _best_count(X, None, k_values, criterion, clusterer, seed, n_jobs, verbose, options)

    def by_gap(ks: Indices) -> Choice:
        found = gap_statistic(
            X, ks, random_state=seed, clusterer=given, n_jobs=n_jobs, verbose=verbose, **options
        )
        # The seed of the fit that was scored.
        model = copy_for(clusterer, found.best_k, draw_seed(seed), n_jobs).fit(X)
        return Choice(found.best_k, found.gap, model, ks, criterion, found.standard_error)

    return _over_range(by_gap, k_values, _n_rows(X))


def _default_criterion(clusterer: Any, k_values: ArrayLike | None) -> str:
    """A function may use k for something else, such as DBSCAN's `min_samples`."""
    if hasattr(clusterer, "get_params") or not callable(clusterer):
        return "separation"
    model = clusterer(int(as_k_values(k_values, MAX_LENGTH)[-1]))
    names = {name.rpartition("__")[2] for name in model.get_params()}
    return "separation" if names & {"n_clusters", "n_components"} else "silhouette"


def check_criterion(criterion: str) -> None:
    if criterion not in _SIGNS:
        raise ValueError(f"criterion must be one of {', '.join(_SIGNS)}, not {criterion!r}")


def fitted_labels(model: Any, X: Table, weights: Doubles | None) -> Any:
    return model.fit_predict(X) if weights is None else model.fit_predict(X, sample_weight=weights)


def weighted_choice(
    X: Table,
    weights: Doubles | None,
    ks: Indices | None,
    criterion: str,
    clusterer: Any,
    seed: Seed,
    verbose: int = 0,
) -> Choice:
    """Run `choose_k` on the clusterer's own threads, and with weights for its fits."""
    n_jobs = clusterer.n_jobs
    if weights is None:
        return choose_k(
            X, ks, criterion, clusterer=clusterer, random_state=seed, n_jobs=n_jobs, verbose=verbose
        )
    if criterion == "gap":
        raise TypeError("The gap statistic takes no weights; use another criterion")
    return _best_count(X, weights, ks, criterion, clusterer, draw_seed(seed), n_jobs, verbose, {})


def _n_rows(X: Table) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _over_range(
    choose: Callable[[Indices], Choice],
    k_values: ArrayLike | None,
    n_rows: int,
    judge: SeparationJudge | None = None,
) -> Choice:
    """Choose among `k_values`, or widen the default range until the best k lies well inside.

    So must the `judge`'s own count, because many clusters side by side score poorly until k comes
    near their number.
    """
    choice = choose(as_k_values(k_values, n_rows))
    while k_values is None:
        likely = max(choice.best_k, judge.expected_count() if judge else 1)
        if (wanted := min(2 * likely, _MOST_K, n_rows - 1)) <= choice.k_values[-1]:
            break
        choice = choose(np.arange(1, wanted + 1))
    return choice


def _best_count(
    X: Table,
    weights: Doubles | None,
    k_values: ArrayLike | None,
    criterion: str,
    clusterer: Any,
    seed: int,
    n_jobs: int | None,
    verbose: int,
    options: dict[str, Any],
) -> Choice:
    sign, scores, judge = _SIGNS[criterion], dict[int, float](), None
    highest, best = -np.inf, None
    if criterion == "separation":
        k = int(as_k_values(k_values, _n_rows(X))[-1])
        params = _metric_options(copy_for(clusterer, k, seed, n_jobs), options)
        judge = SeparationJudge(X, params.pop("metric", "euclidean"), params, seed, n_jobs, k)

    def score(model: Any) -> float:
        if not _can_hold(model, X):
            return np.nan
        if judge is not None:
            return judge.score(fitted_labels(model, X, weights))
        return _fit_and_score(model, X, weights, criterion, seed, n_jobs, options)

    def choose(ks: Indices) -> Choice:
        nonlocal highest, best
        with progress_bar(verbose, "choose_k") as progress:
            for k in ks[len(scores) :].tolist():
                scores[k] = score(model := copy_for(clusterer, k, seed, n_jobs))
                if sign * scores[k] > highest:
                    highest, best = sign * scores[k], (k, model)
                if progress:
                    progress(len(scores) / len(ks))
        table = np.array([*scores.values()])
        if judge is not None and ks[0] == 1 < len(ks) and not judge.found_structure():
            single = copy_for(clusterer, 1, seed, n_jobs)
            if _can_hold(single, X):
                fitted_labels(single, X, weights)
                table[0] = max(highest, 0)
                return Choice(1, table, single, ks, criterion)
        if best is None:
            raise ValueError(
                f"No k of {ks.tolist()} gave more than one cluster, so the {criterion} score is "
                "not defined; try other k_values, and check that the rows of X differ and that any "
                "limits on sizes can be met"
            )
        return Choice(best[0], table, best[1], ks, criterion)

    return _over_range(choose, k_values, _n_rows(X), judge)


def _metric_options(model: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options, with the model's metric unless they name one."""
    is_settled = "metric" in options or getattr(model, "linkage", None) == "bregman"
    return dict(options) if is_settled else {**metric_of(model), **options}


def _can_hold(model: Any, X: Table) -> bool:
    """Return whether the model's limits on sizes, if it has any, allow its number of clusters."""
    return not hasattr(model, "_can_hold") or model._can_hold(_n_rows(X))


def _fit_and_score(
    model: Any,
    X: Table,
    weights: Doubles | None,
    criterion: str,
    seed: int,
    n_jobs: int | None,
    options: dict[str, Any],
) -> float:
    if criterion == "bic":
        if not hasattr(model, "bic"):
            raise TypeError(
                f"{type(model).__name__} has no likelihood, and so no BIC; use GaussianMixture or "
                "another criterion"
            )
        weighing = {} if weights is None else {"sample_weight": weights}
        return model.fit(X, **weighing).bic(X, **weighing)
    labels = np.asarray(fitted_labels(model, X, weights))
    if not len(kept := clustered_rows(labels)):
        return np.nan
    clusters, share = as_partition(labels[kept], None), len(kept) / len(labels)
    if share < 1:
        X = take_rows(X.tocsr() if hasattr(X, "tocsr") else X, kept)
    if not 1 < len(clusters.sizes) < len(clusters.codes):
        return np.nan
    if criterion in ("silhouette", "dbcv"):
        options = _metric_options(model, options)
        if share < 1 and options.get("metric") == "precomputed":
            X = take_rows(X if hasattr(X, "shape") else np.asarray(X), kept, axis=1)
        # Noise counts as 0, so that dropping rows cannot raise the score.
        if criterion == "dbcv":
            is_defined = (clusters.sizes > 1).sum() > 1
            return (
                share * dbcv_score(X, clusters.codes, n_jobs=n_jobs, **options)
                if is_defined
                else np.nan
            )
        mean = silhouette_score(X, clusters.codes, random_state=seed, n_jobs=n_jobs, **options)
        return share * mean
    if criterion == "davies_bouldin":
        return davies_bouldin_score(X, clusters.codes, n_jobs=n_jobs)
    score = calinski_harabasz_score(X, clusters.codes, n_jobs=n_jobs)
    # That function's 1 for a perfect fit would lose to every imperfect one.
    return np.inf if score == 1 and davies_bouldin_score(X, clusters.codes) == 0 else score
