"""Exact nearest neighbors, and the classifier and regressor that vote on them."""

from coterie.neighbors._search import NearestNeighbors
from coterie.neighbors._voting import KNeighborsClassifier, KNeighborsRegressor

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
