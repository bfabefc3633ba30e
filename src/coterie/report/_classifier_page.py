"""The page that says how good a classifier is."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from coterie.plot._style import GUIDE_LINE, palette
from coterie.report._facts import Report
from coterie.report._rendering import Picture, picture, render

_MOST_CLASSES, _MOST_MISTAKES, _MOST_CURVES = 12, 10, 9


class Confusion(NamedTuple):
    """The whole confusion matrix of a few classes, or else only its commonest mistakes."""

    names: list[str]
    counts: list[list[int]]
    mistakes: list[tuple[str, str, int]]  # The true class, the predicted one, and how often.


def confusion_of(classes: NDArray[Any], truth: NDArray[Any], predicted: NDArray[Any]) -> Confusion:
    """Count the mistakes. `truth` and `predicted` are indices into `classes`."""
    names, k = [*map(str, classes.tolist())], len(classes)
    if k <= _MOST_CLASSES:
        counts = np.bincount(truth * k + predicted, minlength=k * k)
        return Confusion(names, counts.reshape(k, k).tolist(), [])
    pairs, counts = np.unique((truth * k + predicted)[truth != predicted], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_MISTAKES]
    mistakes = [(names[pairs[at] // k], names[pairs[at] % k], int(counts[at])) for at in commonest]
    return Confusion(names, [], mistakes)


def write_page(path: Path, target: str, validation: Any, report: Report) -> None:
    curves, legend = _roc_curves(validation) if validation.roc_curves else (None, {})
    render(
        path,
        "classifier.html",
        f"Predicting {target} in",
        report,
        target=target,
        confusion=confusion_of(validation.classes, validation.truth, validation.predicted),
        curves=curves,
        legend=legend,
    )


def _roc_curves(validation: Any) -> tuple[Picture, dict[str, str]]:
    """Draw the curve of the rarer of two classes, or else those of the largest classes.

    Also return the color of each class. The page writes the legend, since HTML can show any script.
    """
    sizes, legend = np.bincount(validation.truth), {}
    drawn = sorted(validation.roc_curves, key=lambda index: -sizes[index])[:_MOST_CURVES]
    drawn = drawn[-1:] if len(sizes) == 2 else drawn
    ax = (figure := Figure(figsize=(4.6, 4.4), layout="constrained")).subplots()
    ax.plot([0, 1], [0, 1], **GUIDE_LINE)
    for index, color in zip(drawn, palette(len(drawn)), strict=True):
        curve = validation.roc_curves[index]
        ax.plot(np.r_[0, np.linspace(0, 1, len(curve))], np.r_[0, curve], color=color)
        legend[str(validation.classes[index])] = to_hex(color)
    ax.set(xlabel="false alarms, among the other rows", ylabel="rows of the class that are found")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    ax.spines[["top", "right"]].set_visible(False)
    return picture(figure, "ROC curves"), legend
