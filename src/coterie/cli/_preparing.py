"""The steps that the commands share, from flags to features."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from coterie._common import progress_bar
from coterie._tables._adapting import default_impute
from coterie._tables._cells import Cells
from coterie._tables._model import Column
from coterie._tables._preparing import Prepared, Wishes, prepare
from coterie.cli import _methods as methods
from coterie.cli._fitting import Choosing
from coterie.cli._report import Report
from coterie.cli._running import shows_progress

# One start is too noisy for scores that are compared across k.
_STARTS_WHEN_CHOOSING = 10


def build_estimator(known: Mapping[str, Any], options: dict[str, Any]) -> Any:
    """Also settles the seed."""
    if options["seed"] is None:
        options["seed"] = int(np.random.default_rng().integers(2**31))
    shared = {
        "random_state": options["seed"],
        "n_jobs": options["jobs"],
        "verbose": int(shows_progress()),
    }
    estimator = methods.build(
        known, options["method"], options["flags"], options["settings"], shared
    )
    methods.check_imputing(estimator, options["impute"])
    options["impute"] = options["impute"] or default_impute(estimator)
    return estimator


def settle_count(template: Any, given: dict[str, Any]) -> Choosing | None:
    k, method, name = given["k"], given["method"], methods.count_name(template)
    is_cut = getattr(template, "distance_threshold", None) is not None
    if name is None or is_cut:
        if k is not None:
            cause = "--distance-threshold" if is_cut else f"--method {method}"
            raise click.UsageError(f"{cause} finds the number of clusters itself; leave out -k")
    elif k is None and getattr(template, name) is not None:
        raise click.UsageError(f"--method {method} needs -k: a number of clusters, or auto")
    elif k == "auto":
        if getattr(template, "_starts_decide", False) and template.n_init == "auto":
            template.n_init = _STARTS_WHEN_CHOOSING
        return Choosing(
            given["max_k"],
            given["criterion"] or ("bic" if hasattr(template, "bic") else "silhouette"),
            given["seed"],
        )
    else:
        template.set_params(**{name: k})
    if given["criterion"]:
        raise click.UsageError("--criterion is for -k auto")
    return None


def prepare_file(
    cells: Cells,
    template: Any,
    keys: Sequence[Column],
    role: str,
    options: Mapping[str, Any],
    scratch: Path,
) -> tuple[Prepared, Report]:
    wishes, table = Wishes._make(map(options.get, Wishes._fields)), cells.table
    with progress_bar(shows_progress(), "reading") as progress:
        prepared = prepare(cells, template, keys, role, wishes, scratch, progress)
    if options.get("save_model"):
        for place in {column.place for column in prepared.columns}:
            table.place_of(table.names[place], "the model")
    return prepared, {
        "rows": table.n_rows,
        "columns": [column.name or "unnamed" for column in prepared.columns],
        "left_out": [{"column": name, "why": why} for name, why in prepared.left_out],
        "missing": prepared.features.n_missing,
        "impute": prepared.impute,
        "scale": prepared.scale,
        "method": options["method"],
        "seed": options["seed"],
    }
