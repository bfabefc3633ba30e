"""Clustering."""

from coterie._base import borrowing
from coterie.cluster._agglomerative import AgglomerativeClustering, DivisiveClustering
from coterie.cluster._align import align_clusters
from coterie.cluster._auto import AutoClustering
from coterie.cluster._batch import kmeans_batch
from coterie.cluster._bisecting import BisectingKMeans
from coterie.cluster._bregman import BregmanKMeans
from coterie.cluster._cheng_church import ChengChurch
from coterie.cluster._choose import choose_k
from coterie.cluster._consensus import ConsensusClustering
from coterie.cluster._dbscan import DBSCAN
from coterie.cluster._gap import gap_statistic
from coterie.cluster._grid import GridClustering
from coterie.cluster._groups import fit_groups
from coterie.cluster._hdbscan import HDBSCAN
from coterie.cluster._hierarchical_kmeans import HierarchicalKMeans
from coterie.cluster._hierarchy import cut_tree, diana, linkage
from coterie.cluster._isodata import ISODATA
from coterie.cluster._kmeans import KMeans, kmeans_plusplus
from coterie.cluster._kmedians import KMedians
from coterie.cluster._leiden import Leiden
from coterie.cluster._mean_shift import MeanShift
from coterie.cluster._medoids import KMedoids
from coterie.cluster._minibatch import MiniBatchKMeans
from coterie.cluster._optics import OPTICS
from coterie.cluster._prototypes import KPrototypes
from coterie.cluster._short_forms import dbscan, k_means, mean_shift, spectral_clustering
from coterie.cluster._spanning import Genie, Lumbermark
from coterie.cluster._spectral import SpectralClustering

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "ISODATA",
    "OPTICS",
    "AgglomerativeClustering",
    "AutoClustering",
    "BisectingKMeans",
    "BregmanKMeans",
    "ChengChurch",
    "ConsensusClustering",
    "DivisiveClustering",
    "Genie",
    "GridClustering",
    "HierarchicalKMeans",
    "KMeans",
    "KMedians",
    "KMedoids",
    "KPrototypes",
    "Leiden",
    "Lumbermark",
    "MeanShift",
    "MiniBatchKMeans",
    "SpectralClustering",
    "align_clusters",
    "choose_k",
    "cut_tree",
    "dbscan",
    "diana",
    "fit_groups",
    "gap_statistic",
    "k_means",
    "kmeans_batch",
    "kmeans_plusplus",
    "linkage",
    "mean_shift",
    "spectral_clustering",
]
__getattr__ = borrowing(__name__)
