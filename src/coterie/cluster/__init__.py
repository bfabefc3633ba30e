"""Clustering."""

from coterie.cluster._dbscan import DBSCAN
from coterie.cluster._grid import GridClustering
from coterie.cluster._kmeans import KMeans, kmeans_plusplus

__all__ = [
    "DBSCAN",
    "GridClustering",
    "KMeans",
    "kmeans_plusplus",
]
