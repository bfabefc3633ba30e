"""Each job as each library spells it. A job takes the imported module, and then the input."""

from typing import Any

import numpy as np

_ITERATIONS = 25


def lloyd(lib: Any, X: Any, start: Any, **options: Any) -> Any:
    return (
        lib.KMeans(len(start), init=start, n_init=1, max_iter=_ITERATIONS, tol=0, **options)
        .fit(X)
        .cluster_centers_
    )


def faiss_lloyd(lib: Any, X: Any, start: Any) -> Any:
    model = lib.Kmeans(X.shape[1], len(start), niter=_ITERATIONS, max_points_per_centroid=len(X))
    model.train(X, init_centroids=start)
    model.index.search(X, 1)  # The others label the rows too.
    return model.centroids


def super_lloyd(lib: Any, X: Any, start: Any) -> Any:
    """It takes no start, and draws its own."""
    every_row = {
        "sampling_fraction": 1.0,
        "max_points_per_cluster": len(X),
        "early_termination": False,
    }
    model = lib.SuperKMeans(
        len(start), X.shape[1], hierarchical=False, iters=_ITERATIONS, **every_row
    )
    model.assign(X, centers := model.train(X))
    return centers


def kmeans_in_a_loop(lib: Any, problems: list[Any]) -> Any:
    return [lib.KMeans(5, n_init=1, random_state=0).fit(X).cluster_centers_ for X in problems]


def kmeans_at_once(lib: Any, problems: list[Any]) -> Any:
    return lib.kmeans_batch(problems, 5, random_state=0).centers


def mixture(lib: Any, X: Any, start: Any, kind: str) -> Any:
    k, d = start.shape
    precisions = np.stack([np.eye(d) if kind == "full" else np.ones(d)] * k) / X.var(
        dtype=np.float64
    )
    given = {"weights_init": np.full(k, 1 / k), "means_init": start, "precisions_init": precisions}
    model = lib.GaussianMixture(
        k, covariance_type=kind, max_iter=15, tol=0, init_params="random_from_data", **given
    ).fit(X)
    return model.weights_, model.means_, model.covariances_


def medoids(lib: Any, table: Any) -> Any:
    return lib.KMedoids(26, metric="precomputed", random_state=0).fit(table).medoid_indices_


def fasterpam(lib: Any, table: Any, **options: Any) -> Any:
    return lib.fasterpam(table, 26, random_state=0, **options).medoids


def distances(lib: Any, A: Any, B: Any, metric: str, **options: Any) -> Any:
    return lib.pairwise_distances(A, B, metric=metric, **options)[::50].copy()


def cdist(lib: Any, A: Any, B: Any, metric: str, **options: Any) -> Any:
    return np.asarray(lib.cdist(A, B, metric, **options))[::50].copy()


def nearest(lib: Any, X: Any, queries: Any) -> Any:
    return lib.NearestNeighbors(n_neighbors=10, n_jobs=-1).fit(X).kneighbors(queries)[1]


def faiss_nearest(lib: Any, X: Any, queries: Any) -> Any:
    return lib.knn(queries, X, 10)[1]


def tree_nearest(lib: Any, X: Any, queries: Any, **options: Any) -> Any:
    return lib.KDTree(X).query(queries, 10, **options)[1]


def mst_nearest(lib: Any, X: Any, queries: Any) -> Any:
    return lib.knn_euclid(X, 10, queries)[1]


def silhouette(lib: Any, X: Any, labels: Any) -> Any:
    return lib.silhouette_score(X, labels)


def dbscan(lib: Any, X: Any, eps: float) -> Any:
    return lib.DBSCAN(eps=eps, min_samples=10, n_jobs=-1).fit(X).labels_


def grid_dbscan(lib: Any, X: Any, eps: float) -> Any:
    return lib.DBSCAN(X, eps, 10)[0]


def hdbscan(lib: Any, X: Any) -> Any:
    return lib.HDBSCAN(min_cluster_size=50, min_samples=10).fit(X).labels_


def heights(lib: Any, X: Any, method: str, function: str = "linkage") -> Any:
    return getattr(lib, function)(X, method)[:, 2]


def mst_heights(lib: Any, X: Any, _: str) -> Any:
    return lib.mst_euclid(X)[0]


def classify(lib: Any, X: Any, y: Any, test: Any, _: Any, name: str, **options: Any) -> Any:
    return getattr(lib, name)(**options).fit(X, y).predict(test)


def ydf_tree(lib: Any, X: Any, y: Any, test: Any, _: Any) -> Any:
    known, new = ({f"x{j}": column.copy() for j, column in enumerate(rows.T)} for rows in (X, test))
    learner = lib.CartLearner(label="y", max_depth=-1, min_examples=1, validation_ratio=0.0)
    return learner.train(known | {"y": y}, verbose=0).predict(new) > 0.5


def faiss_codebooks(lib: Any, parts: Any) -> Any:
    """It also encodes the rows, because `kmeans_batch` labels them."""
    n_books, n, width = parts.shape
    X, quantizer = (
        parts.swapaxes(0, 1).reshape(n, -1),
        lib.ProductQuantizer(n_books * width, n_books, 8),
    )
    quantizer.train(X)
    quantizer.compute_codes(X)
    return lib.vector_to_array(quantizer.centroids).reshape(n_books, -1, width)


def codebooks(lib: Any, parts: Any) -> Any:
    return lib.kmeans_batch(parts, 256, max_iter=_ITERATIONS, random_state=0).centers


def outlier_factors(lib: Any, X: Any) -> Any:
    return lib.LocalOutlierFactor(n_jobs=-1).fit(X).negative_outlier_factor_


def linear_svm(lib: Any, X: Any, y: Any) -> Any:
    model = lib.LinearSVC(random_state=0).fit(X, y)
    return model.coef_[0], model.intercept_[0]
