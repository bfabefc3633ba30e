"""The facts about a fit, as a dictionary, and their wording on a page or in a terminal."""

import importlib.util
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

Report: TypeAlias = dict[str, Any]

MOST_GROUPS_SHOWN = 10
_SHOWN_AT_ZERO = ("seed", "clusters", "inertia", "kept")
_MOST_NAMES_SHOWN = 100
_MOST_FAILURES_SHOWN = 3
_MOST_SIZES = 5
_MOST_CONFUSED_CLASSES = 1000


def failures(report: Report) -> list[str]:
    """Return a line for each of a few failed groups, or else for each of the commonest causes."""
    failed, by_cause = report.get("failed_groups", []), dict[str, list[str]]()
    if len(failed) <= _MOST_FAILURES_SHOWN:
        return [f"group {key_of(group)} has no labels: {group['status']}" for group in failed]
    for group in failed:
        by_cause.setdefault(group["status"], []).append(key_of(group))
    causes = sorted(by_cause.items(), key=lambda entry: -len(entry[1]))
    lines = [
        f"{len(keys):,} group(s) have no labels: {cause} "
        f"(first: {'; '.join(keys[:_MOST_FAILURES_SHOWN])})"
        for cause, keys in causes[:_MOST_FAILURES_SHOWN]
    ]
    n_others = sum(len(keys) for _, keys in causes[_MOST_FAILURES_SHOWN:])
    return lines + [f"{n_others:,} more failed for other causes, which --json lists"] * bool(
        n_others
    )


def key_of(group: Report) -> str:
    return ", ".join(f"{name}={cell}" for name, cell in group["key"].items())


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def _counts(counts: dict[Any, int]) -> str:
    return _listed([f"{name}: {count:,}" for name, count in counts.items()])


def _radius(search: dict[str, Any]) -> str:
    similarity = f", which is a similarity of {1 - search['radius']:.6g} or more"
    return "{metric} distance {radius:g}".format(**search) + similarity * (
        search["metric"] == "cosine"
    )


_IMPUTATIONS = {
    "nearest": "a row with missing cells is placed by the cells that it has",
    "mean": "missing cells get the mean",
    "median": "missing numbers get the median",
    "method": "missing cells are left to the method",
    "none": "a row with a missing cell is not used",
}
_LINES: dict[str, tuple[str, Any]] = {
    "file": ("file", str),
    "rows": ("rows", "{:,}".format),
    "columns": ("columns", _listed),
    "equal": ("equal", lambda names: f"duplicates must have the same {_listed(names)}"),
    "embedder": ("embedder", str),
    "categories": ("text", lambda names: f"used as categories: {_listed(names)}"),
    "pooled": ("pooled", lambda names: f"the rare levels of {_listed(names)}"),
    "left_out": (
        "left out",
        lambda found: _listed([f"{each['column']} ({each['why']})" for each in found]),
    ),
    "missing": ("missing", lambda counts: f"cells by column: {_counts(counts)}"),
    "unlabelled": ("no label", "{:,} row(s)".format),
    "not_compared": ("skipped", "{:,} row(s) with missing cells are kept".format),
    "unused": ("not used", "{:,} row(s)".format),
    "impute": ("impute", _IMPUTATIONS.__getitem__),
    "scale": ("scale", str),
    "long_tails": ("tails", lambda names: f"long tails were compressed in {_listed(names)}"),
    "rare_values": (
        "rare",
        lambda names: f"values were not allowed to outweigh other columns, in {_listed(names)}",
    ),
    "shared_unit": ("one scale", lambda names: f"for columns that share a unit: {_listed(names)}"),
    "method": ("method", str),
    "chosen": ("chosen", str),
    "reason": ("why", str),
    "eps": ("eps", lambda eps: "{radians:.6g} radians, which is {km:.6g} km".format(**eps)),
    "radius": ("radius", _radius),
    "recall": ("recall", lambda share: "exact" if share == 1 else f"{share:g} of the near pairs"),
    "duplicates": (
        "found",
        lambda found: "{count:,} duplicate(s), {share:.1%} of the rows; {kept:,} are kept".format(
            **found
        ),
    ),
    "seed": ("seed", str),
    "k_scores": (
        "k",
        lambda scores: ", ".join(
            f"{k}: {score:.4g}" for k, score in scores.items() if not math.isnan(score)
        ),
    ),
    "criterion": ("chosen by", str),
    "clusters": ("clusters", str),
    "inertia": ("inertia", "{:.10g}".format),
    "iterations": ("steps", str),
    "kept": ("kept", "{:.1%} of the rows have the cluster that the old model gives them".format),
    "counts": ("counts", _counts),
    "accuracy": (
        "accuracy",
        lambda found: (
            "{mean:.4f} \u00b1 {deviation:.4f} in {folds}-fold cross-validation; "
            "the largest class alone gives {baseline:.4f}".format(**found)
        ),
    ),
    "balanced_accuracy": (
        "balanced",
        "{:.4f} accuracy, which is the mean of the classes' recall".format,
    ),
    "roc_auc": ("ROC AUC", "{:.4f}, where guessing gives 0.5".format),
    "output": ("output", str),
    "model": ("model", str),
    "plot": ("plot", str),
    "report": ("report", str),
    "seconds": ("time", "{:.2f} s".format),
}


def facts(report: Report) -> Iterator[tuple[str, str]]:
    """Return the title and the text of each entry that takes one line."""
    # A missing text is never filled in. The embedded column comes first.
    texts = report["columns"][:1] if "embedder" in report else []
    imputes = any(column not in texts for column in report.get("missing") or ())
    for name, (title, describe) in _LINES.items():
        if name == "impute" and not imputes:
            continue
        if report.get(name) or (name in _SHOWN_AT_ZERO and name in report):
            yield title, describe(report[name])


def _sizes(sizes: list[int]) -> str:
    """Return the shares of the largest clusters, and of the smallest."""
    shares = [f"{size / sum(sizes):.0%}" if 200 * size > sum(sizes) else "<1%" for size in sizes]
    return " ".join(
        shares if len(shares) <= _MOST_SIZES else [*shares[: _MOST_SIZES - 2], "..", shares[-1]]
    )


def recommendation(report: Report) -> tuple[str, str]:
    """Return the sentence with which `compare` ends, and any command."""
    if not any("score" in row or "accuracy" in row for row in report["methods"]):
        return "No method gave a result that can be ranked.", ""
    if not (best := report["recommended"]):
        return "No method found clusters that stand apart; -k N will still divide the rows.", ""
    count = f" with {best['clusters']:,} clusters" if "clusters" in best else ""
    doubt = "" if best.get("has_structure", True) else ", although no clusters stand clearly apart"
    return f"Recommended: {best['method']}{count}{doubt}.", best["command"]


_METHOD_COLUMNS: dict[str, tuple[str, Any]] = {
    "method": ("method", str),
    "clusters": ("clusters", "{:,}".format),
    "score": ("score", "{:.3f}".format),
    "sizes": ("sizes", _sizes),
    "noise": ("noise", "{:,}".format),
    "accuracy": ("accuracy", lambda found: "{mean:.4f} \u00b1 {deviation:.4f}".format(**found)),
    "balanced_accuracy": ("balanced", "{:.4f}".format),
    "roc_auc": ("ROC AUC", "{:.4f}".format),
    "seconds": ("time, s", "{:.3f}".format),
    "peak_bytes": ("peak, MB", lambda count: f"{count / 1e6:,.0f}"),
    "silhouette": ("silhouette", "{:.3f}".format),
    "dbcv": ("DBCV", "{:.3f}".format),
    "stability": ("stability", "{:.3f}".format),
    "adjusted_rand": ("ARI", "{:.3f}".format),
    "adjusted_mutual_info": ("AMI", "{:.3f}".format),
    "status": ("status", str),
}


def method_cells(rows: list[Report]) -> list[list[str]]:
    """Return the table of `compare`, header first, with the columns that any row fills."""
    columns = [
        [title, *("-" if row.get(name) is None else describe(row[name]) for row in rows)]
        for name, (title, describe) in _METHOD_COLUMNS.items()
        if any(row.get(name) is not None for row in rows)
    ]
    return [*map(list, zip(*columns, strict=True))]


def preparation_facts(dataset: Any, features: Any, options: Mapping[str, Any]) -> Report:
    """Return what was chosen for the columns."""
    schema = features.schema
    return {
        "rows": dataset.source.n_rows,
        "columns": [name or "unnamed" for name in schema.inputs()],
        **({"embedder": schema.embedder.title} if schema.embedder else {}),
        "categories": [schema.columns[at] for at in schema.categorical()],
        "pooled": schema.pooled,
        "left_out": [{"column": name, "why": why} for name, why in dataset.left_out],
        "missing": dataset.n_missing,
        "impute": features.impute,
        "scale": schema.scaling,
        **features.special,
        "method": options["method"],
        "seed": options["seed"],
    }


def scores_of(found: Any) -> Report:
    """Return the scores of a `Validation`. A class that was never predicted has no precision."""
    classes, truth, predicted = found.classes.tolist(), found.truth, found.predicted
    k = len(classes)
    n_true, n_said, n_right = (
        np.bincount(own, minlength=k) for own in (truth, predicted, truth[truth == predicted])
    )
    with np.errstate(invalid="ignore"):
        precision, recall = n_right / n_said, n_right / n_true
    report = {
        "counts": dict(zip(classes, n_true.tolist(), strict=True)),
        "accuracy": {
            "mean": np.mean(found.accuracies),
            "deviation": np.std(found.accuracies),
            "folds": len(found.accuracies),
            "baseline": n_true.max() / len(truth),
        },
        "balanced_accuracy": recall.mean(),
        "roc_auc": None if np.isnan(found.roc_auc) else found.roc_auc,
        "classes": {
            name: {"precision": precision[at], "recall": recall[at]}
            for at, name in enumerate(classes)
        },
        "importances": found.importances,
    }
    if k <= _MOST_CONFUSED_CLASSES:
        report["confusion"] = np.bincount(truth * k + predicted, minlength=k * k).reshape(k, k)
    return report


def missing_packages(*names: str) -> str:
    """Return the names of those that are not installed, as a phrase."""
    return " and ".join(name for name in names if importlib.util.find_spec(name) is None)
