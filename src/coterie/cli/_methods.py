"""From --method and its flags to an estimator."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click

import coterie
from coterie._tables._model import Column
from coterie.core._gower import weights_by_column

CLUSTERERS = {
    "kmeans": "KMeans",
    "minibatch": "MiniBatchKMeans",
    "bisecting": "BisectingKMeans",
    "kmedians": "KMedians",
    "kmedoids": "KMedoids",
    "bregman": "BregmanKMeans",
    "isodata": "ISODATA",
    "mixture": "GaussianMixture",
    "dbscan": "DBSCAN",
    "hdbscan": "HDBSCAN",
    "grid": "GridClustering",
    "agglomerative": "AgglomerativeClustering",
    "divisive": "DivisiveClustering",
    "consensus": "ConsensusClustering",
    "biclusters": "ChengChurch",
}
CLASSIFIERS = {
    "tree": "DecisionTreeClassifier",
    "c45": "C45Classifier",
    "mars": "MARSClassifier",
    "knn": "KNeighborsClassifier",
    "svm": "SVC",
    "linear-svm": "LinearSVC",
    "logistic": "LogisticRegression",
    "perceptron": "Perceptron",
}
# The other metrics, such as cosine or jaccard, give the origin a meaning, or scale by themselves.
_SCALED_METRICS = (
    "euclidean",
    "sqeuclidean",
    "nan_euclidean",
    "l2",
    "manhattan",
    "cityblock",
    "l1",
    "chebyshev",
    "minkowski",
)


def count_name(estimator: Any) -> str | None:
    """The parameter that -k sets."""
    return next((name for name in ("n_clusters", "n_components") if hasattr(estimator, name)), None)


def build(
    methods: Mapping[str, str],
    method: str,
    flags: Mapping[str, Any],
    settings: Sequence[str],
    shared: Mapping[str, Any],
) -> Any:
    """`flags` must apply to the method, while `shared` parameters are set where they exist."""
    estimator = getattr(coterie, methods[method])()
    known = estimator.get_params()
    given = {name: value for name, value in flags.items() if value is not None}
    for name in given.keys() - known.keys():
        others = [
            other for other, kind in methods.items() if hasattr(getattr(coterie, kind)(), name)
        ]
        raise click.UsageError(
            f"--{name.replace('_', '-')} is not for --method {method}, but for {', '.join(others)}"
        )
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or name not in known:
            raise click.UsageError(
                f"--set {setting!r} must be NAME=VALUE, with one of {', '.join(known)}"
            )
        if name == count_name(estimator):
            raise click.UsageError(f"give the number of clusters with -k, not with --set {name}")
        given[name] = parsed(text)
    if "precomputed" in (given.get("metric"), given.get("kernel")):
        raise click.UsageError(
            "a file's columns are features, so nothing is precomputed; use Python for that"
        )
    if "distance_threshold" in given:
        given["n_clusters"] = None
    estimator.set_params(**{name: value for name, value in shared.items() if name in known} | given)
    try:
        estimator._validate_params()
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    return estimator


def parsed(text: str) -> Any:
    """A JSON value, one of Python's words for the same, or else the text itself."""
    try:
        return json.loads(
            {"None": "null", "True": "true", "False": "false", "inf": "Infinity"}.get(text, text)
        )
    except ValueError:
        return text


def finds_biclusters(estimator: Any) -> bool:
    return isinstance(estimator, coterie.ChengChurch)


def takes_mixed_tables(estimator: Any) -> bool:
    """Whether it takes text and missing cells as they are."""
    return getattr(estimator, "metric", None) == "gower" or hasattr(
        estimator, "categorical_features"
    )


def default_scale(estimator: Any, is_array: bool) -> str:
    metric = getattr(estimator, "metric", getattr(estimator, "divergence", "euclidean"))
    if metric == "haversine":
        return "degrees"
    unscaled = is_array or takes_mixed_tables(estimator) or finds_biclusters(estimator)
    return "standard" if metric in _SCALED_METRICS and not unscaled else "none"


def check_imputing(estimator: Any, impute: str | None) -> None:
    takes_holes = (
        takes_mixed_tables(estimator)
        or finds_biclusters(estimator)
        or getattr(estimator, "metric", None) == "nan_euclidean"
    )
    if impute == "method" and not takes_holes:
        raise click.UsageError(
            "--impute method needs a tree, biclusters, or --metric gower or nan_euclidean; use "
            "mean or median"
        )


def copy_with(estimator: Any, **changes: Any) -> Any:
    """An unfitted copy. scikit-learn's `clone` would make --help wait for its import."""
    return type(estimator)(**estimator.get_params(deep=False) | changes)


def fresh_copy(estimator: Any, columns: Sequence[Column]) -> Any:
    """An unfitted copy that knows which of these columns are text."""
    model = copy_with(estimator)
    text = [at for at, column in enumerate(columns) if column.levels is not None]
    if text and hasattr(model, "categorical_features"):
        model.categorical_features = text
    elif text and takes_mixed_tables(model):
        model.metric_params = {**(model.metric_params or {}), "categorical": text}
    weights = (getattr(model, "metric_params", None) or {}).get("w")
    if isinstance(weights, dict):  # The estimator will see no names.
        by_column = weights_by_column(weights, [column.name for column in columns], len(columns))
        model.metric_params = {**model.metric_params, "w": by_column}
    return model
