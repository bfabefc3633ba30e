"""Clustering of Dask arrays and data frames. It needs the `dask` extra."""

try:
    import dask.dataframe  # noqa: F401
except ImportError as error:
    raise ImportError("coterie.dask needs Dask: install coterie with its [dask] extra") from error

from coterie.dask._dbscan import DBSCAN
from coterie.dask._duplicates import find_duplicates
from coterie.dask._estimators import GaussianMixture, KMeans
from coterie.dask._groups import fit_groups
from coterie.dask._hierarchical import HierarchicalKMeans
from coterie.dask._predict import predict

__all__ = [
    "DBSCAN",
    "GaussianMixture",
    "HierarchicalKMeans",
    "KMeans",
    "find_duplicates",
    "fit_groups",
    "predict",
]
