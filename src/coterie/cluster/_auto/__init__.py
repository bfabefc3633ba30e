"""Choosing a clustering for the user: the estimator, and its rule for other callers."""

from coterie.cluster._auto._estimator import AutoClustering
from coterie.cluster._auto._ranking import Ranking, SeparationJudge, rank_clusterings

__all__ = ["AutoClustering", "Ranking", "SeparationJudge", "rank_clusterings"]
