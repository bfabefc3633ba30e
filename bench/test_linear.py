import pytest
import scipy.sparse

from coterie import LinearSVC, LogisticRegression, Perceptron


@pytest.mark.parametrize(
    "model",
    [LinearSVC(), LinearSVC(loss="hinge", solver="admm"), LogisticRegression(), Perceptron()],
    ids=repr,
)
def test_linear(benchmark, blobs, noisy_classes, model):
    X = blobs(200_000, 50, 1, spread=0)
    benchmark(model.fit, X, noisy_classes(X, 2))


def test_sparse_linear(benchmark, noisy_classes):
    X = scipy.sparse.random_array((100_000, 200_000), density=2e-4, format="csr", rng=0)
    benchmark(LinearSVC(random_state=0).fit, X, noisy_classes(X, 2))


@pytest.mark.parametrize("n_classes", [2, 10])
def test_lasso(benchmark, blobs, noisy_classes, n_classes):
    X = blobs(20_000, 100, 1, spread=0)
    benchmark(LogisticRegression(C=0.05, l1_ratio=1).fit, X, noisy_classes(X, n_classes))
