"""Nearest neighbors, their graphs, and the classifier and regressor that vote on them."""

from coterie._base import borrowing
from coterie.neighbors._duplicates import find_duplicates
from coterie.neighbors._graph import KNeighborsTransformer, kneighbors_graph, radius_neighbors_graph
from coterie.neighbors._outliers import LocalOutlierFactor
from coterie.neighbors._radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from coterie.neighbors._search import NearestNeighbors
from coterie.neighbors._voting import KNeighborsClassifier, KNeighborsRegressor

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "find_duplicates",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
__getattr__ = borrowing(__name__)
