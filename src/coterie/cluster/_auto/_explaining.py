"""What `AutoClustering` tells of its choice: a sentence, and a table of the candidates."""

import math
from typing import Any

import numpy as np

from coterie._common import Indices
from coterie.cluster._auto._evidence import agreement, separation
from coterie.cluster._auto._methods import Candidate, Methods
from coterie.cluster._auto._sample import Sample
from coterie.cluster._auto._search import Verdict, tolerance

# Stability compares a fit with one on a random half of the points, or on at most so many.
_MOST_REFITTED = 2000


def reason(sample: Sample, verdict: Verdict, asked: int | None) -> str:
    best, k = verdict.best, verdict.best.n_clusters
    if verdict.rule == "values":
        if k == len(sample) > 1:
            return f"The data has only {k} distinct rows, so each is a cluster."
        if len(sample) == 1:
            return "All rows are equal, so they form one cluster."
        return "Only one cluster was possible or allowed, so all rows form one cluster."
    if verdict.structure == "none":
        return (
            "Found no structure: no division that was tried follows a gap in the data, so all "
            "rows form one cluster."
        )
    if verdict.rule == "cut":
        why = f"cuts the fewest links between neighboring rows ({best.cut:.1%} of their weight)"
    else:
        why = f"agrees most with the others ({verdict.score(sample, best):.2f} out of 1)"
    among = f"of the {len(verdict.finalists)} clusterings of that size it {why}"
    if asked is not None:
        return f"Chose {best.method} for the {k} clusters asked for, because {among}."
    assert best.overlaps is not None
    clear = "are best separated" if np.median(best.overlaps) < 1 else "overlap but fit best"
    return f"Chose {best.method} with {k} clusters, because {k} clusters {clear}, and {among}."


def candidate_table(
    sample: Sample, verdict: Verdict, chosen: Candidate, labels: Indices, seed: int
) -> list[dict[str, Any]]:
    """The choice, then its rivals at the same k, then the others, each by falling score."""
    stabilities = _stabilities(sample, verdict, seed)

    def describe(each: Candidate) -> dict[str, Any]:
        sizes = np.sort(sample.sizes(each.labels))[::-1] * len(labels) / sample.n_rows
        if each is chosen:
            sizes = np.sort(np.bincount(labels))[::-1].astype(np.float64)
        is_measured = each.overlaps is not None and each.n_clusters > 1
        apart = separation(sample, each, tolerance(sample)) if is_measured else 0.0
        return {
            "method": each.method,
            "n_clusters": each.n_clusters,
            "chosen": each is chosen,
            "score": 1.0 if each is chosen is not verdict.best else verdict.score(sample, each),
            "separation": apart if math.isfinite(apart) else None,
            "cut": each.cut,
            "stability": stabilities.get(each),
            "sizes": np.round(sizes).astype(int).tolist(),
        }

    table = [describe(each) for each in dict.fromkeys([chosen, *verdict.tried])]
    k = verdict.best.n_clusters
    return sorted(table, key=lambda row: (not row["chosen"], row["n_clusters"] != k, -row["score"]))


def _stabilities(sample: Sample, verdict: Verdict, seed: int) -> dict[Candidate, float]:
    """How well each finalist agrees with its own method's fit to a part of the points."""
    k, size = (
        verdict.best.n_clusters,
        min(len(sample) // 2, max(_MOST_REFITTED, 10 * verdict.best.n_clusters)),
    )
    if not 1 < k < size:
        return {}
    kept = np.sort(np.random.default_rng(seed).permutation(len(sample))[:size])
    part = Sample(
        np.repeat(sample.points[kept], sample.counts[kept], axis=0),
        sample.n_features,
        sample.n_threads,
    )
    methods = Methods(part, seed)
    refits = {each.method: each for each in methods.thorough(k)}
    stabilities = {}
    for each in verdict.finalists:
        refit = refits.get(each.method) or (each.resolution and methods.leiden(each.resolution))
        if refit:
            stabilities[each] = agreement(each.labels[kept], refit.labels, part.counts)
    return stabilities
