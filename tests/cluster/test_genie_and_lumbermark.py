import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import AgglomerativeClustering, Genie, Lumbermark
from helpers import blobs, data_file


@parametrize_with_checks([Genie(), Lumbermark()])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


# The labels that genieclust 1.3.0 and lumbermark 0.9.1 give to the rows of the test below.
FROZEN = [
    (
        Genie(5),
        "010123001000140242103434400023201404142000032300430044130440302040204304002"
        "300302404100040300000304000440000400343040200300030430203410130122420000230",
    ),
    (
        Genie(9, gini_threshold=0.1),
        "010123441050164272183637758023281686172850532340638567135664342565256356052"
        "350382657100575380555306054774405605373875280388430638253615138122625480235",
    ),
    (
        Lumbermark(5, n_neighbors=0),
        "424221442444204202243010044421242040202444432144014400234004342404240340442"
        "144342040244404344444340444004444044101404244144434014241024234222024444214",
    ),
    (
        Lumbermark(5),
        "424221442004234232201313300021202003232000012144310033210334142030203103402"
        "100102303244030100000103404334400340131030204100410310201020210222320404210",
    ),
]


@pytest.mark.parametrize(("model", "digits"), FROZEN, ids=range(len(FROZEN)))
def test_the_labels_are_those_of_the_authors_packages(model, digits):
    rng = np.random.RandomState(0)
    X = rng.normal(size=(150, 2)) + 4 * rng.normal(size=(5, 2))[rng.randint(5, size=150)]
    assert adjusted_rand_score(list(digits), model.fit_predict(X)) == 1
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("kind", [Genie, Lumbermark])
@pytest.mark.parametrize("name", ["spiral", "chainlink"])
def test_published_shapes(kind, name):
    data = np.load(data_file(f"{name}.npz"))
    assert adjusted_rand_score(data["y"], kind(data["y"].max() + 1).fit_predict(data["X"])) == 1


def test_genie_with_no_threshold_is_single_linkage():
    X = blobs(200, 3, 4)
    single = AgglomerativeClustering(6, linkage="single").fit_predict(X)
    assert adjusted_rand_score(single, Genie(6, gini_threshold=1).fit_predict(X)) == 1


@pytest.mark.parametrize("kind", [Genie, Lumbermark])
def test_outliers_get_no_cluster_and_equal_rows_stay_together(kind):
    X = np.r_[blobs(100, 2, 1), blobs(100, 2, 1) + 12, [[1e3, 0], [0, 1e9]]]
    assert np.bincount(kind(2).fit_predict(X)).min() >= 100
    labels = kind(30).fit_predict(np.tile(X[:40], (50, 1))).reshape(50, 40)
    assert (labels == labels[0]).all()
    assert labels.max() == 29
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        assert not kind(2).fit_predict(np.ones((9, 2))).any()
    with pytest.raises(ValueError, match="n_samples=3 should be >= n_clusters=4"):
        kind(4).fit(X[:3])
