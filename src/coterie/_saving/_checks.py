"""What must hold of a fitted estimator before any of its methods may run.

The lengths are d features, n training rows, and k clusters or classes.
"""

from collections.abc import Callable
from typing import Any

from coterie import cluster, linear_model, mixture, neighbors, svm, tree
from coterie._saving import _check_classifiers as classifiers
from coterie._saving import _check_clusterers as clusterers
from coterie._saving._shapes import Shapes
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
