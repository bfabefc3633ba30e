import pytest

from coterie import BayesianGaussianMixture, GaussianMixture


@pytest.mark.parametrize(
    ("kind", "d", "k"), [("full", 2, 16), ("full", 16, 16), ("tied", 64, 4), ("diag", 32, 32)]
)
@pytest.mark.filterwarnings("ignore:Best performing")
def test_em(benchmark, blobs, kind, d, k):
    model = GaussianMixture(k, covariance_type=kind, max_iter=10, tol=0, random_state=0)
    benchmark(model.fit, blobs(100_000, d, k, spread=1))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_bayesian(benchmark, blobs):
    benchmark(
        BayesianGaussianMixture(n_components=20, max_iter=20, random_state=0).fit,
        blobs(50_000, 12, 12),
    )
