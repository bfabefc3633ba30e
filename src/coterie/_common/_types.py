"""Names for the types that cross the layers, and the results that `core` and `reference` share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Anything with rows: an array, nested lists, a data frame or a SciPy sparse matrix.
Table: TypeAlias = Any
# Memory for a result: a NumPy array, or any writable one with DLPack or the buffer protocol.
Buffer: TypeAlias = Any
Buffers: TypeAlias = tuple[Buffer, ...] | None
Floats: TypeAlias = NDArray[np.floating[Any]]
Doubles: TypeAlias = NDArray[np.float64]
Labels: TypeAlias = NDArray[np.int32]
Indices: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Intervals: TypeAlias = NDArray[np.uint16]
MetricLike: TypeAlias = str | Callable[..., float]
MetricParams: TypeAlias = Mapping[str, Any] | None
# A name, or an object from `coterie.kernels`.
KernelLike: TypeAlias = Any
KernelParams: TypeAlias = Mapping[str, Any] | None
# Quoted, because importing numpy.random takes as long as importing all of `core`.
Seed: TypeAlias = "int | np.random.RandomState | np.random.Generator | None"
# Called now and then, on the calling thread, with the fraction of the work that is done.
Progress: TypeAlias = Callable[[float], object] | None


class RadiusNeighbors(NamedTuple):
    """Query i's neighbors are `indices[indptr[i] : indptr[i + 1]]`, as in a CSR matrix.

    The indices have 32 bits, unlike the 64 of `knn`, because this result can be very large.
    """

    indptr: Indices
    indices: NDArray[np.int32]
    distances: Doubles


class Boundaries(NamedTuple):
    """The fields of `cluster_boundary` in csrc/validity/validity.h, by clustering and cluster."""

    outer: Doubles
    inner: Doubles
    inner_edges: Doubles
    valley: Doubles


class ClusterDistances(NamedTuple):
    """For each row, its distances to its own cluster and to the others.

    `within` is the mean distance to the other rows of its cluster, or 0. `between` is the least
    mean distance to the rows of another cluster, and `neighbors` is that cluster's rank among the
    distinct labels. `farthest` is the greatest distance within its cluster, `closest` the least
    to a row outside.
    """

    within: Doubles
    between: Doubles
    neighbors: Labels
    farthest: Doubles | None
    closest: Doubles | None


class Communities(NamedTuple):
    """Leiden's result."""

    labels: Indices
    modularity: float


class Levels(NamedTuple):
    """Nested communities, a column for each level. The other fields describe the first level."""

    labels: Indices
    modularity: float
    resolution: float


class Descent(NamedTuple):
    """UMAP's optimizer settings. Points at the distance r have the similarity 1 / (1 + a r^2b)."""

    a: float
    b: float
    n_epochs: int
    learning_rate: float = 1.0
    repulsion_strength: float = 1.0
    negative_sample_rate: int = 5


class DensityClusters(NamedTuple):
    """HDBSCAN's result. `births` is the distance at which a row's cluster appears; 0 for noise."""

    labels: Indices
    probabilities: Doubles
    births: Doubles
    core_distances: Doubles
    linkage_matrix: Doubles


class Split(NamedTuple):
    """A CART split. `gain` is the decrease in weight times impurity, and `left` flags each row.

    The threshold is NaN for a categorical feature, and infinite where only missing values go right.
    """

    feature: int
    threshold: float
    gain: float
    left: Flags


class C45Tree(NamedTuple):
    """A C4.5 tree, with its nodes in breadth-first order. `value` has each node's class weights.

    A categorical split has the threshold NaN and a child for each category.
    """

    first_child: Indices
    n_children: Indices
    feature: Indices
    threshold: Doubles
    value: Doubles


class MarsModel(NamedTuple):
    """A MARS model. Each term, the intercept first, has factors and a coefficient per output."""

    features: Indices
    knots: Doubles
    kinds: Indices
    coefficients: Doubles
    gcv: float
    rss: float
    r2: float


class GridClusters(NamedTuple):
    """Each row's cluster, and the intervals and the cluster of each dense cell."""

    labels: Indices
    cells: Intervals
    cell_labels: Indices


class LloydStep(NamedTuple):
    """One assignment. `sums`, `weights` and `inertia` add up across blocks of rows."""

    labels: Labels
    sums: Doubles
    weights: Doubles
    inertia: float


class KMeansResult(NamedTuple):
    """A k-means fit. `n_occupied` counts the clusters that hold a row of positive weight."""

    centers: Floats
    labels: Labels
    inertia: float
    n_iter: int
    n_occupied: int


class CellTree(NamedTuple):
    """Levels of k-means centers, from the top down. The last level holds the leaves.

    Cell i of level l + 1 is a child of the cell `parents[l][i]` of level l. Every cell above the
    leaves has a child.
    """

    centers: list[Floats]
    parents: list[Labels]


class HierarchicalResult(NamedTuple):
    """A k-means fit whose centers are the leaves of a tree. The rest is as in `KMeansResult`."""

    tree: CellTree
    labels: Labels
    inertia: float
    n_iter: int
    n_occupied: int


class RunningMeans(NamedTuple):
    """The state of mini-batch k-means. `counts` is the weight that each center has been given."""

    centers: Doubles
    counts: Doubles
    n_unreviewed: int = 0  # The number of rows seen since the last check for starved centers.
    n_steps: int = 0


class MiniBatchResult(NamedTuple):
    """A mini-batch k-means fit. `inertia` is an estimate from the last batches."""

    means: RunningMeans
    inertia: float


class Bisection(NamedTuple):
    """A bisecting k-means fit. A child is the index of a later split, or -1 - label for a leaf."""

    centers: Floats
    labels: Labels
    inertia: float
    n_occupied: int
    children: Indices
    split_centers: Floats


# A function that draws initial centers when called with (X, n_clusters, random_state=...).
StartFunction: TypeAlias = Callable[..., Any]
# A function that takes a table and returns a result for each row.
RowFunction: TypeAlias = Callable[[Doubles], Any]
# A name, or a convex function and its gradient.
DivergenceLike: TypeAlias = str | tuple[RowFunction, RowFunction]


class IsodataResult(NamedTuple):
    """An ISODATA fit, with the three limits that it used."""

    centers: Floats
    labels: Labels
    inertia: float
    n_iter: int
    min_cluster_size: int
    max_std: float
    merge_distance: float


class Mixture(NamedTuple):
    """A Gaussian mixture, in the shapes of `GaussianMixture`. Densities need no `covariances`."""

    weights: Doubles
    means: Doubles
    precisions_cholesky: Doubles
    covariance_type: str = "full"
    covariances: Doubles | None = None


class Priors(NamedTuple):
    """The priors of a Bayesian mixture. `covariance` has the shape of one component's."""

    is_process: bool  # A Dirichlet process over the weights, or else a Dirichlet distribution.
    concentration: float
    mean_precision: float
    mean: Doubles
    degrees_of_freedom: float
    covariance: Doubles


class Posterior(NamedTuple):
    """A `Mixture` of expected values, and each component's share of the rows' weight."""

    weights: Doubles
    means: Doubles
    precisions_cholesky: Doubles
    covariance_type: str
    covariances: Doubles
    counts: Doubles
    log_weights: Doubles  # The E step adds these to the log-densities, in place of log(weights).


class MixtureStep(NamedTuple):
    """Sufficient statistics. Every field adds up across blocks of rows, under one mixture.

    With r a row's weight times its responsibility and e the row minus the component's mean, they
    are the sums of r, of r e, of r e e' (only its diagonal for "diag" and "spherical"), and of the
    weighted log-densities.
    """

    weights: Doubles
    sums: Doubles
    squares: Doubles
    log_likelihood: float


class MixtureResult(NamedTuple):
    """An EM fit, with the mean log-likelihood that each iteration started from."""

    mixture: Any  # A `Mixture` or a `Posterior`.
    lower_bounds: Doubles
    converged: bool


class KMeansBatch(NamedTuple):
    """Many k-means fits. Each field is indexed by problem."""

    labels: Any
    centers: Any
    inertia: Doubles
    n_iter: Indices
    status: NDArray[np.str_]


class GroupFits(NamedTuple):
    """Labels in the order of the rows, and models and statuses by group key."""

    labels: Labels
    models: Mapping[Any, Any]
    status: dict[Any, str]


class LinearFit(NamedTuple):
    """A linear classifier, with one row of `coef` for each output; two classes have one."""

    coef: Doubles
    intercept: Doubles
    n_iter: int
    converged: bool


class OpticsResult(NamedTuple):
    """The order in which OPTICS visits the rows. The other fields are indexed by row."""

    ordering: Indices
    core_distances: Doubles
    reachability: Doubles
    predecessors: Indices


class SmoResult(NamedTuple):
    """A two-class SVM, which decides by the sign of K(x, X) @ dual_coef + intercept.

    `squared_norm` is |w|^2 in the kernel's feature space, and the margin is 1 / |w|.
    """

    dual_coef: Doubles
    intercept: float
    squared_norm: float
    primal_objective: float
    dual_objective: float
    n_iter: int
    converged: bool


class KMedoidsResult(NamedTuple):
    """A k-medoids fit. A label is a position in `medoids`, which holds row numbers."""

    medoids: Indices
    labels: Labels
    inertia: float
    n_iter: int
    converged: bool


class Consensus(NamedTuple):
    """One clustering from many. The leaves of `linkage_matrix` are the rows in `anchors`."""

    labels: Indices
    anchors: Indices
    linkage_matrix: Doubles
    row_stability: Doubles
    cluster_stability: Doubles


class Biclusters(NamedTuple):
    """For each bicluster: flags for its rows and its columns, and its mean squared residue."""

    rows: Flags
    columns: Flags
    residues: Doubles
    delta: float


class LearnedMetric(NamedTuple):
    """The distance between x and y is the length of `components @ (x - y)`."""

    components: Doubles
    n_iter: int
    converged: bool
