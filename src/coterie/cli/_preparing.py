"""The steps that `cluster` and `train` share, from flags to features."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coterie._common import progress_bar
from coterie._tables._adapting import default_impute
from coterie._tables._cells import Cells
from coterie._tables._model import Column
from coterie._tables._preparing import Prepared, Wishes, prepare
from coterie.cli import _methods as methods
from coterie.cli._report import Report
from coterie.cli._running import shows_progress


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
    if options["save_model"]:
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
