"""A small problem on which both libraries must agree, to check a release that was not tested."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from coterie._common import Floats, Indices
from coterie._sklearn._namesakes import defaults

_PARAMS = {"n_clusters": 2, "n_estimators": 3, "novelty": True, "min_cluster_size": 20, "radius": 3}
_METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "kneighbors")
# The solvers stop at different points near the optimum.
_TOLERANCE = 0.05


def trial_data() -> tuple[Floats, Indices]:
    """Return two clusters that every feature separates, so that random draws change no label."""
    y = np.arange(60) % 2
    X = np.random.default_rng(0).uniform(-0.4, 0.4, (60, 3)) + 4 * y[:, None] - 2
    return X.astype(np.float32).astype(np.float64), y


def trial_model(kind: Any) -> Any:
    model = kind(**{name: _PARAMS[name] for name in _PARAMS.keys() & defaults(kind).keys()})
    if hasattr(model, "random_state"):  # Some read it without having it as a parameter.
        model.random_state = np.random.RandomState(0)
    return model


def answer_alike(first: Any, second: Any) -> bool:
    """Return whether two models that were fitted on the trial's data give the same answers."""
    X, _ = trial_data()
    if hasattr(first, "labels_"):  # Clusters may be numbered differently.
        labels = [
            model.predict(X) if hasattr(first, "predict") else model.labels_
            for model in (first, second)
        ]
        return np.array_equal(*(each[:, None] == each for each in labels))
    # A perceptron stops at any plane that separates the classes.
    names = ["predict"] if hasattr(first, "t_") else list(_METHODS)
    if "OneClass" in type(first).__name__:  # Its predictions for rows on the margin are ties.
        names.remove("predict")
    return all(
        np.allclose(getattr(first, name)(X), getattr(second, name)(X), atol=_TOLERANCE)
        for name in names
        if hasattr(first, name)
    )


def passes(trial: Callable[[], bool]) -> bool:
    """Run a trial in which any error is a failure, without showing its warnings."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return trial()
    except MemoryError:
        raise
    except Exception:
        return False
