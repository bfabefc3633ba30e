"""Clustering by density."""

from coterie.core._density._dbscan import NOISE, dbscan, run_dbscan
from coterie.core._density._grid import (
    MAX_INTERVALS,
    far_rows,
    find_intervals,
    first_equal_rows,
    grid_bounds,
    grid_clusters,
    join_dense_cells,
)
from coterie.core._density._mean_shift import (
    binned_seeds,
    mean_shift,
    nearest_modes,
    usual_bandwidth,
)
from coterie.core._density._optics import cut_reachability, optics, run_optics, valleys

__all__ = [
    "MAX_INTERVALS",
    "NOISE",
    "binned_seeds",
    "cut_reachability",
    "dbscan",
    "far_rows",
    "find_intervals",
    "first_equal_rows",
    "grid_bounds",
    "grid_clusters",
    "join_dense_cells",
    "mean_shift",
    "nearest_modes",
    "optics",
    "run_dbscan",
    "run_optics",
    "usual_bandwidth",
    "valleys",
]
