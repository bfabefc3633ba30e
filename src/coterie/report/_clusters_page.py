"""The page that explains a clustering."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex

from coterie import _tables as tables
from coterie.plot._style import palette
from coterie.report import _trust as trust
from coterie.report._aggregates import FEWEST_ROWS, OtherColumns
from coterie.report._facts import Report
from coterie.report._map import map_of
from coterie.report._profiles import Averages, ProfileColumn, outcome_sentences, profile_table
from coterie.report._rendering import Picture, picture, render
from coterie.report._sample import DescribedRows
from coterie.report._topic_map import Pin, topic_map
from coterie.report._topics import Topic, topic_tree
from coterie.report._typical import quoted_rows

_MOST_CLUSTERS = 100
# A page of topics sets the figures of the other columns side by side, and has room for this many.
_MOST_TOPIC_FIGURES = 12


class Cluster(NamedTuple):
    label: int
    color: str
    name: str
    size: int
    share: float
    traits: list[str]
    outcomes: list[str]  # Sentences on the columns that were not clustered.
    stability: float | None
    border: trust.Border | None
    typical: dict[int, list[str]]  # Cells, by the row's number in the source.


class Section(NamedTuple):
    """The clusters of a whole table, or of one of its groups. Only the largest may be listed."""

    title: str
    n_rows: int
    n_clusters: int
    n_noise: int
    clusters: list[Cluster]
    quoted_columns: list[str]
    profiles: list[ProfileColumn]
    outcomes: list[ProfileColumn]
    map: Picture
    # These two are empty unless the rows are texts.
    pins: list[Pin]
    topics: dict[int, Topic]


def write_page(
    path: Path,
    dataset: Any,
    fit: Any,
    samples: Mapping[str, DescribedRows],
    quoted: Sequence[int],
    report: Report,
) -> None:
    others, text = OtherColumns(dataset, quoted), dataset.schema.text
    sections = [
        _section(title, sample, dataset, fit, others, quoted) for title, sample in samples.items()
    ]
    render(
        path,
        "clusters.html" if text is None else "topics.html",
        "Clusters of" if text is None else "Topics of",
        report,
        noun="cluster" if text is None else "topic",
        text_column=text,
        sections=sections,
        has_given_count="" in samples
        and _was_given_count(fit.features.estimator, samples[""].estimator),
        fewest_rows=FEWEST_ROWS,
        most_figures=_MOST_TOPIC_FIGURES,
        n_refits=trust.N_REFITS,
    )


def _was_given_count(unfitted: Any, fitted: Any) -> bool:
    name = tables.count_name(unfitted) or ""
    return (count := getattr(unfitted, name, None)) is not None and count == getattr(fitted, name)


def _section(
    title: str,
    sample: DescribedRows,
    dataset: Any,
    fit: Any,
    others: OtherColumns,
    quoted: Sequence[int],
) -> Section:
    summary, members = sample.summary, sample.members
    labels, n_rows = fit.labels[members], sum(sample.counts.values())
    weights = None if dataset.weights is None else dataset.weights[members]
    X = fit.features.X[members]
    stabilities = trust.stabilities(fit.features.estimator, X, labels, weights, seed=0)
    borders = trust.borders(sample)
    shown = np.sort(np.argsort(-summary.sizes, kind="stable")[:_MOST_CLUSTERS])
    typical = np.array([row for c in shown for row in summary.typical_rows[c]], np.int64)
    quoted_columns, cells = quoted_rows(dataset, typical, quoted)
    outcomes = others.averages(members, labels, summary.labels)
    descriptions, sentences = summary.descriptions, outcome_sentences(outcomes)
    levels, colors = fit.topics.get(sample.group), palette(len(summary.labels))
    names = levels[0].names if levels else summary._headlines()
    clusters = [
        Cluster(
            label=summary.labels.item(c),
            color=to_hex(colors[c]),
            name=names[c],
            size=summary.sizes.item(c),
            share=summary.sizes.item(c) / n_rows,
            traits=descriptions[c],
            outcomes=sentences[c],
            stability=stabilities.get(summary.labels.item(c)),
            border=borders.get(summary.labels.item(c)),
            typical={row + 1: cells[row] for row in summary.typical_rows[c].tolist()},
        )
        for c in shown.tolist()
    ]
    if levels:
        ranked = {own.label: own.name for own in sorted(clusters, key=lambda own: -own.size)}
        drawn, pins = topic_map(X, labels, ranked, sample.estimator)
        topics = topic_tree(dataset, levels, [*ranked], quoted)
    else:
        drawn, pins, topics = picture(map_of(sample), "The rows, colored by cluster"), [], {}
    return Section(
        title,
        n_rows,
        len(summary.labels),
        summary.n_noise,
        clusters,
        quoted_columns,
        profile_table(Averages(summary.features, summary.means), summary.sizes, shown),
        profile_table(outcomes, summary.sizes, shown, _MOST_TOPIC_FIGURES if levels else None),
        drawn,
        pins,
        topics,
    )
