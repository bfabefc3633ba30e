"""Builds docs/api.md: `make api`. A test fails if it is out of date."""

import importlib
import inspect
import re
import sys
from pathlib import Path
from typing import Any

from coterie._base import public_names

MIRRORED = [
    "cluster",
    "mixture",
    "neighbors",
    "svm",
    "linear_model",
    "tree",
    "ensemble",
    "metrics",
    "metrics.pairwise",
]
HOMES = [
    *("cluster", "mixture", "neighbors", "svm", "linear_model", "tree", "ensemble", "metrics"),
    *("metrics.pairwise", "manifold", "metric_learning", "kernels"),
    *("accel", "plot", "report", "dask", "core"),
]
TOP_LEVEL = ["TableModel", "to_sklearn", "save", "load", "show_config", "get_include"]
OPENING = """# API reference

`make api` builds this page from the docstrings, whose examples `help()` shows. The names from
`cluster` to `metric_learning` can be imported from `coterie` itself, except scikit-learn's short
forms. `coterie.reference` has the functions of `coterie.core` in plain NumPy.
"""
NAMES_OPENING = """## Which names are ours

Every public name of these modules of scikit-learn imports from coterie's module of the same name.
Those in the last column are scikit-learn's own objects: they run its code at its speed, `save` does
not take them, and `from coterie.cluster import *` leaves them out. The table is that of
scikit-learn 1.9.

| Module | Runs on coterie | Only in coterie | scikit-learn's own |
| --- | --- | --- | --- |"""
_HEADING = re.compile(r"^([A-Z][a-z]+)\n-{4,}\n", re.MULTILINE)


def signature(thing: Any) -> str:
    parameters = inspect.signature(thing).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def prose(text: str) -> str:
    """The paragraphs that are not examples."""
    return "\n\n".join(part for part in text.strip().split("\n\n") if not part.startswith(">>>"))


def entries(text: str) -> str:
    """Each unindented line of a section starts an entry."""
    lines = []
    for entry in re.split(r"\n(?=\S)", text.strip()):
        head, _, body = entry.partition("\n")
        names, _, kind = head.partition(" : ")
        described = " ".join(body.split())
        lines.append(f"- `{names}`" + f" ({kind})" * bool(kind) + f": {described}" * bool(body))
    return "\n".join(lines)


def own_methods(kind: type) -> list[str]:
    return [
        f"`{name}{signature(method)}`"
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if name[0] != "_" and method.__module__.startswith("coterie")
    ]


def describe(name: str, thing: Any) -> str:
    opening, *sections = _HEADING.split(inspect.getdoc(thing) or "")
    parts = [f"### `{name}`", f"`{name}{signature(thing)}`", prose(opening)]
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title != "Examples":
            parts += [f"{title}:", prose(text) if title == "Notes" else entries(text)]
    if isinstance(thing, type) and (methods := own_methods(thing)):
        parts.append(f"Methods: {', '.join(methods)}.")
    return "\n\n".join(parts) + "\n"


def page() -> str:
    parts, seen = [OPENING], set()
    for home in ["coterie", *(f"coterie.{home}" for home in HOMES)]:
        module = importlib.import_module(home)
        names = TOP_LEVEL if home == "coterie" else sorted(module.__all__, key=str.lower)
        things = {name: getattr(module, name) for name in names}
        own = [name for name, thing in things.items() if callable(thing) and thing not in seen]
        seen.update(things.values())
        parts += [f"## `{home}`\n", *(describe(name, things[name]) for name in own)]
    return "\n".join([*parts, names_table()])


def names_table() -> str:
    def listed(names: Any) -> str:
        return " ".join(f"`{name}`" for name in sorted(sorted(names), key=str.lower))

    lines = [NAMES_OPENING]
    for home in MIRRORED:
        ours = set(importlib.import_module(f"coterie.{home}").__all__)
        theirs = set(public_names(importlib.import_module(f"sklearn.{home}")))
        cells = map(listed, (ours & theirs, ours - theirs, theirs - ours))
        lines.append(f"| `{home}` | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page())
