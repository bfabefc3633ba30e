import pytest

from coterie import ChengChurch


@pytest.mark.parametrize(("n", "d", "k"), [(3000, 17, 100), (2000, 200, 3)])
def test_cheng_church(benchmark, blobs, n, d, k):
    benchmark(ChengChurch(k, delta=1.2, random_state=0).fit, blobs(n, d, 10))
