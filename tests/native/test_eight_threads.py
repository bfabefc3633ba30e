"""Each threaded route once, on just enough rows for many tasks: the work for `make tsan`."""

import numpy as np
import pytest
import scipy.sparse

import coterie as c
from helpers import blobs
from stress.test_estimators import ESTIMATORS, QUADRATIC, assert_same_bits, outcome, quick

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# An estimator, its parameters, and its rows' count, width and form.
ROUTES = [
    *(
        (
            kind,
            {"nu": 0.02} if kind is c.NuSVC else {},
            800 if kind.__name__ in QUADRATIC else 4000,
            3,
            np.float32,
        )
        for kind in ESTIMATORS
    ),
    (c.KMeans, {"n_clusters": 100}, 3000, 12, np.float64),
    (c.KMeans, {"n_clusters": 30}, 1500, 200, np.float32),
    (c.KMeans, {"metric": "cosine"}, 3000, 20, scipy.sparse.csr_array),
    (c.GaussianMixture, {"covariance_type": "diag"}, 6000, 9, np.float64),
    (c.DBSCAN, {"eps": 4.0}, 1500, 20, np.float32),
    (c.DBSCAN, {"eps": 4.0}, 1000, 20, scipy.sparse.csr_array),
    (c.HDBSCAN, {}, 1000, 20, np.float64),
    (c.KNeighborsClassifier, {}, 1500, 70, np.float32),
    *(
        (c.AgglomerativeClustering, {"linkage": linkage}, 1000, 20, np.float64)
        for linkage in ("ward", "single", "average", "centroid")
    ),
    (c.LogisticRegression, {}, 6000, 20, scipy.sparse.csr_array),
    (c.DecisionTreeClassifier, {}, 20_000, 8, np.float64),
    (c.DecisionTreeClassifier, {}, 3000, 20, scipy.sparse.csr_array),
]


@pytest.mark.parametrize(("kind", "changes", "n", "d", "form"), ROUTES)
def test_eight_threads_give_the_bits_of_one(kind, changes, n, d, form):
    dense = blobs(n, d, 4, spread=1.5)
    X, y = form(dense), (dense[:, 0] > dense[:, 1] * dense[:, 2]) + 1 * (dense[:, 1] > 1)
    assert_same_bits(
        *(outcome(quick(kind, n_jobs=n_jobs, **changes).fit(X, y), X[:800]) for n_jobs in (8, 1))
    )


FUNCTIONS = {
    "batch": lambda X, **jobs: c.kmeans_batch(X.reshape(100, -1, 5), 3, random_state=0, **jobs)[:2],
    "distances": lambda X, **jobs: [c.pairwise_distances(X, metric="cosine", **jobs)],
    "kernels": lambda X, **jobs: [c.pairwise_kernels(X, metric="rbf", **jobs)],
    "radius": lambda X, **jobs: c.core.radius_neighbors(X, None, 2.0, **jobs),
    "silhouettes": lambda X, **jobs: [c.silhouette_samples(X, np.arange(len(X)) % 7, **jobs)],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_too(name):
    X = blobs(1200, 5, 4)
    assert_same_bits(*(FUNCTIONS[name](X, n_jobs=n_jobs) for n_jobs in (8, 1)))
