"""Clustering."""

from coterie.cluster._batch import kmeans_batch
from coterie.cluster._bregman import BregmanKMeans
from coterie.cluster._dbscan import DBSCAN
from coterie.cluster._grid import GridClustering
from coterie.cluster._isodata import ISODATA
from coterie.cluster._kmeans import KMeans, kmeans_plusplus
from coterie.cluster._kmedians import KMedians
from coterie.cluster._minibatch import MiniBatchKMeans

__all__ = [
    "DBSCAN",
    "ISODATA",
    "BregmanKMeans",
    "GridClustering",
    "KMeans",
    "KMedians",
    "MiniBatchKMeans",
    "kmeans_batch",
    "kmeans_plusplus",
]
