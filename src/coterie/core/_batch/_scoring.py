"""Operations on a fitted batch: silhouettes, and the labels of new rows."""

import math
from collections.abc import Sequence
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


class LabelledPoints(NamedTuple):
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


def label_by_points(batch: Batch, models: Sequence[LabelledPoints], n_threads: int) -> None:
    """Fill the batch's outputs. There is a model for each problem, all of one kind and reach."""
    points = np.concatenate([model.points for model in models], dtype=np.float64)
    labels = np.concatenate([model.labels for model in models]).astype(np.int32)
    starts = starts_of(np.array([len(model.labels) for model in models]))
    spans, first = np.column_stack([starts[:-1], starts[1:]]), models[0]
    rows = Rows(points, points.shape)
    extension.nearest_batch(batch, first.kind, rows, spans, labels, first.reach, n_threads)


def label_by_mixtures(batch: Batch, models: Sequence[Mixture], n_threads: int) -> None:
    """Fill the batch's outputs from a mixture for each problem. All have the same shape."""
    weights, means, factors = (np.array([model[at] for model in models]) for at in range(3))
    stacked = Mixture(weights, means, factors, models[0].covariance_type)
    extension.likeliest_batch(batch, stacked, np.arange(len(models)), n_threads)
