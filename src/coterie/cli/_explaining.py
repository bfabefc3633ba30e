"""The tables that `coterie train` prints: errors by class, importances, rules and coefficients."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from coterie._common import text_table

_MOST_ROWS, _MOST_CLASS_COLUMNS, _MOST_RULES = 40, 10, 80
_LONGEST_HEADING = 12


def _aligned(rows: Sequence[Sequence[str]], what: str) -> Iterator[str]:
    """Yield a table's first rows, with names on the left and figures on the right."""
    shown = rows[: _MOST_ROWS + 1]
    yield text_table(shown, left=[0])
    if len(rows) > len(shown):
        yield f"... and {len(rows) - len(shown):,} more {what}, which --json lists"


def _share(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"


def classifier_lines(report: dict[str, Any]) -> Iterator[str]:
    classes = report["classes"]
    table = [["class", "precision", "recall"]]
    table += [[str(name), *map(_share, own.values())] for name, own in classes.items()]
    yield ""
    yield from _aligned(table, "classes")
    if "confusion" in report:
        yield from _confusion_lines([*map(str, classes)], report["confusion"])
    if importances := report["importances"]:
        score = "ROC AUC" if report["roc_auc"] else "accuracy"
        yield f"\nImportance: the {score} that is lost on held-out rows when a column is shuffled"
        rows = [[name, f"{loss:.4f}"] for name, loss in importances.items()]
        yield from _aligned([["column", "importance"], *rows], "columns")
    if "rules" in report:
        rules = report["rules"].splitlines()
        yield "\nRules"
        yield from rules[:_MOST_RULES]
        if len(rules) > _MOST_RULES:
            yield f"... and {len(rules) - _MOST_RULES:,} more lines, which --json lists"
    if "coefficients" in report:
        yield from _coefficient_lines(report["coefficients"], report["intercepts"])


def _confusion_lines(names: list[str], counts: Any) -> Iterator[str]:
    if len(names) <= _MOST_CLASS_COLUMNS:
        yield "\nConfusion matrix: a row for each true class, and a column for each predicted one"
        rows = [[name, *(f"{n:,}" for n in own)] for name, own in zip(names, counts, strict=True)]
        yield from _aligned([["", *(name[:_LONGEST_HEADING] for name in names)], *rows], "classes")
        return
    yield "\nConfusion matrix: its commonest mistakes; --json has all of it"
    mistakes = [
        (counts[pair], *pair) for pair in zip(*counts.nonzero(), strict=True) if pair[0] != pair[1]
    ]
    mistakes.sort(key=lambda each: -each[0])
    rows = [
        [names[true], names[said], f"{n:,}"] for n, true, said in mistakes[:_MOST_CLASS_COLUMNS]
    ]
    yield from _aligned([["true", "predicted", "rows"], *rows], "mistakes")


def _coefficient_lines(
    by_class: dict[Any, dict[str, float]], intercepts: dict[Any, float]
) -> Iterator[str]:
    classes = [*by_class][:_MOST_CLASS_COLUMNS]
    yield "\nCoefficients: what one unit of a column, or one level, adds to the score of a class"
    rows = [["", *(str(name)[:_LONGEST_HEADING] for name in classes)]]
    rows.append(["(intercept)", *(f"{intercepts[name]:.4g}" for name in classes)])
    rows += [
        [feature, *(f"{by_class[name][feature]:.4g}" for name in classes)]
        for feature in by_class[classes[0]]
    ]
    yield from _aligned(rows, "features")
    if len(by_class) > len(classes):
        yield f"... and {len(by_class) - len(classes):,} more classes, which --json lists"
