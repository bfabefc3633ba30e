"""Typed functions from arrays to arrays: the backend for other libraries.

Importing this, and calling it on dense arrays, loads neither scikit-learn nor SciPy.
`coterie.reference` has a plain twin of every function.
"""

from coterie.core._batch import kmeans_batch
from coterie.core._biclusters import cheng_church
from coterie.core._breathing import refined_kmeans
from coterie.core._bregman import bregman_kmeans
from coterie.core._c45 import c45
from coterie.core._cart import best_split
from coterie.core._consensus import consensus
from coterie.core._density import dbscan, grid_clusters
from coterie.core._distances import distance_matrix, nearest_row
from coterie.core._hdbscan import hdbscan
from coterie.core._hierarchy import diana, linkage
from coterie.core._isodata import isodata
from coterie.core._kernels import kernel_matrix
from coterie.core._kmeans import kmeans, kmeans_seeds, lloyd_step, nearest_center
from coterie.core._kmedians import kmedians
from coterie.core._linear import linear_svm, logistic_regression
from coterie.core._mars import mars
from coterie.core._medoids import kmedoids
from coterie.core._metric_learning import itml, mmc, nca_gradient
from coterie.core._mixture import gaussian_mixture, mixture_step, mixture_update, responsibilities
from coterie.core._neighbors import knn, radius_neighbors
from coterie.core._perceptron import perceptron
from coterie.core._svm import smo
from coterie.core._validity import cluster_distances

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
