"""The order of `compare`'s rows, and the command that runs the best of them."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coterie._common import Option, Table
from coterie._io import STANDARD, FileFormat
from coterie.cli._preparing import TABLE_OPTIONS
from coterie.cli._printing import as_flag
from coterie.report._facts import Report


def rank_clusterers(
    rows: list[Report], labels: Mapping[str, Any], X: Table, given: Mapping[str, Any]
) -> Report | None:
    """Score and sort the rows by the rule of `AutoClustering`, and return the best, if any.

    `labels` has the labels of the rows `X` for each method that is to be ranked.
    """
    from coterie.cluster._auto import rank_clusterings

    if not labels:
        return None
    k = given["k"] if isinstance(given["k"], int) else None
    ranking = rank_clusterings(
        X,
        [*labels.values()],
        n_clusters=k,
        max_clusters=given["max_k"],
        random_state=given["seed"],
        n_jobs=given["jobs"],
    )
    scores = dict(zip(labels, ranking.scores.tolist(), strict=True))
    for row in rows:
        if row["method"] in scores:
            row["score"] = scores[row["method"]]
    rows.sort(key=lambda row: -row.get("score", -1))
    if ranking.recommended is None:
        return None
    best = rows[0]
    return {
        "method": best["method"],
        "clusters": best["clusters"],
        "has_structure": bool(ranking.has_structure),
    }


def rank_classifiers(rows: list[Report]) -> Report | None:
    """Sort the rows by accuracy, and return the best."""
    rows.sort(key=lambda row: -row.get("accuracy", {"mean": -1})["mean"])
    return {"method": rows[0]["method"]} if "accuracy" in rows[0] else None


def command_for(best: Report, estimator: Any, file: Path, given: Mapping[str, Any]) -> str:
    """Return a command line that repeats a row's fit, with the flags that the comparison had."""
    options = {name: given.get(name) for name in ("target", *TABLE_OPTIONS, *FileFormat._fields)}
    options["exclude"] = (*given["exclude"], *filter(None, [given["truth"]]))
    known = estimator.get_params()
    options["set"] = tuple(own for own in given["settings"] if own.partition("=")[0] in known)
    if "max_clusters" in known:
        options["max_k"] = given["max_k"]
    options = {"method": best["method"], "k": best.get("k"), **options, "seed": given["seed"]}
    flags = [
        as_flag(Option(name, value))
        for name, values in options.items()
        for value in (values if isinstance(values, tuple) else [values])
        if value is not None and value is not False and value != ""
    ]
    name = shlex.quote(str(file) if file == STANDARD or str(file)[0] != "-" else f"./{file}")
    if given["target"] is not None:
        return " ".join(["coterie train", name, *flags, "--save-model model.npz"])
    output = "clustered.csv" if file.name == "labeled.csv" else "labeled.csv"
    return " ".join(["coterie cluster", name, *flags, "-o", output])
