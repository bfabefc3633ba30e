"""The workloads on real wide rows, sparse rows, graphs and files."""

from functools import partial
from pathlib import Path
from typing import Any

import inputs
import jobs
import numpy as np
import quality
import real_jobs
from inputs import Rng, held_out, with_start
from sentences import embeddings, tf_idf
from workloads import FAISS, OURS, Workload, alike, kmeans, linkage, nearest

_FILES = Path("build/compare/files")
# WordNet files its verbs under these topics.
_VERB_TOPICS = range(29, 44)
_LOGISTIC = partial(jobs.classify, name="LogisticRegression", max_iter=300)
_NEWTON = {"sklearn.linear_model:newton-cg": partial(_LOGISTIC, solver="newton-cg")}


def _classifier(name: str, title: str, make: Any, libraries: Any) -> Workload:
    return Workload(name, title, make, libraries, quality.error_rate, 0.01, True)


def wide() -> list[Workload]:
    quantizers = {"faiss": jobs.faiss_lloyd, "superkmeans": jobs.super_lloyd}
    return [
        kmeans(
            "wide-kmeans-patches",
            "30,000 x 768 patches, k = 256",
            lambda r: with_start(r, inputs.patches(r, 30_000), 256),
            1e-2,
            **quantizers,
        ),
        nearest(
            "wide-nearest-patches",
            "4,000 queries in 40,000 x 768 patches",
            lambda r: np.split(inputs.patches(r, 44_000), [40_000]),
            FAISS,
        ),
        Workload(
            "wide-kmeans-seeded",
            "k-means with seeding, 45,000 embeddings, k = 50",
            lambda r: embeddings(r, 45_000),
            alike(real_jobs.seeded_kmeans, "sklearn.cluster", "sklearnex.cluster"),
            quality.inertia,
            5e-3,
            True,
        ),
        kmeans(
            "wide-kmeans",
            "45,000 embeddings, k = 500",
            lambda r: with_start(r, embeddings(r, 45_000)[0], 500),
            1e-2,
            **quantizers,
        ),
        Workload(
            "wide-codebooks",
            "48 codebooks of 256, 45,000 embeddings",
            lambda r: (np.stack(np.hsplit(embeddings(r, 45_000)[0], 48)),),
            {"faiss": jobs.faiss_codebooks, OURS: jobs.codebooks},
            quality.summed_inertia,
            5e-3,
            True,
        ),
        nearest(
            "wide-nearest",
            "10,000 queries in 35,000 embeddings",
            lambda r: np.split(embeddings(r, 45_000)[0], [35_000]),
            FAISS,
        ),
        Workload(
            "wide-duplicates",
            "DBSCAN for near-duplicates, 20,000 embeddings",
            lambda r: embeddings(r, 20_000),
            alike(real_jobs.near_duplicates, "sklearn.cluster")
            | dict.fromkeys(
                ["sklearn.cluster:euclidean", "sklearnex.cluster"], real_jobs.euclidean_duplicates
            ),
            quality.clustered_share,
            1e-3,
        ),
        Workload(
            "wide-hdbscan",
            "HDBSCAN, min_samples = 1, 10,000 embeddings",
            lambda r: embeddings(r, 10_000),
            alike(real_jobs.brute_hdbscan, "sklearn.cluster"),
            quality.clustered_share,
            1e-2,
        ),
        *(
            linkage(
                f"wide-{method}",
                f"{method.title()} linkage, 10,000 embeddings",
                lambda r, method=method: (embeddings(r, 10_000)[0], method),
                {"fastcluster": real_jobs.heights_from_products},
            )._replace(slack=1e-4)
            for method in ("average", "ward")
        ),
        _classifier(
            "wide-svc",
            "SVC, 6,000 embeddings, 45 topics",
            lambda r: held_out(*embeddings(r, 8000), 2000),
            alike(partial(jobs.classify, name="SVC"), "sklearn.svm", "sklearnex.svm"),
        ),
        _classifier(
            "wide-logistic",
            "Logistic regression, 35,000 embeddings, 45 topics",
            lambda r: held_out(*embeddings(r, 45_000), 10_000),
            alike(_LOGISTIC, "sklearn.linear_model", "sklearnex.linear_model") | _NEWTON,
        ),
    ]


def _verbs_or_not(rng: Rng) -> tuple[Any, Any]:
    X, topics = tf_idf(rng, 45_000)
    return X, np.isin(topics, _VERB_TOPICS).astype(np.int64)


def sparse() -> list[Workload]:
    return [
        Workload(
            "sparse-nearest",
            "10 nearest of each, 45,000 tf-idf rows",
            lambda r: tf_idf(r, 45_000),
            {"sparse_dot_topn": real_jobs.top_products, OURS: real_jobs.similarities},
            quality.total,
            1e-3,
        ),
        _classifier(
            "sparse-logistic",
            "Logistic regression, 35,000 tf-idf rows, 45 topics",
            lambda r: held_out(*tf_idf(r, 45_000), 10_000),
            alike(_LOGISTIC, "sklearn.linear_model") | _NEWTON,
        ),
        _classifier(
            "sparse-linearsvc",
            "Linear SVM, 35,000 tf-idf rows, 45 topics",
            lambda r: held_out(*tf_idf(r, 45_000), 10_000),
            alike(partial(jobs.classify, name="LinearSVC"), "sklearn.svm"),
        ),
        Workload(
            "sparse-lasso",
            "Logistic lasso, 45,000 tf-idf rows, 2 classes",
            _verbs_or_not,
            {
                "sklearn.linear_model": partial(real_jobs.lasso, solver="liblinear"),
                OURS: real_jobs.lasso,
            },
            quality.lasso_objective,
            1e-3,
            True,
        ),
    ]


def _neighbor_graph(rng: Rng) -> tuple[Any]:
    from coterie import kneighbors_graph

    graph = kneighbors_graph(embeddings(rng, 45_000)[0], real_jobs.N_NEIGHBORS)
    return (graph.maximum(graph.T),)


def graph() -> list[Workload]:
    return [
        Workload(
            "graph-approximate",
            "Graph of 15 nearest, recall 0.96, 45,000 embeddings",
            lambda r: embeddings(r, 45_000),
            {"evoc.knn_graph": real_jobs.descent_graph, OURS: real_jobs.approximate_graph},
            quality.graph_length,
            1e-3,
            True,
        ),
        Workload(
            "graph-leiden",
            "Leiden, on the exact graph of 45,000 embeddings",
            _neighbor_graph,
            {
                "igraph": real_jobs.igraph_leiden,
                "networkit": real_jobs.networkit_louvain,
                OURS: real_jobs.leiden,
            },
            quality.negative_modularity,
            1e-2,
            True,
        ),
        Workload(
            "graph-umap",
            "UMAP, 45,000 embeddings",
            lambda r: embeddings(r, 45_000),
            {"umap": real_jobs.umap, OURS: real_jobs.umap},
            quality.lost_neighbors,
            3e-2,
            True,
            compiles_long=True,
        ),
        Workload(
            "graph-spectral",
            "Spectral clustering, 15,000 embeddings, k = 20",
            lambda r: embeddings(r, 15_000),
            {
                "sklearn.cluster": partial(real_jobs.spectral, eigen_solver="lobpcg", n_jobs=-1),
                OURS: real_jobs.spectral,
            },
            quality.spread_within,
            1e-2,
            True,
        ),
    ]


def _written(name: str, X: Any) -> Path:
    import pyarrow.csv
    import pyarrow.parquet

    _FILES.mkdir(parents=True, exist_ok=True)
    write = pyarrow.csv.write_csv if name.endswith(".csv") else pyarrow.parquet.write_table
    write(pyarrow.table({f"x{j}": column for j, column in enumerate(X.T)}), _FILES / name)
    return _FILES / name


def files() -> list[Workload]:
    libraries = {"sklearn": real_jobs.file_by_script, OURS: real_jobs.file_by_command}
    cases = {
        "file-pixels": (
            "CSV to labeled CSV, 546,560 pixels, k = 64",
            lambda r: (_written("pixels.csv", inputs.pixels(r)), 64),
        ),
        "file-patches": (
            "CSV to labeled CSV, 20,000 x 768 patches, k = 64",
            lambda r: (_written("patches.csv", inputs.patches(r, 20_000)), 64),
        ),
        "file-embeddings": (
            "Parquet to labeled Parquet, 45,000 embeddings, k = 100",
            lambda r: (_written("embeddings.parquet", embeddings(r, 45_000)[0]), 100),
        ),
    }
    return [
        Workload(name, title, make, libraries, quality.spread_in_file, 2e-2, True)
        for name, (title, make) in cases.items()
    ]
