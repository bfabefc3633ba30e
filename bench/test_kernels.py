import numpy as np
import pytest

from coterie.kernels import RBF, Spectrum, Subsequence


def dna(n, length):
    return ["".join(row) for row in np.random.default_rng(0).choice(list("ACGT"), (n, length))]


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
