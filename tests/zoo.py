"""A small fitted model of every class, and of every kind of state that a class can hold."""

import functools

import numpy as np
import pandas as pd
import scipy.sparse

import coterie
from coterie import kernels

# Arithmetic, not a generator, so that the rows are the same under every NumPy.
_ROW = np.arange(48)
CLASSES = _ROW % 3
X = (
    np.column_stack(
        [(_ROW * step % 17) / 17 + CLASSES * gap + 0.25 for step, gap in [(3, 3), (5, 1), (7, 2)]]
    )
    + _ROW[:, None] / 997
)
NAMES = np.array(["ant", "bee", "cat"], object)[CLASSES]
HOLED = np.where(np.arange(X.size).reshape(X.shape) % 13 == 5, np.nan, X)
MIXED = pd.DataFrame(
    {"size": HOLED[:, 0], "kind": np.array(["u", "v", "w", "é"])[(CLASSES + (_ROW > 40)) % 4]}
)
DISTANCES = np.abs(X[:, None] - X).sum(axis=2)
SPARSE = scipy.sparse.csr_array(np.where(X > 1, X, 0))
WORDS = [f"{name}{name[row % 3]}{row % 5}" for row, name in enumerate(NAMES)]
CHAIN = scipy.sparse.eye_array(48, k=3) + scipy.sparse.eye_array(48, k=1)
TWO_OUTPUTS = np.column_stack([CLASSES, _ROW % 2])


def cases():
    """By name: an unfitted estimator, its rows and its targets."""
    c = coterie
    return {
        "kmeans": (c.KMeans(3, random_state=np.random.RandomState(0)), X.astype(np.float32), None),
        "kmeans-frame": (
            c.KMeans(3, init=X[:3], metric="cosine"),
            pd.DataFrame(X, columns=[*"abc"]),
            None,
        ),
        "minibatch": (c.MiniBatchKMeans(3, random_state=np.random.default_rng(0)), X, None),
        "bisecting": (c.BisectingKMeans(4, random_state=0), X, None),
        "hierarchical": (c.HierarchicalKMeans(4, random_state=0), X, None),
        "kmeans-sized": (c.KMeans(4, min_size=12, random_state=0), X, None),
        "kmeans-places": (c.KMeans(3, metric="haversine", random_state=0), X[:, :2] / 9, None),
        "prototypes": (c.KPrototypes(3, random_state=0), MIXED, None),
        "table": (
            c.TableModel(c.KMeans(2, random_state=0), by="kind", scale="quantile"),
            MIXED[:41],
            None,
        ),
        "table-topics": (
            c.TableModel(c.Leiden(n_levels=2, random_state=0), text="review", embedder="tfidf"),
            pd.DataFrame({"review": [f"{own} {own}{row % 5}" for row, own in enumerate(NAMES)]}),
            None,
        ),
        "table-classes": (
            c.TableModel(c.LogisticRegression(), columns=["size", "kind"], impute="mean"),
            MIXED,
            NAMES,
        ),
        "kmedians": (c.KMedians(3, random_state=0), X, None),
        "isodata": (c.ISODATA(3, random_state=0), X, None),
        "bregman": (c.BregmanKMeans(3, divergence="mahalanobis", random_state=0), X, None),
        "kmedoids-gower": (c.KMedoids(3, metric="gower", random_state=0), MIXED, None),
        "kmedoids-table": (c.KMedoids(3, metric="precomputed", random_state=0), DISTANCES, None),
        "dbscan": (c.DBSCAN(0.7, min_samples=3), X, None),
        "dbscan-sparse": (c.DBSCAN(1.0, metric="manhattan"), SPARSE, None),
        "dbscan-holes": (c.DBSCAN(0.7, metric="nan_euclidean"), HOLED, None),
        "hdbscan": (c.HDBSCAN(store_centers="both"), HOLED, None),
        "genie": (c.Genie(3), X, None),
        "lumbermark": (c.Lumbermark(3, metric="cosine"), SPARSE, None),
        "auto": (c.AutoClustering(2, metric="manhattan", random_state=0), X[:12], None),
        "leiden": (c.Leiden(6, random_state=0), X, None),
        "leiden-levels": (c.Leiden(6, n_clusters=2, n_levels=2, random_state=0), X, None),
        "leiden-graph": (c.Leiden(affinity="precomputed", random_state=0), CHAIN + CHAIN.T, None),
        "umap": (c.UMAP(5, n_epochs=9, random_state=0), X, CLASSES),
        "umap-repeated": (
            c.UMAP(5, 3, "cosine", n_epochs=9, random_state=0),
            SPARSE[_ROW // 2],
            None,
        ),
        "spectral": (c.SpectralClustering(3, gamma=0.01, random_state=0), X, None),
        "spectral-graph": (
            c.SpectralClustering(3, affinity="nearest_neighbors", n_neighbors=20, random_state=0),
            X,
            None,
        ),
        "transformer": (c.KNeighborsTransformer(), X, None),
        "grid": (c.GridClustering([3, 5], min_samples=2), X, None),
        "agglomerative": (c.AgglomerativeClustering(3, connectivity=CHAIN), X, None),
        "agglomerative-kl": (c.AgglomerativeClustering(3, linkage="bregman", metric="kl"), X, None),
        "divisive": (c.DivisiveClustering(3, metric="seuclidean"), X, None),
        "consensus": (
            c.ConsensusClustering(
                3, clusterers=[c.KMeans(4), c.DBSCAN()], n_runs=4, random_state=0
            ),
            X,
            None,
        ),
        "biclusters": (c.ChengChurch(2, random_state=0), HOLED, None),
        "mmc": (c.MMC(n_pairs=50, random_state=0), X, CLASSES),
        "itml": (c.ITML(n_pairs=50, random_state=0), X, CLASSES),
        "nca": (c.NCA(2, random_state=0), X, CLASSES),
        "svc-sparse": (c.SVC(), SPARSE, CLASSES),
        "mixture": (c.GaussianMixture(3, random_state=0), X, None),
        "neighbors": (
            c.NearestNeighbors(algorithm="kd_tree", metric="haversine"),
            X[:, :2] / 9,
            None,
        ),
        "neighbors-scipy": (
            c.NearestNeighbors(metric="canberra", metric_params={"w": [1, 2, 3]}),
            X,
            None,
        ),
        "knn": (c.KNeighborsClassifier(metric="mahalanobis"), X, NAMES),
        "knn-outputs": (c.KNeighborsClassifier(metric="cosine"), SPARSE, TWO_OUTPUTS),
        "knn-regressor": (c.KNeighborsRegressor(metric="gower"), MIXED, X[:, 1]),
        "svc": (c.SVC(class_weight={0: 2.0}), X, CLASSES),
        "svc-linear": (c.SVC(kernel="linear", C=np.inf), X, CLASSES > 0),
        "svc-table": (c.SVC(kernel="precomputed"), X @ X.T, NAMES),
        "svc-strings": (
            c.SVC(kernel=kernels.Spectrum(2) * kernels.Subsequence(2) + 2 * kernels.Spectrum(1)),
            WORDS,
            NAMES,
        ),
        "linear-svc": (c.LinearSVC(fit_intercept=False, random_state=0), X, CLASSES),
        "logistic": (c.LogisticRegression(), SPARSE, NAMES),
        "perceptron": (c.Perceptron(), X, CLASSES > 0),
        "tree": (c.DecisionTreeClassifier(random_state=0), MIXED, NAMES),
        "tree-outputs": (c.DecisionTreeClassifier(max_depth=3, random_state=0), X, TWO_OUTPUTS),
        "tree-regressor": (c.DecisionTreeRegressor(max_depth=3, random_state=0), HOLED, X[:, 1]),
        "c45": (c.C45Classifier(), MIXED[["kind"]].assign(x=X[:, 1]), NAMES),
        "svc-platt": (c.SVC(probability=True, random_state=0), X, NAMES),
        "nu-svc": (c.NuSVC(), X, CLASSES),
        "svr": (c.SVR(kernel="linear"), X + 1e4, X[:, 1]),
        "nu-svr": (c.NuSVR(), SPARSE, X[:, 1]),
        "one-class": (c.OneClassSVM(), X, None),
        "logistic-lasso": (c.LogisticRegression(l1_ratio=1), X, NAMES),
        "forest": (c.RandomForestClassifier(3, random_state=0), MIXED, NAMES),
        "forest-regressor": (c.RandomForestRegressor(2, max_depth=3, random_state=0), HOLED, X),
        "extra-trees": (c.ExtraTreesClassifier(2, random_state=0), SPARSE, TWO_OUTPUTS),
        "extra-regressor": (c.ExtraTreesRegressor(2, ccp_alpha=0.01, random_state=0), X, X[:, 1]),
        "radius": (c.RadiusNeighborsClassifier(outlier_label="most_frequent"), X, NAMES),
        "radius-regressor": (c.RadiusNeighborsRegressor(weights="distance"), X, X[:, 1]),
        "outliers": (c.LocalOutlierFactor(5, novelty=True), X, None),
        "optics": (c.OPTICS(), X, None),
        "mean-shift": (c.MeanShift(), X, None),
        "bayesian": (c.BayesianGaussianMixture(n_components=3, tol=0.1, random_state=0), X, None),
        "mars": (c.MARS(), X, X[:, 0] ** 2),
        "mars-classifier": (c.MARSClassifier(), X, NAMES),
    }


CASES = list(cases())
_METHODS = (
    "predict",
    "predict_proba",
    "decision_function",
    "transform",
    "kneighbors",
    "score_samples",
    "membership_vectors",
)


@functools.cache
def fitted(name):
    """The model, which callers must not change, and its rows."""
    model, rows, y = cases()[name]
    return model.fit(rows, y), rows


def answers(model, rows):
    """What each of the model's methods says of these rows, as a flat list of arrays."""
    found = [getattr(model, name)(rows) for name in _METHODS if hasattr(model, name)]
    parts = [
        part for each in found for part in (each if isinstance(each, list | tuple) else [each])
    ]
    return [part.toarray() if scipy.sparse.issparse(part) else part for part in parts]
