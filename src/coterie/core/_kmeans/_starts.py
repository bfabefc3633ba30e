"""Initial centers, drawn or given, and the choice of the best of several fits."""

from coterie._common import Doubles, KMeansResult, Table
from coterie.core._data import Rows, as_rows
from coterie.core._kmeans._lloyd import pulling_weights

# Two starts that end in one partition differ in inertia by rounding alone; the first is kept.
_SAME_INERTIA = 1e-12


def is_better(fit: KMeansResult, best: KMeansResult | None) -> bool:
    return best is None or fit.inertia < best.inertia * (1 - _SAME_INERTIA)


def drawing_weights(rows: Rows, weights: Doubles | None) -> Doubles | None:
    """Return each row's weight for being drawn as a center."""
    pulling = pulling_weights(rows, weights)
    if pulling is not None and not pulling.any():
        raise ValueError(
            "Every weighted row of X is zero, so none has a direction; use metric='euclidean'"
        )
    return pulling


def checked_start(given: Table, shape: tuple[int, int], n_threads: int) -> Rows:
    centers = as_rows(given.toarray() if hasattr(given, "toarray") else given, "init", n_threads)
    for found, wanted, what in zip(
        centers.shape, shape, ("clusters", "features of the data"), strict=True
    ):
        if found != wanted:
            raise ValueError(
                f"The shape of the initial centers {centers.shape} does not match the number "
                f"of {what} {wanted}. Give init the shape {shape}"
            )
    return centers
