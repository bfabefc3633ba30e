import numpy as np
import pytest
import scipy.linalg
from sklearn.metrics import consensus_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import ChengChurch
from helpers import FAR, data_file


@parametrize_with_checks([ChengChurch()])
def test_estimator_checks(estimator, check):
    check(estimator)


def unexplained(block):
    """The residual mean square of a two-way analysis of variance, by least squares."""
    n, d = block.shape
    design = np.c_[np.repeat(np.eye(n), d, axis=0), np.tile(np.eye(d), (n, 1))]
    return ((design @ scipy.linalg.lstsq(design, block.ravel())[0] - block.ravel()) ** 2).mean()


def test_recovers_planted_biclusters_far_from_the_origin(dtype, rng):
    X, rows, columns = rng.uniform(0, 100, (500, 200)), np.eye(5, 2).T, np.eye(5, 2).T
    rows, columns = np.tile(rows, 100) > 0, np.tile(columns, 40) > 0
    for block in map(np.ix_, rows, columns):
        X[block] = rng.integers(20, 50, (100, 1)) + rng.integers(0, 30, 40)
    X[3::5, ::7] = np.nan
    model = ChengChurch(2, delta=0.01, random_state=0).fit((X + FAR[dtype]).astype(dtype))
    assert consensus_score(model.biclusters_, (rows, columns)) == 1


def test_residues_are_those_of_least_squares_in_the_unmasked_table(rng):
    X = rng.normal(size=(40, 8))
    model = ChengChurch(10, delta=0.3, random_state=0).fit(X)
    assert model.residues_.max() <= 0.3
    assert model.residues_ == pytest.approx(
        [unexplained(model.get_submatrix(i, X)) for i in range(10)]
    )


def test_a_hundred_in_the_yeast_matrix():
    X = np.load(data_file("yeast_cheng_church.npz"))["X"]
    X[X == -1] = np.nan
    model = ChengChurch(100, 300, random_state=0).fit(X)
    for i in range(100):
        block = model.get_submatrix(i, X)
        left = block - block.mean(axis=0) - block.mean(axis=1, keepdims=True) + block.mean()
        assert (left**2).mean() <= 300
    assert len(np.unique(np.c_[model.rows_, model.columns_], axis=0)) == 100
    assert (model.rows_.T @ model.columns_).mean() > 0.8


def test_a_constant_table_is_one_bicluster():
    model = ChengChurch(1).fit(np.full((5, 3), 0.1))
    assert (model.get_shape(0), model.residues_[0]) == ((5, 3), 0)
