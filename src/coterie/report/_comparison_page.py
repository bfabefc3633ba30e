"""`coterie compare --report`: the table, and each method's picture beside the others."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import ConfusionMatrixDisplay, confusion_matrix

from coterie import _tables as tables
from coterie import plot
from coterie._common import Table, html_table
from coterie.report._clusters_page import picture, write_parts
from coterie.report._facts import Report, method_cells, recommendation

_INCHES = (5, 3.8)
_MOST_DRAWN_CLASSES, _MOST_NUMBERED_CLASSES = 30, 10
_MOST_NAME_LENGTH = 20
_CLUSTER_SCORES = (
    "The methods are ranked by their score, which is high when clusters stand apart and other "
    "methods find them too. For each figure 1 is the best. The silhouette favors round clusters, "
    "and DBCV dense ones of any shape. Stability is how well fits to most of the rows agree with "
    "the fit to all. ARI and AMI, if shown, are the agreement with the known groups."
)
_CLASSIFIER_SCORES = (
    "Each row was predicted by a model that had not seen it. The balanced accuracy gives each "
    "class the same weight."
)


def maps(shown: tuple[Table, list[str]], drawn: Mapping[str, NDArray[Any]]) -> Iterator[str]:
    from sklearn.decomposition import PCA

    points, features = shown
    names = features if points.shape[1] <= 2 else None
    if tables.is_sparse(points):
        points = points.toarray() if names else PCA(2, random_state=0).fit_transform(points)
    for method, labels in drawn.items():
        ax = (figure := Figure(figsize=_INCHES, layout="constrained")).subplots()
        plot.clusters(points, labels, feature_names=names, ax=ax).set_title(method)
        yield picture(figure, f"The scaled rows, colored by {method}")


def confusions(classes: NDArray[Any], drawn: Mapping[str, NDArray[Any]]) -> Iterator[str]:
    if len(classes) > _MOST_DRAWN_CLASSES:
        return
    names = [str(name)[:_MOST_NAME_LENGTH] for name in classes.tolist()]
    for method, pairs in drawn.items():
        counts = confusion_matrix(*pairs.T, labels=classes)
        with rc_context({"text.parse_math": False}):
            ax = (figure := Figure(figsize=_INCHES, layout="constrained")).subplots()
            ConfusionMatrixDisplay(counts, display_labels=names).plot(
                include_values=len(classes) <= _MOST_NUMBERED_CLASSES,
                cmap="Blues",
                xticks_rotation="vertical",
                values_format="d",
                ax=ax,
                colorbar=False,
            )
            ax.set_title(method)
            image = picture(figure, f"True and predicted classes under {method}")
        yield image


def write_page(path: Path, pictures: Iterator[str], report: Report) -> None:
    rows = report["methods"]
    text = _CLASSIFIER_SCORES if any("accuracy" in row for row in rows) else _CLUSTER_SCORES
    heading = f"<h2>Scores</h2><p><b>{recommendation(report)[0]}</b></p>"
    table = f"{heading}<p>{text}</p><div>{html_table(method_cells(rows))}</div>"
    write_parts(path, "Methods on", [table, "<p>", *pictures, "</p>"], report)
