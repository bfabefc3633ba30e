"""What is compared: an input, the job in each library, and how answers are judged.

A library is named by the module that its job takes. The first one's answer is the standard.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import inputs
import jobs
import numpy as np
import quality
from inputs import blobs, held_out, labeled_blobs, two_classes, with_start
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

OURS = "coterie"
Job = Callable[..., Any]
Make = Callable[[np.random.Generator], Any]
SINGLE = np.float32
# Of a user's rows, the quadratic jobs get this many.
_MOST_PAIRED = 15_000


class Workload(NamedTuple):
    name: str
    title: str
    make: Make
    jobs: dict[str, Job]
    quality: Callable[..., float]
    slack: float  # Relative.
    lower_is_better: bool = False  # Otherwise the qualities must agree.
    compiles_long: bool = False  # A peer's first run is mostly compiling, so it never stands alone.


def alike(job: Job, *modules: str) -> dict[str, Job]:
    return dict.fromkeys((*modules, OURS), job)


def kmeans(name: str, title: str, make: Make, slack: float = 3e-3, **others: Job) -> Workload:
    libraries = alike(jobs.lloyd, "sklearn.cluster", "sklearnex.cluster") | {
        "sklearn.cluster:elkan": partial(jobs.lloyd, algorithm="elkan")
    }
    return Workload(
        name, f"k-means, {title}", make, libraries | others, quality.inertia, slack, True
    )


def mixture(name: str, title: str, make: Make, kind: str) -> Workload:
    libraries = alike(partial(jobs.mixture, kind=kind), "sklearn.mixture")
    return Workload(
        name, f"Mixture, {kind}, {title}", make, libraries, quality.log_likelihood, 1e-4
    )


def distances(name: str, title: str, make: Make, metric: str, **others: Job) -> Workload:
    libraries = alike(partial(jobs.distances, metric=metric), "sklearn.metrics") | {
        "sklearn.metrics:threads": partial(jobs.distances, metric=metric, n_jobs=-1),
        "scipy.spatial.distance": partial(jobs.cdist, metric=metric),
    }
    return Workload(name, title, make, libraries | others, quality.total, 1e-5)


def nearest(name: str, title: str, make: Make, others: dict[str, Job]) -> Workload:
    libraries = alike(jobs.nearest, "sklearn.neighbors", "sklearnex.neighbors") | others
    return Workload(name, f"10 nearest, {title}", make, libraries, quality.neighbor_distance, 1e-5)


def dbscan(name: str, title: str, make: Make, **others: Job) -> Workload:
    libraries = alike(jobs.dbscan, "sklearn.cluster", "sklearnex.cluster") | others
    return Workload(name, f"DBSCAN, {title}", make, libraries, quality.clusters_and_noise, 0)


def linkage(name: str, title: str, make: Make, libraries: dict[str, Job]) -> Workload:
    return Workload(name, title, make, libraries | {OURS: jobs.heights}, quality.total, 1e-6)


def silhouette(title: str, make: Make) -> Workload:
    return Workload(
        "silhouette",
        f"Silhouette, {title}",
        make,
        alike(jobs.silhouette, "sklearn.metrics"),
        quality.total,
        1e-5,
    )


def linear_svm(name: str, title: str, make: Make) -> Workload:
    libraries = alike(jobs.linear_svm, "sklearn.svm")
    return Workload(
        name, f"Linear SVM, {title}", make, libraries, quality.svm_objective, 1e-4, True
    )


FAISS = {"faiss": jobs.faiss_nearest}
TREES = {
    "scipy.spatial": partial(jobs.tree_nearest, workers=-1),
    "pykdtree.kdtree": jobs.tree_nearest,
    "quitefastmst": jobs.mst_nearest,
}
TABLES = dict.fromkeys(["scipy.cluster.hierarchy", "fastcluster"], jobs.heights)
SVC = alike(partial(jobs.classify, name="SVC", C=10.0), "sklearn.svm", "sklearnex.svm")
CART = alike(partial(jobs.classify, name="DecisionTreeClassifier", random_state=0), "sklearn.tree")
# With 100 trees, one library's error differs between seeds by more than the job's slack.
FOREST = alike(
    partial(
        jobs.classify, name="RandomForestClassifier", n_estimators=300, n_jobs=-1, random_state=0
    ),
    "sklearn.ensemble",
    "sklearnex.ensemble",
)


def narrow() -> list[Workload]:
    """Up to 128 features. All but the pixels are synthetic."""
    return [
        kmeans(
            "kmeans-pixels",
            "546,560 pixels, k = 64",
            lambda r: with_start(r, inputs.pixels(r), 64),
            faiss=jobs.faiss_lloyd,
        ),
        kmeans(
            "kmeans-16d",
            "500,000 x 16, k = 64",
            lambda r: with_start(r, blobs(r, 500_000, 16, 32, dtype=SINGLE), 64),
            faiss=jobs.faiss_lloyd,
        ),
        kmeans(
            "kmeans-uniform",
            "200,000 x 32 uniform, k = 64",
            lambda r: with_start(r, r.random((200_000, 32)), 64),
            1e-6,
        ),
        Workload(
            "kmeans-batch",
            "k-means, 3,000 small problems",
            lambda r: ([blobs(r, r.integers(50, 400), 8, 5, dtype=SINGLE) for _ in range(3000)],),
            alike(jobs.kmeans_in_a_loop, "sklearn.cluster", "sklearnex.cluster")
            | {OURS: jobs.kmeans_at_once},
            quality.summed_inertia,
            1e-2,
            True,
        ),
        mixture(
            "mixture-full",
            "100,000 x 16, k = 16",
            lambda r: with_start(r, blobs(r, 100_000, 16, 16), 16),
            "full",
        ),
        mixture(
            "mixture-diag",
            "100,000 x 32, k = 32",
            lambda r: with_start(r, blobs(r, 100_000, 32, 32, 1), 32),
            "diag",
        ),
        Workload(
            "medoids",
            "k-medoids, 10,000 rows, k = 26",
            lambda r: (cdist(*[blobs(r, 10_000, 16, 40, 1)] * 2).astype(SINGLE),),
            {
                "kmedoids": jobs.fasterpam,
                "kmedoids:serial": partial(jobs.fasterpam, n_cpu=1),
                OURS: jobs.medoids,
            },
            quality.medoid_cost,
            5e-3,
            True,
        ),
        distances(
            "distances-euclidean",
            "Euclidean table, 8,000 x 8,000 x 64",
            lambda r: np.split(blobs(r, 16_000, 64, 20, dtype=SINGLE), 2),
            "euclidean",
            simsimd=partial(jobs.cdist, metric="euclidean", threads=0, out_dtype="float32"),
        ),
        distances(
            "distances-manhattan",
            "Manhattan table, 5,000 x 5,000 x 128",
            lambda r: np.split(blobs(r, 10_000, 128, 20), 2),
            "cityblock",
        ),
        nearest(
            "nearest-3d",
            "500,000 queries in 1,000,000 x 3",
            lambda r: np.split(blobs(r, 1_500_000, 3, 20), [1_000_000]),
            TREES,
        ),
        nearest(
            "nearest-32d",
            "10,000 queries in 200,000 x 32",
            lambda r: np.split(blobs(r, 210_000, 32, 20, 0.5, SINGLE), [200_000]),
            FAISS,
        ),
        silhouette("20,000 x 16", lambda r: labeled_blobs(r, 20_000, 16, 26)),
        dbscan(
            "dbscan-2d",
            "300,000 x 2",
            lambda r: (blobs(r, 300_000, 2, 30, 8), 0.05),
            dbscan=jobs.grid_dbscan,
        ),
        dbscan("dbscan-32d", "40,000 x 32", lambda r: (blobs(r, 40_000, 32, 20), 5.5)),
        Workload(
            "hdbscan",
            "HDBSCAN, 150,000 x 4",
            lambda r: (blobs(r, 150_000, 4, 30, 8),),
            alike(jobs.hdbscan, "fast_hdbscan"),
            quality.clustered_share,
            2e-2,
        ),
        linkage(
            "linkage-average",
            "Average linkage, 12,000 x 16",
            lambda r: (blobs(r, 12_000, 16, 20), "average"),
            TABLES,
        ),
        linkage(
            "linkage-ward",
            "Ward linkage, 30,000 x 4",
            lambda r: (blobs(r, 30_000, 4, 20), "ward"),
            {"fastcluster": partial(jobs.heights, function="linkage_vector")},
        ),
        linkage(
            "linkage-single",
            "Single linkage, 1,000,000 x 3",
            lambda r: (blobs(r, 1_000_000, 3, 20), "single"),
            {"quitefastmst": jobs.mst_heights},
        ),
        Workload(
            "svc-classes",
            "SVC, 16,000 x 16, 26 classes",
            lambda r: held_out(*labeled_blobs(r, 20_000, 16, 26, 1), 4000),
            SVC,
            quality.error_rate,
            0.03,
        ),
        Workload(
            "svc-binary",
            "SVC, 10,000 x 32, 2 classes",
            lambda r: held_out(*two_classes(r, 14_000, 32), 4000),
            SVC,
            quality.error_rate,
            0.02,
        ),
        linear_svm("linearsvc-dense", "500,000 x 64", lambda r: two_classes(r, 500_000, 64)),
        Workload(
            "tree",
            "Decision tree, 150,000 x 32",
            lambda r: held_out(*two_classes(r, 170_000, 32, SINGLE), 20_000),
            CART | {"ydf": jobs.ydf_tree},
            quality.error_rate,
            0.04,
            True,
        ),
        Workload(
            "forest",
            "Random forest, 40,000 x 32, 300 trees",
            lambda r: held_out(*two_classes(r, 50_000, 32, SINGLE), 10_000),
            FOREST,
            quality.error_rate,
            0.04,
            True,
        ),
        Workload(
            "outliers",
            "Local outlier factors, 50,000 x 24",
            lambda r: (blobs(r, 50_000, 24, 20),),
            alike(jobs.outlier_factors, "sklearn.neighbors", "sklearnex.neighbors"),
            quality.total,
            1e-6,
        ),
    ]


def for_file(path: Path, k: int) -> list[Workload]:
    X = inputs.read_rows(path)
    n, d = X.shape
    if not 2 <= k <= n // 2 or n < 20:
        raise ValueError(
            f"{path} has {n} usable rows; give it at least 20, and -k from 2 to half of them"
        )
    few, rng = X[:: -(-n // _MOST_PAIRED)].copy(), np.random.default_rng(0)
    size, small = f"{n:,} x {d}", f"{len(few):,} x {d}"
    # A radius within which a typical row has its ten neighbors, nudged off any tie.
    eps = 1.000123 * np.median(KDTree(few).query(few[::20], 10)[0][:, -1]) or 1.0
    labels = cdist(few, with_start(rng, few, k)[1]).argmin(axis=1)
    in_single = {"faiss": jobs.faiss_lloyd} if X.dtype == SINGLE else {}
    return [
        kmeans("kmeans", f"{size}, k = {k}", lambda r: with_start(r, X, k), **in_single),
        mixture("mixture", f"{size}, k = {k}", lambda r: with_start(r, X, k), "diag"),
        nearest(
            "nearest",
            f"{len(few):,} queries in {size}",
            lambda _: (X, few),
            TREES if d <= 16 else FAISS,
        ),
        silhouette(small, lambda _: (few, labels)),
        dbscan("dbscan", small, lambda _: (few, eps)),
        linkage("linkage", f"Ward linkage, {small}", lambda _: (few, "ward"), TABLES),
    ]
