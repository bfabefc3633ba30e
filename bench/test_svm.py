import pytest

from coterie import SVC, SVR, NuSVR, OneClassSVM


@pytest.mark.parametrize("n_classes", [2, 20])
def test_svc(benchmark, blobs, noisy_classes, n_classes):
    X = blobs(10_000, 24, 1, spread=0)
    benchmark(SVC(C=10).fit, X, noisy_classes(X, n_classes))


@pytest.mark.parametrize("kind", [SVR, NuSVR, OneClassSVM])
def test_single_machine(benchmark, blobs, kind):
    X = blobs(5000, 16, 1, spread=0)
    benchmark(kind().fit, X, X[:, 0] * X[:, 1])
