import json

import numpy as np
import pytest
import sklearn.metrics.pairwise
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from coterie import pairwise_kernels
from coterie.kernels import RBF, Linear, Polynomial, Sigmoid, Spectrum, Subsequence, is_mercer
from helpers import blobs, data_file


@pytest.mark.parametrize(
    "name", ["linear", "poly", "polynomial", "rbf", "laplacian", "sigmoid", "cosine"]
)
@pytest.mark.parametrize("options", [{}, {"gamma": 0.1, "degree": 2, "coef0": -1}])
def test_names_match_scikit_learn(name, options):
    A, B = np.split(blobs(70, 5, 2, spread=1), [30])
    theirs = sklearn.metrics.pairwise.pairwise_kernels(A, B, name, filter_params=True, **options)
    assert_allclose(
        pairwise_kernels(csr_array(A), B, name, filter_params=True, **options), theirs, atol=1e-12
    )


@pytest.mark.parametrize("name", ["chi2", "additive_chi2"])
def test_chi_squared(name):
    A = np.maximum(blobs(30, 5, 2, spread=1), 0)
    assert_allclose(
        pairwise_kernels(A, metric=name),
        sklearn.metrics.pairwise.pairwise_kernels(A, metric=name),
        atol=1e-12,
    )
    with pytest.raises(ValueError, match="negative"):
        pairwise_kernels(-A, metric=name)


def test_objects_and_functions():
    X = blobs(300, 3, 2)
    gram = pairwise_kernels(X, metric=np.float64(2) * RBF() * Linear() + Polynomial())
    assert_array_equal(gram, gram.T)
    assert_allclose(gram, 2 * RBF()(X) * (X @ X.T) + Polynomial()(X), atol=1e-11)
    assert_allclose(pairwise_kernels(X[:4], metric=np.dot), X[:4] @ X[:4].T)


@pytest.mark.parametrize("name", ["words", "promoters"])
def test_string_kernels_match_kernlab(name):
    expected = json.loads(data_file("expected.json").read_text())["stringdot"][name]
    strings = expected["strings"]
    for case in expected["cases"]:
        if case["type"] == "sequence":
            options = case["length"], case["lambda"]
            assert_allclose(Subsequence(*options, False)(strings), case["gram"], rtol=1e-10)
            assert_allclose(Subsequence(*options)(strings), case["gram_normalized"], rtol=1e-10)
        else:
            assert_array_equal(
                Spectrum(case["length"], False)(strings), case["gram_without_terminator"]
            )
            assert_allclose(
                Spectrum(case["length"])([s + "\n" for s in strings]), case["gram_normalized"]
            )


def test_the_example_of_lodhi_and_others():
    pair = ["science is organized knowledge", "wisdom is organized life"]
    assert_allclose(
        [Subsequence(p)(pair)[0, 1] for p in range(2, 6)], [0.580, 0.478, 0.439, 0.406], atol=5e-4
    )


def test_is_mercer():
    X = blobs(600, 3, 2)
    assert is_mercer(RBF() + Linear(), X, sample_size=100)
    assert is_mercer(Spectrum(2), ["abab", "baba", "x"])
    assert not is_mercer(Sigmoid(), X, sample_size=100).positive_semidefinite
    assert not is_mercer(lambda A, B: A @ np.triu(np.ones((3, 3))) @ B.T, X[:9]).symmetric


@pytest.mark.parametrize(
    ("job", "error", "message"),
    [
        (lambda: -1 * RBF(), ValueError, "positive multiple"),
        (lambda: pairwise_kernels([[0]], metric=RBF), TypeError, r"as in RBF\(\)"),
        (lambda: (RBF() + RBF()).set_params(k1="rbf")([[0]]), TypeError, "A part of"),
        (lambda: RBF(-1)([[0]]), ValueError, "gamma must be"),
        (lambda: Subsequence(decay=2)(["a"]), ValueError, "decay must be"),
        (lambda: Spectrum()(["a", None]), TypeError, "row 1"),
        (lambda: Spectrum()("abc"), ValueError, "list of at least one string"),
        (lambda: (RBF() + Spectrum())(["a"]), ValueError, "either strings or numbers"),
        (lambda: Polynomial(400)([[1e3]]), ValueError, "overflows"),
        (lambda: RBF()([[0]], [[0, 1]]), ValueError, "Incompatible dimension"),
        (lambda: RBF()(np.zeros((10**6, 1))), MemoryError, "GB"),
        (lambda: pairwise_kernels([[0]], metric="gauss"), ValueError, "Unknown kernel"),
    ],
)
def test_refusals(job, error, message):
    with pytest.raises(error, match=message):
        job()


def test_verbose_shows_a_bar(capsys):
    pairwise_kernels(np.eye(3), verbose=1)
    assert "pairwise_kernels" in capsys.readouterr().err
