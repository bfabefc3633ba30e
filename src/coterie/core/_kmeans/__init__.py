"""k-means: Lloyd's algorithm, its seeding, and the methods that are made of its steps."""

from coterie.core._kmeans._alternate import alternate
from coterie.core._kmeans._bisecting import bisecting_kmeans, follow_splits
from coterie.core._kmeans._breathing import check_optimum_fits, refined_kmeans
from coterie.core._kmeans._driver import cluster_sizes, costliest_rows, descend, refill_targets
from coterie.core._kmeans._lloyd import (
    as_centers,
    assign,
    check_cluster_count,
    check_start,
    costs_in_metric,
    directions,
    inertia_in_metric,
    kmeans,
    kmeans_rows,
    kmeans_seeds,
    label_zero_rows,
    lloyd_step,
    nearest_center,
    points_of,
    pulling_weights,
    run_lloyd,
    seeding_draws,
)
from coterie.core._kmeans._means import (
    cluster_means,
    cluster_variances,
    mean_variance,
    overall_mean,
    two_nearest,
    weighted_total,
)
from coterie.core._kmeans._minibatch import first_means, fold_batch, minibatch_kmeans
from coterie.core._kmeans._sized import check_sizes, sized_kmeans
from coterie.core._kmeans._sphere import as_places, on_sphere
from coterie.core._kmeans._starts import checked_start, drawing_weights, is_better
from coterie.core._kmeans._totals import ClusterTotals, cluster_totals

__all__ = [
    "ClusterTotals",
    "alternate",
    "as_centers",
    "as_places",
    "assign",
    "bisecting_kmeans",
    "check_cluster_count",
    "check_optimum_fits",
    "check_sizes",
    "check_start",
    "checked_start",
    "cluster_means",
    "cluster_sizes",
    "cluster_totals",
    "cluster_variances",
    "costliest_rows",
    "costs_in_metric",
    "descend",
    "directions",
    "drawing_weights",
    "first_means",
    "fold_batch",
    "follow_splits",
    "inertia_in_metric",
    "is_better",
    "kmeans",
    "kmeans_rows",
    "kmeans_seeds",
    "label_zero_rows",
    "lloyd_step",
    "mean_variance",
    "minibatch_kmeans",
    "nearest_center",
    "on_sphere",
    "overall_mean",
    "points_of",
    "pulling_weights",
    "refill_targets",
    "refined_kmeans",
    "run_lloyd",
    "seeding_draws",
    "sized_kmeans",
    "two_nearest",
    "weighted_total",
]
