import pytest

from coterie import GaussianMixture


@pytest.mark.parametrize(
    ("kind", "d", "k"), [("full", 2, 16), ("full", 16, 16), ("tied", 64, 4), ("diag", 32, 32)]
)
@pytest.mark.filterwarnings("ignore:Best performing")
def test_em(benchmark, blobs, kind, d, k):
    model = GaussianMixture(k, covariance_type=kind, max_iter=10, tol=0, random_state=0)
    benchmark(model.fit, blobs(100_000, d, k, spread=1))
