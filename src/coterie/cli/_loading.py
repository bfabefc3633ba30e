"""Saved models, from the command line or from Python, that can label a file's rows."""

from pathlib import Path
from typing import Any

import click

import coterie
from coterie.cli._running import MISTAKES


def load_labeler(path: Path, n_jobs: int | None) -> Any:
    """Return a `TableModel`, or another estimator that Python saved."""
    try:
        loaded = coterie.load(path)
    except MISTAKES as error:
        raise click.ClickException(str(error)) from None
    for estimator in loaded.estimators_ if isinstance(loaded, coterie.TableModel) else [loaded]:
        if (
            not (hasattr(estimator, "predict") and hasattr(estimator, "fit"))
            or estimator.__sklearn_tags__().estimator_type == "regressor"
            or isinstance(getattr(estimator, "classes_", None), list)
        ):
            raise click.ClickException(
                f"{path} holds a {type(estimator).__name__} that gives no single label; apply it "
                "in Python"
            )
        estimator.n_jobs, estimator.verbose = n_jobs, 0
    return loaded
