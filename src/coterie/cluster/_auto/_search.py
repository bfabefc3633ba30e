"""The search: choose the number of clusters by `separation`, and then choose the method."""

from collections.abc import Sequence
from typing import NamedTuple

from scipy.sparse.csgraph import connected_components

from coterie._common import Progress, part_of
from coterie.cluster._auto._counting import count_clusters, widest_tolerance
from coterie.cluster._auto._evidence import agreement, cut, is_clustering, misfit
from coterie.cluster._auto._methods import Candidate, Methods
from coterie.cluster._auto._sample import FEW_FEATURES, Sample

# A mixture wins if its `misfit` is below _MIXTURE_MISFIT nats, and its cut is less than
# _MIXTURE_CUT times the smallest cut of any finalist.
_MIXTURE_MISFIT, _MIXTURE_CUT = 0.1, 10.0
# A single method is preferred to the consensus if their `agreement` is at least this.
_SAME = 0.97
# A method with its own `predict` labels unsampled rows better than a vote of their neighbors does.
# So it needs only the agreement _CLOSE, provided that it is within _NEARLY of the best method's.
_CLOSE, _NEARLY = 0.8, 0.05


class Verdict(NamedTuple):
    """The best clustering of a sample, and the candidates that it was chosen from."""

    best: Candidate
    rule: str  # "density", "cut", "consensus", or "forced" if k left no choice.
    finalists: list[Candidate]  # The candidates that were compared at the chosen k.
    tried: list[Candidate]
    has_structure: bool | None  # None if k was given.
    tolerance: float  # The tolerance with which separations are computed.

    def score(self, sample: Sample, candidate: Candidate) -> float:
        return agreement(candidate.labels, self.best.labels, sample.counts)


def search(
    methods: Methods,
    n_clusters: int | None,
    max_clusters: int,
    given: Sequence[Candidate] = (),
    progress: Progress = None,
) -> Verdict:
    """Choose a clustering. The `given` candidates compete with those that the methods find."""
    sample, has_structure = methods.sample, None
    if n_clusters is None and max_clusters > 1:
        early = part_of(progress, 0, 0.7)
        k, has_structure, tolerance, tried = count_clusters(methods, max_clusters, given, early)
        if not (has_structure or given):
            k = 1
    else:
        k, tried = min(n_clusters or 1, len(sample)), list(given)
        tolerance = widest_tolerance(sample)
    if k in (1, len(sample)):
        only = methods.kmeans(k)
        return Verdict(only, "forced", [only], [*tried, only], has_structure, tolerance)
    thorough = methods.thorough(k)
    redone = {(each.method, each.n_clusters) for each in thorough}
    tried = thorough + [each for each in tried if (each.method, each.n_clusters) not in redone]
    finalists = [each for each in tried if each.n_clusters == k]
    finalists = [each for each in finalists if is_clustering(sample, each.labels)] or finalists
    best, rule = _pick(methods, finalists)
    if best not in finalists:
        finalists, tried = [*finalists, best], [*tried, best]
    return Verdict(best, rule, finalists, tried, has_structure, tolerance)


def _pick(methods: Methods, finalists: list[Candidate]) -> tuple[Candidate, str]:
    """Return the best finalist, and the name of the rule that chose it. Ties go to the first."""
    sample = methods.sample
    least_cut = min(finalists, key=lambda each: cut(sample, each.labels))
    for each in finalists:
        if each.method == "mixture" and _describes_the_data(sample, each, least_cut):
            return each, "density"
    if sample.has_few_dimensions or _are_pieces(sample, least_cut):
        return least_cut, "cut"
    consensus = methods.consensus(least_cut.n_clusters, finalists)
    matches = {each: agreement(each.labels, consensus.labels, sample.counts) for each in finalists}
    standing_in = [each for each in finalists if matches[each] >= _SAME]
    if sample.is_part:
        least = max(_CLOSE, max(matches.values()) - _NEARLY)
        standing_in += [each for each in finalists if each.can_predict and matches[each] >= least]
    return [*standing_in, consensus][0], "consensus"


def _describes_the_data(sample: Sample, mixture: Candidate, least_cut: Candidate) -> bool:
    """Return whether the mixture fits the data well enough to win despite a larger cut.

    Between overlapping Gaussians the mixture's boundary is the best one, and the smallest cut is a
    matter of chance.
    """
    assert mixture.build is not None
    return (
        sample.points.shape[1] <= FEW_FEATURES
        and cut(sample, mixture.labels) < _MIXTURE_CUT * cut(sample, least_cut.labels)
        and misfit(sample, mixture.build()) < _MIXTURE_MISFIT
    )


def _are_pieces(sample: Sample, candidate: Candidate) -> bool:
    """Return whether the clusters are exactly the graph's connected components.

    With more components than clusters, many clusterings have a cut of 0, so the cut cannot decide.
    """
    n_pieces = connected_components(sample.graph, directed=False)[0]
    return n_pieces == candidate.n_clusters and cut(sample, candidate.labels) == 0
