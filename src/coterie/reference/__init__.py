"""The functions of `coterie.core` in plain NumPy, to be read beside a textbook.

They take the same arguments, do not check them, ignore `n_jobs` and `progress`, and keep whole
tables in memory. Nothing here touches the compiled extension.
"""

from coterie.reference._batch import kmeans_batch
from coterie.reference._biclusters import cheng_church
from coterie.reference._consensus import consensus
from coterie.reference._density import dbscan, grid_clusters
from coterie.reference._distances import distance_matrix, nearest_row
from coterie.reference._hdbscan import hdbscan
from coterie.reference._hierarchy import diana, linkage
from coterie.reference._kmeans import kmeans, kmeans_seeds, lloyd_step, nearest_center
from coterie.reference._linear import linear_svm, logistic_regression, perceptron
from coterie.reference._mars import mars
from coterie.reference._medoids import kmedoids
from coterie.reference._metric_learning import itml, mmc, nca_gradient
from coterie.reference._mixture import (
    gaussian_mixture,
    mixture_step,
    mixture_update,
    responsibilities,
)
from coterie.reference._neighbors import knn, radius_neighbors
from coterie.reference._prototypes import bregman_kmeans, isodata, kmedians, refined_kmeans
from coterie.reference._svm import kernel_matrix, smo
from coterie.reference._trees import best_split, c45
from coterie.reference._validity import cluster_distances

__all__ = [
    "best_split",
    "bregman_kmeans",
    "c45",
    "cheng_church",
    "cluster_distances",
    "consensus",
    "dbscan",
    "diana",
    "distance_matrix",
    "gaussian_mixture",
    "grid_clusters",
    "hdbscan",
    "isodata",
    "itml",
    "kernel_matrix",
    "kmeans",
    "kmeans_batch",
    "kmeans_seeds",
    "kmedians",
    "kmedoids",
    "knn",
    "linear_svm",
    "linkage",
    "lloyd_step",
    "logistic_regression",
    "mars",
    "mixture_step",
    "mixture_update",
    "mmc",
    "nca_gradient",
    "nearest_center",
    "nearest_row",
    "perceptron",
    "radius_neighbors",
    "refined_kmeans",
    "responsibilities",
    "smo",
]
