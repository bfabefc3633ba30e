"""SciPy's distances and vector quantization give the same answers with and without `accel`."""

import pickle
import platform
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.vq import kmeans, kmeans2, vq
from scipy.spatial.distance import cdist, pdist

from containers import CONTAINERS
from coterie import accel
from coterie.accel import _scipy
from helpers import seeds

few_examples = settings(max_examples=max(1, settings().max_examples // 15))
METRICS = ["euclidean", "sqeuclidean", "cityblock", "chebyshev"]
# On Arm, SciPy's compiler fuses products with sums.
ROUNDING = 0 if platform.machine() in ("x86_64", "AMD64") else 1e-14


def both(call):
    """Return the plain and the patched result. Errors, warnings and draws must be the same."""
    results, effects = [], []
    for turn in (accel.uninstall, accel.install):
        np.random.seed(0)  # noqa: NPY002
        turn()
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                result, error = call(), None
            except (ValueError, TypeError) as raised:
                result, error = np.nan, type(raised)
            finally:
                accel.uninstall()
        state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        results.append(result)
        effects.append((error, [str(each.message) for each in caught], state))
    assert effects[0] == effects[1]
    return results


def assert_same_distances(call):
    plain, patched = both(call)
    assert_allclose(patched, plain, rtol=ROUNDING, strict=True)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e9), (1e-30, 0)])
def test_distances_have_the_same_bits(rng, metric, scale, offset):
    X = scale * rng.normal(size=(481, 37)) + offset
    X[7] = X[300]
    assert_same_distances(lambda: np.r_[cdist(X[:300], X, metric).ravel(), pdist(X, metric)])
    assert accel.report() == {"cdist": (1, {}), "pdist": (1, {})}


@pytest.mark.parametrize("container", CONTAINERS)
def test_distances_of_any_container(rng, container, monkeypatch):
    monkeypatch.setattr(_scipy, "_FEWEST_FEATURES", 1)
    monkeypatch.setattr(_scipy, "_FEWEST_TERMS", 1)
    X = 20 * rng.normal(size=(490, 4))
    rows = CONTAINERS[container](X)
    assert_same_distances(lambda: cdist(rows, X[:250]))
    assert_same_distances(lambda: pdist(rows))


@pytest.mark.parametrize(
    "options",
    [{"metric": "cosine"}, {"metric": "minkowski", "p": 3}, {"w": np.arange(16.0)}, {"p": None}],
)
def test_other_options_are_left_to_scipy(rng, options):
    X = rng.normal(size=(490, 16))
    assert_same_distances(lambda: pdist(X, **options))
    assert accel.report()["pdist"].on_coterie == 0


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_values_that_we_refuse(rng, value):
    X = rng.normal(size=(490, 16))
    X[-1, 2] = value
    assert_same_distances(lambda: np.r_[cdist(X, X).ravel(), pdist(X)])
    assert_same_distances(lambda: vq(X, X[:3])[0][:-1])  # SciPy may leave the last one unset.
    assert_same_distances(lambda: cdist(X, X[:, 1:]))


def test_the_report_gives_no_remedy_for_a_call_that_worked(rng):
    X = rng.normal(size=(490, 16))
    X[5, 3] = np.nan
    both(lambda: cdist(X, X))
    (reason,) = accel.report()["cdist"].fell_back
    assert reason.endswith("NaN in column 3 (first in row 5)")


def test_out_is_filled(rng):
    X, out = rng.normal(size=(400, 9)), np.zeros((400, 400))
    assert both(lambda: cdist(X, X, out=out))[1] is out


@few_examples
@given(seed=seeds)
@pytest.mark.parametrize("container", CONTAINERS)
def test_vq(container, seed):
    rng = np.random.default_rng(seed)
    width = rng.choice([1, 4, 9]) if container.startswith("float") else 4
    X = rng.integers(-3, 4, size=(rng.choice([1, 700]), width))  # Distances tie.
    codes = rng.integers(-3, 4, (5, X.shape[1])).astype(rng.choice(["f4", "f8", "i8"]))
    plain, patched = both(lambda: vq(CONTAINERS[container](X.astype(float)), codes))
    if isinstance(plain, tuple):
        assert_array_equal(patched[0], plain[0], strict=True)
        assert_allclose(patched[1], plain[1], rtol=1e-6, strict=True)


@pytest.mark.parametrize("start", ["random", "points", "++"])
@pytest.mark.parametrize("is_global", [False, True])
def test_kmeans2_keeps_its_answers_and_its_draws(rng, start, is_global):
    X = rng.normal(size=(2000, 6)) + 9 * rng.integers(2, size=(2000, 1))

    def run():
        generator = np.random.default_rng(1)
        seed = {} if is_global else {"rng": generator}
        return *kmeans2(X, 12, minit=start, **seed), kmeans(X, 3, 2, **seed)[0], generator.random()

    for plain, patched in zip(*both(run), strict=True):
        assert_array_equal(patched, plain, strict=True)
    assert accel.report()["vq"].on_coterie > 10
