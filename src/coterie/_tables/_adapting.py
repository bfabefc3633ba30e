"""What an estimator needs of a table's columns: their scale, their text and their holes."""

import re
from collections.abc import Sequence
from typing import Any

from coterie._tables._model import Column
from coterie.core._metric import Traits, traits_of, weights_by_column

_PLACE_NAMES = (
    r"(?i)(^|[\W_])lat(itude)?($|[\W_])",
    r"(?i)(^|[\W_])(lon|lng|long|longitude)($|[\W_])",
)


def are_places(names: Sequence[str]) -> bool:
    """Whether these are the names of a latitude and a longitude, in that order."""
    return len(names) == len(_PLACE_NAMES) and all(map(re.search, _PLACE_NAMES, names))


def metric_traits(estimator: Any) -> Traits:
    """Those of its metric or its divergence. One that has neither counts as Euclidean."""
    return traits_of(getattr(estimator, "metric", getattr(estimator, "divergence", "euclidean")))


def finds_biclusters(estimator: Any) -> bool:
    return hasattr(estimator, "get_submatrix")


def takes_mixed_tables(estimator: Any) -> bool:
    """Whether it takes text and missing cells as they are."""
    by_metric = metric_traits(estimator).takes_categories and hasattr(estimator, "metric_params")
    return by_metric or hasattr(estimator, "categorical_features")


def takes_holes(estimator: Any) -> bool:
    return (
        takes_mixed_tables(estimator)
        or finds_biclusters(estimator)
        or metric_traits(estimator).takes_holes
    )


def default_scale(estimator: Any, is_array: bool) -> str:
    traits = metric_traits(estimator)
    if traits.on_sphere:
        return "degrees"
    takes_any_unit = takes_mixed_tables(estimator) and not getattr(
        estimator, "_adds_up_columns", False
    )
    unscaled = is_array or takes_any_unit or finds_biclusters(estimator)
    return "standard" if traits.needs_scaling and not unscaled else "none"


def default_impute(estimator: Any) -> str | None:
    """The distances that are made for mixed tables leave out the holes that those usually have."""
    is_mixed = metric_traits(estimator).takes_categories or getattr(
        estimator, "_adds_up_columns", False
    )
    return "method" if is_mixed else None


def copy_with(estimator: Any, **changes: Any) -> Any:
    """An unfitted copy. scikit-learn's `clone` would make --help wait for its import."""
    return type(estimator)(**estimator.get_params(deep=False) | changes)


def fresh_copy(estimator: Any, columns: Sequence[Column]) -> Any:
    """An unfitted copy that knows which of these columns are text."""
    model = copy_with(estimator)
    text = [at for at, column in enumerate(columns) if column.levels is not None]
    if hasattr(model, "categorical_features"):
        given = model.categorical_features
        named = set() if given is None or isinstance(given, str) else set(given)
        by_name = [at for at, column in enumerate(columns) if column.name in named]
        if text or by_name:  # The estimator will see no names.
            model.categorical_features = sorted({*text, *by_name})
    elif text and takes_mixed_tables(model):
        model.metric_params = {**(model.metric_params or {}), "categorical": text}
    weights = (getattr(model, "metric_params", None) or {}).get("w")
    if isinstance(weights, dict):  # The estimator will see no names.
        by_column = weights_by_column(weights, [column.name for column in columns], len(columns))
        model.metric_params = {**model.metric_params, "w": by_column}
    return model
