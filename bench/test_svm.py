import numpy as np
import pytest
import scipy.sparse

from coterie import SVC, LinearSVC, LogisticRegression, Perceptron
from coterie.kernels import RBF, Spectrum, Subsequence


def noisy_classes(X, n_classes):
    rng = np.random.default_rng(0)
    scores = X @ rng.normal(size=(X.shape[1], n_classes))
    return (scores + scores.std() / 3 * rng.normal(size=scores.shape)).argmax(axis=1)


def dna(n, length):
    return ["".join(row) for row in np.random.default_rng(0).choice(list("ACGT"), (n, length))]


@pytest.mark.parametrize("n_classes", [2, 20])
def test_svc(benchmark, blobs, n_classes):
    X = blobs(10_000, 24, 1, spread=0)
    benchmark(SVC(C=10).fit, X, noisy_classes(X, n_classes))


@pytest.mark.parametrize(
    "model",
    [LinearSVC(), LinearSVC(loss="hinge", solver="admm"), LogisticRegression(), Perceptron()],
    ids=repr,
)
def test_linear(benchmark, blobs, model):
    X = blobs(200_000, 50, 1, spread=0)
    benchmark(model.fit, X, noisy_classes(X, 2))


def test_sparse_linear(benchmark):
    X = scipy.sparse.random_array((100_000, 200_000), density=2e-4, format="csr", rng=0)
    benchmark(LinearSVC(random_state=0).fit, X, noisy_classes(X, 2))


def test_gram(benchmark, blobs):
    benchmark(RBF(), blobs(5000, 32, 5))


def test_spectrum(benchmark):
    benchmark(Spectrum(5), dna(2000, 300))


@pytest.mark.benchmark(group="subsequence")
def test_subsequence(benchmark):
    strings = dna(400, 100)
    benchmark(Subsequence(4, 0.5, normalize=False), strings[:200], strings[200:])


@pytest.mark.benchmark(group="subsequence")
def test_subsequence_in_strkernels(benchmark):
    """Its kernel adds up all lengths to `maxlen`, which costs the same recurrence as one."""
    strkernels = pytest.importorskip("strkernels")
    A, B = np.split(np.array(dna(400, 100)), 2)
    theirs = benchmark(strkernels.SubsequenceStringKernel(None, maxlen=4, ssk_lambda=0.5), A, B)
    ours = sum(Subsequence(length, 0.5, normalize=False)(A, B) for length in range(1, 5))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)
