"""Fitting a `TableModel` to a dataset. Its own `fit` and the command line both come here."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from coterie._common import Labels, Option, TableError
from coterie._tables import _needs as needs
from coterie._tables._aligning import align_groups, numbers_taken
from coterie._tables._applying import NewRows
from coterie._tables._clustering import Earlier, Plan, cluster_groups, cluster_whole
from coterie._tables._dataset import Dataset
from coterie._tables._encoder import one_hot
from coterie._tables._features import Features, learn_features, scaling_for
from coterie._tables._holes import anchors_for, centers_of, choose_anchors, complete_from
from coterie._tables._labels import UNLABELED, count_labels
from coterie._tables._notices import extreme_notices
from coterie._tables._pooling import pool_kept_rows
from coterie._tables._schema import Schema, parts_of
from coterie._tables._topics import Topics, describe_topics, suited_to_texts
from coterie.core._blockwise import must_stream, spans_of


class Clustering(NamedTuple):
    """What a report needs beside the fitted model. Its rows are those of the dataset."""

    features: Features
    labels: Labels
    status: Mapping[int, str]  # By group.
    choice: Any  # Of k, if it was chosen for the whole table.
    earlier_labels: Labels | None
    finer_levels: Labels  # A column for each level after the first of the estimator's `levels_`.
    topics: Mapping[int, list[Topics]]  # By group and level. It is empty if there are no texts.


def fit_classifier(model: Any, dataset: Dataset) -> Features:
    """Fit the model in place. The dataset's rows are scaled in place."""
    features, fitted = learn_features(model, dataset), []
    assert dataset.y is not None
    for key, rows in zip(dataset.schema.keys, parts_of(dataset.groups), strict=True):
        weighing = {} if dataset.weights is None else {"sample_weight": dataset.weights[rows]}
        try:
            fitted.append(
                clone(features.estimator).fit(features.X[rows], dataset.y[rows], **weighing)
            )
        except ValueError as error:
            if not key:
                raise
            raise ValueError(f"In the group {', '.join(key)}: {error}") from error
    _publish(model, dataset, features.schema, fitted)
    return features


def fit_clusterer(model: Any, dataset: Dataset, plan: Plan, like: Any = None) -> Clustering:
    """Fit the model in place. The dataset's rows are scaled in place.

    `like` is a fitted `TableModel`, whose preparation, centers and cluster numbers are taken over.
    """
    earlier, is_alike = None, like is not None and _prepares_alike(model, dataset, like)
    if like is not None:
        old = like._schema.groups_of(dataset.schema.keys) if is_alike else np.empty(0, int)
        estimators = {group: like.estimators_[at] for group, at in enumerate(old) if at >= 0}
        earlier = Earlier(estimators, NewRows(like, dataset.source).labels()[dataset.kept])
    features = learn_features(model, dataset, like._schema if is_alike else None)
    schema, groups = features.schema, dataset.groups
    if schema.text is not None:
        suited = suited_to_texts(features.estimator, features.X, groups, plan.given)
        features = features._replace(estimator=suited)
    if features.incomplete is not None or needs.level_count(model.estimator) > 1:
        plan = plan._replace(keeps_groups=True)
    fitted, labels, status, choice = _cluster(features, dataset, plan, earlier)
    if not plan.keeps_groups and groups is not None:
        fitted = dict.fromkeys(fitted)
    elif schema.anchors is not None:
        _place_incomplete_rows(features, dataset, fitted, labels)
    is_embedding = schema.text is not None and all(own.item is not None for own in dataset.columns)
    if is_embedding:
        for group, rows in enumerate(parts_of(groups)):
            pool_kept_rows(fitted.get(group), features.X[rows])
    if earlier:
        taken = numbers_taken(like, schema.by, schema.keys)
        labels = labels.copy()  # They may be the estimator's own.
        fitted = align_groups(fitted, labels, groups, earlier.labels, taken)
    if groups is None and not is_embedding:
        dataset.source.notices += extreme_notices(schema, dataset.X, labels, count_labels(labels))
    solved = sorted(fitted)
    _publish(model, dataset, schema.of_groups(solved), [fitted[group] for group in solved])
    finer = _finer_levels(features, dataset, fitted)
    topics = {} if schema.text is None else _topics(features, dataset, fitted, np.c_[labels, finer])
    if topics:
        model._names = [[own.names_by_label() for own in topics[group]] for group in solved]
    return Clustering(features, labels, status, choice, earlier and earlier.labels, finer, topics)


def _finer_levels(features: Features, dataset: Dataset, fitted: Mapping[int, Any]) -> Labels:
    """Return the labels of the finer levels. Those of held-out rows are predicted."""
    n_rows, held_out = features.X.shape[0], features.held_out
    finer = np.full((n_rows, needs.level_count(features.estimator) - 1), UNLABELED, np.int32)
    for group, part in enumerate(parts_of(dataset.groups)) if finer.size else ():
        if (estimator := fitted.get(group)) is None:
            continue
        rows = np.arange(n_rows)[part]
        if held_out is not None and len(others := rows[held_out[rows]]):
            finer[others] = estimator.predict_levels(features.X[others])[:, 1:]
            rows = rows[~held_out[rows]]
        finer[rows] = estimator.levels_[:, 1:]
    return finer


def _topics(
    features: Features, dataset: Dataset, fitted: Mapping[int, Any], levels: Labels
) -> dict[int, list[Topics]]:
    text, in_source = features.schema.text, np.flatnonzero(dataset.kept)
    assert text is not None
    return {
        group: describe_topics(
            dataset.source, text, in_source[rows], features.X[rows], levels[rows]
        )
        for group, rows in enumerate(parts_of(dataset.groups))
        if group in fitted
    }


def _prepares_alike(model: Any, dataset: Dataset, like: Any) -> bool:
    """Return whether the earlier model's preparation suits this fit."""
    old, new = like._schema, dataset.schema
    is_one_hot = bool(new.categorical()) and not needs.takes_categories(model.estimator)
    # Only a scale that the user or the metric asks for overrides the old one.
    is_scale_open = model.scale == "auto" and not dataset.has_own_space
    return bool(
        (old.columns, old.embedder, old.by, old.pooled, old.one_hot)
        == (new.columns, new.embedder, new.by, new.pooled, is_one_hot)
        and all(own is other for own, other in zip(old.levels, new.levels, strict=True))
        and needs.metric_traits(like.estimator) == needs.metric_traits(model.estimator)
        and (is_scale_open or old.scaling == scaling_for(model, dataset))
    )


def _cluster(
    features: Features, dataset: Dataset, plan: Plan, earlier: Earlier | None
) -> tuple[Mapping[int, Any], Labels, Mapping[int, str], Any]:
    """Return the estimators, the labels and the statuses by group, and any choice of k."""
    estimator, X, groups, weights = features.estimator, features.X, dataset.groups, dataset.weights
    if (held_out := features.held_out) is not None:
        X, groups = X[~held_out], None if groups is None else groups[~held_out]
        weights = None if weights is None else weights[~held_out]
        earlier = earlier and earlier._replace(labels=earlier.labels[~held_out])
    if groups is not None:
        labels, fitted, status = cluster_groups(estimator, X, groups, weights, plan, earlier)
        choice = None
    else:
        k = getattr(estimator, needs.count_name(estimator) or "", None)
        if dataset.source.is_file and not plan.counting and isinstance(k, int) and k > X.shape[0]:
            raise TableError(
                Option("k", k), f" is more than the {X.shape[0]} usable rows; lower it"
            )
        if must_stream(X) and hasattr(estimator, "_fit_blocks") and not plan.remote:
            dataset.source.notify(
                "the rows do not fit in memory, so each iteration reads them from disk"
            )
        whole, labels, choice = cluster_whole(estimator, X, weights, plan, earlier)
        fitted, status = {0: whole}, {0: "ok"}
    if held_out is not None:
        labels, found = np.full(len(held_out), UNLABELED, np.int32), labels
        labels[~held_out] = found
    return fitted, labels, status, choice


def _place_incomplete_rows(
    features: Features, dataset: Dataset, fitted: Mapping[int, Any], labels: Labels
) -> None:
    """Choose the anchors, and label the rows with missing cells as `predict` will."""
    schema, X, incomplete = features.schema, features.X, features.incomplete
    assert schema.anchors is not None
    for group, rows in enumerate(parts_of(dataset.groups)):
        if (estimator := fitted.get(group)) is None:
            continue
        has_centers = centers_of(estimator) is not None
        if has_centers and incomplete is None:
            continue
        rows = np.arange(len(labels))[rows]
        if not has_centers:
            seen = rows[labels[rows] != UNLABELED]
            chosen = seen[choose_anchors(labels[seen], X.shape[1])]
            schema.anchors[group] = np.array(X[chosen])
        can_predict = hasattr(estimator, "predict") and not needs.limits_sizes(estimator)
        if incomplete is None or not (can_predict or features.held_out is not None):
            continue
        rows = rows[incomplete[rows]]
        for span in spans_of(len(rows), X.shape[1]) if len(rows) else ():
            block = one_hot(schema, dataset.X[rows[span]])
            nearest = complete_from(
                anchors_for(schema, estimator, group), block, needs.n_jobs_of(estimator)
            )
            labels[rows[span]] = (
                estimator.predict(block) if can_predict else labels[chosen[nearest]]
            )


def _publish(model: Any, dataset: Dataset, schema: Schema, estimators: list[Any]) -> None:
    source = dataset.source
    model._schema, model.estimators_, model.left_out_ = schema, estimators, dict(dataset.left_out)
    model.n_features_in_, model._names = len(source.names), None
    vars(model).pop("feature_names_in_", None)
    if source.array is None:
        model.feature_names_in_ = np.array(source.names, object)
    model._rebuild()
