"""Checks of a fitted metric, and of the rows that it measures new ones against."""

from numbers import Real

import numpy as np

from coterie._base._shapes import Shapes, require
from coterie.core._metric import Metric, kinds_of, traits_of
from coterie.core._prototypes import DIVERGENCES, Divergence


def check_categories(state: Shapes) -> None:
    levels = state.holder.categories_
    require(
        isinstance(levels, list | tuple) and len(levels) == state.lengths["d"],
        "categories_ does not list each feature",
    )
    for own in levels:
        if own is not None:
            state.check("categories_", own, "any", "*")
            require(own.dtype.kind in "Uf", f"categories_ holds {own.dtype}")


def check_whitening(state: Shapes, origin: str, matrix: str) -> None:
    if state.has(origin) or state.has(matrix):
        state.array(origin, "doubles", "d")
        state.array(matrix, "doubles", "dd")


def check_metric(state: Shapes, name: str = "_metric") -> Metric:
    fields = state.inside(name, Metric)
    own: Metric = fields.holder
    require(own.kind in kinds_of(own.name), f"{own.name!r} is not computed as {own.kind!r}")
    require(isinstance(own.p, Real) and own.p > 0, f"p is {own.p!r}")
    for vector in ("weights", "scales"):
        if fields.has(vector):
            require((fields.array(vector, "doubles", "d") >= 0).all(), f"{vector} is negative")
    check_whitening(fields, "origin", "whitening")
    # The `metric` parameter decides whether new rows may hold NaN or categories, so it must agree
    # with the fitted metric.
    asked = state.holder.metric
    wanted, fitted = traits_of(asked), own.traits
    require(
        (wanted.takes_holes, wanted.takes_categories)
        == (fitted.takes_holes, fitted.takes_categories)
        and (asked == "precomputed") == (own.kind == "precomputed")
        and own.is_mixed == fitted.takes_categories,
        f"metric is {asked!r}, but {own.name!r} was fitted",
    )
    require(fields.has("scales") == own.is_mixed, "only a mixed metric has scales")
    require(not (fitted.on_sphere and fields.has("weights")), f"{own.name} has no weights")
    if own.is_mixed:
        check_categories(state)
    return own


def check_divergence(state: Shapes, name: str) -> None:
    fields = state.inside(name, Divergence)
    own = fields.holder
    require(
        own.name in DIVERGENCES and own.phi is None and own.gradient is None, f"{name} is unknown"
    )
    check_whitening(fields, "origin", "whitening")


def check_stored_rows(state: Shapes, name: str, length: str, measure: Metric) -> None:
    """Check the stored rows. A precomputed metric stores none, but must have been square."""
    if measure.kind == "precomputed":
        require(state.lengths["n"] == state.lengths["d"], "the distances are not square")
    else:
        state.table(name, length + "d", finite=not measure.may_hold_nan)


def check_linkage_matrix(state: Shapes, name: str, n_leaves: int) -> None:
    Z = state.array(name, "doubles", "*4", finite=False)
    children, made = Z[:, :2], n_leaves + np.arange(len(Z))[:, None]
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n_leaves - 2))
    require(each_once and (children < made).all(), f"{name} is not a tree")
