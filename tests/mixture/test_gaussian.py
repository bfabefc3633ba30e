import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import GaussianMixture
from helpers import FAR, blobs, peak_growth

each_type = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
FITTED = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]


@parametrize_with_checks([GaussianMixture(), GaussianMixture(covariance_type="diag")])
def test_estimator_checks(estimator, check):
    check(estimator)


def both(k, **options):
    return GaussianMixture(k, **options), sklearn.mixture.GaussianMixture(k, **options)


def assert_same_model(ours, theirs):
    for name in [*FITTED, "lower_bound_", "n_iter_", "converged_"]:
        assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-9, err_msg=name
        )


@each_type
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_init": 2},
        {"max_iter": 0},
        {"init_params": "random"},
        {"init_params": "k-means++"},
        {"init_params": "random_from_data"},
        {"means_init": np.eye(4, 5), "weights_init": [0.1, 0.2, 0.3, 0.4]},
    ],
    ids=str,
)
def test_one_seed_gives_scikit_learns_fit(kind, options):
    if kind == "tied" and options.get("init_params") in ("k-means++", "random_from_data"):
        # scikit-learn starts these from X'X, which depends on the origin.
        options = options | {"precisions_init": np.eye(5) + 0.1}
    X, new = np.split(blobs(550, 5, 6, spread=2), [500])
    # Two starts must end at different optima, or rounding would pick the winner.
    seed = 4 if "n_init" in options else 1
    ours, theirs = both(4, covariance_type=kind, random_state=seed, **options)
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert_same_model(ours, theirs)
    for method in ("predict_proba", "score_samples", "score", "aic", "bic"):
        assert_allclose(getattr(ours, method)(new), getattr(theirs, method)(new), atol=1e-9)
    for drawn, expected in zip(ours.sample(40), theirs.sample(40), strict=True):
        assert_allclose(drawn, expected, atol=1e-7)


def test_warm_start():
    X, models = (
        blobs(500, 3, 5, spread=1),
        both(3, warm_start=True, max_iter=1, tol=0, random_state=0),
    )
    for model in models * 3:
        with pytest.warns(ConvergenceWarning, match="did not converge"):
            model.fit(X)
    assert_same_model(*models)
    with pytest.raises(ValueError, match="n_components has changed"):
        models[0].set_params(n_components=2).fit(X)


@each_type
def test_weights_count_as_repeats(kind, rng):
    X, counts = blobs(300, 3, 3), rng.integers(0, 4, 300)
    options = {"covariance_type": kind, "means_init": X[:3], "init_params": "random_from_data"}
    repeats = np.repeat(X, counts, axis=0)
    weighted = GaussianMixture(3, **options).fit(X, sample_weight=counts)
    assert_same_model(weighted, GaussianMixture(3, **options).fit(repeats))
    assert weighted.bic(X, counts) == pytest.approx(weighted.bic(repeats))


@each_type
@pytest.mark.filterwarnings("ignore:Best performing")
def test_the_likelihood_never_falls(kind, dtype):
    X = (blobs(900, 6, 5, spread=1) + FAR[np.float32]).astype(dtype)
    model = GaussianMixture(4, covariance_type=kind, reg_covar=0, tol=0, random_state=0).fit(X)
    assert np.diff(model.lower_bounds_).min() > -1e-13


@each_type
def test_variance_far_from_the_origin(kind, dtype):
    X = (np.tile([[-1, -1], [-1, 1], [1, -1], [1, 1]], (50, 1)) + FAR[dtype]).astype(dtype)
    model = GaussianMixture(covariance_type=kind, reg_covar=0).fit(X)
    assert_allclose(model.score_samples(X), -np.log(2 * np.pi) - 1, rtol=1e-14)


def test_a_duplicated_float32_column(rng):
    column = (100 * rng.normal(size=(400, 1))).astype(np.float32)
    X, wide = np.hstack([column, column]), 2 * column.astype(np.float64).var() + 1e-6
    expected = -np.log(2 * np.pi) - 0.5 * np.log(wide * 1e-6) - 0.5
    assert GaussianMixture().fit(X).score(X) == pytest.approx(expected, abs=1e-4)


@each_type
def test_collapse_is_regularized_or_refused(kind):
    X = np.repeat([[0.1, 0.7], [3.3, 0.2], [1.9, 5.1]], 30, axis=0)
    model = GaussianMixture(5, covariance_type=kind, random_state=0).fit(X)
    assert all(np.isfinite(getattr(model, name)).all() for name in FITTED)
    assert model.score(X) == pytest.approx(np.log(1 / 3 / (2 * np.pi * 1e-6)))
    with pytest.raises(ValueError, match="Raise reg_covar"):
        model.set_params(n_components=3, reg_covar=0).fit(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 9}, "n_samples >= n_components"),
        ({"weights_init": [0.5]}, "normalized"),
        ({"means_init": [[0]]}, "shape"),
        ({"precisions_init": [[[1, 2], [2, 1]]]}, "positive-definite"),
        ({"precisions_init": [0], "covariance_type": "spherical"}, "positive"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**options).fit(blobs(8, 2, 1))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples"])
def test_factors_that_change_after_a_prediction_are_refused(method):
    X = blobs(200, 4, 2)
    model = GaussianMixture(2, random_state=0).fit(X)
    score, good = getattr(model, method), model.precisions_cholesky_
    assert_array_equal(score(X), score(X))
    for cell, value, in_place, message in [
        ((1, 3, 0), 1, False, "upper triangular"),
        ((1, 0, 3), np.inf, False, "infinity"),
        ((1, 2, 1), 1, True, "upper triangular"),
        ((1, 2, 2), np.nan, True, "positive diagonal"),
        ((1, 0, 3), np.nan, True, "overflows"),
    ]:
        model.precisions_cholesky_ = good.copy()
        if in_place:
            score(X)
        model.precisions_cholesky_[cell] = value
        with pytest.raises(ValueError, match=message):
            score(X)
    model.precisions_cholesky_, model.covariance_type = good, "diag"
    with pytest.raises(ValueError, match="should have the shape"):
        score(X)


def test_covariances_that_cannot_fit_are_refused():
    with pytest.raises(MemoryError, match="diag"):
        GaussianMixture().fit(np.zeros((2, 1_000_000)))


def test_no_table_of_responsibilities():
    setup = """
        X = np.random.default_rng(0).random((300_000, 2), "f4")
        model = coterie.GaussianMixture(100, tol=1, n_jobs=2)
        model.fit(X[:1000])
    """
    assert peak_growth(setup, "model.fit_predict(X)") < 64 * 300_000 + 8e6
