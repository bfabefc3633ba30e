"""Latitudes and longitudes as unit vectors, and back."""

import numpy as np

from coterie._common import Doubles, Floats, Table
from coterie.core._data import Rows, as_rows
from coterie.core._metric import Metric

_HAVERSINE = Metric("haversine", "arc")


def on_sphere(places: Table, name: str, n_threads: int) -> Rows:
    return _HAVERSINE.prepare(as_rows(places, name, n_threads), name, n_threads)


def as_places(points: Floats) -> Doubles:
    x, y, z = points.T
    return np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
