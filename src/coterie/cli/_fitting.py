"""Clustering a table's features: whole or by group, for a given or a chosen k, here or on Dask."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

import coterie
from coterie._blockwise._blocks import spans_of
from coterie._table_model import UNLABELLED
from coterie._types import Floats, Indices, Labels
from coterie.cli._report import Report
from coterie.cli._scaling import rows_by_group

DISTRIBUTED = ("kmeans", "mixture", "dbscan")
# Comparing counts takes a fit for each, and a silhouette's time is quadratic.
_MOST_ROWS_FOR_CHOOSING = 20_000
_CONNECTION_SECONDS = 10


class Choosing(NamedTuple):
    """What -k auto may try."""

    most: int
    criterion: str
    seed: int


class GroupFits(NamedTuple):
    labels: Labels
    models: Mapping[int, Any]
    status: dict[int, str]


def choose_count(estimator: Any, X: Floats, choosing: Choosing) -> tuple[Any, Report]:
    """An unfitted estimator for the best k, and the scores."""
    if len(X) < 3:
        raise ValueError(f"-k auto needs at least 3 rows, not {len(X)}; give -k a number")
    if len(X) > _MOST_ROWS_FOR_CHOOSING:
        X = X[
            np.sort(
                np.random.default_rng(choosing.seed).choice(
                    len(X), _MOST_ROWS_FOR_CHOOSING, replace=False
                )
            )
        ]
    least = 1 if choosing.criterion in ("gap", "bic") else 2
    counts = range(least, min(choosing.most, len(X) - 1) + 1)
    quiet = clone(estimator).set_params(verbose=0)
    with warnings.catch_warnings(action="ignore"):  # Those of the chosen k come again.
        choice = coterie.choose_k(
            X,
            counts,
            choosing.criterion,
            clusterer=quiet,
            random_state=choosing.seed,
            n_jobs=estimator.n_jobs,
            verbose=estimator.verbose,
        )
    if choice.best_k == choosing.most:
        warnings.warn(
            f"the best k is the largest tried; raise --max-k from {choosing.most}", stacklevel=1
        )
    scores = dict(zip(counts, choice.scores.tolist(), strict=True))
    best = clone(choice.model).set_params(verbose=estimator.verbose)
    return best, {"k_scores": scores, "criterion": choosing.criterion}


def fit_whole(estimator: Any, X: Floats, scheduler: str | None) -> tuple[Any, Labels]:
    if scheduler:
        with _connected(scheduler) as client:
            model = getattr(coterie.dask, type(estimator).__name__)(**estimator.get_params())
            labels = model.fit_predict(_scattered(client, X)).compute()
            return model._on_one_machine(), labels.astype(np.int32, copy=False)
    if hasattr(estimator, "fit_predict"):
        return estimator, estimator.fit_predict(X).astype(np.int32, copy=False)
    members = estimator.fit(X).rows_  # Biclusters overlap, and a row gets its first.
    return estimator, np.where(members.any(axis=0), members.argmax(axis=0), -1).astype(np.int32)


def fit_by_group(
    estimator: Any,
    X: Floats,
    groups: Indices,
    choosing: Choosing | None,
    scheduler: str | None,
    keep_models: bool,
) -> GroupFits:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* groups are not 'ok'")  # Each is reported by its key.
        if choosing:
            fits = _choose_by_group(estimator, X, groups, choosing)
        elif scheduler:
            with _connected(scheduler) as client:
                lazy: Any = coterie.dask.fit_groups(estimator, _scattered(client, X), groups)
                models = dict(lazy.models) if keep_models else dict.fromkeys(lazy.models)
                fits = GroupFits(lazy.labels.compute(), models, lazy.status)
        else:
            quiet = clone(estimator).set_params(verbose=0)
            fits = GroupFits(*coterie.fit_groups(quiet, X, groups, verbose=estimator.verbose))
    fits.labels[~np.isin(groups, list(fits.models))] = UNLABELLED
    return fits


def _choose_by_group(estimator: Any, X: Floats, groups: Indices, choosing: Choosing) -> GroupFits:
    labels, models, status = np.empty(len(X), np.int32), {}, {}
    quiet = clone(estimator).set_params(verbose=0)
    for group, rows in enumerate(rows_by_group(groups)):
        try:
            models[group], labels[rows] = fit_whole(
                choose_count(quiet, X[rows], choosing)[0], X[rows], None
            )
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


def _scattered(client: Any, X: Floats) -> Any:
    """The rows go to the workers a block at a time, so that they need not share a disk with us."""
    from dask import delayed

    from coterie.dask._partitions import as_array

    n_cores = sum(client.nthreads().values())
    blocks = np.array_split(np.asarray(X), min(len(X), max(n_cores, len(spans_of(*X.shape)))))
    return as_array(
        [delayed(client.scatter(block, hash=False)) for block in blocks],
        [*map(len, blocks)],
        blocks[0][:0],
    )
