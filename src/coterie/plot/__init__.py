"""Pictures, drawn with Matplotlib. Each function takes `ax`, or makes one, and returns it."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "coterie.plot needs Matplotlib; install it with: pip install 'coterie[plot]'"
    ) from error

from coterie.plot._boundary import decision_boundary
from coterie.plot._clusters import clusters
from coterie.plot._condensed import condensed_tree
from coterie.plot._curves import k_distances, scores, silhouettes
from coterie.plot._heat_maps import biclusters, consensus
from coterie.plot._profiles import profiles
from coterie.plot._reachability import reachability
from coterie.plot._trees import dendrogram, tree

__all__ = [
    "biclusters",
    "clusters",
    "condensed_tree",
    "consensus",
    "decision_boundary",
    "dendrogram",
    "k_distances",
    "profiles",
    "reachability",
    "scores",
    "silhouettes",
    "tree",
]
