"""The slow path: metrics that Python or SciPy computes, a block at a time.

These are classes, not closures, so that a fitted model that holds one can be pickled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from coterie._common import Doubles, MetricLike, Table
from coterie.core._metric._traits import traits_of

# Distances between two blocks of rows or, with None, within one.
BlockFunction: TypeAlias = Callable[[Table, Table | None], Doubles]


@dataclass(frozen=True)
class _EachPair:
    function: Callable[..., float]
    params: dict[str, Any]

    def __call__(self, A: Table, B: Table | None) -> Doubles:
        first = _split(A)
        second = first if B is None else _split(B)
        block = np.zeros((len(first), len(second)))
        for i, a in enumerate(first):
            start = i + 1 if B is None else 0
            block[i, start:] = [self.function(a, b, **self.params) for b in second[start:]]
        return block + block.T if B is None else block


def _split(block: Table) -> list[Table]:
    if isinstance(block, np.ndarray):
        return list(block)
    return [block[i : i + 1] for i in range(block.shape[0])]


@dataclass(frozen=True)
class _InSciPy:
    name: str
    params: dict[str, Any]

    def __call__(self, A: Table, B: Table | None) -> Doubles:
        from scipy.spatial.distance import cdist, pdist, squareform

        dtype = bool if traits_of(self.name).on_booleans else np.float64
        if B is None:
            return squareform(pdist(A.astype(dtype), self.name, **self.params))
        return cdist(A.astype(dtype), B.astype(dtype), self.name, **self.params)


def _nan_euclidean(A: Table, B: Table | None) -> Doubles:
    """Return the Euclidean distance over the features present in both rows, scaled up to all."""
    second = (A if B is None else B).astype(np.float64)
    block = np.empty((len(A), len(second)))
    for i, row in enumerate(A):
        squares = (row - second) ** 2
        with np.errstate(invalid="ignore"):
            block[i] = np.nansum(squares, axis=1) * len(row) / (~np.isnan(squares)).sum(axis=1)
    return np.sqrt(block)


def slow_metric(
    metric: MetricLike, params: dict[str, Any], native: Sequence[str] = ()
) -> BlockFunction:
    if callable(metric):
        return _EachPair(metric, params)
    if metric == "nan_euclidean":
        if params:
            raise TypeError(
                f"nan_euclidean takes no {min(params)!r} here; mark missing cells with NaN"
            )
        return _nan_euclidean
    from scipy.spatial.distance import cdist

    name = "cityblock" if metric == "manhattan" else metric
    try:
        cdist(np.empty((0, 1)), np.empty((0, 1)), name)
    except ValueError as error:
        if "Unknown" in str(error):
            raise ValueError(
                f"Unknown metric {metric!r}; use one of {', '.join(native)}, another name that "
                "scipy.spatial.distance knows, or a callable"
            ) from None
    return _InSciPy(name, params)
