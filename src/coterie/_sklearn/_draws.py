"""Leaves a program's random generator in the state in which scikit-learn's `fit` would leave it.

A seeded script's later splits and shuffles depend on that state. We make the draws that
scikit-learn would make, and our own fit draws from a copy. A `random_state` that is an integer
seeds a new generator in each fit, and needs none of this.
"""

import copy
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import singledispatch
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit

from coterie._common import as_generator
from coterie._sklearn._namesakes import NotAlike
from coterie.cluster import BisectingKMeans, KMeans, SpectralClustering
from coterie.core._data import as_weights
from coterie.ensemble._base import Forest
from coterie.linear_model import LogisticRegression, Perceptron
from coterie.mixture._base import MixtureEstimator
from coterie.svm import LinearSVC
from coterie.svm._machine import KernelMachine
from coterie.tree._cart import DecisionTree

Generator = np.random.RandomState
Arguments = dict[str, Any]

_MOST_SEED = np.iinfo(np.int32).max
_UNKNOWN = "a shared random generator, from which scikit-learn draws an unknown count"
# Without this lock, fits in two threads could copy the same state.
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@contextmanager
def rewinding(random_state: Any) -> Iterator[Generator | None]:
    """Yield the generator if the program shares it. After an error, undo the draws from it."""
    rng: Any = as_generator(None) if random_state is None else random_state
    if not isinstance(rng, Generator):
        yield None
        return
    before = rng.get_state(legacy=False)
    try:
        yield rng
    except Exception:
        rng.set_state(before)
        raise


@contextmanager
def drawing_as(theirs: Any, ours: Any, n_rows: int, given: Arguments) -> Iterator[None]:
    """Draw as `theirs.fit(**given)` would, and give `ours` a copy of the earlier generator."""
    with rewinding(getattr(theirs, "random_state", 0)) as rng:
        if rng is not None:
            with _lock:
                if hasattr(ours, "random_state"):
                    ours.random_state = copy.deepcopy(rng)
                _draw(ours, rng, n_rows, given)
        yield


@singledispatch
def _draw(ours: Any, rng: Generator, n_rows: int, given: Arguments) -> None:
    """Make the draws of scikit-learn's `fit`.

    In `MiniBatchKMeans` they depend on the step at which it converges.
    """
    raise NotAlike(_UNKNOWN)


@_draw.register
def _(ours: KernelMachine | LinearSVC | DecisionTree, rng: Generator, *_: Any) -> None:
    rng.randint(_MOST_SEED)


@_draw.register
def _(ours: Forest, rng: Generator, *_: Any) -> None:
    rng.randint(_MOST_SEED, size=ours.n_estimators)


@_draw.register
def _(ours: LogisticRegression, rng: Generator, *_: Any) -> None:
    if ours.solver in ("liblinear", "sag", "saga"):
        rng.randint(0 if ours.solver == "liblinear" else 1, _MOST_SEED)


@_draw.register
def _(ours: Perceptron, rng: Generator, n_rows: int, given: Arguments) -> None:
    y = np.ravel(given["y"])
    n_classes = len(np.unique(y))
    if n_classes == 2:
        rng.randint(1, _MOST_SEED)
    if ours.early_stopping:
        splitter = StratifiedShuffleSplit(test_size=ours.validation_fraction, random_state=rng)
        next(splitter.split(np.zeros(n_rows), y))
    rng.randint(_MOST_SEED, size=1 if n_classes == 2 else n_classes)


def _draw_seedings(rng: Generator, n_clusters: int, n_starts: int) -> None:
    """Greedy k-means++ draws the first center, and then several candidates for each later one."""
    rng.random_sample(n_starts * (1 + (n_clusters - 1) * (2 + int(np.log(n_clusters)))))


@_draw.register
def _(ours: KMeans, rng: Generator, n_rows: int, given: Arguments) -> None:
    if not isinstance(ours.init, str):
        return
    if ours.init == "k-means++":
        _draw_seedings(rng, ours.n_clusters, ours._count_starts())
        return
    weights = as_weights(given.get("sample_weight"), n_rows)
    chances = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    for _ in range(ours._count_starts()):
        rng.choice(n_rows, ours.n_clusters, replace=False, p=chances)


@_draw.register
def _(ours: BisectingKMeans, rng: Generator, *_: Any) -> None:
    if ours.init != "k-means++":  # A random start is redrawn whenever it repeats a row.
        raise NotAlike(_UNKNOWN)
    _draw_seedings(rng, 2, int(ours.n_init) * (ours.n_clusters - 1))


@_draw.register
def _(ours: MixtureEstimator, rng: Generator, n_rows: int, given: Arguments) -> None:
    starts = ("weights_init", "means_init", "precisions_init")
    if all(getattr(ours, name, None) is not None for name in starts):
        return
    for _ in range(ours.n_init):
        if ours.init_params == "random":
            for _ in range(ours.n_components):
                rng.random_sample(n_rows)
        elif ours.init_params == "random_from_data":
            rng.choice(n_rows, ours.n_components, replace=False)
        else:
            _draw_seedings(rng, ours.n_components, 1)


@_draw.register
def _(ours: SpectralClustering, rng: Generator, n_rows: int, given: Arguments) -> None:
    count = ours.n_components or ours.n_clusters
    if ours.eigen_solver == "amg":  # PyAMG draws from the global generator as it goes.
        raise NotAlike(_UNKNOWN)
    if ours.eigen_solver != "lobpcg":
        rng.random_sample(n_rows)
    elif n_rows > 5 * count:
        rng.standard_normal((n_rows, count + 1))
    if ours.assign_labels == "kmeans":
        _draw_seedings(rng, ours.n_clusters, ours.n_init)
    elif ours.assign_labels == "discretize":
        rng.randint(n_rows)
