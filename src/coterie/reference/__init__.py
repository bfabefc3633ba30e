"""The functions of `coterie.core` in plain NumPy, to be read beside a textbook.

They take the same arguments, do not check them, ignore `n_jobs` and `progress`, and keep whole
tables in memory. Nothing here touches the compiled extension.
"""

from coterie.reference._distances import distance_matrix, nearest_row
from coterie.reference._kmeans import kmeans, kmeans_seeds, lloyd_step, nearest_center

__all__ = [
    "distance_matrix",
    "kmeans",
    "kmeans_seeds",
    "lloyd_step",
    "nearest_center",
    "nearest_row",
]
