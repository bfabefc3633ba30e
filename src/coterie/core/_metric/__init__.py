"""Metrics: what each one supports, and the pairs of rows that C measures under it."""

from coterie.core._metric._gower import (
    mixed_rows,
    named_categories,
    present_magnitude,
    weights_by_column,
)
from coterie.core._metric._metrics import (
    MINKOWSKI_KINDS,
    Metric,
    Pairs,
    check_precomputed,
    check_same_width,
    kinds_of,
    make_pairs,
    metric_rows,
    pair_up,
    resolve_metric,
    takes_sparse,
)
from coterie.core._metric._slow_metrics import slow_metric
from coterie.core._metric._traits import Traits, traits_of

__all__ = [
    "MINKOWSKI_KINDS",
    "Metric",
    "Pairs",
    "Traits",
    "check_precomputed",
    "check_same_width",
    "kinds_of",
    "make_pairs",
    "metric_rows",
    "mixed_rows",
    "named_categories",
    "pair_up",
    "present_magnitude",
    "resolve_metric",
    "slow_metric",
    "takes_sparse",
    "traits_of",
    "weights_by_column",
]
