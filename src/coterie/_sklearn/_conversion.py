"""A fitted instance of scikit-learn's own class, from one of ours."""

import copy
import functools
from typing import Any

import numpy as np
import sklearn
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from coterie._base import Estimator, is_renumbered
from coterie._common import Table
from coterie._sklearn._namesakes import (
    NotAlike,
    chosen_among,
    defaults,
    differs,
    namesakes,
    params_of,
)
from coterie._sklearn._neighbors import their_tree
from coterie._sklearn._releases import is_tested_release, logistic_params
from coterie._sklearn._state import their_state
from coterie._sklearn._svm import kernel_params
from coterie._sklearn._table_steps import table_steps
from coterie._sklearn._trees import follow_decimals
from coterie._sklearn._trial import answer_alike, passes, trial_data, trial_model
from coterie._tables import TableModel
from coterie.cluster import MeanShift
from coterie.linear_model import LogisticRegression
from coterie.neighbors._search import NeighborsEstimator
from coterie.svm._machine import KernelMachine


def to_sklearn(model: Any, X: Table | None = None) -> Any:
    """Return a fitted copy of `model` in scikit-learn's class of the same name, with no refit.

    The copy predicts the same, works with tools such as SHAP and skl2onnx, and its pickle opens
    without coterie. scikit-learn's trees cast X to float32, so they agree with ours on values that
    float32 can hold. A `Pipeline` is converted step by step. A setting that scikit-learn lacks
    raises a `ValueError` that names it, and a class that it lacks raises a `TypeError`.

    A `TableModel` becomes a `Pipeline` that takes the same table. For a classifier, all its steps
    are scikit-learn's, and they read plain numbers and categories. Pass the table as `X` to check
    them on it: if they would read it differently, as with "$1,200", the first step is coterie's.

    Examples
    --------
    >>> import coterie
    >>> theirs = to_sklearn(coterie.SVC().fit([[0], [1], [8], [9]], [*"aabb"]))
    >>> type(theirs).__module__, theirs.predict([[7]]).tolist()
    ('sklearn.svm._classes', ['b'])
    """
    if type(model) is Pipeline:
        steps = [(name, _converted_step(step)) for name, step in model.steps]
        return Pipeline(**model.get_params(deep=False) | {"steps": steps})
    if isinstance(model, TableModel):
        check_is_fitted(model)
        estimator = _converted_step(model.estimators_[0])
        return Pipeline([*table_steps(model, X), ("estimator", estimator)])
    if hasattr(model, "_on_one_machine"):
        model = model._on_one_machine()
    kind = next((each for each in type(model).__mro__ if each in namesakes()), None)
    if kind is None and type(model).__module__.startswith("sklearn."):
        return _converted_step(model)
    if kind is None:
        raise TypeError(
            f"scikit-learn has no {type(model).__name__}; keep it with coterie.save, or fit a "
            "class that both libraries have"
        )
    check_is_fitted(model)
    if not is_tested_release() and not _converts(kind):
        raise ValueError(
            f"coterie cannot build the {kind.__name__} of scikit-learn {sklearn.__version__}; "
            "upgrade coterie, or keep the model with coterie.save"
        )
    return _converted(model, kind)


@functools.cache
def _converts(kind: Any) -> bool:
    """Return whether a small model answers the same after conversion, in this release."""

    def trial() -> bool:
        ours = trial_model(kind).fit(*trial_data())
        return answer_alike(_converted(ours, kind), ours)

    return passes(trial)


def _converted(model: Any, kind: Any) -> Any:
    try:
        theirs = namesakes()[kind](**_their_params(model, kind))
        state = their_state(model, theirs)
    except NotAlike as cause:
        raise ValueError(
            f"scikit-learn's {kind.__name__} cannot hold {cause}; fit without that, or keep the "
            "model with coterie.save"
        ) from None
    # The converted trees are copies already, and copying them again would double the time.
    made = {name: state.pop(name) for name in ("estimators_", "tree_") if name in state}
    vars(theirs).update(copy.deepcopy(state), **made)
    for tree in made.get("estimators_", [theirs] if made else []):
        follow_decimals(tree.tree_.threshold)
    if isinstance(model, NeighborsEstimator):
        theirs._tree = their_tree(theirs)
        theirs.algorithm = "auto" if theirs.algorithm == "auto" else theirs._fit_method
    if hasattr(model, "_sklearn_output_config"):
        theirs._sklearn_output_config = dict(model._sklearn_output_config)
    return theirs


def _converted_step(step: Any) -> Any:
    if isinstance(step, Estimator) or type(step) is Pipeline:
        return to_sklearn(step)
    inner = step.get_params().values() if hasattr(step, "get_params") else ()
    if ours := [each for each in inner if isinstance(each, Estimator)]:
        raise TypeError(
            f"{type(step).__name__} holds coterie's {type(ours[0]).__name__}, and only a plain "
            "Pipeline is converted; convert the fitted model inside it, such as best_estimator_"
        )
    return copy.deepcopy(step)


def _their_params(ours: Any, kind: Any) -> dict[str, Any]:
    # A bisecting tree and a Bayesian mixture's weights depend on the order of the clusters.
    needs_own_order = hasattr(ours, "_children") or hasattr(ours, "weight_concentration_")
    if is_renumbered(ours) and (
        needs_own_order or max(ours._numbering.numbers) >= len(ours._numbering.numbers)
    ):
        raise NotAlike("the numbers that align_clusters gave")
    if isinstance(ours, MeanShift) and not ours.cluster_all:
        raise NotAlike("cluster_all=False, which its predict ignores")
    theirs, chosen = namesakes()[kind], params_of(ours, kind)
    if isinstance(chosen.get("random_state"), np.random.Generator):
        del chosen["random_state"]
    if isinstance(ours, KernelMachine):
        chosen |= kernel_params(ours)
    if isinstance(ours, LogisticRegression):
        for name in ("penalty", "C", "alpha", "l1_ratio"):
            del chosen[name]
        chosen |= logistic_params(ours.solver, *ours._penalty())
    chosen.pop("categorical_features", None)
    shared = {name: chosen[name] for name in chosen.keys() & defaults(theirs).keys()}
    chosen = chosen_among(shared, defaults(theirs))
    for name, value in list(chosen.items()):
        try:
            theirs(**{name: value})._validate_params()
        except ValueError:
            if differs(value, defaults(kind)[name]):
                raise NotAlike(f"{name}={value!r}") from None
            del chosen[name]  # A placeholder such as "deprecated", which this release has dropped.
    return copy.deepcopy(chosen)
