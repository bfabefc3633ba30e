"""How `AutoClustering` explains its choice: a sentence, and a table of the candidates."""

import math
from typing import Any

import numpy as np

from coterie._common import Indices
from coterie.cluster._auto._counting import STRICT
from coterie.cluster._auto._evidence import agreement, cut, measure, separation
from coterie.cluster._auto._methods import Candidate, Methods
from coterie.cluster._auto._sample import Sample
from coterie.cluster._auto._search import Verdict

# Stability compares a fit with a refit on a random half of the points. The refit uses at most
# _MOST_REFITTED points, or _REFITTED_PER_CLUSTER for each cluster if that is more.
_MOST_REFITTED, _REFITTED_PER_CLUSTER = 1000, 15
_TITLES = {
    "mixture": "a Gaussian mixture",
    "tied mixture": "a Gaussian mixture",
    "Ward": "Ward's method",
    "spectral": "spectral clustering",
    "Leiden": "the Leiden method",
    "Genie": "the Genie method",
    "Lumbermark": "the Lumbermark method",
}
# Why each rule picks a method. Reports show these words to readers who know no statistics.
_CAUSES = {
    "density": "the rows form round or oval clouds, which suit that method",
    "cut": "no other method keeps similar rows together better",
    "consensus": "it groups the rows much as most of the other methods do",
}


def reason(sample: Sample, verdict: Verdict) -> str:
    best, k = verdict.best, verdict.best.n_clusters
    if len(sample) == 1:
        return "Found no structure: all rows are equal, so they form one cluster."
    if verdict.has_structure is False:
        return (
            "Found no structure: no division that was tried follows a gap in the data, so all "
            "rows form one cluster."
        )
    if k == 1:
        return "Only one cluster was allowed, so all rows form one cluster."
    if verdict.rule == "forced":
        return f"The data has only {k} distinct rows, so each is a cluster."
    if verdict.has_structure is None:
        return f"Made the {k} clusters asked for, {_how(verdict)}."
    kind = "well separated" if separation(sample, best, STRICT / 2) > 0 else "overlapping"
    return f"Found {k} {kind} clusters, the clearest division of those tried, {_how(verdict)}."


def _how(verdict: Verdict) -> str:
    if verdict.best.method == "consensus":
        return "by a vote among the methods, because they differ on where some rows belong"
    title = _TITLES.get(verdict.best.method, verdict.best.method)
    return f"with {title}, because {_CAUSES[verdict.rule]}"


def candidate_table(
    sample: Sample, verdict: Verdict, labels: Indices, seed: int
) -> list[dict[str, Any]]:
    """Return a record for each candidate.

    The chosen one comes first, then those with the same k, and then the rest. Each group is sorted
    by decreasing separation.
    """
    chosen, is_compared = verdict.best, verdict.rule != "forced"
    if is_compared:
        measure(sample, verdict.tried)
    stabilities = _stabilities(sample, verdict, seed) if is_compared else {}

    def describe(each: Candidate) -> dict[str, Any]:
        sizes = np.round(sample.sizes(each.labels) * len(labels) / sample.n_rows)
        apart = 0.0 if each.overlaps is None else separation(sample, each, verdict.tolerance)
        is_finalist = is_compared and each in verdict.finalists
        return {
            "method": each.method,
            "n_clusters": each.n_clusters,
            "chosen": each is chosen,
            "score": verdict.score(sample, each),
            "separation": apart if math.isfinite(apart) else None,
            "cut": cut(sample, each.labels) if is_finalist else None,
            "stability": stabilities.get(each),
            "sizes": sorted(map(int, np.bincount(labels) if each is chosen else sizes))[::-1],
        }

    def rank(row: dict[str, Any]) -> tuple[bool, bool, float]:
        apart = -math.inf if row["separation"] is None else row["separation"]
        return not row["chosen"], row["n_clusters"] != chosen.n_clusters, -apart

    return sorted(map(describe, verdict.tried), key=rank)


def _stabilities(sample: Sample, verdict: Verdict, seed: int) -> dict[Candidate, float]:
    """Return how well each finalist agrees with a refit of its method on part of the points."""
    k = verdict.best.n_clusters
    if (size := min(len(sample) // 2, max(_MOST_REFITTED, _REFITTED_PER_CLUSTER * k))) <= k:
        return {}
    kept = np.sort(np.random.default_rng(seed).permutation(len(sample))[:size])
    points = np.repeat(sample.points[kept], sample.counts[kept], axis=0)
    methods = Methods(Sample(points, sample.n_features, sample.n_threads), seed)
    refits = {each.method: each for each in methods.thorough(k)}
    if verdict.best.method == "consensus":
        refits["consensus"] = methods.consensus(k, [*refits.values()])
    stabilities = {}
    for each in verdict.finalists:
        refit = methods.leiden(each.resolution) if each.resolution else refits.get(each.method)
        if refit is not None:
            stabilities[each] = agreement(each.labels[kept], refit.labels, sample.counts[kept])
    return stabilities
