import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import scale

from coterie import ITML, MMC, NCA

X, y = load_digits(return_X_y=True)


@pytest.mark.parametrize("learner", [MMC, ITML])
def test_from_pairs(benchmark, learner):
    benchmark(learner(random_state=0).fit, scale(X), y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("learner", [NCA, NeighborhoodComponentsAnalysis])
@pytest.mark.parametrize(("n_components", "init"), [(2, "pca"), (64, "identity")])
def test_nca(benchmark, learner, n_components, init):
    benchmark(learner(n_components, init=init, max_iter=10).fit, scale(X), y)
