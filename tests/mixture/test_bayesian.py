import pytest
import sklearn.mixture
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import BayesianGaussianMixture
from helpers import at_any_thread_count, blobs

X = blobs(300, 3, 4)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@parametrize_with_checks([BayesianGaussianMixture(n_components=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "init_params": "random",
            "reg_covar": 0,
            "mean_prior": [1, 2, 3],
            "mean_precision_prior": 3,
        },
        {
            "weight_concentration_prior_type": "dirichlet_distribution",
            "weight_concentration_prior": 1e-4,
            "degrees_of_freedom_prior": 9,
        },
    ],
)
def test_against_scikit_learn(isa, kind, options):
    theirs, ours = (
        each(n_components=6, covariance_type=kind, max_iter=15, random_state=0, **options).fit(X)
        for each in (sklearn.mixture.BayesianGaussianMixture, BayesianGaussianMixture)
    )
    for name in (
        "weights_",
        "means_",
        "covariances_",
        "weight_concentration_",
        "lower_bound_",
        "n_iter_",
    ):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-10)
    assert_allclose(ours.score_samples(100 * X), theirs.score_samples(100 * X), rtol=1e-7)


def test_threads_an_offset_and_a_warm_start_change_nothing():
    def fit(rows, **options):
        return BayesianGaussianMixture(n_components=5, tol=0, random_state=0, **options).fit(rows)

    means = at_any_thread_count(lambda n_jobs: fit(X, max_iter=8, n_jobs=n_jobs).means_)
    assert_allclose(fit(X + 1e8, max_iter=8).means_ - 1e8, means, atol=1e-5)
    assert_allclose(fit(X, max_iter=4, warm_start=True).fit(X).means_, means)


def test_equal_rows():
    assert_allclose(BayesianGaussianMixture(n_components=2).fit([[1, 1]] * 50).means_, 1)
