"""What other programs answer on the data sets that scikit-learn ships, all unscaled.

The figures were printed by R 4.2.2, with cluster 2.1.4, rpart 4.1.19, earth 5.3.2 and kernlab
0.9-32, and by Weka 3.6.14. Each test names its call. Row numbers here start at 0.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine

import coterie
from coterie.kernels import Subsequence

WINE, CULTIVARS = load_wine(return_X_y=True)


@pytest.mark.parametrize(
    ("metric", "medoids", "cost", "silhouette"),
    [
        ("euclidean", [50, 72, 135], 16375.88913421, 0.5708303868116),
        ("manhattan", [2, 91, 161], 19435.363999, 0.5330392256162),
    ],
)
def test_pam(metric, medoids, cost, silhouette):
    """cluster::pam(wine, 3, metric)"""
    model = coterie.KMedoids(3, metric, "pam", "build").fit(WINE)
    assert sorted(model.medoid_indices_) == medoids
    assert model.inertia_ == pytest.approx(cost, rel=1e-11)
    score = coterie.silhouette_score(WINE, model.labels_, metric=metric)
    assert score == pytest.approx(silhouette, rel=1e-11)


@pytest.mark.parametrize(
    ("metric", "highest", "total"),
    [
        ("euclidean", [577.6260569780, 810.0557952240, 1402.1918650812], 8987.055752832),
        ("manhattan", [617.290, 833.624, 1439.490], 11952.917997),
    ],
)
def test_diana(metric, highest, total):
    """cluster::diana(wine, metric)$height"""
    heights = np.sort(coterie.DivisiveClustering(metric=metric).fit(WINE).linkage_matrix_[:, 2])
    assert_allclose([*heights[-3:], heights.sum()], [*highest, total], rtol=1e-11)


def test_gower():
    """sum(cluster::daisy(wine, "gower"))"""
    total = coterie.pairwise_distances(WINE, metric="gower").sum() / 2
    assert total == pytest.approx(3566.860099504, rel=1e-11)


def test_cart_root():
    """rpart(factor(cultivar) ~ ., wine)$splits[1, ]"""
    split = coterie.core.best_split(WINE, CULTIVARS)
    assert split[:3] == (12, 755, pytest.approx(44.81780136669, rel=1e-11))


@pytest.mark.parametrize(
    ("load", "root", "n_leaves", "n_correct"),
    [
        (load_iris, (3, 0.6), 5, 147),
        (load_wine, (6, 1.57), 5, 176),
        (load_breast_cancer, (23, 880.8), 13, 564),
    ],
)
def test_c45(load, root, n_leaves, n_correct):
    """weka.classifiers.trees.J48, with its defaults, scored on the training rows."""
    X, y = load(return_X_y=True)
    model = coterie.C45Classifier().fit(X, y)
    assert (model.tree_.feature[0], model.tree_.threshold[0]) == root
    assert (model.get_n_leaves(), (model.predict(X) == y).sum()) == (n_leaves, n_correct)


def test_mars():
    """earth(target ~ ., diabetes)$gcv. Ours goes on after pruning, so it may find a lower one."""
    model = coterie.MARS().fit(*load_diabetes(return_X_y=True, scaled=False))
    assert model.gcv_ <= 2951.075796788


def test_mars_on_few_rows():
    """earth(mpg ~ ., mtcars) keeps one pair of hinges on disp (Henderson and Velleman 1981)."""
    mpg = "21 21 22.8 21.4 18.7 18.1 14.3 24.4 22.8 19.2 17.8 16.4 17.3 15.2 10.4 10.4 14.7 32.4 "
    mpg += "30.4 33.9 21.5 15.5 15.2 13.3 19.2 27.3 26 30.4 15.8 19.7 15 21.4"
    disp = "160 160 108 258 360 225 360 146.7 140.8 167.6 167.6 275.8 275.8 275.8 472 460 440 78.7 "
    disp += "75.7 71.1 120.1 318 304 350 400 79 120.3 95.1 351 145 301 121"
    X = np.zeros((32, 10))  # The number of columns sets the spans.
    X[:, 1] = disp.split()
    model = coterie.MARS(max_terms=3).fit(X, np.array(mpg.split(), float))
    assert model.gcv_ == pytest.approx(6.9121, abs=1e-4)


def test_subsequence_kernel():
    """kernlab::stringdot("sequence", length=2, lambda=0.5, normalized=FALSE), on iris's names."""
    expected = [
        [0.396728515625, 0.01513671875, 0],
        [0.01513671875, 0.7963495254517, 0.1293334960938],
        [0, 0.1293334960938, 0.7802467346191],
    ]
    names = load_iris().target_names.tolist()
    assert_allclose(Subsequence(2, 0.5, False)(names), expected, rtol=1e-11)
