"""Mixtures to start from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coterie._common import Doubles, Floats, Mixture, MixtureStep
from coterie.core._data import Rows
from coterie.core._mixture._em import empty_mixture, gather_moments, refuse_collapse

# The number of responsibilities held at once.
_SHARES_PER_PART = 1 << 18


def mixture_on_points(points: Floats, kind: str, reg_covar: float) -> Mixture:
    refuse_collapse(reg_covar == 0)  # Each component is one row, with no spread of its own.
    model, (k, d) = empty_mixture(kind, points), points.shape
    unit = np.ones_like(model.precisions_cholesky)
    if kind in ("full", "tied"):
        unit *= np.eye(d)
    return Mixture(
        np.full(k, 1 / k), model.means, unit / np.sqrt(reg_covar), kind, unit * reg_covar
    )


def random_shares(rows: Rows, k: int, rng: Any) -> Doubles:
    table = rng.random((rows.shape[0], k))
    return table / table.sum(axis=1, keepdims=True)


def moments_by_shares(
    rows: Rows,
    weights: Doubles | None,
    about: Mixture,
    shares: Callable[[Rows], Doubles],
    n_threads: int,
) -> MixtureStep:
    """Return moments about a mixture's means, under the responsibilities that `shares` gives."""
    size = max(1, _SHARES_PER_PART // len(about.means))
    totals: list[Any] = [0.0] * len(MixtureStep._fields)
    for first in range(0, rows.shape[0], size):
        values = rows.values[first : first + size]
        part = Rows(values, (len(values), rows.shape[1]), rows.magnitude)
        own = None if weights is None else weights[first : first + size]
        step = gather_moments(part, own, about, shares(part), n_threads)
        totals = [total + term for total, term in zip(totals, step, strict=True)]
    return MixtureStep(*totals)
