"""Distances and kernels between rows, and ways to judge and describe a clustering."""

from coterie._base import borrowing
from coterie.metrics import pairwise
from coterie.metrics._align import align_labels
from coterie.metrics._hopkins import hopkins
from coterie.metrics._kernels import pairwise_kernels
from coterie.metrics._pairwise import (
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
)
from coterie.metrics._summary import cluster_summary
from coterie.metrics._validity import (
    calinski_harabasz_score,
    davies_bouldin_score,
    dbcv_score,
    dunn_score,
    silhouette_samples,
    silhouette_score,
)
from coterie.metrics.pairwise import euclidean_distances, nan_euclidean_distances

__all__ = [
    "align_labels",
    "calinski_harabasz_score",
    "cluster_summary",
    "davies_bouldin_score",
    "dbcv_score",
    "dunn_score",
    "euclidean_distances",
    "hopkins",
    "nan_euclidean_distances",
    "pairwise",
    "pairwise_distances",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
    "pairwise_kernels",
    "silhouette_samples",
    "silhouette_score",
]
__getattr__ = borrowing(__name__)
