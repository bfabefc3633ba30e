"""Checks of fitted clusterers and mixtures."""

import numpy as np

from coterie._saving import _check_metrics as metrics
from coterie._saving._shapes import Shapes, require
from coterie._types import DensityClusters
from coterie.core._bregman import Divergence
from coterie.core._density import MAX_INTERVALS
from coterie.core._mixture import covariance_shape
from coterie.core._rows import MAX_LENGTH


def centers(state: Shapes) -> None:
    k = len(state.array("cluster_centers_", "floats", "kd"))
    require(k, "there are no centers")
    if state.has("labels_"):
        state.indices("labels_", "n", 0, k)


def minibatch(state: Shapes) -> None:
    centers(state)
    state.array("_centers", "doubles", "kd")
    state.array("_counts", "doubles", "k")
    for name in ("_seed", "_batch_size", "_n_unreviewed", "n_steps_"):
        state.count(name)


def bregman(state: Shapes) -> None:
    centers(state)
    metrics.whitening(state, "_origin", "_whitening")


def bisecting(state: Shapes) -> None:
    centers(state)
    if n_splits := len(state.holder._children):
        children = state.indices("_children", "s2", -state.lengths["k"], n_splits)
        onward = (children < 0) | (children > np.arange(n_splits)[:, None])
        require(
            onward.all() and len(np.unique(children)) == children.size, "_children is not a tree"
        )
        state.array("_split_centers", "floats", "s2d")


def medoids(state: Shapes) -> None:
    measure = metrics.metric(state)
    n = len(state.array("labels_", "integers", "n"))
    require(len(state.indices("medoid_indices_", "k", 0, n)), "there are no medoids")
    require(
        state.has("cluster_centers_") == (measure.kind != "precomputed"),
        "the medoids do not suit the metric",
    )
    metrics.stored_rows(state, "cluster_centers_", "k", measure)


def dbscan(state: Shapes) -> None:
    n = len(state.indices("labels_", "n", -1, MAX_LENGTH))
    state.indices("core_sample_indices_", "c", 0, n)
    metrics.stored_rows(state, "components_", "c", metrics.metric(state))


def hdbscan(state: Shapes) -> None:
    labels = state.indices("labels_", "*", -3, MAX_LENGTH)
    fit = state.inside("_fit", DensityClusters)
    n = len(fit.indices("labels", "n", -1, MAX_LENGTH))
    require(n == np.count_nonzero(labels >= -1), "labels_ does not match the fitted rows")
    for name in ("probabilities", "births", "core_distances"):
        fit.array(name, "doubles", "n", finite=False)
    metrics.linkage_matrix(fit, "linkage_matrix", n)
    require(state.count("_n_neighbors", least=1) <= n, "_n_neighbors is more than the rows")
    metrics.stored_rows(state, "_training_rows", "n", metrics.metric(state))


def grid(state: Shapes) -> None:
    model = state.holder
    low, high = (state.array(name, "doubles", "d") for name in ("data_min_", "data_max_"))
    require((low <= high).all(), "data_min_ is above data_max_")
    n_grids = len(state.indices("n_intervals_", "r", 1, MAX_INTERVALS + 1))
    require(
        0 < n_grids == len(model.cells_) == len(model.cell_labels_), "a resolution has no cells"
    )
    for cells, labels in zip(model.cells_, model.cell_labels_, strict=True):
        own = Shapes(model, {"d": state.lengths["d"]})
        own.check("cells_", cells, "shorts", "cd")
        own.check("cell_labels_", labels, "integers", "c")


def hierarchy(state: Shapes) -> None:
    n = len(state.indices("labels_", "n", 0, MAX_LENGTH))
    metrics.linkage_matrix(state, "linkage_matrix_", n)
    if isinstance(state.holder._measure, Divergence):
        metrics.divergence(state, "_measure")
        require(
            state.holder._metric_read() not in ("gower", "nan_euclidean"),
            "a divergence takes no NaN",
        )
        state.array("_training_rows", "floats", "nd")
    else:
        metrics.stored_rows(state, "_training_rows", "n", metrics.metric(state, "_measure"))


def mixture(state: Shapes) -> None:
    model = state.holder
    state.array("weights_", "floats", "k")
    k, d = state.array("means_", "floats", "kd").shape
    shape = covariance_shape(model.covariance_type, k, d)
    for name in ("precisions_cholesky_", "covariances_"):
        found = state.array(name, "floats", "*" * len(shape)).shape
        require(found == shape, f"{name} has the size {found}, not {shape}")
    model._mixture()


def consensus(state: Shapes) -> None:
    n = len(
        state.indices(
            "labels_", "n", -1, len(state.array("cluster_stability_", "doubles", "k", finite=False))
        )
    )
    state.array("labelings_", "floats", "n*", finite=False)
    state.array("row_stability_", "doubles", "n", finite=False)
    metrics.linkage_matrix(state, "linkage_matrix_", len(state.indices("anchors_", "*", 0, n)))


def biclusters(state: Shapes) -> None:
    state.array("rows_", "flags", "kn")
    state.array("columns_", "flags", "kd")
