"""`AutoClustering`, and its way of ranking clusterings, for other modules to use."""

from coterie.cluster._auto._estimator import AutoClustering
from coterie.cluster._auto._ranking import Ranking, SeparationJudge, rank_clusterings

__all__ = ["AutoClustering", "Ranking", "SeparationJudge", "rank_clusterings"]
