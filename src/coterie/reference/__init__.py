"""The functions of `coterie.core` in plain NumPy, to be read beside a textbook.

They take the same arguments, do not check them, ignore `n_jobs` and `progress`, and keep whole
tables in memory. Nothing here touches the compiled extension.
"""

from coterie.reference._density import dbscan
from coterie.reference._distances import distance_matrix
from coterie.reference._kmeans import kmeans, kmeans_seeds, lloyd_step, nearest_center
from coterie.reference._mixture import mixture_step, mixture_update, responsibilities
from coterie.reference._neighbors import knn, radius_neighbors
from coterie.reference._svm import kernel_matrix, smo
from coterie.reference._tree import best_split

# isort: split
# Twins of the functions of `core` that are not public.
from coterie.reference._batch import kmeans_batch as kmeans_batch
from coterie.reference._biclusters import cheng_church as cheng_church
from coterie.reference._boundaries import cluster_boundaries as cluster_boundaries
from coterie.reference._consensus import consensus as consensus
from coterie.reference._density import grid_clusters as grid_clusters
from coterie.reference._density import mean_shift as mean_shift
from coterie.reference._density import optics as optics
from coterie.reference._distances import nearest_row as nearest_row
from coterie.reference._duplicates import find_duplicates as find_duplicates
from coterie.reference._graph import leiden as leiden
from coterie.reference._graph import leiden_levels as leiden_levels
from coterie.reference._graph import merge_communities as merge_communities
from coterie.reference._graph import spectral_embedding as spectral_embedding
from coterie.reference._hdbscan import hdbscan as hdbscan
from coterie.reference._hdbscan import hdbscan_predict as hdbscan_predict
from coterie.reference._hierarchical_kmeans import hierarchical_kmeans as hierarchical_kmeans
from coterie.reference._hierarchy import diana as diana
from coterie.reference._hierarchy import linkage as linkage
from coterie.reference._kmeans_variants import bisecting_kmeans as bisecting_kmeans
from coterie.reference._kmeans_variants import minibatch_kmeans as minibatch_kmeans
from coterie.reference._linear import linear_svm as linear_svm
from coterie.reference._linear import logistic_regression as logistic_regression
from coterie.reference._linear import perceptron as perceptron
from coterie.reference._manifold import neighbor_weights as neighbor_weights
from coterie.reference._manifold import optimize_layout as optimize_layout
from coterie.reference._mars import mars as mars
from coterie.reference._medoids import kmedoids as kmedoids
from coterie.reference._metric_learning import itml as itml
from coterie.reference._metric_learning import mmc as mmc
from coterie.reference._metric_learning import nca_gradient as nca_gradient
from coterie.reference._mixture import gaussian_mixture as gaussian_mixture
from coterie.reference._prototypes import bregman_kmeans as bregman_kmeans
from coterie.reference._prototypes import isodata as isodata
from coterie.reference._prototypes import kmedians as kmedians
from coterie.reference._prototypes import kprototypes as kprototypes
from coterie.reference._prototypes import refined_kmeans as refined_kmeans
from coterie.reference._prototypes import sized_kmeans as sized_kmeans
from coterie.reference._spanning import genie as genie
from coterie.reference._spanning import lumbermark as lumbermark
from coterie.reference._svm import single_machine as single_machine
from coterie.reference._tree import c45 as c45
from coterie.reference._validity import cluster_distances as cluster_distances
from coterie.reference._validity import density_distances as density_distances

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
