"""Other libraries' arrays are read in place, and results go where the caller says."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from coterie import core, reference
from coterie.core._data._rows import as_rows
from helpers import KINDS, awkward, blobs


class Tensor:
    """An array that has DLPack and nothing else."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class Unreachable:
    def __dlpack__(self, **_):
        raise BufferError("it is on another device")


FOREIGN = [Tensor, memoryview]
X = blobs(60, 3, 4)
MIXTURE = [0.5, 0.5], X[:2], [1.0, 2.0], "spherical"
# Each gives the arrays of the result.
CALLS = {
    "nearest_center": lambda module, X, out: module.nearest_center(X, MIXTURE[1], out=out),
    "cosine": lambda module, X, out: module.nearest_center(X, X[:3], metric="cosine", out=out),
    "lloyd_step": lambda module, X, out: module.lloyd_step(X, MIXTURE[1], out=out)[:3],
    "kmeans": lambda module, X, out: module.kmeans(X, MIXTURE[1], out=out)[:2],
    "responsibilities": lambda module, X, out: module.responsibilities(X, MIXTURE, out=out),
    "knn": lambda module, X, out: module.knn(X, None, 3, out=out),
    "dbscan": lambda module, X, out: module.dbscan(X, 1.5, 3, out=out),
    "distance_matrix": lambda module, X, out: [module.distance_matrix(X, out=out and out[0])],
}


@pytest.mark.parametrize("wrap", FOREIGN)
def test_foreign_input_is_not_copied(wrap, dtype):
    given = X.astype(dtype)
    assert np.shares_memory(as_rows(wrap(given), "X", 1).values, given)


@pytest.mark.parametrize("wrap", FOREIGN)
def test_every_kind_of_argument_may_be_foreign(wrap):
    y, weights = np.int64(X[:, 0] > X[:, 0].mean()), np.arange(60.0)
    for job in (
        lambda w: core.kmeans(w(X), w(X[:4]), sample_weight=w(weights)).centers,
        lambda w: core.smo(w(X), w(y)).dual_coef,
        lambda w: core.best_split(w(X), w(y)).left,
        lambda w: core.radius_neighbors(w(X), w(X[:5]), 2).distances,
        lambda w: core.responsibilities(w(X), (w(np.ones(2)), w(X[:2]), w(np.eye(3)), "tied"))[0],
    ):
        assert_array_equal(job(wrap), job(np.asarray))


def test_an_unreadable_tensor_is_refused():
    with pytest.raises(TypeError, match=r"another device.*CPU"):
        core.distance_matrix(Unreachable())


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("module", [core, reference])
def test_results_go_into_out(name, module, dtype):
    expected = CALLS[name](module, X.astype(dtype), None)
    out = tuple(np.full_like(each, 77) for each in expected)
    found = CALLS[name](module, X.astype(dtype), out)
    for array, result, wanted in zip(out, found, expected, strict=True):
        assert result is array
        assert_array_equal(array, wanted)


@pytest.mark.parametrize("wrap", FOREIGN)
def test_out_may_be_foreign(wrap):
    if wrap is Tensor and not np.from_dlpack(np.empty(1)).flags.writeable:
        pytest.skip("this NumPy reads every DLPack array as read-only")
    labels, squared = np.empty(60, np.int32), np.empty(60)
    core.nearest_center(X, X[:4], out=(wrap(labels), wrap(squared)))
    assert_array_equal(labels, reference.nearest_center(X, X[:4])[0])
    assert_allclose(squared, reference.nearest_center(X, X[:4])[1])


@pytest.mark.parametrize("name", CALLS)
def test_an_unfit_out_is_refused(name):
    first, *others = CALLS[name](core, X, None)
    frozen = np.broadcast_to(first, first.shape)
    strided = np.repeat(first, 2, axis=0)[::2]
    for unfit in (first[1:], first.astype(np.int16), frozen, strided, first.tolist()):
        with pytest.raises(ValueError, match="must be a writable, C-ordered"):
            CALLS[name](core, X, (unfit, *others))


def test_out_may_overlap_nothing():
    rows, table = X[:, :1].copy(), np.empty((60, 3))
    with pytest.raises(ValueError, match="overlaps"):
        core.nearest_center(rows, X[:2, :1], out=(np.empty(60, np.int32), rows.ravel()))
    with pytest.raises(ValueError, match="overlaps"):
        core.knn(X, None, 3, out=(table.view(np.int64), table))
    with pytest.raises(ValueError, match="tuple of 2"):
        core.knn(X, None, 3, out=table)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_alone_gets_what_it_gets_among_many(kind, isa, dtype):
    rows = awkward(kind, 100, 7, dtype, 0)
    centers = rows[-21:]
    together = core.nearest_center(rows, centers, n_jobs=2)
    assert_array_equal(together[0], reference.nearest_center(rows, centers)[0])
    alone = [core.nearest_center(row[None], centers) for row in rows]
    assert_array_equal(np.hstack(alone), together)


def test_a_row_alone_is_still_checked():
    with pytest.raises(ValueError, match="NaN in column 1"):
        core.nearest_center(np.array([[0, np.nan, 0]]), X)
    with pytest.raises(ValueError, match="Incompatible dimension"):
        core.nearest_center(X[:1, :2], X)
    assert core.nearest_center(X[5:6, ::-1].astype(">f8"), X[:, ::-1])[0] == [5]


def test_a_misaligned_array_is_read_afresh_in_each_call_and_not_kept():
    """UBSan stops this test if C gets the odd address."""
    distances = np.frombuffer(bytearray(49), np.float64, offset=1).reshape(2, 3)
    for scale in 1, 2:
        distances[:] = np.arange(1, 7).reshape(2, 3) ** scale
        found = core.neighbor_weights(distances)
        assert_array_equal(found, core.neighbor_weights(distances.copy()))
    alive = weakref.ref(distances)
    del distances
    assert alive() is None
