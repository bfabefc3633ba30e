"""Operations on a fitted batch: silhouettes, and the labels of new rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coterie._common import (
    Doubles,
    Floats,
    Labels,
    Mixture,
)
from coterie._native import extension
from coterie.core._batch._problems import (
    Batch,
)
from coterie.core._data import (
    Rows,
    starts_of,
)
from coterie.core._metric import Metric

# With more points than this, a model's own search is quicker than a plain scan.
_MOST_SCANNED_POINTS = 2048


class LabeledPoints(NamedTuple):
    """A model that gives a row the label of its nearest point, if that is within `reach`."""

    kind: str
    points: Floats
    labels: NDArray[Any]
    reach: float = math.inf


def batch_silhouettes(batch: Batch, metric: Metric, labelings: Labels, n_threads: int) -> Doubles:
    """Return each problem's silhouette under each labeling; NaN where it is undefined."""
    scores = np.full((len(batch.widths), len(labelings)), np.nan)
    extension.silhouette_batch(batch, metric.kind, labelings, scores, n_threads)
    return scores


def batch_labeler(models: Sequence[Any], n_threads: int) -> Callable[[Batch], None] | None:
    """Return a function that labels each problem by its own model, and fills the batch's outputs.

    It returns None unless the models are all mixtures of one shape, or all small sets of labeled
    points with one metric and reach.
    """
    if all(isinstance(model, Mixture) for model in models):
        if len({(model.covariance_type, model.means.shape) for model in models}) == 1:
            return partial(_label_by_mixtures, models=models, n_threads=n_threads)
    elif all(map(_can_be_scanned, models)) and len({(m.kind, m.reach) for m in models}) == 1:
        return partial(_label_by_points, models=models, n_threads=n_threads)
    return None


def _can_be_scanned(model: object) -> bool:
    return (
        isinstance(model, LabeledPoints)
        and type(model.points) is np.ndarray
        and len(model.labels) <= _MOST_SCANNED_POINTS
    )


def _label_by_points(batch: Batch, models: Sequence[LabeledPoints], n_threads: int) -> None:
    points = np.concatenate([model.points for model in models], dtype=np.float64)
    labels = np.concatenate([model.labels for model in models]).astype(np.int32)
    starts = starts_of(np.array([len(model.labels) for model in models]))
    spans, first = np.column_stack([starts[:-1], starts[1:]]), models[0]
    rows = Rows(points, points.shape)
    extension.nearest_batch(batch, first.kind, rows, spans, labels, first.reach, n_threads)


def _label_by_mixtures(batch: Batch, models: Sequence[Mixture], n_threads: int) -> None:
    weights, means, factors = (np.array([model[at] for model in models]) for at in range(3))
    stacked = Mixture(weights, means, factors, models[0].covariance_type)
    extension.likeliest_batch(batch, stacked, np.arange(len(models)), n_threads)
