"""The workloads on a million embeddings and on their bits, with each library's job."""

from functools import partial
from typing import Any

import numpy as np
import quality
import real_jobs
import scipy.sparse
from sentences import phrases
from workloads import OURS, Workload

_N_ROWS, _N_QUERIES = 1_000_000, 10_000
_SIMILARITY = 0.9  # Rows with at least this cosine are near-duplicates.


def _hierarchical(lib: Any, X: Any, k: int) -> Any:
    return lib.HierarchicalKMeans(k, random_state=0).fit(X).labels_


def _super_kmeans(lib: Any, X: Any, k: int, **options: Any) -> Any:
    model = lib.SuperKMeans(k, X.shape[1], **options)
    return model.assign_training_points(X, model.train(X))


def _spread(labels: Any, X: Any, _: int) -> float:
    """The squared error of unit rows about the means of their clusters."""
    members = scipy.sparse.csr_array((np.ones(len(X), np.float32), (labels, np.arange(len(X)))))
    squares = np.square(members @ X, dtype=np.float64).sum(axis=1)
    return len(X) - np.sum(squares / np.maximum(np.bincount(labels), 1))


def _duplicates(lib: Any, X: Any) -> Any:
    kept_as = lib.find_duplicates(X, 1 - _SIMILARITY, metric="cosine", recall=0.99, random_state=0)
    dropped = np.flatnonzero(kept_as != np.arange(len(X)))
    return np.union1d(dropped, kept_as[dropped])


def _faiss_duplicates(lib: Any, X: Any) -> Any:
    """The rows whose second hit, in their three nearest of 2,048 cells, is similar enough."""
    quantizer = lib.IndexFlatIP(X.shape[1])
    index = lib.IndexIVFFlat(quantizer, X.shape[1], 2048, lib.METRIC_INNER_PRODUCT)
    index.train(X[::12])
    index.add(X)
    index.nprobe = 3
    return np.flatnonzero(index.search(X, 2)[0][:, 1] >= _SIMILARITY)


def million() -> list[Workload]:
    return [
        *(
            Workload(
                f"million-kmeans-{k}",
                f"Hierarchical k-means, 1,000,000 phrases, k = {k:,}",
                lambda r, k=k: (phrases(r, _N_ROWS), k),
                {
                    "superkmeans": _super_kmeans,
                    "superkmeans:bytes": partial(_super_kmeans, quantizer="sq8"),
                    OURS: _hierarchical,
                },
                _spread,
                1e-2,
                True,
            )
            for k in (1024, 16_384)
        ),
        Workload(
            "million-duplicates",
            "Near-duplicates, recall 0.99, 1,000,000 phrases",
            lambda r: (phrases(r, _N_ROWS),),
            {"faiss": _faiss_duplicates, OURS: _duplicates},
            lambda paired, _: len(paired),
            4e-2,
        ),
        Workload(
            "million-graph",
            "Graph of 15 nearest, recall 0.96, 1,000,000 phrases",
            lambda r: (phrases(r, _N_ROWS), None),
            {"evoc.knn_graph": real_jobs.descent_graph, OURS: real_jobs.approximate_graph},
            quality.graph_length,
            1e-3,
            True,
        ),
    ]


def _nearest_bits(lib: Any, packed: Any) -> Any:
    search = lib.NearestNeighbors(n_neighbors=10, metric="packed_hamming").fit(packed)
    return search.kneighbors(packed[:_N_QUERIES])[0] * 8 * packed.shape[1]


def _faiss_nearest_bits(lib: Any, packed: Any) -> Any:
    return lib.knn_hamming(packed[:_N_QUERIES], packed, 10)[0]


def _simsimd_jaccard(lib: Any, A: Any, B: Any) -> Any:
    return np.asarray(lib.cdist(A, B, "jaccard", dtype="bin8", threads=0))


def _jaccard(lib: Any, A: Any, B: Any) -> Any:
    return lib.pairwise_distances(A, B, "packed_jaccard")


def bits() -> list[Workload]:
    """All libraries get rows that are already packed."""
    return [
        Workload(
            "bits-nearest",
            "10 nearest, 10,000 queries in 200,000 x 256 signs",
            lambda r: (np.packbits(phrases(r, 200_000) > 0, axis=1),),
            {"faiss": _faiss_nearest_bits, OURS: _nearest_bits},
            quality.total,
            1e-5,
        ),
        Workload(
            "bits-jaccard",
            "Jaccard table, 6,000 x 6,000 x 2,048 bits",
            lambda r: np.split(np.packbits(phrases(r, 96_000) > 0.1).reshape(12_000, -1), 2),
            {"simsimd": _simsimd_jaccard, OURS: _jaccard},
            quality.total,
            1e-5,
        ),
    ]
