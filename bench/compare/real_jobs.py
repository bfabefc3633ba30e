"""The jobs on text, graphs and files, as each library spells them."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from scipy.spatial.distance import squareform

N_NEIGHBORS = 15

_CLUSTER_A_FILE = """
import sys, numpy, pyarrow.csv, pyarrow.parquet, sklearn.cluster
source, output, k = sys.argv[1:]
is_text = source.endswith(".csv")
table = (pyarrow.csv.read_csv if is_text else pyarrow.parquet.read_table)(source)
X = numpy.column_stack(table.columns)
labels = sklearn.cluster.KMeans(int(k), random_state=0).fit_predict(X)
table = table.append_column("cluster", [labels])
(pyarrow.csv.write_csv if is_text else pyarrow.parquet.write_table)(table, output)
"""


def seeded_kmeans(lib: Any, X: Any, _: Any) -> Any:
    return lib.KMeans(50, random_state=0, max_iter=50).fit(X).cluster_centers_


def near_duplicates(lib: Any, X: Any, _: Any) -> Any:
    return lib.DBSCAN(0.2, min_samples=2, metric="cosine", n_jobs=-1).fit(X).labels_


def euclidean_duplicates(lib: Any, X: Any, _: Any) -> Any:
    """The same on unit rows, and it opens the peers' quicker searches."""
    return lib.DBSCAN(0.4**0.5, min_samples=2, n_jobs=-1).fit(X).labels_


def brute_hdbscan(lib: Any, X: Any, _: Any) -> Any:
    return lib.HDBSCAN(10, min_samples=1, algorithm="brute", n_jobs=-1).fit(X).labels_


def heights_from_products(lib: Any, X: Any, method: str) -> Any:
    """For unit rows. A peer's own distances would take many times as long as BLAS."""
    squared = squareform(2 - 2 * X @ X.T, checks=False).clip(0)
    return lib.linkage(np.sqrt(squared), method)[:, 2]


def similarities(lib: Any, X: Any, _: Any) -> Any:
    return 1 - lib.NearestNeighbors(n_neighbors=10, metric="cosine").fit(X).kneighbors(X)[0]


def top_products(lib: Any, X: Any, _: Any) -> Any:
    return lib.sp_matmul_topn(X, X.T.tocsr(), 10, n_threads=-1).data


def lasso(lib: Any, X: Any, y: Any, **options: Any) -> Any:
    model = lib.LogisticRegression(l1_ratio=1, random_state=0, **options).fit(X, y)
    return model.coef_[0], model.intercept_[0]


def descent_graph(lib: Any, X: Any, _: Any) -> Any:
    """Each row is its own first neighbor there."""
    random_state = np.random.RandomState(0)
    return lib.knn_graph(X, n_neighbors=N_NEIGHBORS + 1, random_state=random_state)[0][:, 1:]


def approximate_graph(lib: Any, X: Any, _: Any) -> Any:
    graph = lib.kneighbors_graph(X, N_NEIGHBORS, metric="cosine", recall=0.96, random_state=0)
    return graph.indices.reshape(-1, N_NEIGHBORS)


def leiden(lib: Any, graph: Any) -> Any:
    return lib.Leiden(affinity="precomputed", random_state=0).fit_predict(graph)


def umap(lib: Any, X: Any, _: Any) -> Any:
    return lib.UMAP(metric="cosine").fit_transform(X)


def igraph_leiden(lib: Any, graph: Any) -> Any:
    edges = np.column_stack(scipy.sparse.triu(graph).nonzero())
    found = lib.Graph(graph.shape[0], edges).community_leiden("modularity", n_iterations=2)
    return np.array(found.membership)


def networkit_louvain(lib: Any, graph: Any) -> Any:
    network = lib.Graph(graph.shape[0])
    network.addEdges(tuple(ends.astype(np.uint64) for ends in scipy.sparse.triu(graph).nonzero()))
    method = lib.community.PLM(network, refine=True)
    return np.array(method.run().getPartition().getVector())


def spectral(lib: Any, X: Any, _: Any, **options: Any) -> Any:
    model = lib.SpectralClustering(20, affinity="nearest_neighbors", random_state=0, **options)
    return model.fit_predict(X)


def _python(*words: Any) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def file_by_script(_: Any, source: Path, k: int) -> Path:
    output = source.with_stem("labeled")
    _python("-c", _CLUSTER_A_FILE, source, output, k)
    return output


def file_by_command(_: Any, source: Path, k: int) -> Path:
    output = source.with_stem("labeled")
    _python("-m", "coterie", "cluster", source, "-k", k, "--scale=none", "--seed=0", "-o", output)
    return output
