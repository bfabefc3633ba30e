import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from coterie import GaussianMixture, core, reference
from helpers import (
    FAR,
    assert_ctrl_c_stops,
    assert_survives_failed_allocations,
    at_any_thread_count,
    awkward,
    blobs,
    kinds,
    lengths,
    seeds,
    widths,
)

TYPES = ["full", "tied", "diag", "spherical"]


def start_at(means, kind, seed=0):
    rng, (k, d) = np.random.default_rng(seed), means.shape
    shape = {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]
    factors = rng.uniform(0.2, 0.5, shape)
    if kind in ("full", "tied"):
        factors = np.triu(factors) / d + np.eye(d) / 4
    return rng.dirichlet(np.full(k, 9)), means.astype(np.float64), factors, kind


def assert_close(ours, theirs, tolerance):
    assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * np.abs(theirs).max())


@given(kinds, st.sampled_from(TYPES), lengths, widths, st.integers(1, 9), seeds)
def test_one_step(isa, dtype, kind, covariance, n, d, k, seed):
    X = awkward(kind, n, d, dtype, seed)
    model = start_at(X[:k], covariance, seed)
    ours, theirs = (lib.responsibilities(X, model) for lib in (core, reference))
    assert ours[0].dtype == dtype
    assert_allclose(ours[1], theirs[1], rtol=1e-12)
    if kind in ("apart", "outlier", "scales"):
        return  # Log-densities there are so large that their rounding shows in the shares.
    assert_allclose(ours[0], theirs[0], rtol=1e-6 if dtype == np.float32 else 1e-11, atol=1e-35)
    weights = np.random.default_rng(seed).integers(0, 3, n) if seed % 2 else None
    steps = (lib.mixture_step(X, model, sample_weight=weights) for lib in (core, reference))
    for ours, theirs in zip(*steps, strict=True):
        assert_allclose(ours, theirs, rtol=1e-10, atol=1e-11)


@settings(max_examples=max(10, settings().max_examples // 3))
@given(st.sampled_from(["blobs", "ties", "offset", "apart"]), st.sampled_from(TYPES), widths, seeds)
def test_em(isa, dtype, kind, covariance, d, seed):
    X = awkward(kind, 300, d, dtype, seed)
    model = start_at(X[[X[:, 0].argmin(), X[:, 0].argmax()]], covariance, seed)
    ours, theirs = (
        lib.gaussian_mixture(X, model, max_iter=3, reg_covar=0.01) for lib in (core, reference)
    )
    tolerance = 1e-9 if kind in ("blobs", "ties") else 1e-5  # Means near 1e9 round to 1e-7.
    assert_close(ours.lower_bounds, theirs.lower_bounds, tolerance)
    for name in ("weights", "means", "covariances", "precisions_cholesky"):
        assert_close(getattr(ours.mixture, name), getattr(theirs.mixture, name), tolerance)


@pytest.mark.parametrize("covariance", ["full", "tied"])
@pytest.mark.parametrize("d", [48, 53])
def test_packed_factors_give_the_bits_of_plain_ones(isa, rng, covariance, d):
    X = rng.normal(size=(600, d))
    model = GaussianMixture(3, covariance_type=covariance, random_state=0).fit(X)
    in_small_parts = np.concatenate([model.score_samples(part) for part in np.split(X, 6)])
    assert_array_equal(model.score_samples(X), in_small_parts)


def test_densities_are_scipys(isa):
    X = blobs(200, 11, 3)
    weights, means, factors, _ = model = start_at(X[:3], "full")
    scores = np.log(weights) + np.transpose(
        [
            multivariate_normal(m, np.linalg.inv(U @ U.T)).logpdf(X)
            for m, U in zip(means, factors, strict=True)
        ]
    )
    table, densities = core.responsibilities(X, model)
    assert_allclose(densities, logsumexp(scores, axis=1), rtol=1e-12)
    assert_allclose(table, np.exp(scores - densities[:, None]), rtol=1e-10)


@pytest.mark.parametrize("covariance", TYPES)
def test_statistics_add_up_across_blocks(covariance):
    X = blobs(1000, 6, 3) + FAR[np.float32]
    model = start_at(X[:3], covariance)
    total = tuple(
        map(
            sum,
            zip(*(core.mixture_step(rows, model) for rows in np.split(X, [1, 400])), strict=True),
        )
    )
    whole = core.gaussian_mixture(X, model, max_iter=1)
    assert_close(core.mixture_update(model, total).covariances, whole.mixture.covariances, 1e-12)
    assert total[3] / 1000 == pytest.approx(whole.lower_bounds[0])


@pytest.mark.parametrize("covariance", TYPES)
def test_a_start_far_from_the_data_keeps_the_variance(isa, covariance):
    X = np.tile([[-1, -1], [-1, 1], [1, -1], [1, 1]], (50, 1)) + 1.7e9
    fit = core.gaussian_mixture(X, start_at(np.zeros((1, 2)), covariance), max_iter=1, reg_covar=0)
    expected = np.eye(2) if covariance in ("full", "tied") else 1
    assert_allclose(fit.mixture.covariances.squeeze(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("covariance", "d", "k"), [("full", 70, 24), ("diag", 9, 5), ("tied", 3, 4)]
)
def test_threads(covariance, d, k):
    X = blobs(5000, d, 4)
    model = start_at(X[:k], covariance)
    at_any_thread_count(lambda n: core.gaussian_mixture(X, model, max_iter=2, n_jobs=n).mixture[:3])


def test_failed_allocations_and_ctrl_c():
    X = blobs(2000, 5, 3)
    model = start_at(X[:3], "diag")
    assert_survives_failed_allocations(lambda: core.gaussian_mixture(X, model, max_iter=1))
    assert_survives_failed_allocations(lambda: core.responsibilities(X, model))
    assert_ctrl_c_stops(lambda: core.gaussian_mixture(X, model, max_iter=10**12, tol=0), after=0.1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (([1], [[0, 0]], [[[1, 0], [1, 1]]]), "upper triangular"),
        (([1], [[0]], [1], "spherical"), r"'means' should have the shape of \(1, 2\)"),
        (([0], [[0, 0]], [1], "spherical"), "not all 0"),
        (([1], [[0, np.nan]], [1], "spherical"), "NaN"),
        (([1], [[0, 0]], [1], "round"), "use one of"),
        (([1], [[0, 0]], [1e200], "spherical"), "overflows"),
    ],
)
def test_bad_mixtures(model, message):
    with pytest.raises(ValueError, match=message):
        core.responsibilities([[1, 2]], model)
