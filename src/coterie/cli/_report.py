"""What a command has to say of one file, for people or as JSON."""

import json
import math
import shlex
import textwrap
from collections.abc import Iterator
from typing import Any, TypeAlias

import click
import numpy as np

from coterie._common import Option
from coterie.cli._explaining import classifier_lines

Report: TypeAlias = dict[str, Any]

MOST_GROUPS_SHOWN = 10
_SHOWN_AT_ZERO = ("seed", "clusters", "inertia", "kept")
_MOST_NAMES_SHOWN = 100
_MOST_FAILURES_SHOWN = 3
_MOST_SIZES = 5


def as_flag(option: Option) -> str:
    flag = "-k" if option.name == "k" else "--" + option.name.replace("_", "-")
    has_value = option.value is not None and option.value is not True
    return f"{flag} {shlex.quote(str(option.value))}" if has_value else flag


def show(report: Report, as_json: bool, *, aside: bool, among_others: bool) -> None:
    """Notices and errors go to standard error, as does everything that must stand `aside`."""
    origin = f"{report['file']}: " if among_others else ""
    for notice in report.get("notices", ()):
        click.echo(_printable(f"Note: {origin}{notice}"), err=True)
    for failure in failures(report):
        click.echo(_printable(f"Error: {origin}{failure}"), err=True)
    if "error" in report:
        click.echo(_printable(f"Error: {origin}{report['error']}"), err=True)
    if as_json:
        click.echo(json.dumps(_plain(report), allow_nan=False), err=aside)
    elif "error" not in report:
        click.echo("\n".join(map(_printable, _lines(report))) + "\n" * among_others, err=aside)


def has_failed(report: Report) -> bool:
    """One method's failure is a result of a comparison, unless none is left to compare."""
    if "methods" in report:
        return not any("seconds" in row for row in report["methods"])
    return "error" in report or bool(report.get("failed_groups"))


def failures(report: Report) -> list[str]:
    """A line for each of a few failed groups, or else for each of the commonest causes."""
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


def _printable(text: str) -> str:
    """A cell or a name must not steer the terminal."""
    return "".join(
        each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text
    )


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def key_of(group: Report) -> str:
    return ", ".join(f"{name}={cell}" for name, cell in group["key"].items())


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def _counts(counts: dict[Any, int]) -> str:
    return _listed([f"{name}: {count:,}" for name, count in counts.items()])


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
    "categories": ("text", lambda names: f"used as categories: {_listed(names)}"),
    "pooled": ("pooled", lambda names: f"the rare levels of {_listed(names)}"),
    "left_out": (
        "left out",
        lambda found: _listed([f"{each['column']} ({each['why']})" for each in found]),
    ),
    "missing": ("missing", lambda counts: f"cells by column: {_counts(counts)}"),
    "unlabelled": ("no label", "{:,} row(s)".format),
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
    """The title and the text of each entry that takes one line."""
    for name, (title, describe) in _LINES.items():
        if name == "impute" and not report.get("missing"):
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
    """The table of `compare`, header first, with the columns that any row fills."""
    columns = [
        [title, *("-" if row.get(name) is None else describe(row[name]) for row in rows)]
        for name, (title, describe) in _METHOD_COLUMNS.items()
        if any(row.get(name) is not None for row in rows)
    ]
    return [*map(list, zip(*columns, strict=True))]


def _method_lines(rows: list[Report]) -> Iterator[str]:
    cells = method_cells(rows)
    first, *widths, _ = (max(map(len, column)) for column in zip(*cells, strict=True))
    yield ""
    for method, *figures, status in cells:
        yield "  ".join([method.ljust(first), *map(str.rjust, figures, widths), status])


def _lines(report: Report) -> Iterator[str]:
    for title, text in facts(report):
        yield textwrap.fill(
            text,
            100,
            initial_indent=f"{title + ':':11}",
            subsequent_indent=" " * 11,
            break_long_words=False,
            break_on_hyphens=False,
        )
    if "methods" in report:
        yield from _method_lines(report["methods"])
        if not has_failed(report):
            sentence, command = recommendation(report)
            yield f"\n{sentence}" + f" To run it:\n  {command}" * bool(command)
    if "classes" in report:
        yield from classifier_lines(report)
    if "summary" in report:
        yield f"\n{report['summary']}"
    groups = report.get("groups", [])
    for group in groups[:MOST_GROUPS_SHOWN]:
        yield f"\n{key_of(group)}: {group['rows']:,} row(s), {group['status']}"
        if "summary" in group:
            yield str(group["summary"])
    if len(groups) > MOST_GROUPS_SHOWN:
        yield f"\n... and {len(groups) - MOST_GROUPS_SHOWN:,} more groups, which --json lists"
