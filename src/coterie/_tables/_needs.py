"""What an estimator needs of a table: its scale, its categories and its missing cells."""

import inspect
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from coterie._tables._schema import Schema
from coterie.core._metric import Traits, takes_sparse, traits_of, weights_by_column

_PLACE_NAMES = (
    r"(?i)(^|[\W_])lat(t?itude)?($|[\W_])",
    r"(?i)(^|[\W_])(lon|lng|long|longt?itude)($|[\W_])",
)
# The usual names of parameters that are lengths in the space of the features.
_LENGTHS = (
    "bandwidth",
    "cluster_selection_epsilon",
    "distance_threshold",
    "eps",
    "gamma",
    "max_eps",
    "max_std",
    "merge_distance",
    "threshold",
)
# As arrays, these have a value for each feature.
_BY_FEATURE = ("init", "means_init", "n_intervals", "precisions_init", "seeds")
# Two rows differ by this much, squared and on average, in a column of variance 1.
_TYPICAL_SQUARED_GAP = 2.0


def are_places(names: Sequence[str]) -> bool:
    """Return whether these are the names of a latitude and a longitude, in that order."""
    return len(names) == len(_PLACE_NAMES) and all(map(re.search, _PLACE_NAMES, names))


def classifies(estimator: Any) -> bool:
    return bool(estimator.__sklearn_tags__().estimator_type == "classifier")


def metric_traits(estimator: Any) -> Traits:
    """Return the traits of its metric or divergence. If it has neither, it is Euclidean."""
    return traits_of(getattr(estimator, "metric", getattr(estimator, "divergence", "euclidean")))


def finds_biclusters(estimator: Any) -> bool:
    return hasattr(estimator, "get_submatrix")


def n_jobs_of(estimator: Any) -> int | None:
    return getattr(estimator, "n_jobs", 1)


def limits_sizes(estimator: Any) -> bool:
    """Return whether its fit keeps limits on the clusters' sizes, which `predict` does not."""
    return any(getattr(estimator, name, None) is not None for name in ("min_size", "max_size"))


def count_name(estimator: Any) -> str | None:
    """Return the name of the parameter that holds its number of clusters."""
    return next((name for name in ("n_clusters", "n_components") if hasattr(estimator, name)), None)


def level_count(estimator: Any) -> int:
    """Return the number of nested clusterings that it finds, as columns of `levels_`."""
    return int(estimator.n_levels) if hasattr(estimator, "predict_levels") else 1


def takes_categories(estimator: Any) -> bool:
    """Return whether it takes a category as one column of codes, and not one-hot encoded."""
    if hasattr(estimator, "categorical_features"):
        return estimator.categorical_features is not None or not classifies(estimator)
    return metric_traits(estimator).takes_categories and hasattr(estimator, "metric_params")


def takes_holes(estimator: Any) -> bool:
    return (
        takes_categories(estimator)
        or finds_biclusters(estimator)
        or metric_traits(estimator).takes_holes
        or (classifies(estimator) and estimator.__sklearn_tags__().input_tags.allow_nan)
    )


def measures_density(estimator: Any) -> bool:
    """Return whether it clusters by density or by a graph, which filled cells would distort."""
    return count_name(estimator) is None or hasattr(estimator, "affinity")


def takes_sparse_rows(estimator: Any) -> bool:
    return bool(estimator.__sklearn_tags__().input_tags.sparse) and takes_sparse(
        getattr(estimator, "metric", "euclidean"), getattr(estimator, "metric_params", None)
    )


def needs_scaling(estimator: Any) -> bool:
    """Return whether it adds up the columns, so that they need comparable units."""
    splits_or_ranges = hasattr(estimator, "categorical_features") or takes_categories(estimator)
    takes_any_unit = splits_or_ranges and not getattr(estimator, "_adds_up_columns", False)
    is_exempt = takes_any_unit or finds_biclusters(estimator)
    return metric_traits(estimator).needs_scaling and not is_exempt


def is_default(estimator: Any, name: str) -> bool:
    default = inspect.signature(type(estimator)).parameters[name].default
    return (
        bool(np.isscalar(value := getattr(estimator, name)) or value is None) and value == default
    )


def has_own_length(estimator: Any, given: Collection[str]) -> bool:
    """Return whether a parameter would change its meaning with other columns or another scale.

    `given` are the parameters that the user is known to have set, even if to their defaults.
    """
    params = estimator.get_params(deep=False)
    lengths = (name for name in _LENGTHS if name in params)
    arrays = [*map(params.get, _BY_FEATURE), *(params.get("metric_params") or {}).values()]
    return any(name in given or not is_default(estimator, name) for name in lengths) or any(
        np.ndim(value) or isinstance(value, dict) for value in arrays
    )


def copy_with(estimator: Any, /, **changes: Any) -> Any:
    """Return an unfitted copy that shares the parameters, which is quicker than `clone`."""
    return type(estimator)(**estimator.get_params(deep=False) | changes)


def configured(estimator: Any, schema: Schema) -> Any:
    """Return an unfitted copy that knows the schema's columns, although it will see no names."""
    model, names = copy_with(estimator), schema.columns
    categories = [] if schema.one_hot else schema.categorical()
    if takes_categories(model) and hasattr(model, "categorical_features"):
        given = model.categorical_features
        named = set() if given is None or isinstance(given, str) else set(given)
        by_name = [at for at, name in enumerate(names) if name in named]
        if categories or by_name:
            model.categorical_features = sorted({*categories, *by_name})
    elif categories:
        model.metric_params = {**(model.metric_params or {}), "categorical": categories}
    if (
        getattr(model, "_adds_up_columns", False)
        and model.gamma is None
        and schema.scaling == "auto"
    ):
        model.gamma = _TYPICAL_SQUARED_GAP
    weights = (getattr(model, "metric_params", None) or {}).get("w")
    if isinstance(weights, dict):
        by_column = weights_by_column(weights, names, len(names))
        model.metric_params = {**model.metric_params, "w": by_column}
    return model
