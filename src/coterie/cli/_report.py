"""What a command has to say of one file, for people or as JSON."""

import json
import math
import textwrap
from collections.abc import Iterator
from typing import Any, TypeAlias

import click
import numpy as np

Report: TypeAlias = dict[str, Any]

MOST_GROUPS_SHOWN = 10
_MOST_NAMES_SHOWN = 100
_MOST_LOST_SHARE = 0.1
_MOST_COLUMNS_BLAMED = 5


def show(report: Report, as_json: bool, *, aside: bool, among_others: bool) -> None:
    """Notices and errors go to standard error, as does everything that must stand `aside`."""
    origin = f"{report['file']}: " if among_others else ""
    for notice in report.get("notices", ()):
        click.echo(_printable(f"Note: {origin}{notice}"), err=True)
    for group in report.get("failed_groups", ()):
        click.echo(
            _printable(f"Error: {origin}group {_key(group)} has no labels: {group['status']}"),
            err=True,
        )
    if "error" in report:
        click.echo(_printable(f"Error: {origin}{report['error']}"), err=True)
    if as_json:
        click.echo(json.dumps(_plain(report), allow_nan=False), err=aside)
    elif "error" not in report:
        click.echo("\n".join(map(_printable, _lines(report))) + "\n" * among_others, err=aside)


def unlabelled_notices(
    n_lost: int, n_rows: int, missing: dict[str, int], fate: str, remedy: str
) -> list[str]:
    """One notice if missing cells cost over a tenth of the rows."""
    if n_lost <= _MOST_LOST_SHARE * n_rows or not missing:
        return []
    worst = sorted(missing, key=missing.__getitem__, reverse=True)
    named = ", ".join(f"{name!r} ({missing[name]:,})" for name in worst[:_MOST_COLUMNS_BLAMED])
    named += " and others" * (len(worst) > _MOST_COLUMNS_BLAMED)
    return [f"{n_lost:,} of {n_rows:,} rows {fate}, with cells missing in {named}; {remedy}"]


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


def _key(group: Report) -> str:
    return ", ".join(f"{name}={cell}" for name, cell in group["key"].items())


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def _counts(counts: dict[Any, int]) -> str:
    return _listed([f"{name}: {count:,}" for name, count in counts.items()])


_LINES: dict[str, tuple[str, Any]] = {
    "file": ("file", str),
    "rows": ("rows", "{:,}".format),
    "columns": ("columns", _listed),
    "left_out": (
        "left out",
        lambda found: _listed([f"{each['column']} ({each['why']})" for each in found]),
    ),
    "missing": ("missing", lambda counts: f"cells by column: {_counts(counts)}"),
    "unlabelled": ("no label", "{:,} row(s)".format),
    "unused": ("not used", "{:,} row(s)".format),
    "impute": ("impute", str),
    "scale": ("scale", str),
    "method": ("method", str),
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
    "counts": ("counts", _counts),
    "accuracy": (
        "accuracy",
        lambda found: (
            "{mean:.4f} \u00b1 {deviation:.4f} in {folds}-fold cross-validation; "
            "the largest class alone gives {baseline:.4f}".format(**found)
        ),
    ),
    "output": ("output", str),
    "model": ("model", str),
    "plot": ("plot", str),
    "seconds": ("time", "{:.2f} s".format),
}


def _lines(report: Report) -> Iterator[str]:
    for name, (title, describe) in _LINES.items():
        if report.get(name) or (name in ("seed", "clusters", "inertia") and name in report):
            yield textwrap.fill(
                describe(report[name]),
                100,
                initial_indent=f"{title + ':':11}",
                subsequent_indent=" " * 11,
                break_long_words=False,
                break_on_hyphens=False,
            )
    if "summary" in report:
        yield f"\n{report['summary']}"
    groups = report.get("groups", [])
    for group in groups[:MOST_GROUPS_SHOWN]:
        yield f"\n{_key(group)}: {group['rows']:,} row(s), {group['status']}"
        if "summary" in group:
            yield str(group["summary"])
    if len(groups) > MOST_GROUPS_SHOWN:
        yield f"\n... and {len(groups) - MOST_GROUPS_SHOWN:,} more groups, which --json lists"
