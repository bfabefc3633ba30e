"""Clustering a table's features: whole or by group, for a given or a chosen k, here or on Dask."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import coterie
from coterie._common import Doubles, GroupFits, Indices, Labels, Table
from coterie._tables._adapting import copy_with, finds_biclusters
from coterie._tables._model import UNLABELLED, is_sparse
from coterie.cli._report import Report
from coterie.core._blockwise import spans_of
from coterie.core._data import scratch_array

DISTRIBUTED = ("kmeans", "mixture", "dbscan")
# Comparing counts takes a fit for each, and a silhouette's time is quadratic.
_MOST_ROWS_FOR_CHOOSING = 20_000
_CONNECTION_SECONDS = 10
_LEAST_START_SAMPLE = 100_000
_START_ROWS_PER_CLUSTER = 1000
_LEAST_SHRINKING = 10
_SAMPLE_STARTS = 3


class Choosing(NamedTuple):
    """What -k auto may try."""

    most: int
    criterion: str
    seed: int

    @property
    def counts(self) -> range:
        return range(1 if self.criterion in ("gap", "bic") else 2, self.most + 1)


def _sampled(X: Table, size: int, seed: Any) -> Table:
    if X.shape[0] <= size:
        return X
    rows = X[np.sort(np.random.default_rng(seed).choice(X.shape[0], size, replace=False))]
    return rows if is_sparse(rows) else np.asarray(rows)


def start_from_sample(estimator: Any, X: Table) -> Any:
    """A k-means that starts where a sample's ended, if seeding would take longer than the fit.

    That start is also the same whether the rows are then in memory, on disk or on a cluster.
    """
    if (
        type(estimator) is not coterie.KMeans
        or estimator.refine
        or estimator._limits_sizes()
        or not isinstance(estimator.init, str)
    ):
        return estimator
    size = max(_LEAST_START_SAMPLE, _START_ROWS_PER_CLUSTER * estimator.n_clusters)
    if X.shape[0] < _LEAST_SHRINKING * size:
        return estimator
    n_starts = _SAMPLE_STARTS if estimator.n_init == "auto" else estimator.n_init
    with warnings.catch_warnings(action="ignore"):
        small = copy_with(estimator, n_init=n_starts, verbose=0)
        centers = small.fit(_sampled(X, size, estimator.random_state)).cluster_centers_
    return copy_with(estimator, init=centers, n_init=1)


def choose_count(
    estimator: Any, X: Table, weights: Doubles | None, choosing: Choosing
) -> tuple[Any, Report]:
    """An unfitted estimator for the best k, and the scores."""
    if X.shape[0] < 3:
        raise ValueError(f"-k auto needs at least 3 rows, not {X.shape[0]}; give -k a number")
    from coterie.cluster._choose import weighted_choice

    X = _sampled(X, _MOST_ROWS_FOR_CHOOSING, choosing.seed)
    if weights is not None:
        weights = _sampled(weights, _MOST_ROWS_FOR_CHOOSING, choosing.seed)
    counts = choosing.counts[: X.shape[0] - choosing.counts.start]
    quiet = copy_with(estimator, verbose=0)
    with warnings.catch_warnings(action="ignore"):  # Those of the chosen k come again.
        choice = weighted_choice(
            X,
            weights,
            np.array(counts),
            choosing.criterion,
            quiet,
            choosing.seed,
            estimator.verbose,
        )
    if choice.best_k == choosing.most:
        warnings.warn(
            f"the best k is the largest tried; raise --max-k from {choosing.most}", stacklevel=1
        )
    scores = dict(zip(counts, choice.scores.tolist(), strict=True))
    best = copy_with(choice.model, verbose=estimator.verbose)
    return best, {"k_scores": scores, "criterion": choosing.criterion}


def fit_whole(
    estimator: Any, X: Table, weights: Doubles | None, scheduler: str | None
) -> tuple[Any, Labels]:
    weighing = {} if weights is None else {"sample_weight": weights}
    if scheduler:
        with _connected(scheduler) as client:
            model = getattr(coterie.dask, type(estimator).__name__)(**estimator.get_params())
            # The workers keep the rows only while they have a name here.
            rows = _scattered(client, X)
            labels = model.fit_predict(rows).compute()
            return model._on_one_machine(), labels.astype(np.int32, copy=False)
    if isinstance(estimator, coterie.GaussianMixture):  # It keeps no labels of its own.
        labels = scratch_array((X.shape[0],), np.int32)
        estimator.fit(X, **weighing)
        for span in spans_of(*X.shape):
            labels[span] = estimator.predict(X[span])
        return estimator, labels
    if not finds_biclusters(estimator):
        return estimator, estimator.fit_predict(X, **weighing).astype(np.int32, copy=False)
    members = estimator.fit(X).rows_  # Biclusters overlap, and a row gets its first.
    return estimator, np.where(members.any(axis=0), members.argmax(axis=0), -1).astype(np.int32)


def fit_by_group(
    estimator: Any,
    X: Table,
    groups: Indices,
    weights: Doubles | None,
    choosing: Choosing | None,
    scheduler: str | None,
    keep_models: bool,
) -> GroupFits:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* groups are not 'ok'")  # Each is reported by its key.
        if choosing:
            fits = _choose_by_group(estimator, X, groups, weights, choosing)
        elif scheduler:
            with _connected(scheduler) as client:
                rows = _scattered(client, X)
                lazy: Any = coterie.dask.fit_groups(estimator, rows, groups)
                models = dict(lazy.models) if keep_models else dict.fromkeys(lazy.models)
                fits = GroupFits(lazy.labels.compute(), models, lazy.status)
        else:
            quiet = copy_with(estimator, verbose=0)
            fits = GroupFits(
                *coterie.fit_groups(
                    quiet, X, groups, sample_weight=weights, verbose=estimator.verbose
                )
            )
    fits.labels[~np.isin(groups, list(fits.models))] = UNLABELLED
    return fits


def _choose_by_group(
    estimator: Any, X: Table, groups: Indices, weights: Doubles | None, choosing: Choosing
) -> GroupFits:
    """`fit_groups` chooses on all of a group's rows, so the large groups go by a sample."""
    labels, models, status = np.empty(X.shape[0], np.int32), dict[int, Any](), dict[int, str]()
    quiet, is_large = copy_with(estimator, verbose=0), np.bincount(groups) > _MOST_ROWS_FOR_CHOOSING

    def weights_of(rows: Indices) -> Doubles | None:
        return None if weights is None else weights[rows]

    if len(rows := np.flatnonzero(~is_large[groups])):
        labels[rows], small, status = coterie.fit_groups(
            quiet,
            X[rows],
            groups[rows],
            k_values=choosing.counts,
            criterion=choosing.criterion,
            sample_weight=weights_of(rows),
            verbose=estimator.verbose,
        )
        if not is_large.any():
            return GroupFits(labels, small, status)
        models |= small
    for group in np.flatnonzero(is_large).tolist():
        rows = np.flatnonzero(groups == group)
        try:
            chosen, _ = choose_count(quiet, X[rows], weights_of(rows), choosing)
            models[group], labels[rows] = fit_whole(chosen, X[rows], weights_of(rows), None)
            status[group] = "ok"
        except ValueError as error:
            status[group] = f"failed: {error}"
    return GroupFits(labels, models, status)


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client

        import coterie.dask  # noqa: F401
    except ImportError:
        raise ValueError("--scheduler needs Dask: install coterie with its [dask] extra") from None
    try:
        client = Client(address, timeout=_CONNECTION_SECONDS)
    except OSError:
        raise OSError(
            f"no Dask scheduler answers at {address}; start one, or leave out --scheduler"
        ) from None
    with client:
        if not client.nthreads():
            raise OSError(
                f"the scheduler at {address} has no workers; start some with `dask worker`"
            )
        yield client


def _scattered(client: Any, X: Table) -> Any:
    """The rows go to the workers a block at a time, so that they need not share a disk with us."""
    from dask import delayed

    from coterie.dask._partitions import as_array

    if is_sparse(X):
        raise ValueError("--scheduler takes dense rows, and LIBSVM text is sparse; leave it out")
    n_cores = sum(client.nthreads().values())
    blocks = np.array_split(np.asarray(X), min(X.shape[0], max(n_cores, len(spans_of(*X.shape)))))
    return as_array(
        [delayed(client.scatter(block, hash=False)) for block in blocks],
        [*map(len, blocks)],
        blocks[0][:0],
    )
