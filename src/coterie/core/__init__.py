"""Typed functions from arrays to arrays: the backend for other libraries.

Importing this, and calling it on dense arrays, loads neither scikit-learn nor SciPy.
`coterie.reference` has a plain twin of every function.
"""

from coterie.core._distances import distance_matrix, nearest_row
from coterie.core._kmeans import kmeans, kmeans_seeds, lloyd_step, nearest_center

__all__ = [
    "distance_matrix",
    "kmeans",
    "kmeans_seeds",
    "lloyd_step",
    "nearest_center",
    "nearest_row",
]
