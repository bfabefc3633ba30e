"""Nearest neighbors, their graphs, and the classifier and regressor that vote on them."""

from coterie.neighbors._graph import KNeighborsTransformer, kneighbors_graph, radius_neighbors_graph
from coterie.neighbors._search import NearestNeighbors
from coterie.neighbors._voting import KNeighborsClassifier, KNeighborsRegressor

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
