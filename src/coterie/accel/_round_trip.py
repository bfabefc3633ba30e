"""Compares our answers with those of a release of scikit-learn that was not tested."""

import pickle
from typing import Any

import numpy as np

from coterie._sklearn import NotAlike, answer_alike, defaults, their_tree, trial_data, trial_model
from coterie.accel._calls import asker, fitter
from coterie.accel._stand_in import Function

_STALE = object()


def class_agrees(kind: Any, base: Any, queries: list[str]) -> bool:
    """Return whether our fit sets all scikit-learn's attributes, with equal draws and results."""
    X, y = trial_data()
    fit, plain, patched = fitter(kind, "fit", base.fit), trial_model(base), trial_model(base)
    fitted_names = vars(plain.fit(X, y)).keys() - vars(patched).keys()
    vars(patched).update(dict.fromkeys(fitted_names, _STALE))
    try:
        fit(patched, X, y)
    except NotAlike:  # Some classes run on coterie only with an integer seed.
        plain.set_params(random_state=0).fit(X, y)
        fit(patched.set_params(random_state=0), X, y)
    if any(value is _STALE for value in vars(patched).values()):
        return False
    if not all(hasattr(patched, name) for name in fitted_names if name[0] != "_"):
        return False
    if len({pickle.dumps(getattr(each, "random_state", 0)) for each in (plain, patched)}) > 1:
        return False
    if "_fit_method" in vars(patched):
        patched._tree = their_tree(patched)
    rows = np.tile(X + 0.01, (10, 1))  # Trees run on coterie only for a large enough batch.
    return answer_alike(plain, patched) and all(
        _are_close(asker(kind, name)(plain, rows), getattr(plain, name)(rows))
        for name in queries
        if not name.startswith("radius") and hasattr(plain, name)
    )


def function_agrees(attempt: Function, original: Function) -> bool:
    """Return whether a function gives the same result. The rows are valid for haversine too."""
    X = np.random.default_rng(0).uniform(-1, 1, (180, 2))
    values = {"labels": X[:, 0] > 0, "Y": X[:7], "n_clusters": 2, "random_state": 0}
    given = {name: values[name] for name in values.keys() & defaults(original).keys()}
    return _are_close(attempt(X, **given), original(X, **given))


def _are_close(first: Any, second: Any) -> bool:
    if isinstance(first, tuple):
        return all(map(_are_close, first, second))
    return np.shape(first) == np.shape(second) and np.allclose(first, second, atol=1e-6)
