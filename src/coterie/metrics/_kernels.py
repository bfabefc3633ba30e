"""Tables of kernel values."""

from typing import Any

import numpy as np

from coterie._common import Floats, KernelLike, Table, progress_bar
from coterie.core._data import as_rows, require_memory
from coterie.core._kernels import PARAMETERS, basic_kernel, kernel_matrix


def _items(X: Table) -> Any:
    if hasattr(X, "tocsr"):
        X = X.tocsr()
        return [X[[i]] for i in range(X.shape[0])]
    return np.asarray(X)


def _chi_squared(X: Table, Y: Table) -> Floats:
    """Return the sum of (x - y)^2 / (x + y), computed a feature at a time."""
    first, second = as_rows(X, "X", 1), as_rows(Y, "Y", 1)
    if first.is_sparse or second.is_sparse:
        raise TypeError("The chi-squared kernels do not support sparse matrices; use X.toarray()")
    A, B = first.values, second.values
    if A.shape[1] != B.shape[1] or min(A.min(), B.min()) < 0:
        raise ValueError(
            "The chi-squared kernels need X and Y with the same features, and no negative values"
        )
    require_memory(32 * len(A) * len(B), "The kernel matrix", "compute it in blocks of rows")
    total = np.zeros((len(A), len(B)), np.result_type(A, B))
    for a, b in zip(A.T[:, :, None], B.T, strict=True):
        total += (a - b) ** 2 / np.maximum(a + b, np.finfo(total.dtype).tiny)
    return total


def pairwise_kernels(
    X: Table,
    Y: Table | None = None,
    metric: KernelLike = "linear",
    *,
    filter_params: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
    **kwds: Any,
) -> Floats:
    """Return the kernel between each row of X and each row of Y, or of X itself.

    `metric` is an object from `coterie.kernels`, a function of two rows, or a name with its
    parameters in `kwds`: "linear", "poly", "polynomial", "rbf", "laplacian", "sigmoid", "cosine",
    "chi2", "additive_chi2" or "precomputed". `filter_params` drops the parameters that the named
    kernel does not have. `verbose` shows a progress bar, except for a function or a chi2 kernel.

    >>> pairwise_kernels([[0.0], [1.0]], metric="laplacian", gamma=1).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    if callable(metric) and not hasattr(metric, "_terms"):
        first, second = _items(X), _items(X if Y is None else Y)
        require_memory(
            8 * len(first) * len(second), "The kernel matrix", "compute it in blocks of rows"
        )
        values = (metric(a, b, **kwds) for a in first for b in second)
        return np.fromiter(values, np.float64).reshape(len(first), len(second))
    if metric in ("chi2", "additive_chi2"):
        gamma = kwds.pop("gamma", 1.0) if metric == "chi2" else None
        if kwds and not filter_params:
            raise TypeError(f"The {metric} kernel has no parameter {next(iter(kwds))!r}")
        distances = _chi_squared(X, X if Y is None else Y)
        distances *= -(1 if gamma is None else gamma)
        return distances if metric != "chi2" else np.exp(distances, out=distances)
    if filter_params:
        known = PARAMETERS[basic_kernel(metric, None).kind] if isinstance(metric, str) else ()
        kwds = {name: value for name, value in kwds.items() if name in known}
    with progress_bar(verbose, "pairwise_kernels") as progress:
        return kernel_matrix(
            X, Y, kernel=metric, kernel_params=kwds, n_jobs=n_jobs, progress=progress
        )
