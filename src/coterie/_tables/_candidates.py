"""The classifiers among which cross-validation chooses. In doubt, it takes the first."""

from collections.abc import Collection
from typing import Any

from coterie._tables._needs import copy_with, takes_holes
from coterie.ensemble import ExtraTreesClassifier, RandomForestClassifier
from coterie.linear_model import LogisticRegression
from coterie.svm import SVC

# A kernel SVM's time grows about as the square of the rows, and its model keeps many of them.
_MOST_ROWS_FOR_SVM = 20_000
_N_TREES = 200
_PRUNINGS = (0.03, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0002, 0.0001, 0.00003, 0.0)
# Whoever sets one of these has chosen the size of the tree.
_TREE_LIMITS = (
    "ccp_alpha",
    "max_depth",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "min_samples_leaf",
    "min_samples_split",
)


def automatic_candidates(model: Any, n_rows: int, shared: dict[str, Any]) -> list[Any]:
    """Return copies of a `TableModel` with each classifier. All get the `shared` parameters.

    The forests take their categories one-hot, so that scikit-learn can hold whichever one wins.
    """
    forests = (RandomForestClassifier, ExtraTreesClassifier)
    estimators: list[Any] = [forest(_N_TREES, categorical_features=None) for forest in forests]
    estimators += [LogisticRegression(C=C, max_iter=1000) for C in (0.1, 1.0, 10.0)]
    if n_rows <= _MOST_ROWS_FOR_SVM:
        estimators += [SVC(C=C) for C in (1.0, 10.0)]
    return [
        copy_with(model, estimator=estimator.set_params(**shared))
        for estimator in estimators
        if model.impute != "method" or takes_holes(estimator)
    ]


def candidates_for(model: Any, given: Collection[str]) -> list[Any]:
    """Return a single tree at each strength of pruning, and any other model as it is."""
    estimator = model.estimator
    is_tree = hasattr(estimator, "ccp_alpha") and not hasattr(estimator, "n_estimators")
    if not is_tree or any(name in given for name in _TREE_LIMITS):
        return [model]
    return [copy_with(model, estimator=copy_with(estimator, ccp_alpha=own)) for own in _PRUNINGS]


def with_probabilities(model: Any) -> Any:
    """Turn on an SVM's probabilities. They cost five more fits, so only the winner gets them."""
    if not isinstance(model.estimator, SVC):
        return model
    return copy_with(model, estimator=copy_with(model.estimator, probability=True))
