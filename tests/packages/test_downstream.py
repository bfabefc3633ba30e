"""The examples of other libraries build against the installed wheel, and give right answers."""

import importlib
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from coterie import reference
from helpers import blobs, run_command

pytestmark = pytest.mark.downstream
X = blobs(400, 5, 4)
HOLED = np.where(X > 3, np.nan, X)


@pytest.fixture
def build(example, tmp_path, monkeypatch):
    def install_and_import(folder, module):
        pip = sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"
        run_command(*pip, "--target", tmp_path / "site", example(folder))
        monkeypatch.syspath_prepend(tmp_path / "site")
        return importlib.import_module(module)

    return install_and_import


def test_c(build):
    quantize = build("downstream_c", "quantize")
    codes = np.frombuffer(quantize.encode(X, X[:9]), np.int32)
    assert_array_equal(codes, reference.nearest_center(X, X[:9])[0])
    with pytest.raises(ValueError, match="NaN"):
        quantize.encode(HOLED, X[:9])


def test_cython(build):
    outliers = build("downstream_cython", "outliers")
    assert_array_equal(outliers.scores(X, 3), reference.knn(X, None, 3)[1][:, -1])
    with pytest.raises(ValueError, match="not valid"):
        outliers.scores(X, len(X))


def test_numba():
    path = Path(__file__).parents[2] / "examples/numba_online_kmeans.py"
    online_kmeans = runpy.run_path(str(path))["online_kmeans"]
    members = [[row] for row in X[:4]]
    for row in X[4:]:
        centers = [np.mean(each, axis=0) for each in members]
        members[reference.nearest_center([row], centers)[0][0]].append(row)
    assert_allclose(online_kmeans(X, 4), [np.mean(each, axis=0) for each in members])
    with pytest.raises(ValueError, match="refused"):
        online_kmeans(HOLED, 4)
