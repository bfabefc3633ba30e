"""What must hold of a fitted estimator before any of its methods may run.

The lengths are d features, n training rows, and k clusters or classes.
"""

from collections.abc import Callable
from typing import Any

from coterie import cluster, linear_model, metric_learning, mixture, neighbors, svm, tree
from coterie._saving import _check_classifiers as classifiers
from coterie._saving import _check_clusterers as clusterers
from coterie._saving import _check_metrics as metrics
from coterie._saving._shapes import Shapes, require
from coterie._tables._model import TableModel
from coterie.kernels._algebra import Kernel

CHECKS: dict[type, Callable[[Shapes], None]] = {
    cluster.KMeans: clusterers.centers,
    cluster.KMedians: clusterers.centers,
    cluster.ISODATA: clusterers.centers,
    cluster.MiniBatchKMeans: clusterers.minibatch,
    cluster.BregmanKMeans: clusterers.bregman,
    cluster.BisectingKMeans: clusterers.bisecting,
    cluster.KMedoids: clusterers.medoids,
    cluster.DBSCAN: clusterers.dbscan,
    cluster.HDBSCAN: clusterers.hdbscan,
    cluster.GridClustering: clusterers.grid,
    cluster.AgglomerativeClustering: clusterers.hierarchy,
    cluster.DivisiveClustering: clusterers.hierarchy,
    cluster.ConsensusClustering: clusterers.consensus,
    cluster.ChengChurch: clusterers.biclusters,
    metric_learning.MMC: metrics.learned,
    metric_learning.ITML: metrics.learned,
    metric_learning.NCA: metrics.learned,
    mixture.GaussianMixture: clusterers.mixture,
    neighbors.NearestNeighbors: classifiers.neighbors,
    neighbors.KNeighborsClassifier: classifiers.neighbor_classes,
    neighbors.KNeighborsRegressor: classifiers.neighbor_targets,
    svm.SVC: classifiers.svc,
    svm.LinearSVC: classifiers.linear,
    linear_model.LogisticRegression: classifiers.linear,
    linear_model.Perceptron: classifiers.linear,
    tree.DecisionTreeClassifier: classifiers.cart_classes,
    tree.DecisionTreeRegressor: classifiers.cart,
    tree.C45Classifier: classifiers.c45,
    tree.MARS: classifiers.mars,
    tree.MARSClassifier: classifiers.mars,
}


def is_fitted(model: Any) -> bool:
    return any(name.endswith("_") for name in vars(model))


def check_state(model: Any) -> None:
    """An estimator that is another's parameter may be unfitted."""
    if isinstance(model, Kernel):
        model._terms()
        return
    model._validate_params()
    if not is_fitted(model):
        return
    state = Shapes(model, {})
    if state.has("n_features_in_") or not isinstance(model, svm.SVC):  # Strings have no features.
        state.count("n_features_in_", "d", least=1)
    if state.has("feature_names_in_"):
        state.array("feature_names_in_", "any", "d")
    CHECKS[type(model)](state)


def check_table_model(model: TableModel) -> None:
    state = Shapes(model, {"d": len(model.columns), "g": len(model.keys)})
    names = [*model.columns, *model.by, *model.na, *(cell for key in model.keys for cell in key)]
    require(model.columns and all(isinstance(name, str) for name in names), "a name is not text")
    require(all(len(key) == len(model.by) for key in model.keys), "a key has the wrong length")
    for _, levels in zip(model.columns, model.levels, strict=True):
        require(
            levels is None or state.check("levels", levels, "any", "*").dtype.kind == "U",
            "levels is not text",
        )
    for name in ("low", "high", "fill") if state.has("fill") else ("low", "high"):
        state.array(name, "doubles", "d")
    state.array("center", "doubles", "gd")
    require(state.array("scale", "doubles", "gd").all(), "a scale is 0")
    width = len(model.spread_names() if model.one_hot else model.columns)
    require(0 < len(model.estimators) == len(model.keys), "a group has no estimator")
    for estimator in model.estimators:
        require(
            hasattr(estimator, "predict") and estimator.n_features_in_ == width,
            "an estimator does not fit the columns",
        )
        require(state.has("classes") == hasattr(estimator, "classes_"), "classes is out of place")
        if state.has("classes"):
            Shapes(estimator, {}).indices(
                "classes_", "*", 0, len(state.array("classes", "any", "*"))
            )
