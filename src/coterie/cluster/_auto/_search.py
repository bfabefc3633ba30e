"""The rule: first the number of clusters, by separation, and then the method."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from coterie._common import Progress, part_of
from coterie.cluster._auto._evidence import (
    agreement,
    has_structure,
    is_clustering,
    measure,
    separation,
)
from coterie.cluster._auto._methods import Candidate, Methods
from coterie.cluster._auto._sample import Sample

# The overlap at which a cluster earns nothing. Under STRICT, no split of structureless data earns
# anything. In many dimensions real groups overlap more, so LENIENT sets their number.
STRICT, LENIENT = 0.9, 1.5
# A cut below this share of the edges' weight is as good as a gap.
_CLEAN_CUT = 0.002
_RESOLUTIONS = (0.03, 0.1, 0.3, 1.0)
# Every k up to _DENSE_GRID is tried, and then one in each step of _GRID_STEP.
_DENSE_GRID, _GRID_STEP = 10, 1.25
# Up to so many distinct rows, each of which is repeated, are the clusters themselves.
_FEW_VALUES, _MANY_COPIES = 12, 5


class Verdict(NamedTuple):
    """The best division of a sample, and what it was chosen from."""

    best: Candidate
    finalists: list[Candidate]  # Those that were compared at the chosen k.
    voters: list[Candidate]  # A candidate's score is its mean agreement with these.
    tried: list[Candidate]
    rule: str  # "cut", "agreement" or "values"
    structure: str  # "separated", "overlapping" or "none"; "unknown" if k was given.

    def score(self, sample: Sample, candidate: Candidate) -> float:
        return _mean_agreement(sample, candidate, self.voters)


def search(
    methods: Methods,
    n_clusters: int | None,
    max_clusters: int,
    given: Sequence[Candidate] = (),
    progress: Progress = None,
) -> Verdict:
    """The `given` candidates compete with those of the methods."""
    sample, tried, structure = methods.sample, list(given), "unknown"
    if n_clusters is None and is_few_values(sample) and len(sample) <= max_clusters:
        n_clusters, structure = len(sample), "separated" if len(sample) > 1 else "none"
    if n_clusters is None and (max_clusters == 1 or len(sample) < 4):
        n_clusters, structure = 1, "none"
    if n_clusters is not None and not 1 < n_clusters < len(sample):
        only = methods.kmeans(min(n_clusters, len(sample)))
        return Verdict(only, [only], [only], [*tried, only], "values", structure)
    if n_clusters is None:
        tried += _scan(methods, max_clusters, part_of(progress, 0, 0.7))
        measure(sample, tried)
        n_clusters = max(
            tried, key=lambda each: separation(sample, each, tolerance(sample))
        ).n_clusters
        n_clusters, structure = max(n_clusters, 2), structure_of(sample, tried, methods.seed)
    thorough = methods.thorough(n_clusters)
    redone = {each.method for each in thorough}
    tried = [e for e in tried if e in given or e.n_clusters != n_clusters or e.method not in redone]
    tried = thorough + tried
    measure(sample, tried)
    finalists = [each for each in tried if each.n_clusters == n_clusters] or thorough[:1]
    finalists = [each for each in finalists if is_clustering(sample, each.labels)] or finalists
    best = min(finalists, key=lambda each: each.cut)
    if sample.has_few_dimensions or _is_only_gap(sample, best):
        return Verdict(best, finalists, [best], tried, "cut", structure)
    best = max(finalists, key=lambda each: round(_mean_agreement(sample, each, finalists), 9))
    return Verdict(best, finalists, finalists, tried, "agreement", structure)


def tolerance(sample: Sample) -> float:
    return STRICT if sample.has_few_dimensions else LENIENT


def is_few_values(sample: Sample) -> bool:
    """Whether the rows are many copies of a few, which leaves no graph to judge by."""
    labels = np.arange(len(sample))
    return len(sample) <= min(_FEW_VALUES, sample.n_rows / _MANY_COPIES) and (
        len(sample) == 1 or is_clustering(sample, labels)
    )


def structure_of(sample: Sample, measured: Sequence[Candidate], seed: int) -> str:
    if any(separation(sample, each, STRICT) > 0 for each in measured):
        return "separated"
    is_divisible = any(is_clustering(sample, each.labels) for each in measured)
    if is_divisible and not sample.has_few_dimensions and has_structure(sample, seed):
        return "overlapping"
    return "none"


def _mean_agreement(sample: Sample, candidate: Candidate, voters: Sequence[Candidate]) -> float:
    return float(np.mean([agreement(candidate.labels, v.labels, sample.counts) for v in voters]))


def _is_only_gap(sample: Sample, candidate: Candidate) -> bool:
    """Categorical columns break the graph into many pieces, and then any grouping cuts nothing."""
    return (
        candidate.cut < _CLEAN_CUT
        and connected_components(sample.graph, directed=False)[0] <= candidate.n_clusters
    )


def _scan(methods: Methods, max_clusters: int, progress: Progress) -> list[Candidate]:
    """The quick methods on a grid of k that grows finer around the best, and Leiden's clusters."""
    sample, by_k = methods.sample, dict[int, list[Candidate]]()
    most = min(max_clusters, max(len(sample) // 3, 2))
    communities = [methods.leiden(resolution) for resolution in _RESOLUTIONS]
    scores: dict[int, float] = {}

    def add(candidates: list[Candidate]) -> None:
        measure(sample, candidates)
        for each in candidates:
            score = separation(sample, each, tolerance(sample))
            scores[each.n_clusters] = max(score, scores.get(each.n_clusters, -np.inf))

    def best_k() -> int:
        return max(sorted(scores), key=scores.__getitem__)

    def try_count(k: int) -> None:
        if k not in by_k:
            by_k[k] = methods.quick(k)
            add(by_k[k])

    # Leiden's finest clusters are about as many as there can be separate ones.
    k, expected = 2, max(communities[-1].n_clusters, _DENSE_GRID)
    add(communities := [each for each in communities if 1 < each.n_clusters <= most])
    while True:
        try_count(k)
        if progress:
            progress(0.8 * min(k / expected, 1))
        if k == most or k >= max(expected, 1.5 * best_k()):
            break
        k = min(k + 1 if k < _DENSE_GRID else round(k * _GRID_STEP), most)
    while True:
        try_count(k := best_k())
        below = max((other for other in by_k if other < k), default=k)
        above = min((other for other in by_k if other > k), default=k)
        if not (untried := {(below + k + 1) // 2, (k + above) // 2} - by_k.keys()):
            return [each for k in sorted(by_k) for each in by_k[k]] + communities
        for k in sorted(untried):
            try_count(k)
