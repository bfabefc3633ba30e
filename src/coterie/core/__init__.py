"""Typed functions from arrays to arrays: the backend for other libraries.

Importing this, and calling it on dense arrays, loads neither scikit-learn nor SciPy.
`coterie.reference` has a plain twin of every function. Only those in `__all__` are public.
"""

from coterie.core._density import dbscan
from coterie.core._distances import distance_matrix
from coterie.core._kernels import kernel_matrix
from coterie.core._kmeans import kmeans, kmeans_seeds, lloyd_step, nearest_center
from coterie.core._mixture import mixture_step, mixture_update, responsibilities
from coterie.core._neighbors import knn, radius_neighbors
from coterie.core._svm import smo
from coterie.core._tree import best_split

# isort: split
# The estimators and the tests call the others. They are not public, and may change.
from coterie.core._batch import kmeans_batch as kmeans_batch
from coterie.core._biclusters import cheng_church as cheng_church
from coterie.core._boundaries import cluster_boundaries as cluster_boundaries
from coterie.core._consensus import consensus as consensus
from coterie.core._density import grid_clusters as grid_clusters
from coterie.core._density import mean_shift as mean_shift
from coterie.core._density import optics as optics
from coterie.core._distances import nearest_row as nearest_row
from coterie.core._duplicates import find_duplicates as find_duplicates
from coterie.core._graph import leiden as leiden
from coterie.core._graph import leiden_levels as leiden_levels
from coterie.core._graph import merge_communities as merge_communities
from coterie.core._graph import spectral_embedding as spectral_embedding
from coterie.core._hierarchical_kmeans import hierarchical_kmeans as hierarchical_kmeans
from coterie.core._hierarchy import diana as diana
from coterie.core._hierarchy import genie as genie
from coterie.core._hierarchy import hdbscan as hdbscan
from coterie.core._hierarchy import hdbscan_predict as hdbscan_predict
from coterie.core._hierarchy import linkage as linkage
from coterie.core._hierarchy import lumbermark as lumbermark
from coterie.core._kmeans import bisecting_kmeans as bisecting_kmeans
from coterie.core._kmeans import minibatch_kmeans as minibatch_kmeans
from coterie.core._kmeans import refined_kmeans as refined_kmeans
from coterie.core._kmeans import sized_kmeans as sized_kmeans
from coterie.core._linear import linear_svm as linear_svm
from coterie.core._linear import logistic_regression as logistic_regression
from coterie.core._linear import perceptron as perceptron
from coterie.core._manifold import neighbor_weights as neighbor_weights
from coterie.core._manifold import optimize_layout as optimize_layout
from coterie.core._medoids import kmedoids as kmedoids
from coterie.core._medoids import kprototypes as kprototypes
from coterie.core._metric_learning import itml as itml
from coterie.core._metric_learning import mmc as mmc
from coterie.core._metric_learning import nca_gradient as nca_gradient
from coterie.core._mixture import gaussian_mixture as gaussian_mixture
from coterie.core._prototypes import bregman_kmeans as bregman_kmeans
from coterie.core._prototypes import isodata as isodata
from coterie.core._prototypes import kmedians as kmedians
from coterie.core._svm import single_machine as single_machine
from coterie.core._tree import c45 as c45
from coterie.core._tree import mars as mars
from coterie.core._validity import cluster_distances as cluster_distances
from coterie.core._validity import density_distances as density_distances

__all__ = [
    "best_split",
    "dbscan",
    "distance_matrix",
    "kernel_matrix",
    "kmeans",
    "kmeans_seeds",
    "knn",
    "lloyd_step",
    "mixture_step",
    "mixture_update",
    "nearest_center",
    "radius_neighbors",
    "responsibilities",
    "smo",
]
