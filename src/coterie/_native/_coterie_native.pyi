from collections.abc import Callable, Iterable

from numpy import float64, int32, uint8
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from coterie._common import (
    C45Tree,
    ClusterDistances,
    Flags,
    Floats,
    Indices,
    Intervals,
    Labels,
    Mixture,
    MixtureStep,
    Progress,
    RadiusNeighbors,
    Table,
)
from coterie.core._batch import Batch, CenterJobs
from coterie.core._data import Rows
from coterie.core._hierarchy import CondensedTree, SelectionRule
from coterie.core._join import NearPairs
from coterie.core._kernels import Gram
from coterie.core._metric import Pairs
from coterie.core._neighbors import KdTreeArrays
from coterie.core._prototypes import Comparison
from coterie.core._tree import NodeRecords
from coterie.core._tree import Tree as CartTree
from coterie.core._tree import _cart as cart

_Doubles = NDArray[float64]
_Ints = NDArray[int32]

# runtime.pxi

MAX_THREADS: int

def known_isas() -> list[str]: ...
def usable_isas() -> list[str]: ...
def current_isa() -> str: ...
def use_isa(name: str) -> None: ...
def thread_limit() -> int: ...
def fail_allocation_after(successes: int) -> None: ...
def live_allocations() -> int: ...
def pooled_seconds() -> float: ...

# containers.pxi

def number_distinct_rows(rows: Rows, numbers: _Ints, n_threads: int) -> int: ...
def sort_sparse_rows(rows: Rows, columns: _Ints, values: Floats, n_threads: int) -> bool: ...

# distances.pxi

def largest_magnitude(rows: Rows, n_threads: int) -> float: ...
def unit_row_factors(
    rows: Rows, shifts: _Doubles | None, scales: _Doubles, n_threads: int
) -> None: ...
def distance_matrix(
    given: Pairs, out: Floats, deciding: bool, n_threads: int, progress: Progress
) -> None: ...

# linalg.pxi

def multiply(A: Rows, B: Rows, transposed: bool, out: _Doubles, n_threads: int) -> None: ...
def inner_products(A: _Doubles, B: _Doubles, out: _Doubles, n_threads: int) -> None: ...
def mirrors_itself(rows: Rows, n_threads: int) -> bool: ...

# cells.pxi

MOST_CELL_LEVELS: int

def grow_cells(
    rows: Rows,
    chosen: range | _Ints,
    weights: _Doubles | None,
    n_leaves: int,
    by_size: bool,
    seed: int,
    n_threads: int,
) -> list[tuple[bytearray, bytearray]]: ...
def nearest_cells(
    rows: Rows,
    chosen: range | _Ints,
    centers: list[Rows],
    parents: list[_Ints],
    n_ranks: int,
    breadth: int,
    in_floats: bool,
    leaves: _Ints,
    squared: _Doubles | None,
    n_threads: int,
) -> None: ...
def add_to_cells(
    rows: Rows,
    chosen: range | _Ints,
    weights: _Doubles | None,
    labels: _Ints,
    centers: Rows,
    totals: tuple[_Doubles, _Doubles, _Doubles],
    n_threads: int,
) -> None: ...

# neighbors.pxi

WIDEST_TREE: int

def tree_pays(kind: str, n: int, d: int, n_queries: float, growth: float | None) -> bool: ...
def tree_lengths(n: int) -> tuple[int, int]: ...
def build_tree(rows: Rows, arrays: KdTreeArrays, n_threads: int) -> None: ...
def knn(
    given: Pairs,
    tree: KdTreeArrays | None,
    k: int,
    skip_self: bool,
    columns: Indices,
    distances: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...
def approximate_knn(
    given: Pairs,
    k: int,
    recall: float,
    seed: int,
    columns: Indices,
    distances: _Doubles,
    n_threads: int,
    progress: Progress,
) -> bool: ...
def kth_distances(
    given: Pairs, tree: object, k: int, out: _Doubles, n_threads: int, progress: Progress
) -> None: ...
def count_within(
    given: Pairs,
    tree: KdTreeArrays | None,
    radius: float,
    skip_self: bool,
    counts: Indices,
    n_threads: int,
    progress: Progress,
    classes: Labels | None = None,
) -> None: ...
def list_within(
    given: Pairs,
    tree: KdTreeArrays | None,
    radius: float,
    skip_self: bool,
    starts: Indices,
    columns: _Ints,
    distances: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...

# join.pxi
def join_within(
    given: Pairs,
    tree: KdTreeArrays | None,
    radius: float,
    arrays: NearPairs,
    n_threads: int,
    progress: Progress,
) -> int: ...
def join_in_cells(
    given: Pairs,
    radius: float,
    of_rows: _Ints,
    of_columns: _Ints,
    cells: range,
    skips_mutual: bool,
    arrays: NearPairs,
    n_threads: int,
    progress: Progress,
) -> int: ...
def pairs_as_graph(arrays: NearPairs, graph: RadiusNeighbors, n_threads: int) -> None: ...

# duplicates.pxi
def keep_in_order(earlier: _Ints, later: _Ints, is_kept: Flags) -> None: ...
def offer_kept_rows(
    turns: _Ints,
    next_copy: _Ints,
    nearest: Indices,
    least_distances: _Doubles,
    kept: _Ints,
    rows: _Ints,
    distances: _Doubles,
) -> None: ...

# density.pxi

OUTSIDE_GRID: int

def dbscan(
    given: Pairs,
    eps: float,
    min_samples: float,
    weights: _Doubles | None,
    use_tree: bool,
    labels: Indices,
    is_core: Flags,
    n_threads: int,
    progress: Progress,
) -> None: ...
def optics(
    given: Pairs, tree: object, max_eps: float, found: object, n_threads: int, progress: Progress
) -> None: ...
def find_valleys(
    reaches: _Doubles,
    predecessors: Indices | None,
    xi: float,
    min_samples: int,
    min_size: int,
    labels: Indices,
    clusters: Indices | None,
) -> int: ...
def means_within(
    given: Pairs, tree: object, radius: float, counts: Indices, means: _Doubles, n_threads: int
) -> None: ...
def find_intervals(
    rows: Rows,
    low: _Doubles,
    high: _Doubles,
    n_intervals: int,
    intervals: Intervals,
    n_threads: int,
) -> None: ...
def first_equal_rows(intervals: Intervals, firsts: _Ints, n_threads: int) -> None: ...

# graph.pxi

def join_directions(
    starts: Indices,
    neighbors: Labels,
    weights: _Doubles | None,
    mix_ratio: float,
    outputs: tuple[Indices, Labels, _Doubles | None],
    n_threads: int,
) -> None: ...
def leiden(
    starts: Indices,
    neighbors: Labels,
    weights: _Doubles | None,
    resolution: float,
    seed: int,
    labels: Labels,
    n_threads: int,
    progress: Progress,
) -> float: ...
def recurrence_step(
    rows: Rows, factors: _Doubles, current: _Doubles, earlier: _Doubles, n_threads: int
) -> None: ...

# manifold.pxi

def neighbor_weights(
    distances: _Doubles, offsets: _Doubles, total: float, weights: Floats, n_threads: int
) -> None: ...
def optimize_layout(
    starts: Indices,
    neighbors: Labels,
    weights: Floats,
    anchors: Floats | None,
    descent: tuple[float, float, int, float, float, int],
    seed: int,
    points: Floats,
    n_threads: int,
    progress: Progress,
) -> None: ...

# kmeans.pxi

def nearest_center(
    rows: Rows,
    centers: _Doubles,
    magnitude: float,
    labels: _Ints,
    squared: _Doubles | None,
    n_threads: int,
) -> None: ...
def lloyd_step(
    rows: Rows,
    weights: _Doubles | None,
    centers: _Doubles,
    magnitude: float,
    labels: _Ints,
    totals: tuple[_Doubles | None, ...],
    n_threads: int,
) -> float: ...
def means_of_totals(totals: tuple[_Doubles, ...], means: _Doubles) -> None: ...
def lloyd(
    rows: Rows,
    weights: _Doubles | None,
    centers: _Doubles,
    magnitude: float,
    max_iter: int,
    tol: float,
    labels: _Ints,
    n_threads: int,
    progress: Progress,
) -> tuple[float, int, int]: ...
def kmeans_plusplus(
    rows: Rows,
    weights: _Doubles | None,
    manhattan: bool,
    n_trials: int,
    uniforms: _Doubles,
    chosen: _Ints,
    n_threads: int,
    progress: Progress,
) -> None: ...
def has_settled(n_refilled: int, shift: float, limit: float) -> bool: ...
def costliest_rows(
    labels: _Ints,
    costs: _Doubles,
    weights: _Doubles | None,
    rows: Rows | None,
    centers: Floats | None,
    offered: _Ints,
    offered_costs: _Doubles,
) -> int: ...
def refill_targets(donors: _Ints, sizes: Indices, targets: _Ints) -> None: ...

# prototypes.pxi

def two_nearest_centers(
    given: Pairs, labels: _Ints, best: _Doubles, second: _Doubles, n_threads: int
) -> None: ...
def nearest_by_divergence(
    given: Comparison, labels: _Ints, costs: _Doubles | None, n_threads: int
) -> None: ...
def divergence_table(given: Comparison, out: _Doubles, n_threads: int) -> None: ...
def cluster_means(
    rows: Rows,
    weights: _Doubles | None,
    labels: _Ints,
    about: _Doubles | None,
    out: _Doubles,
    n_threads: int,
) -> None: ...
def cluster_prototypes(
    rows: Rows,
    weights: _Doubles | None,
    labels: Labels,
    n_levels: Indices,
    out: _Doubles,
    n_threads: int,
) -> None: ...
def optimal_centers(
    rows: Rows, weights: _Doubles | None, centers: _Doubles, n_threads: int
) -> None: ...
def assign_within_sizes(
    given: Pairs,
    weights: _Doubles | None,
    min_size: int,
    max_size: int,
    prices: _Doubles,
    labels: Labels,
    costs: _Doubles,
    n_threads: int,
) -> None: ...
def cluster_medians(
    rows: Rows, weights: _Doubles | None, labels: _Ints, out: _Doubles, n_threads: int
) -> None: ...

# mixture.pxi

def gather_moments(
    rows: Rows,
    weights: _Doubles | None,
    given: Mixture,
    table: _Doubles | None,
    out: MixtureStep,
    n_threads: int,
) -> float: ...
def score_rows(
    rows: Rows,
    given: Mixture,
    labels: Indices | None,
    log_densities: _Doubles | None,
    table: Floats | None,
    n_threads: int,
) -> None: ...
def maximize(step: MixtureStep, ridge: float, given: Mixture, n_threads: int) -> bool: ...
def mixture_from_labels(
    rows: Rows,
    weights: _Doubles | None,
    labels: _Ints,
    ridge: float,
    given: Mixture,
    n_threads: int,
) -> bool: ...
def expectation_maximization(
    rows: Rows,
    weights: _Doubles | None,
    given: Mixture,
    tol: float,
    ridge: float,
    lower_bound: float,
    history: _Doubles,
    n_threads: int,
    progress: Progress,
) -> tuple[int, bool, bool]: ...
def find_safer_means(step: MixtureStep, ridge: float, given: Mixture, means: _Doubles) -> bool: ...
def has_converged(earlier: float, bound: float, tol: float) -> bool: ...

# batch.pxi

@disjoint_base
class Views:
    def __new__(cls, count: int) -> Views: ...
    def of_tables(
        self,
        tables: Iterable[Table],
        plain_type: type,
        convert: Callable[[Table, int], Floats],
        shapes: Indices,
    ) -> Views: ...
    def of_stack(self, stack: Floats, starts: Indices) -> Views: ...

def kmeans_batch(
    given: Batch,
    options: CenterJobs,
    weights: _Doubles | None,
    refines: bool,
    n_threads: int,
    progress: Progress,
) -> None: ...
def dbscan_batch(
    given: Batch,
    kind: str,
    eps: float,
    min_samples: float,
    use_tree: NDArray[uint8],
    is_core: Flags,
    n_threads: int,
    progress: Progress,
) -> None: ...
def kmedians_batch(
    given: Batch, options: CenterJobs, n_threads: int, progress: Progress
) -> None: ...
def kmedoids_batch(
    given: Batch,
    options: CenterJobs,
    kind: str,
    method: str,
    medoids: Labels,
    n_threads: int,
    progress: Progress,
) -> None: ...
def hierarchy_batch(
    given: Batch,
    kind: str,
    routes: NDArray[uint8],
    method: str,
    min_samples: int,
    alpha: float,
    n_clusters: int,
    threshold: float,
    rule: SelectionRule | None,
    n_threads: int,
    progress: Progress,
) -> None: ...
def silhouette_batch(
    given: Batch, kind: str, labelings: Labels, scores: _Doubles, n_threads: int
) -> None: ...
def nearest_batch(
    given: Batch,
    kind: str,
    points: Rows,
    spans: Indices,
    labels: Labels,
    reach: float,
    n_threads: int,
) -> None: ...
def likeliest_batch(given: Batch, models: Mixture, numbers: Indices, n_threads: int) -> None: ...
def mixture_batch(
    given: Batch,
    least_rows: Indices,
    models: Mixture,
    tol: float,
    ridge: float,
    n_init: int,
    uniforms: _Doubles,
    history: _Doubles,
    n_iter: Indices,
    n_threads: int,
    progress: Progress,
) -> None: ...

# medoids.pxi

def kmedoids(
    given: Pairs,
    method: str,
    build: bool,
    max_iter: int,
    barred: Flags | None,
    weights: _Doubles | None,
    medoids: _Ints,
    n_threads: int,
    progress: Progress,
) -> tuple[float, int, bool, bool]: ...
def spread_rows(
    given: Pairs,
    barred: Flags | None,
    weights: _Doubles | None,
    n_trials: int,
    uniforms: _Doubles,
    chosen: _Ints,
    n_threads: int,
) -> int: ...
def medoid_columns(given: Pairs, medoids: _Ints, out: _Doubles, n_threads: int) -> None: ...

# linear.pxi

def linear_pass(
    rows: Rows,
    origin: _Doubles | None,
    model: _Doubles | None,
    table: _Doubles,
    sums: _Doubles | None,
    n_threads: int,
) -> None: ...
def newton_descent(
    loss: str,
    rows: Rows,
    origin: _Doubles | None,
    labels: _Ints,
    costs: _Doubles,
    ridge: _Doubles,
    lasso: _Doubles | None,
    fit_intercept: bool,
    tol: float,
    max_iter: int,
    model: _Doubles,
    n_iter: Indices,
    converged: _Ints,
    side_by_side: bool,
    n_threads: int,
    progress: Progress,
) -> None: ...
def dual_descent(
    rows: Rows,
    labels: _Ints,
    costs: _Doubles,
    squared: bool,
    bias_feature: float,
    tol: float,
    max_iter: int,
    seed: int,
    model: _Doubles,
    n_iter: Indices,
    converged: _Ints,
    n_threads: int,
    progress: Progress,
) -> None: ...
def perceptron_epoch(
    rows: Rows,
    signs: _Ints,
    steps: _Doubles,
    order: _Ints,
    seed: int | None,
    fit_intercept: bool,
    l2_step: float,
    l1_step: float,
    model: _Doubles,
    l1_applied: _Doubles | None,
) -> tuple[float, int]: ...

# svm.pxi

def gram_matrix(
    gram: Gram, symmetric: bool, out: Floats, n_threads: int, progress: Progress
) -> None: ...
def gram_diagonal(gram: Gram, out: _Doubles, n_threads: int) -> None: ...
def fit_pairs(
    gram: Gram,
    settings: object,
    nu: float,
    class_starts: Indices,
    rows: _Ints,
    costs: _Doubles,
    coefficients: _Doubles,
    outcomes: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...
def fit_machine(
    gram: Gram,
    settings: object,
    rows: _Ints,
    targets: _Doubles,
    bounds: _Doubles,
    side_total: float,
    keeps_sides: bool,
    beta: _Doubles,
    outcome: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...
def decide_pairs(
    gram: Gram,
    class_starts: Indices,
    coefficients: _Doubles,
    intercepts: _Doubles,
    decisions: _Doubles | None,
    votes: _Doubles | None,
    confidences: _Doubles | None,
    n_threads: int,
) -> None: ...

# spanning.pxi

def spanning_edges(
    given: Pairs,
    use_tree: bool,
    core_rows: Labels | None,
    cores: _Doubles,
    ends: Labels,
    lengths: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...
def settle_ties(
    given: Labels,
    lengths: _Doubles,
    neighbors: Indices,
    cores: _Doubles,
    ends: Labels,
    n_threads: int,
) -> None: ...
def genie(
    ends: Labels, counts: Indices | None, k: int, gini_threshold: float, parts: Indices
) -> None: ...
def lumbermark(
    ends: Labels,
    counts: Indices | None,
    k: int,
    min_size: int,
    min_share: float,
    skip_leaves: bool,
    parts: Indices,
) -> None: ...

# hierarchy.pxi

def single_linkage(
    given: Pairs,
    min_samples: int,
    alpha: float,
    use_tree: bool,
    core_rows: Labels | None,
    cores: _Doubles,
    Z: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...
def table_linkage(
    method: str,
    given: Pairs | None,
    condensed: _Doubles | None,
    table: _Doubles,
    Z: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...
def ward_linkage(
    rows: Rows, use_tree: bool, Z: _Doubles, n_threads: int, progress: Progress
) -> None: ...
def centroid_linkage(
    method: str,
    rows: Rows,
    divergence_name: str,
    potentials: Callable[[bytes], _Doubles] | None,
    Z: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...
def measure_edges(
    given: Pairs, first: _Ints, second: _Ints, lengths: _Doubles, n_threads: int
) -> None: ...
def graph_linkage(
    method: str,
    first: _Ints,
    second: _Ints,
    lengths: _Doubles,
    rows: Rows | None,
    Z: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...
def diana(given: Pairs, Z: _Doubles, n_threads: int, progress: Progress) -> None: ...
def check_linkage(Z: _Doubles) -> int: ...
def cut_linkage(Z: _Doubles, n_merges: int, height: float, nodes: Indices) -> None: ...
def number_as_scikit_learn(Z: _Doubles, k: int, labels: Indices) -> None: ...
def select_clusters(
    Z: _Doubles,
    given: SelectionRule,
    weights: _Doubles | None,
    cores: _Doubles,
    labels: Indices,
    probabilities: _Doubles,
    births: _Doubles,
    out: CondensedTree | None,
) -> int: ...

# tree.pxi

def grow_cart(
    given: cart.TrainingSet,
    sparse: cart.SparseColumns | None,
    limits: cart.Limits,
    make_tree: Callable[[int, int, int], CartTree],
    n_threads: int,
    progress: Progress,
) -> CartTree: ...
def grow_forest(
    given: object,
    sparse: object,
    limits: object,
    seeds: _Ints,
    how: object,
    make_tree: Callable[[int, int, int], CartTree],
    n_threads: int,
    progress: Progress,
) -> list[CartTree]: ...
def ask_forest(
    trees: list[CartTree] | list[NodeRecords],
    layout: tuple[int, ...] | None,
    rows: Rows,
    skipped: NDArray[uint8] | None,
    sums: _Doubles | None,
    leaves: Indices | None,
    n_threads: int,
) -> bool: ...
def find_leaves(tree: CartTree, rows: Rows, leaves: Indices, n_threads: int) -> bool: ...
def prune_weakest_links(
    tree: CartTree, most: float, remains: Flags, alphas: _Doubles, impurities: _Doubles
) -> int: ...
def grow_c45(
    given: cart.TrainingSet,
    n_levels: Indices,
    min_weight: float,
    prune: bool,
    raise_subtrees: bool,
    confidence: float,
    deviate: float,
    make_tree: Callable[[int], C45Tree],
    n_threads: int,
    progress: Progress,
) -> C45Tree: ...
def c45_probabilities(tree: C45Tree, rows: Rows, out: _Doubles, n_threads: int) -> None: ...
def order_columns(rows: Rows, orders: _Ints, n_threads: int) -> None: ...
def best_knots(
    rows: _Doubles,
    n_basis: int,
    n_outputs: int,
    values: _Doubles,
    orders: _Ints,
    terms: _Doubles,
    candidates: Indices,
    results: _Doubles,
    n_threads: int,
) -> None: ...

# validity.pxi

def cluster_boundaries(
    points: _Doubles,
    starts: Indices,
    neighbors: Labels,
    weights: _Doubles,
    labelings: Labels,
    out: _Doubles,
    n_threads: int,
) -> None: ...
def cluster_distances(
    given: Pairs,
    as_floats: bool,
    order: _Ints,
    labels: _Ints,
    starts: Indices,
    out: ClusterDistances,
    n_threads: int,
    progress: Progress,
) -> None: ...
def density_distances(
    given: Pairs,
    order: Labels,
    labels: Labels,
    starts: Indices,
    power: float,
    sparseness: _Doubles,
    separations: _Doubles,
    n_threads: int,
    progress: Progress,
) -> None: ...
def center_errors(
    rows: Rows, centers: Rows, labels: _Ints, out: _Doubles, n_threads: int
) -> None: ...

# biclusters.pxi

def find_bicluster(
    masked: Rows,
    original: Rows,
    origin: float,
    limit: float,
    negligible: float,
    alpha: float,
    rows: Flags,
    columns: Flags,
    n_threads: int,
) -> float: ...

# metric_learning.pxi

def itml(
    differences: Rows,
    n_similar: int,
    targets: _Doubles,
    gamma: float,
    max_iter: int,
    tol: float,
    A: _Doubles,
    n_threads: int,
    progress: Progress,
) -> tuple[int, bool]: ...
def nca_gradient(points: Rows, labels: _Ints, gradient: _Doubles, n_threads: int) -> float: ...

# api.pxi

def api_capsule(default_threads: int) -> object: ...
def try_nearest_center(X: Floats, centers: _Doubles, labels: _Ints, squared: _Doubles) -> bool: ...
