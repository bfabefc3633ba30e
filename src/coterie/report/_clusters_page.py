"""The page that explains a clustering."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex

from coterie import _tables as tables
from coterie.metrics._sentences import headline
from coterie.plot._style import palette
from coterie.report import _trust as trust
from coterie.report._aggregates import FEWEST_ROWS, OtherColumns
from coterie.report._facts import Report
from coterie.report._map import map_of
from coterie.report._profiles import Averages, ProfileColumn, outcome_sentences, profile_table
from coterie.report._rendering import Picture, picture, render
from coterie.report._sample import DescribedRows
from coterie.report._typical import quoted_rows

_MOST_CLUSTERS = 100
_TRAITS_IN_A_NAME = 2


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


def write_page(
    path: Path,
    dataset: Any,
    fit: Any,
    samples: Mapping[str, DescribedRows],
    quoted: Sequence[int],
    report: Report,
) -> None:
    others, estimator = OtherColumns(dataset, quoted), fit.features.estimator
    given_count = getattr(estimator, tables.count_name(estimator) or "", None)
    sections = [
        _section(title, sample, dataset, fit, others, quoted) for title, sample in samples.items()
    ]
    render(
        path,
        "clusters.html",
        "Clusters of",
        report,
        sections=sections,
        has_given_count=given_count is not None and not dataset.schema.by,
        fewest_rows=FEWEST_ROWS,
        n_refits=trust.N_REFITS,
    )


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
    stabilities = trust.stabilities(
        fit.features.estimator, fit.features.X[members], labels, weights, seed=0
    )
    borders = trust.borders(sample)
    shown = np.sort(np.argsort(-summary.sizes, kind="stable")[:_MOST_CLUSTERS])
    typical = np.array([row for c in shown for row in summary.typical_rows[c]], np.int64)
    quoted_columns, cells = quoted_rows(dataset, typical, quoted)
    outcomes = others.averages(members, labels, summary.labels)
    descriptions, sentences = summary.descriptions, outcome_sentences(outcomes)
    names, colors = summary.names or _names(summary), palette(len(summary.labels))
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
    return Section(
        title,
        n_rows,
        len(summary.labels),
        summary.n_noise,
        clusters,
        quoted_columns,
        profile_table(Averages(summary.features, summary.means), summary.sizes, shown),
        profile_table(outcomes, summary.sizes, shown),
        picture(map_of(sample), "The rows, colored by cluster"),
    )


def _names(summary: Any) -> list[str]:
    """Name each cluster after its strongest traits."""
    features = dict(zip(summary.feature_names, summary.features, strict=True))
    return [
        " \u00b7 ".join(
            headline(features[own.feature], own.mean) for own in traits[:_TRAITS_IN_A_NAME]
        )
        for traits in summary.traits
    ]
