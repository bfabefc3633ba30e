"""Checked rows in the form that C reads: float32 or float64, C-ordered or canonical CSR.

On request, dense rows may also stay in one of the types of _compact.py.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coterie._common import Doubles, Floats, Indices, Table
from coterie._native import extension
from coterie.core._data._buffers import as_array, as_stored
from coterie.core._data._column_kinds import column_names, column_types, kind_of_type
from coterie.core._data._compact import BFLOAT16, NARROWEST_COMPACT, is_compact, readable, widened
from coterie.core._data._resources import require_memory

# Row and column numbers are 32-bit. Offsets are not, so rows times columns may be larger.
MAX_LENGTH = 2**31 - 1
# Within this range, sums of squares neither overflow nor vanish in float64.
LARGEST_VALUE = 1e140
SMALLEST_VALUE = 1e-140


class Rows(NamedTuple):
    """Validated rows. Functions of `core` accept them without checking them again."""

    values: Floats
    shape: tuple[int, int]
    magnitude: float = 0.0  # The largest absolute value, after the shift and scale below.
    starts: NDArray[np.int64] | None = None
    columns: NDArray[np.int32] | None = None
    # C reads row i as (values - row_shift[i]) * row_scale[i].
    row_shift: Doubles | None = None
    row_scale: Doubles | None = None
    has_zero_row: bool = False  # Whether some row has the scale 0.
    categories: Sequence[Any] | None = None  # The categories of a mixed table: see _gower.py.
    names: Sequence[Any] | None = None  # The column names of a mixed table.
    n_bits: int = 0  # If positive, the values are bytes that hold this many packed bits a row.

    @property
    def is_sparse(self) -> bool:
        return self.starts is not None

    @property
    def dtype(self) -> np.dtype[Any]:
        """Return the dtype of results, which is float64 for compact values."""
        return self.values.dtype if self.values.itemsize > 2 else np.dtype(np.float64)

    def wide(self) -> "Rows":
        """Return these rows, converted to float64 if they are compact."""
        if self.values.itemsize > 2:
            return self
        require_memory(8 * self.values.size, "A float64 copy of the rows", "store them as float32")
        return self._replace(values=widened(self.values))

    def stored(self) -> Any:
        """Return the rows as a model stores them: `matrix()`, or compact values as they are."""
        return self.matrix() if self.is_sparse else self.values

    def matrix(self) -> Any:
        """Return the stored values as an array or a SciPy CSR array."""
        if not self.is_sparse:
            return self.wide().values
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), shape=self.shape)

    def take(self, indices: ArrayLike) -> Floats:
        """Return a dense copy of some rows."""
        if not self.is_sparse and isinstance(indices, np.ndarray) and indices.dtype.kind == "i":
            return widened(self.stored().take(indices, axis=0))  # Much quicker on narrow rows.
        taken = self.stored()[indices]
        return taken.toarray() if self.is_sparse else widened(taken)

    def as_read(self, indices: Indices) -> Doubles:
        """Return some dense rows as C reads them, which is after their shift and scale."""
        values = self.take(indices).astype(np.float64)
        if self.row_shift is not None:
            values -= self.row_shift[indices, None]
        if self.row_scale is not None:
            values *= self.row_scale[indices, None]
        return values

    def subset(self, indices: NDArray[np.integer[Any]]) -> "Rows":
        """Return a copy of some rows, which keeps their validation, shifts and scales."""
        if self.starts is None or self.columns is None:
            taken = self._replace(values=self.values.take(indices, axis=0))
        else:
            lengths = self.starts[indices + 1] - self.starts[indices]
            starts = starts_of(lengths)
            stored = np.repeat(self.starts[indices] - starts[:-1], lengths) + np.arange(starts[-1])
            taken = self._replace(
                values=self.values[stored], starts=starts, columns=self.columns[stored]
            )
        return taken._replace(
            shape=(len(indices), self.shape[1]),
            row_shift=None if self.row_shift is None else self.row_shift[indices],
            row_scale=None if self.row_scale is None else self.row_scale[indices],
        )

    def first_cell(self, where: NDArray[np.bool_]) -> tuple[int, int]:
        """Return the row and column of the first stored value for which `where` is true."""
        offset = int(where.argmax())
        if self.starts is None or self.columns is None:
            return divmod(offset, self.shape[1])
        return int(np.searchsorted(self.starts, offset, "right")) - 1, int(self.columns[offset])


def stacked_rows(parts: Sequence[Rows]) -> Rows:
    """Return the dense rows of several tables that were prepared alike, one below the other."""
    first, values = parts[0], np.concatenate([part.values for part in parts])

    def joined(name: str) -> Doubles | None:
        arrays = [getattr(part, name) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays)

    return first._replace(
        values=values,
        shape=(len(values), first.shape[1]),
        magnitude=max(part.magnitude for part in parts),
        row_shift=joined("row_shift"),
        row_scale=joined("row_scale"),
        has_zero_row=any(part.has_zero_row for part in parts),
    )


def starts_of(lengths: Indices) -> Indices:
    """Return the offsets of consecutive pieces of these lengths, and then the total length."""
    return np.concatenate([[0], np.cumsum(lengths)])


def as_rows(
    X: Table,
    name: str,
    n_threads: int,
    *,
    allow_nan: bool = False,
    allow_inf: bool = False,
    compact: bool = False,
) -> Rows:
    """Check a table, and copy it only if it is not C-ordered float already.

    Ask for `compact` only if the values go to C, or are read through the methods of `Rows`.
    """
    if isinstance(X, Rows):
        return X if compact else X.wide()
    rows = (
        _sparse_rows(X, name, n_threads)
        if hasattr(X, "tocsr")
        else as_dense(X, name, compact=compact)
    )
    magnitude = extension.largest_magnitude(rows, n_threads)
    if not math.isfinite(magnitude):
        cells = rows._replace(values=readable(rows.values))
        if not allow_nan:
            _refuse(cells, X, np.isnan(cells.values), f"Input {name} contains NaN", "impute it")
        if not allow_inf:
            refuse_infinity(cells, X, name)
        rows = rows.wide()
    return rows._replace(magnitude=magnitude)


def refuse_sparse(X: Table, method: str, name: str = "X") -> None:
    """Raise if `X` is sparse. `method` is what needs dense rows, and `name` the argument."""
    if _is_sparse(X):
        raise TypeError(
            f"Sparse data was passed for {name}, but dense data is required by {method}; "
            f"use {name}.toarray()"
        )


def refuse_sparse_distances(X: Table) -> None:
    """Raise if a precomputed table that must hold every distance is sparse."""
    if _is_sparse(X):
        raise TypeError("A sparse matrix leaves precomputed distances out; pass a dense table")


def _is_sparse(X: Table) -> bool:
    return hasattr(X, "tocsr") or (isinstance(X, Rows) and X.is_sparse)


def refuse_infinity(rows: Rows, X: Table, name: str) -> None:
    _refuse(rows, X, np.isinf(rows.values), f"Input {name} contains infinity", "replace it")


def describe_column(X: Table, column: int) -> str:
    names = column_names(X)
    return f"column {column if names is None else names[column]!r}"


def _refuse(rows: Rows, X: Table, bad: NDArray[np.bool_], fault: str, remedy: str) -> None:
    if bad.any():
        row, column = rows.first_cell(bad)
        where = f"in {describe_column(X, column)} (first in row {row})"
        raise ValueError(f"{fault} {where}; {remedy} or drop those rows")


def check_shape(shape: tuple[int, ...], name: str) -> tuple[int, int]:
    if len(shape) > 2:
        raise ValueError(
            f"Found array with dim {len(shape)}, while dim <= 2 is required; "
            f"reshape {name} to one row for each sample"
        )
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if shape else 'scalar'} array instead as {name}. "
            "Reshape your data with reshape(-1, 1) for a single feature or reshape(1, -1) for a "
            "single sample"
        )
    for length, unit in zip(shape, ("sample", "feature"), strict=True):
        if length == 0:
            raise ValueError(
                f"Found array with 0 {unit}(s) (shape={shape}) while a minimum of 1 is required. "
                f"Check the step that produced {name}"
            )
        if length > MAX_LENGTH:
            raise ValueError(f"{name} has {length:,} {unit}s; split it into at most {MAX_LENGTH:,}")
    return shape[0], shape[1]


def _float_type(dtype: np.dtype[Any], name: str) -> type[np.floating[Any]]:
    if dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported; pass {name}'s real and imaginary parts as columns"
        )
    if dtype.kind in "mMV":
        raise ValueError(
            f"{name} has dtype {dtype}; convert it to plain numbers in a unit of your choice"
        )
    return np.float32 if dtype.kind == "f" and dtype.itemsize == 4 else np.float64


def as_dense(X: Table, name: str, *, compact: bool = False) -> Rows:
    values = _frame_values(X, name) if column_names(X) is not None else as_stored(X)
    _refuse_lists(values, name)
    shape = check_shape(values.shape, name)
    dtype: Any = np.float64 if values.dtype == BFLOAT16 else _float_type(values.dtype, name)
    if compact and is_compact(values) and shape[1] >= NARROWEST_COMPACT and not hasattr(X, "_mask"):
        dtype = values.dtype
    if values.dtype != dtype or not (values.flags.c_contiguous and values.flags.aligned):
        n_bytes = values.size * np.dtype(dtype).itemsize
        require_memory(n_bytes, f"A C-ordered float copy of {name}", "store it in that form")
        try:
            values = np.array(values if dtype == BFLOAT16 else readable(values), dtype, order="C")
        except (TypeError, ValueError) as error:
            raise _name_bad_cell(error, values, X, name) from None
    if (mask := getattr(X, "_mask", None)) is not None and isinstance(X, np.ndarray) and mask.any():
        values = np.where(mask, dtype(np.nan), values)
    return Rows(values, shape)


def _refuse_lists(values: NDArray[Any], name: str) -> None:
    """Refuse one column of lists, which is how a data frame holds embeddings."""
    is_column = values.ndim in (1, 2) and values.size == len(values) > 0
    if values.dtype == object and is_column and isinstance(values.flat[0], list | np.ndarray):
        raise ValueError(
            f"Expected 2D array, got a column of lists as {name}; pass numpy.stack(column)"
        )


def _frame_values(frame: Table, name: str) -> NDArray[Any]:
    """Return a data frame's cells, with NaN for the missing ones."""
    dtypes = column_types(frame)
    for column, dtype in enumerate(dtypes):
        if kind_of_type(dtype) == "time":
            raise ValueError(
                f"{name} has {dtype} in {describe_column(frame, column)}; "
                "drop it, or convert it to numbers in a unit of your choice"
            )
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}
    if not hasattr(frame, "iloc") or kinds == {"b"} or kinds.isdisjoint("Ob"):
        return np.asarray(frame)
    # pandas would turn nullable columns, and booleans beside numbers, into Python objects.
    plain = [getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)) for dtype in dtypes]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in plain):
        return frame.to_numpy(_float_type(np.result_type(*plain), name), na_value=np.nan)
    return frame.to_numpy(object, na_value=np.nan)


def _name_bad_cell(error: Exception, values: NDArray[Any], X: Table, name: str) -> Exception:
    for (row, column), cell in np.ndenumerate(values):
        try:
            float(np.nan if cell is None else cell)
        except (TypeError, ValueError) as fault:
            where = f"in {describe_column(X, column)} of {name} (first in row {row})"
            return type(fault)(f"{fault} {where}; encode that column as numbers or drop it")
    return error


def check_compressed(matrix: Any, name: str) -> None:
    matrix.check_format(full_check=True)
    # SciPy skips this when the last offset is not positive, and its own loops then crash.
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise ValueError(
            f"The index pointer of {name} must be a non-decreasing sequence; build it anew"
        )


def _sparse_rows(X: Table, name: str, n_threads: int) -> Rows:
    from scipy.sparse import csr_array

    shape = check_shape(X.shape, name)
    dtype = _float_type(X.dtype, name)
    if X.format in ("csr", "csc"):
        # A new object has no stale flags, and the check cannot modify the caller's matrix object.
        X = type(X)((X.data, X.indices, X.indptr), shape=shape)
        check_compressed(X, name)
    tidy = csr_array(X)
    rows = _compressed_rows(tidy, dtype)
    if tidy.has_canonical_format:
        return rows
    # Products of sparse matrices and tf-idf rows come unsorted, and SciPy sorts on one thread.
    columns, values = np.empty(len(rows.values), np.int32), np.empty_like(rows.values)
    if not extension.sort_sparse_rows(rows, columns, values, n_threads):
        return rows._replace(columns=columns, values=values)
    tidy = tidy.copy()
    tidy.sum_duplicates()
    return _compressed_rows(tidy, dtype)


def _compressed_rows(matrix: Any, dtype: Any) -> Rows:
    return Rows(
        np.require(matrix.data, dtype, ["C", "A"]),
        (int(matrix.shape[0]), int(matrix.shape[1])),
        starts=np.require(matrix.indptr, np.int64, ["C", "A"]),
        columns=np.require(matrix.indices, np.int32, ["C", "A"]),
    )


def as_sparse(rows: Rows) -> Rows:
    if rows.is_sparse:
        return rows
    from scipy.sparse import csr_array

    sparse = _sparse_rows(csr_array(rows.matrix()), "", 1)
    return rows._replace(values=sparse.values, starts=sparse.starts, columns=sparse.columns)


def as_unit_rows(rows: Rows, n_threads: int, *, centered: bool = False) -> Rows:
    """Return the same values, scaled on reading to unit vectors. A zero row gets the scale 0."""
    if rows.row_scale is not None:
        return rows
    check_range(rows.magnitude)
    scales = np.empty(rows.shape[0])
    shifts = np.empty(rows.shape[0]) if centered else None
    extension.unit_row_factors(rows, shifts, scales, n_threads)
    return rows._replace(
        row_shift=shifts, row_scale=scales, magnitude=1.0, has_zero_row=not scales.all()
    )


def check_range(*magnitudes: float) -> float:
    """Return the largest magnitude. Raise if squared distances would overflow or underflow."""
    largest = max(magnitudes)
    if largest > LARGEST_VALUE or 0 < largest < SMALLEST_VALUE:
        fault = "overflow" if largest > 1 else "underflow"
        raise ValueError(
            f"The largest value in the data is {largest:.3g}, so squared distances would {fault}; "
            f"rescale it to between {SMALLEST_VALUE:g} and {LARGEST_VALUE:g}"
        )
    return largest


def as_weights(
    sample_weight: ArrayLike | None,
    n_rows: int,
    *,
    allow_all_zero: bool = False,
    allow_negative: bool = False,
) -> Doubles | None:
    """Check `sample_weight`, and return one finite float64 weight for each row, or None."""
    if sample_weight is None:
        return None
    weights = np.asarray(as_array(sample_weight), np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        kind = "" if weights.ndim == 1 else "Sample weights must be 1D array or scalar: "
        raise ValueError(
            f"{kind}sample_weight.shape == {weights.shape}, expected {(n_rows,)}! "
            "Give one weight for each row"
        )
    least = -LARGEST_VALUE if allow_negative else 0
    if not (weights.min() >= least and weights.max() <= LARGEST_VALUE):
        row = int(np.argmin((weights >= least) & (weights <= LARGEST_VALUE)))
        fault = (
            "Negative values in data passed to `sample_weight`"
            if weights[row] < 0
            else ("Input sample_weight contains NaN, infinity or a value too large")
        )
        raise ValueError(
            f"{fault}: {weights[row]} in row {row}; use weights from {least:g} to {LARGEST_VALUE:g}"
        )
    if not allow_all_zero and not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number; all are zero")
    return np.require(weights, requirements=["C", "A"])


def as_count(value: Any, name: str, least: int = 1) -> int:
    """Check an integer parameter of a function in `core`, and return it."""
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return min(int(value), 2**62)


def check_tol(tol: float) -> None:
    if not 0 <= tol < math.inf:
        raise ValueError(f"tol must be finite and at least 0, not {tol!r}")


def dense_rows(X: Table, method: str, n_threads: int, *, compact: bool = False) -> Rows:
    refuse_sparse(X, method)
    rows = as_rows(X, "X", n_threads, compact=compact)
    check_range(rows.magnitude)
    return rows


def center_rows(centers: Doubles) -> Rows:
    return Rows(centers, (centers.shape[0], centers.shape[1]), float(np.abs(centers).max()))
