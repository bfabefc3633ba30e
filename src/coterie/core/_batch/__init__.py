"""Many small problems in one native call."""

from coterie.core._batch._centers import (
    CenterJobs,
    center_jobs,
    kmeans_batch,
    solve_kmeans,
    solve_kmedians,
    solve_kmedoids,
)
from coterie.core._batch._models import solve_dbscans, solve_hierarchies, solve_mixtures
from coterie.core._batch._problems import DECLINED, N_SOLVED, STATUSES, Batch, stacked_batch
from coterie.core._batch._scoring import LabeledPoints, batch_labeler, batch_silhouettes

__all__ = [
    "DECLINED",
    "N_SOLVED",
    "STATUSES",
    "Batch",
    "CenterJobs",
    "LabeledPoints",
    "batch_labeler",
    "batch_silhouettes",
    "center_jobs",
    "kmeans_batch",
    "solve_dbscans",
    "solve_hierarchies",
    "solve_kmeans",
    "solve_kmedians",
    "solve_kmedoids",
    "solve_mixtures",
    "stacked_batch",
]
