import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie import ITML, MMC, NCA, KMeans, KNeighborsClassifier
from coterie.metric_learning._pairs import draw_pairs
from helpers import at_any_thread_count, peak_growth

X, y = load_iris(return_X_y=True)
LEARNERS = [MMC(random_state=0), ITML(random_state=0), NCA(2)]
each_learner = pytest.mark.parametrize("model", LEARNERS, ids=lambda model: type(model).__name__)


@parametrize_with_checks([MMC(), ITML(), NCA()])
def test_estimator_checks(estimator, check):
    check(estimator)


@each_learner
def test_gain_on_wine_with_noise(model, rng):
    wine, kinds = load_wine(return_X_y=True)
    noisy = np.c_[wine, rng.normal(size=(len(wine), 30))]

    def scores(step):
        voting = make_pipeline(StandardScaler(), step, KNeighborsClassifier(3))
        grouping = make_pipeline(StandardScaler(), step, KMeans(3, n_init=10, random_state=0))
        agreement = adjusted_rand_score(kinds, grouping.fit_predict(noisy, kinds))
        return np.array([cross_val_score(voting, noisy, kinds).mean(), agreement])

    assert (scores(model) > scores("passthrough") + 0.03).all()


@pytest.mark.parametrize("options", [{}, {"n_components": 3}, {"init": np.eye(2, 4)}])
def test_nca_is_scikit_learns(options):
    theirs = NeighborhoodComponentsAnalysis(**options, max_iter=5).fit(scale(X), y)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        ours = NCA(**options, max_iter=5).fit(scale(X), y)
    assert_allclose(pdist(ours.transform(X)), pdist(theirs.transform(X)), atol=1e-8)


@pytest.mark.parametrize("init", ["pca", "lda", "identity", "random"])
def test_nca_from_every_start(init):
    assert NCA(2, init=init, random_state=0).fit(scale(X), y).objective_ > 0.95


def test_nca_needs_no_table():
    setup = "X = np.random.default_rng(0).random((8000, 3)); from coterie.core import nca_gradient"
    assert peak_growth(setup, "nca_gradient(X, X[:, 0] > 0.5, np.eye(3), n_jobs=2)") < 25e6


@each_learner
def test_threads_offsets_and_constant_columns_change_nothing(model, dtype):
    near = np.c_[(10 * X).round(), np.ones(len(X))].astype(dtype) / 8
    learned = at_any_thread_count(lambda n: model.set_params(n_jobs=n).fit(near, y).components_)
    assert_array_equal(model.fit(near + dtype(1e6), y).components_, learned)
    without = pdist(model.fit_transform(near[:, :4].astype(float), y))
    assert_allclose(pdist(near @ learned.T), without, atol=1e-6 * without.max())


def test_mmc_ignores_units():
    units = 10.0 ** np.array([-9, 0, 9, 3])
    first, second = (pdist(MMC(random_state=0).fit_transform(rows, y)) for rows in (X, X * units))
    assert_allclose(first, second, atol=1e-8)


@pytest.mark.parametrize("learner", [MMC, ITML])
def test_given_pairs_in_a_pipeline(learner, rng):
    side = np.arange(200) % 2
    rows = np.c_[side + 0.05 * rng.normal(size=200), 3 * rng.normal(size=200)]
    firsts = np.arange(60)
    steps = make_pipeline(learner(random_state=0), KMeans(2, n_init=5, random_state=0))
    name = learner.__name__.lower()
    pairs = {
        f"{name}__similar": np.c_[firsts, firsts + 2],
        f"{name}__dissimilar": np.c_[firsts, firsts + 1],
    }
    assert adjusted_rand_score(steps.fit_predict(rows, **pairs), side) == 1


def test_few_rows_give_every_pair_once(rng):
    labels = np.array([2, 0, 1, 0, 0, 2])
    near, far = draw_pairs(labels, 100, rng)
    assert (labels[near[:, 0]] == labels[near[:, 1]]).all()
    assert (labels[far[:, 0]] != labels[far[:, 1]]).all()
    assert (
        sorted(np.sort(np.r_[near, far]).tolist()) == np.transpose(np.triu_indices(6, 1)).tolist()
    )


@pytest.mark.parametrize("learner", [MMC, ITML])
@pytest.mark.parametrize(
    ("rows", "given", "message"),
    [
        (X, {"similar": [(0, 1)], "dissimilar": [(5, 6), (1, 0)]}, "Rows 1 and 0 .* both"),
        (X, {"similar": [(0, 1)], "dissimilar": [(4, 4)]}, "dissimilar to itself"),
        (X, {"similar": [(0, 150)], "dissimilar": [(1, 2)]}, "names row 150"),
        (X, {"similar": [], "dissimilar": [(1, 2)]}, "at least one pair"),
        (X, {"similar": [(0, 1)]}, "One kind"),
        (X, {"y": np.zeros(150)}, "1 class"),
        (X[:3], {"y": [0, 1, 2]}, "class of its own"),
        (0 * X, {"y": y}, "no metric can separate"),
    ],
)
def test_bad_pairs(learner, rows, given, message):
    with pytest.raises(ValueError, match=message):
        learner().fit(rows, **given)


@pytest.mark.parametrize("learner", [MMC, ITML])
def test_pairs_that_contradict_each_other_in_a_chain_are_traded_off(learner):
    model = learner().fit(X, similar=[(0, 60), (60, 120)], dissimilar=[(0, 120)])
    assert model.converged_
    assert np.isfinite(model.components_).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NCA(5), "lower it"),
        (NCA(init=np.eye(3)), "4 features"),
        (ITML(bounds=(2, 1)), "the lower first"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
