"""Tables of Mercer kernels, on numbers or strings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from coterie._common import Doubles, Floats, KernelLike, KernelParams, Progress, Table
from coterie._native import extension
from coterie.core._data import Rows, as_rows, as_sparse, check_range, require_memory, thread_count
from coterie.core._kernels._strings import as_strings, characters, sparse_range, substring_counts
from coterie.core._kernels._terms import Factor, Terms, takes_strings, terms_of

Points: TypeAlias = Rows | list[str]


class BoundFactor(NamedTuple):
    """A basic kernel with its operands. Only the first factor of a term has a weight."""

    factor: Factor
    rows: Rows
    columns: Rows
    weight: float | None = 1.0
    row_norms: Doubles | None = None
    column_norms: Doubles | None = None


class Gram(NamedTuple):
    """A table of kernel values, not yet computed: see csrc/kernels/kernels.h."""

    factors: list[BoundFactor]
    shape: tuple[int, int]


def as_points(X: Table, name: str, terms: Terms, n_threads: int) -> Points:
    return as_strings(X, name) if takes_strings(terms) else as_rows(X, name, n_threads)


def count_points(points: Points) -> int:
    return points.shape[0] if isinstance(points, Rows) else len(points)


@contextmanager
def explained_overflow() -> Iterator[None]:
    """Reword the error of a native call that met a kernel value that is not finite."""
    try:
        yield
    except ValueError as error:
        if "overflows" not in str(error):
            raise
        raise ValueError(
            "The kernel overflows, or is undefined, on this data; scale the features, or lower "
            "gamma, degree, decay or C"
        ) from None


def _norms(factor: Factor, rows: Rows, n_threads: int) -> Doubles:
    """Return each point's norm under the kernel, or 1 for a point whose kernel values are all 0."""
    squares = np.empty(rows.shape[0])
    with explained_overflow():
        extension.gram_diagonal(
            Gram([BoundFactor(factor, rows, rows)], (len(squares),) * 2), squares, n_threads
        )
    return np.sqrt(np.where(squares > 0, squares, 1))


def _string_operands(
    factor: Factor, A: list[str], B: list[str] | None, n_threads: int
) -> BoundFactor:
    both = A + (B or [])
    longest = max(map(len, both))
    length = min(factor.length, longest + 1)
    if factor.kind == "spectrum":
        rows = substring_counts(both, length)
    else:
        require_memory(
            200 * n_threads * length * longest, "The subsequence kernel", "use shorter strings"
        )
        rows = characters(both)
    # gamma carries the subsequence kernel's common factor, which normalizing would cancel.
    factor = factor._replace(
        length=length, gamma=1.0 if factor.normalize else factor.decay ** (2 * length)
    )
    if B is None:
        return BoundFactor(factor, rows, rows)
    return BoundFactor(factor, sparse_range(rows, 0, len(A)), sparse_range(rows, len(A), len(both)))


def _numeric_operands(factor: Factor, A: Rows, B: Rows | None) -> BoundFactor:
    B = A if B is None else B
    if factor.kind == "precomputed":
        if A.is_sparse:
            raise TypeError("Sparse precomputed kernels are not supported. Use X.toarray()")
        if A.shape[1] != B.shape[0]:
            raise ValueError(
                "Precomputed matrix must be a square matrix, or have a column for each of the "
                f"other rows. Input is a {A.shape[0]}x{A.shape[1]} matrix, for {B.shape[0]} rows"
            )
        return BoundFactor(factor._replace(gamma=0.0), A, A)
    if A.shape[1] != B.shape[1]:
        raise ValueError(
            f"Incompatible dimension for X and Y matrices: X.shape[1] == {A.shape[1]} while "
            f"Y.shape[1] == {B.shape[1]}; give both the same features"
        )
    check_range(A.magnitude, B.magnitude)
    if A.is_sparse != B.is_sparse:
        A, B = as_sparse(A), as_sparse(B)
    return BoundFactor(factor._replace(gamma=factor.gamma_for(A.shape[1])), A, B)


def bind(terms: Terms, A: Points, B: Points | None, n_threads: int) -> Gram:
    """Return the lazy kernel matrix between A and B, or between A and itself."""
    factors = []
    for weight, term in terms:
        for index, factor in enumerate(term):
            if isinstance(A, Rows):
                assert not isinstance(B, list)
                bound = _numeric_operands(factor, A, B)
            else:
                assert not isinstance(B, Rows)
                bound = _string_operands(factor, A, B, n_threads)
            if factor.kind == "cosine" or (factor.on_strings and factor.normalize):
                norms = _norms(bound.factor, bound.rows, n_threads)
                others = norms if B is None else _norms(bound.factor, bound.columns, n_threads)
                bound = bound._replace(row_norms=norms, column_norms=others)
            factors.append(bound._replace(weight=None if index else weight))
    return Gram(factors, (count_points(A), count_points(A if B is None else B)))


def kernel_matrix(
    X: Table,
    Y: Table | None = None,
    *,
    kernel: KernelLike = "rbf",
    kernel_params: KernelParams = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Floats:
    """Return the kernel between the rows of X and of Y (or X). It is float32 if both inputs are.

    `kernel` is a name with its `kernel_params`, or an object from `coterie.kernels`.

    >>> kernel_matrix([[0.0], [1.0]], kernel="rbf", kernel_params={"gamma": 2}).round(3)
    array([[1.   , 0.135],
           [0.135, 1.   ]])
    """
    terms, n_threads = terms_of(kernel, kernel_params), thread_count(n_jobs)
    first = as_points(X, "X", terms, n_threads)
    second = None if Y is None or Y is X else as_points(Y, "Y", terms, n_threads)
    gram = bind(terms, first, second, n_threads)
    single = all(
        isinstance(each, Rows) and each.dtype == np.float32 for each in (first, second or first)
    )
    require_memory(
        (4 if single else 8) * gram.shape[0] * gram.shape[1],
        "The kernel matrix",
        "compute it in blocks of rows; SVC needs no such table",
    )
    out: Floats = np.empty(gram.shape, np.float32 if single else np.float64)
    with explained_overflow():
        extension.gram_matrix(
            gram, second is None and kernel != "precomputed", out, n_threads, progress
        )
    return out
