"""The steps that the commands share, from flags to a `TableModel` and its dataset."""

from collections.abc import Mapping
from typing import Any

import click
import numpy as np

from coterie import _tables as tables
from coterie._common import progress_bar
from coterie._io import Source
from coterie.cli import _methods as methods
from coterie.cli._running import shows_progress

TABLE_OPTIONS = (
    "columns",
    "include",
    "exclude",
    "by",
    "scale",
    "impute",
    "numeric_only",
    "keep_totals",
    "text",
    "embedder",
)


def shared_parameters(options: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters that every estimator gets if it has them. This also sets the seed."""
    if options["seed"] is None:
        options["seed"] = int(np.random.default_rng().integers(2**31))
    return {
        "random_state": options["seed"],
        "n_jobs": options["jobs"],
        "verbose": int(shows_progress()),
    }


def build_estimator(known: Mapping[str, Any], options: dict[str, Any]) -> Any:
    shared = shared_parameters(options)
    defaults = {} if options.get("text") is None else known[options["method"]]._topic_defaults
    estimator = methods.build(
        known,
        options["method"],
        options["flags"],
        options["settings"],
        shared,
        defaults | options.get("inherited", {}),
    )
    if options["impute"] == "method" and not tables.takes_holes(estimator):
        raise click.UsageError(
            "--impute method needs a tree, a forest, biclusters, prototypes, or --metric gower or "
            "nan_euclidean; use mean or median"
        )
    return estimator


def given_parameters(options: Mapping[str, Any]) -> frozenset[str]:
    """Return the names of the estimator's parameters that a flag sets."""
    flags = (name for name, value in options.get("flags", {}).items() if value is not None)
    return frozenset([*flags, *(setting.partition("=")[0] for setting in options["settings"])])


def table_model(estimator: Any, options: Mapping[str, Any]) -> Any:
    chosen: dict[str, Any] = {
        name: list(value) if isinstance(value, tuple) else value
        for name in TABLE_OPTIONS
        if (value := options.get(name))
    }
    return tables.TableModel(estimator, **chosen)


def settle_count(estimator: Any, given: Mapping[str, Any]) -> Any:
    """Set the number of clusters, or return how it is to be chosen."""
    k, method, name = given["k"], given["method"], tables.count_name(estimator)
    is_cut = getattr(estimator, "distance_threshold", None) is not None
    if name is None or is_cut:
        if k is not None:
            cause = "--distance-threshold" if is_cut else f"--method {method}"
            raise click.UsageError(f"{cause} finds the number of clusters itself; leave out -k")
    elif hasattr(estimator, "max_clusters") and not isinstance(k, int):
        estimator.max_clusters = given["max_k"] or estimator.max_clusters
        if given["criterion"]:
            raise click.UsageError(f"--method {method} has its own rule; leave out --criterion")
    elif k is None and getattr(estimator, name) is not None:
        raise click.UsageError(f"--method {method} needs -k: a number of clusters, or auto")
    elif k == "auto" and hasattr(estimator, "resolution"):
        pass  # The resolution decides the number of clusters.
    elif k == "auto":
        return tables.Counting(given["max_k"], given["criterion"], given["seed"])
    else:
        estimator.set_params(**{name: k})
    if given["criterion"]:
        raise click.UsageError("--criterion is for -k auto")
    if given["max_k"] and not (isinstance(k, int) or hasattr(estimator, "max_clusters")):
        cause = "--distance-threshold" if is_cut else f"--method {method}"
        raise click.UsageError(f"{cause} finds the number of clusters itself; leave out --max-k")
    return None


def read_dataset(model: Any, source: Source, options: Mapping[str, Any], **roles: Any) -> Any:
    with progress_bar(
        shows_progress(), "reading" if model.text is None else "embedding"
    ) as progress:
        given = given_parameters(options)
        dataset = tables.read_dataset(model, source, given=given, progress=progress, **roles)
    if options.get("save_model"):
        tables.check_names(dataset)
    return dataset
