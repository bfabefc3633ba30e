"""`coterie cluster --report`: one page that needs no other file, and runs no script."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from coterie import _tables as tables
from coterie import plot
from coterie._common import html_table, replacing
from coterie._io import as_strings
from coterie.plot._profiles import profile_size
from coterie.report._facts import Report, facts, failures
from coterie.report._map import map_of
from coterie.report._sample import Sample

_MOST_COLUMNS = 40
_MOST_CELL_LENGTH = 80
_MOST_CLUSTERS = 100
_MOST_GROUPS = 1000
# Paths on the writer's machine mean nothing to a reader.
_PRIVATE = ("file", "output", "model", "plot", "report")
_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 64rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word }
h2, h3 { margin: 2rem 0 .3rem }
p { color: #555; margin: .3rem 0 .7rem }
img { max-width: 100% }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #ddd; text-align: left;
         vertical-align: top }
.rows td { white-space: nowrap }
.notices { background: #fff6dc; padding: .6rem .8rem .6rem 2rem }
</style>
"""

Cells = list[list[str]]


def typical_rows(
    dataset: Any, samples: Mapping[str, Sample], quoted: list[int]
) -> dict[str, Cells]:
    """Return, for each sample, a header and its clusters' typical rows as the file has them.

    Only the `quoted` columns and the clustered ones appear, and of those no pooled value.
    """
    source, chosen = dataset.source, dict[str, list[tuple[Any, int]]]()
    for title, sample in samples.items():
        pairs = zip(
            sample.summary.labels[:_MOST_CLUSTERS], sample.summary.typical_rows, strict=False
        )
        chosen[title] = [(label, row) for label, rows in pairs for row in rows.tolist()]
    clustered = {own.position: at for at, own in enumerate(dataset.columns) if own.item is None}
    harmless = (index for index in clustered if index not in dataset.may_identify)
    shown = [*dict.fromkeys([*quoted, *harmless])][: max(_MOST_COLUMNS, len(quoted))]
    wanted = np.unique([row for pairs in chosen.values() for _, row in pairs]).astype(np.int64)
    cells, first = {row: list[str]() for row in wanted.tolist()}, 0
    for columns in source.batches(shown) if shown else ():
        rows = wanted[(first <= wanted) & (wanted < first + len(columns[0]))]
        texts = [_texts(column.take(pa.array(rows - first))) for column in columns]
        cells |= zip(rows.tolist(), map(list, zip(*texts, strict=True)), strict=True)
        first += len(columns[0])
    in_dataset = np.flatnonzero(dataset.kept).searchsorted(wanted)
    for at, index in enumerate(shown):
        if index not in quoted and (column := dataset.columns[clustered[index]]).levels is not None:
            for row in wanted[dataset.X[in_dataset, clustered[index]] == len(column.levels)]:
                cells[row][at] = tables.OTHER
    return {
        title: [
            ["cluster", "row", *(source.names[index] for index in shown)],
            *([str(label), f"{row + 1:,}", *cells[row]] for label, row in pairs),
        ]
        for title, pairs in chosen.items()
    }


def _texts(cells: Any) -> list[str]:
    is_plain = not pa.types.is_nested(cells.type) and "binary" not in str(cells.type)
    texts = (
        "" if cell is None else str(cell)
        for cell in (as_strings(cells) if is_plain else cells).to_pylist()
    )
    return [text[:_MOST_CELL_LENGTH] + "\u2026" * (len(text) > _MOST_CELL_LENGTH) for text in texts]


def write_page(
    path: Path,
    dataset: Any,
    fit: Any,
    samples: Mapping[str, Sample],
    quoted: list[int],
    report: Report,
) -> None:
    typical = typical_rows(dataset, samples, quoted)
    write_parts(path, "Clusters of", _parts(samples, typical, report), report)


def write_parts(path: Path, subject: str, parts: Iterable[str], report: Report) -> None:
    """A page with a title, the notices, `parts`, and the report's facts."""
    title = escape(f"{subject} {Path(report['file']).name}")
    page = [f"{_HEAD}<title>{title}</title>\n<h1>{title}</h1>"]
    if notices := [*report["notices"], *failures(report)]:
        items = "".join(f"<li>{escape(notice)}</li>" for notice in notices)
        page.append(f'<h2>Notices</h2><ul class="notices">{items}</ul>')
    shown = facts({name: value for name, value in report.items() if name not in _PRIVATE})
    table = html_table([*map(list, shown)], has_header=False)
    page += [*parts, f"<h2>How they were found</h2><div>{table}</div>"]
    with replacing(path) as draft:
        draft.write_text("\n".join(page), "utf-8", "replace")


def _parts(
    samples: Mapping[str, Sample], typical: Mapping[str, Cells], report: Report
) -> Iterator[str]:
    if "groups" in report:
        yield from _groups(report["groups"], len(samples))
    for group, sample in samples.items():
        if group:
            yield f"<h2>{escape(group)}</h2>"
        yield from _clusters(sample, typical[group], "h3" if group else "h2")


def _groups(groups: list[Report], n_described: int) -> Iterator[str]:
    cells = [[*groups[0]["key"], "rows", "status", "sizes of the clusters"]]
    for group in groups[:_MOST_GROUPS]:
        sizes = ", ".join(f"{size:,}" for label, size in group["counts"].items() if label >= 0)
        cells.append([*group["key"].values(), f"{group['rows']:,}", group["status"], sizes])
    yield (
        f"<h2>Groups</h2><p>Each of {len(groups):,} groups was clustered by itself. The table has "
        f"{len(cells) - 1:,} of them, and {n_described} are described below.</p>"
        f"<div>{html_table(cells)}</div>"
    )


def _clusters(sample: Sample, typical: Cells, heading: str) -> Iterator[str]:
    def section(title: str, text: str, body: str) -> str:
        return f"<{heading}>{title}</{heading}><p>{text}</p>{body}"

    summary = sample.summary
    yield section(
        "Sizes",
        "A silhouette near 1 means that a cluster stands well apart, and one near 0 that it merges "
        "into the nearest.",
        f"<div>{summary._html(brief=True)}</div>",
    )
    yield section(
        "Map",
        "Each point is a row. More than two columns are flattened to the plane in which "
        "the rows differ most.",
        picture(map_of(sample), "The rows, colored by cluster"),
    )
    if not len(summary.labels):
        return
    figure = Figure(layout="constrained")
    plot.profiles(summary, ax=figure.subplots())
    figure.set_size_inches(profile_size(summary))
    yield section(
        "Profiles",
        "Each cell is a cluster's mean, or its share of a category. Red is above the mean "
        "of all rows, and blue below.",
        picture(figure, "The mean of each column in each cluster"),
    )
    yield section(
        "Typical rows",
        "Those that are closest, on average, to the others of their cluster.",
        f'<div class="rows">{html_table(typical)}</div>',
    )


def picture(figure: Figure, description: str) -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=150)
    encoded, width = base64.b64encode(image.getvalue()).decode(), round(96 * figure.get_figwidth())
    return f'<img alt="{description}" width="{width}" src="data:image/png;base64,{encoded}">'
