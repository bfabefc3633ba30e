"""Printing what a command has to say of one file, for people or as JSON."""

import json
import math
import shlex
import textwrap
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from coterie._common import Option, text_table
from coterie.cli._explaining import classifier_lines
from coterie.report._facts import (
    MOST_GROUPS_SHOWN,
    Report,
    facts,
    failures,
    key_of,
    method_cells,
    recommendation,
)

# The table of more clusters than this would scroll everything else off the screen.
_MOST_CLUSTERS_SHOWN = 256


def as_flag(option: Option) -> str:
    flag = "-k" if option.name == "k" else "--" + option.name.replace("_", "-")
    has_value = option.value is not None and option.value is not True
    return f"{flag} {shlex.quote(str(option.value))}" if has_value else flag


def show(report: Report, as_json: bool, *, aside: bool, among_others: bool) -> None:
    """Print a report. Notices and errors go to standard error, as does the rest if `aside`."""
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
    """Return whether the job failed. A comparison fails only if every method does."""
    if "methods" in report:
        return not any("seconds" in row for row in report["methods"])
    return "error" in report or bool(report.get("failed_groups"))


def _printable(text: str) -> str:
    """Escape control characters, so that a cell or a name cannot control the terminal."""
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


def _example_lines(pairs: list[Report]) -> Iterator[str]:
    yield "\nDuplicates near the radius; if they differ too much, lower it:"
    for pair in pairs:
        yield "  row {row} is {distance:.3g} from row {duplicate_of}".format(**pair)
        yield from (f"    {text}" for text in pair.get("texts", ()))


def _summary_text(summary: Any) -> str:
    sizes = summary.sizes
    if len(sizes) <= _MOST_CLUSTERS_SHOWN or summary.names is not None:
        return str(summary)
    noise = f" Noise: {summary.n_noise:,} rows." if summary.n_noise else ""
    return (
        f"The {len(sizes):,} clusters have {sizes.min():,} to {sizes.max():,} rows, with a median "
        f"of {np.median(sizes):,.0f}; --json lists them.{noise}"
    )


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
        yield "\n" + text_table(method_cells(report["methods"]), left=[0, -1])
        if not has_failed(report):
            sentence, command = recommendation(report)
            yield f"\n{sentence}" + f" To run it:\n  {command}" * bool(command)
    if "classes" in report:
        yield from classifier_lines(report)
    if report.get("examples"):
        yield from _example_lines(report["examples"])
    if "summary" in report:
        yield "\n" + _summary_text(report["summary"])
    groups = report.get("groups", [])
    for group in groups[:MOST_GROUPS_SHOWN]:
        yield f"\n{key_of(group)}: {group['rows']:,} row(s), {group['status']}"
        if "summary" in group:
            yield str(group["summary"])
    if len(groups) > MOST_GROUPS_SHOWN:
        yield f"\n... and {len(groups) - MOST_GROUPS_SHOWN:,} more groups, which --json lists"
