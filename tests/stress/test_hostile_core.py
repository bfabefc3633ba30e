"""Every function of `core`, with an argument or two spoiled: an exception or a right answer."""

import inspect
import warnings

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, note
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from coterie import core, reference
from coterie._common import Descent
from helpers import CORE_FUNCTIONS, blobs

X = blobs(14, 3, 2)
CLASSES = np.arange(14) % 2
MIXTURE = (np.array([0.5, 0.5]), X[:2], np.array([np.eye(3)] * 2))
# A sound value for each parameter that has no default, or one that leaves its code unused.
SOUND = {
    "X": X,
    "Y": X[:5],
    "bandwidth": 2.0,
    "bounds": (1.0, 9.0),
    "centers": X[:3],
    "clusters": tuple(core.hdbscan(X, 3)),
    "components": X[:2],
    "dissimilar": X[7:],
    "distances": np.sort(np.abs(X)),
    "eps": 2.0,
    "gamma": 0.5,
    "graph": np.abs(X @ X.T),
    "max_size": 6,
    "min_size": 2,
    "labelings": np.arange(42).reshape(14, 3) % 4,
    "labels": CLASSES,
    "max_iter": 5,
    "min_samples": 2,
    "mixture": MIXTURE,
    "n_clusters": 2,
    "n_components": 2,
    "n_intervals": 3,
    "n_jobs": 2,
    "n_neighbors": 3,
    "problems": [X, X[:6]],
    "queries": X[:4],
    "radius": 2.0,
    "random_state": 0,
    "sample_weight": 1.0 + CLASSES,
    "similar": X[:7] / 4,
    "y": CLASSES,
    "anchors": np.arange(9),
    "step": (np.ones(2), np.zeros((2, 3)), MIXTURE[2], 0.0),
}
MAP_ARGUMENTS = {
    "graph": scipy.sparse.csr_array(SOUND["graph"]),
    "start": X[:, :2],
    "descent": Descent(1.6, 0.9, 5),
    "anchors": X[:, 1:],
}
OPTIONS = [
    *("manhattan", "cosine", "hamming", "mahalanobis", "haversine", "gower", "precomputed", "kl"),
    *(
        "kd_tree",
        "brute",
        "ward",
        "average",
        "centroid",
        "bregman",
        "linear",
        "spectrum",
        "pam",
        "",
    ),
]
NUMBERS = [
    -(2**63),
    -1,
    0,
    1,
    2,
    13,
    14,
    15,
    2**31,
    2**70,
    0.5,
    1e-320,
    1e300,
    -np.inf,
    np.inf,
    np.nan,
]
CELLS = [np.nan, np.inf, -1, 0, 14, 2**31 - 1, -(2**31), 1e39, 1e139, 1e300, 1e-300]
# Asked for, these would be obeyed: for as long as it takes.
OPEN_ENDED = ("max_iter", "n_init", "n_local_trials")
# The others follow a path that a tie, a random draw or a tolerance may turn.
WITH_ONE_ANSWER = [
    *("distance_matrix", "kernel_matrix", "nearest_center", "nearest_row", "lloyd_step"),
    *("knn", "radius_neighbors", "find_duplicates", "dbscan", "grid_clusters", "cluster_distances"),
]


def broken_sparse(array):
    matrix = scipy.sparse.csr_array(np.atleast_2d(array)[..., :3].reshape(len(array), -1))
    matrix.indices[:1] = 99
    return matrix


RESHAPES = [
    lambda a: a[:0],
    lambda a: a[:1],
    lambda a: a[:2],
    lambda a: a[1:],
    lambda a: a[..., :0],
    lambda a: a[..., :1],
    lambda a: a.T,
    lambda a: a[None],
    lambda a: a.ravel(),
    lambda a: a * 0,
    lambda a: np.broadcast_to(a[:1], a.shape),
    lambda a: a.astype(np.int8),
    lambda a: a.astype(np.float32),
    lambda a: a.astype(np.uint64),
    lambda a: a.astype(complex),
    lambda a: a.astype(str),
    lambda a: a > 0,
    lambda a: a * 1e139,
    lambda a: a * 1e-139,
    lambda a: (a * 1e37).astype(np.float32),
    lambda a: -a,
    lambda a: scipy.sparse.csr_array(a),
    lambda a: scipy.sparse.csc_array(a * 0),
    broken_sparse,
    lambda a: np.abs(a @ a.T),
]
LAYOUTS = [
    np.asfortranarray,
    lambda a: a[::-1].copy()[::-1],
    lambda a: a.repeat(2, -1)[..., ::2],
    lambda a: a.astype(a.dtype.newbyteorder()),
    lambda a: np.frombuffer(b"0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    np.ndarray.tolist,
]


def sound_arguments(name):
    parameters = inspect.signature(getattr(core, name)).parameters
    sound = SOUND | (MAP_ARGUMENTS if name == "optimize_layout" else {})
    return {
        key: sound.get(key, each.default) for key, each in parameters.items() if key != "progress"
    }


def rebuilt(sequence, parts):
    return sequence._make(parts) if hasattr(sequence, "_make") else type(sequence)(parts)


def spoiled(key, value, draw):
    if isinstance(value, list | tuple) and value and not isinstance(value, Descent):
        place = draw(st.integers(0, len(value) - 1))
        return type(value)([*value[:place], spoiled(key, value[place], draw), *value[place + 1 :]])
    if (
        isinstance(value, np.ndarray)
        and value.size
        and value.dtype.kind in "if"
        and draw(st.integers(0, 9))
    ):
        if draw(st.booleans()):
            change = draw(st.sampled_from(RESHAPES))
            try:
                return change(value)
            except ValueError:  # SciPy takes no third axis.
                return value
        cell = draw(st.sampled_from(CELLS))
        changed = value.astype(np.result_type(value, cell))
        changed.flat[draw(st.integers(0, value.size - 1))] = cell
        return changed
    numbers = [each for each in NUMBERS if key not in OPEN_ENDED or not each > 15]
    odd = OPTIONS if isinstance(value, str) else numbers
    return draw(st.sampled_from([*odd, None, "x", [], [-1], [3, 99], X, {"p": 0.5}]))


def flat(result):
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in flat(part)]
    return [np.asarray(result)] if np.asarray(result).dtype.kind in "biuf" else []


@pytest.mark.parametrize("name", CORE_FUNCTIONS)
@given(data=st.data())
def test_spoiled_arguments(name, data):
    arguments = sound_arguments(name)
    arrays = [key for key, value in arguments.items() if isinstance(value, np.ndarray | list)]
    with warnings.catch_warnings(action="ignore"):
        for key in data.draw(
            st.lists(st.sampled_from([*arguments, *arrays]), min_size=1, max_size=2)
        ):
            arguments[key] = spoiled(key, arguments[key], data.draw)
        note(arguments)
        try:
            found = flat(getattr(core, name)(**arguments))
        except (ValueError, TypeError, MemoryError, OverflowError, LookupError, AttributeError):
            return
        # Memory that was never written, or lies outside an array, would not come out the same
        # twice.
        if arguments.get("random_state", 0) is not None:
            again = flat(
                getattr(core, name)(
                    **arguments | {"n_jobs": 1} if "n_jobs" in arguments else arguments
                )
            )
            for pair in zip(found, again, strict=True):
                assert_allclose(*pair, 0)
        if name in WITH_ONE_ANSWER and not np.isscalar(arguments.get("sample_weight")):
            try:
                expected = flat(getattr(reference, name)(**arguments))
            except Exception:  # The twins check nothing, and take fewer forms of input.
                return
            for own, wanted in zip(found, expected, strict=True):
                assert_allclose(
                    own,
                    wanted,
                    1e-5,
                    1e-6 * np.abs(wanted).max(initial=0, where=np.isfinite(wanted)),
                )


@pytest.mark.parametrize("name", CORE_FUNCTIONS)
@pytest.mark.filterwarnings("ignore")
def test_any_strides_give_the_same_answer(name):
    arguments = sound_arguments(name)
    expected = flat(getattr(core, name)(**arguments))

    def relaid(value, layout):
        if isinstance(value, list | tuple):
            return rebuilt(value, [relaid(part, layout) for part in value])
        return layout(value) if isinstance(value, np.ndarray) else value

    for layout in LAYOUTS:
        found = getattr(core, name)(
            **{key: relaid(value, layout) for key, value in arguments.items()}
        )
        for pair in zip(flat(found), expected, strict=True):
            assert_allclose(*pair, 0)
