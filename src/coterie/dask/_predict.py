"""Any fitted estimator's answers for a Dask collection."""

import copy
from typing import Any

import numpy as np
from dask.delayed import delayed
from sklearn.utils.validation import check_is_fitted

from coterie._tables import TableModel
from coterie.core._blockwise import naming_block
from coterie.dask._partitions import (
    Sealed,
    as_array,
    as_collection,
    blocks_of,
    known_lengths,
    shared,
    task_threads,
    with_lists_stacked,
)


def _answer(job: Sealed, number: int, block: Any, meta: Any) -> Any:
    if not block.shape[0]:
        return meta
    with naming_block(f"the start of block {number}"):
        return np.asanyarray(job.value(block))


def _empty_answer(job: Sealed, number: int, block: Any) -> Any:
    first = _answer(job, number, block.head(1) if hasattr(block, "head") else block[:1], None)
    return None if first is None else first[:0]


def _for_a_task(estimator: Any) -> Any:
    check_is_fitted(estimator)
    local = (
        estimator._on_one_machine()
        if hasattr(estimator, "_on_one_machine")
        else copy.copy(estimator)
    )
    if isinstance(local, TableModel):
        local.estimators_ = [*map(_for_a_task, local.estimators_)]
    if hasattr(local, "n_jobs"):
        local.n_jobs = task_threads(local.n_jobs)
    if hasattr(local, "verbose"):
        local.verbose = 0
    return local


def _takes_arrays(estimator: Any) -> bool:
    """Return whether the estimator was fitted to features without names."""
    has_names = isinstance(estimator, TableModel) or hasattr(estimator, "feature_names_in_")
    return hasattr(estimator, "n_features_in_") and not has_names


def predict(estimator: Any, X: Any, *, method: str = "predict") -> Any:
    """Return a fitted estimator's predictions as a Dask array, a block for each block of `X`.

    Only one row is computed immediately, which shows the result's type and any mismatch of columns.

    Parameters
    ----------
    estimator : fitted estimator, such as a `TableModel` that the command line saved
        It is sent to each worker, and runs on one thread a task unless its `n_jobs` is positive.
    X : Dask array or data frame
        For an estimator that was fitted to an array, it may be a column of lists.
    method : str, default="predict"
        Or another method with a result for each row, such as "predict_proba" or "transform".

    Examples
    --------
    >>> import coterie, dask.array
    >>> model = coterie.KMeans(2, init=[[0], [9]]).fit([[0], [1], [8], [9]])
    >>> predict(model, dask.array.from_array([[2.0], [7.0], [3.0]], chunks=2)).compute()
    array([0, 1, 0], dtype=int32)
    """
    job = shared(getattr(_for_a_task(estimator), method))
    if _takes_arrays(estimator):
        X = with_lists_stacked(X)
    blocks = blocks_of(as_collection(X))
    tries = (delayed(_empty_answer)(job, *numbered).compute() for numbered in enumerate(blocks))
    meta = next((result for result in tries if result is not None), None)
    if meta is None:
        raise ValueError("X has no rows; check the step that produced it")
    answers = [delayed(_answer)(job, *numbered, meta) for numbered in enumerate(blocks)]
    return as_array(answers, known_lengths(X, blocks), meta)
