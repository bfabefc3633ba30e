"""From a dataset to what its estimator is fitted to, with the schema that is learned on the way."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from coterie._common import Flags, Option, Table, TableError
from coterie._tables import _needs as needs
from coterie._tables._dataset import Dataset
from coterie._tables._encoder import as_input, one_hot, scale_rows
from coterie._tables._holes import fill_from_donors, incomplete_rows
from coterie._tables._scaling import learn_fill, learn_scaling, level_weights
from coterie._tables._schema import Schema, is_sparse, parts_of
from coterie.core._data import scratch_array

# A density method sees only the complete rows, unless they are too few to show the clusters.
_LEAST_COMPLETE_SHARE, _FEWEST_COMPLETE = 0.25, 10


class Features(NamedTuple):
    schema: Schema
    estimator: Any  # An unfitted copy that knows the columns.
    X: Table
    impute: str  # What became of missing cells: an option's value, or "nearest".
    special: dict[str, list[str]]  # The columns that the scale "auto" treats specially, by kind.
    incomplete: Flags | None = None  # The rows that donors completed, if any did.
    held_out: Flags | None = None  # Those of them that are no part of the fit.


def scaling_for(model: Any, dataset: Dataset) -> str:
    estimator, columns = model.estimator, dataset.columns
    if needs.metric_traits(estimator).on_sphere:
        return "degrees"
    if model.scale != "auto":
        return str(model.scale)
    # Arrays, embeddings and sparse rows have been scaled already, if they are to be.
    are_lists = {own.item is not None for own in columns if own.levels is None} == {True}
    if dataset.source.array is not None or are_lists or not needs.needs_scaling(estimator):
        return "none"
    return "standard" if dataset.has_own_space else "auto"


def _imputing_for(model: Any, dataset: Dataset) -> str:
    estimator, impute = model.estimator, model.impute or "none"
    if impute == "method" and not needs.takes_holes(estimator):
        raise TableError(
            Option("impute", "method"),
            " needs a tree, a forest, biclusters, prototypes, or the metric gower or "
            "nan_euclidean; use auto, mean or median",
        )
    if dataset.schema.needs == "all":
        return "none"
    # A tree that is given one-hot categories is for export, and ONNX misroutes missing values.
    is_for_export = (
        needs.classifies(estimator) and getattr(estimator, "categorical_features", "") is None
    )
    if impute == "none" or (
        impute == "auto" and needs.takes_holes(estimator) and not is_for_export
    ):
        return "method"
    if impute == "auto":
        return "median" if needs.classifies(estimator) else "nearest"
    return str(impute)


def learn_features(model: Any, dataset: Dataset, like: Schema | None = None) -> Features:
    """Learn the rest of the schema, and apply it. The dataset's rows are scaled in place.

    The groups that the schema `like` has keep their scales.
    """
    X, groups, estimator = dataset.X, dataset.groups, model.estimator
    is_classifier, impute = needs.classifies(estimator), _imputing_for(model, dataset)
    schema = replace(dataset.schema, scaling=like.scaling if like else scaling_for(model, dataset))
    schema.one_hot = bool(schema.categorical()) and not needs.takes_categories(estimator)
    # A classifier learns how much a column counts, and its coefficients should keep their units.
    schema, special = learn_scaling(schema, X, groups, tames_tails=not is_classifier)
    if not (is_classifier or dataset.has_own_space or model.numeric_only):
        schema.level_weights = level_weights(schema)
    if like is not None:
        schema, special = _scaled_like(schema, like), {}
    if impute in ("mean", "median") and not is_sparse(X):
        schema.fill = learn_fill(schema, X, model.impute)
    elif impute == "nearest" and not is_sparse(X):
        schema.anchors = [None] * len(schema.keys)
    scale_rows(schema, X, 0 if groups is None else groups)
    estimator = needs.configured(estimator, schema)
    encoded = as_input(one_hot(schema, X, dataset.source.scratch), estimator)
    features = Features(schema, estimator, encoded, impute, special)
    if schema.anchors is None or not dataset.n_missing.keys() - set(schema.by):
        return features
    return _completed(features, dataset)


def _scaled_like(schema: Schema, like: Schema) -> Schema:
    old = like.groups_of(schema.keys)
    known, knees = old >= 0, np.zeros_like(schema.center)
    if schema.knees is not None:
        knees[~known] = schema.knees[~known]
    if like.knees is not None:
        knees[known] = like.knees[old[known]]
    if like.knots is not None:
        has_room = schema.knots is not None and schema.knots.shape[1:] == like.knots.shape[1:]
        knots = schema.knots if schema.knots is not None and has_room else like.knots[old]
        knots[known] = like.knots[old[known]]
        schema.knots = knots
    schema.center[known], schema.scale[known] = like.center[old[known]], like.scale[old[known]]
    return replace(schema, knees=knees if knees.any() else None, level_weights=like.level_weights)


def _completed(features: Features, dataset: Dataset) -> Features:
    """Return the features with missing cells filled from donors. The dataset is not changed."""
    X, incomplete = features.X, incomplete_rows(features.X)
    if X is dataset.X:
        X = scratch_array(X.shape, X.dtype, dataset.source.scratch)
        X[:] = features.X
    held_out = np.zeros(len(X), bool)
    for rows in parts_of(dataset.groups):
        if not (own := incomplete[rows]).any():
            continue
        fill_from_donors(part := X[rows], needs.n_jobs_of(features.estimator))
        if dataset.groups is not None:
            X[rows] = part
        least = max(_LEAST_COMPLETE_SHARE * len(own), _FEWEST_COMPLETE)
        if needs.measures_density(features.estimator) and len(own) - own.sum() >= least:
            held_out[rows] = own
    return features._replace(
        X=X, incomplete=incomplete, held_out=held_out if held_out.any() else None
    )
