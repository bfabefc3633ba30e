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
