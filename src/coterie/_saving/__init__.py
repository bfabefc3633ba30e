"""Models as files that hold only data. docs/methods.md describes the format."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from coterie._saving._archive import read_archive, write_archive
from coterie._saving._decoding import Decoder
from coterie._saving._encoding import Encoder
from coterie._saving._kinds import saved_name
from coterie._saving._migrations import decode_format_1
from coterie.cluster._group_fits import GroupFits


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or the result of `fit_groups`, to one .npz file, with no pickle.

    The file gets exactly the name given, and is written whole or not at all. A model that holds a
    Python callable, such as a metric of your own, is refused with a `TypeError` that names it.

    Examples
    --------
    >>> import coterie, pathlib, tempfile
    >>> model = coterie.KMeans(2, random_state=0).fit([[0], [1], [8], [9]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     coterie.save(model, pathlib.Path(folder, "model.npz"))
    ...     coterie.load(pathlib.Path(folder, "model.npz")).cluster_centers_.ravel()
    array([8.5, 0.5])
    """
    if hasattr(model, "_on_one_machine"):
        model = model._on_one_machine()
    if not isinstance(model, GroupFits):
        if saved_name(model) is None or not hasattr(model, "fit"):
            raise TypeError(
                f"save takes one of coterie's own estimators and then a path, not {type(model)}; "
                "in place of a Pipeline that scales and encodes columns, use coterie.TableModel, "
                "or pickle it"
            )
        check_is_fitted(model)
    if isinstance(model, GroupFits) and not isinstance(model.labels, np.ndarray):
        model = model._replace(labels=np.empty(0, np.int32))  # They stay on the Dask cluster.
    encoder = Encoder()
    write_archive(Path(path), encoder.encode(model, type(model).__name__), encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save` wrote, in this release or an earlier one.

    No code from the file runs, and its shapes and indices are checked. A file that is damaged, or
    comes from a newer release, raises a `ValueError`.
    """
    version, description, arrays = read_archive(Path(path))
    try:
        model = (
            decode_format_1(description, arrays)
            if version == 1
            else Decoder(arrays).decode(description)
        )
        if isinstance(model, GroupFits):
            model._check_saved()
        else:
            check_is_fitted(model)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as fault:
        reason = f"{fault} is missing or unknown" if isinstance(fault, KeyError) else fault
        raise ValueError(
            f"{path} is damaged ({reason}); restore it, or save the model again"
        ) from fault
    return model
