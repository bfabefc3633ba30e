"""The page that compares methods: their scores, and each one's result beside the others."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from coterie import _tables as tables
from coterie import plot
from coterie._common import Table
from coterie.manifold._flat_map import flat_map
from coterie.report._classifier_page import confusion_of
from coterie.report._facts import Report, method_cells, recommendation
from coterie.report._rendering import picture, render

_INCHES = (4.6, 3.6)


def write_clusterers(
    path: Path, shown: tuple[Table, list[str]], labels: Mapping[str, NDArray[Any]], report: Report
) -> None:
    """Write the page. `shown` has some rows and their features' names. `labels` is by method."""
    (rows, features), maps = shown, {}
    if rows.shape[1] <= 2:
        points, names = rows.toarray() if tables.is_sparse(rows) else rows, features
    else:
        flat = flat_map(rows)
        points, names = flat.points, [*flat.axis_names]
    for method, own in labels.items():
        ax = (figure := Figure(figsize=_INCHES, layout="constrained")).subplots()
        plot.clusters(points, own, feature_names=names, ax=ax)
        maps[method] = picture(figure, f"The scaled rows, colored by {method}")
    _write(path, report, maps=maps, confusions={})


def write_classifiers(path: Path, answers: Mapping[str, NDArray[Any]], report: Report) -> None:
    """Write the page. `answers` has, by method, each row's true class and its predicted one."""
    confusions = {method: confusion_of(*_as_indices(pairs)) for method, pairs in answers.items()}
    _write(path, report, maps={}, confusions=confusions)


def _as_indices(pairs: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    classes, indices = np.unique(pairs, return_inverse=True)
    return classes, indices[:, 0], indices[:, 1]


def _write(path: Path, report: Report, **results: Any) -> None:
    rows, advice = report["methods"], recommendation(report)[0]
    # The table must fit the page, so it has only what a reader needs.
    hidden = ["peak_bytes", *["status"] * all(row["status"] == "ok" for row in rows)]
    cells = method_cells([row | dict.fromkeys(hidden) for row in rows])
    render(path, "comparison.html", "Methods on", report, cells=cells, advice=advice, **results)
