import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from containers import polars_case
from coterie.core._data._rows import as_rows

X = np.array([[1, 0, 2], [0, 3, 0], [4, 5, 6], [0, 0, 0]])


def read(table):
    return as_rows(table, "X", 2)


def unaligned(values):
    return np.frombuffer(b"\0" + values.astype(float).tobytes(), offset=1).reshape(values.shape)


@pytest.mark.parametrize(
    "table",
    [
        X.tolist(),
        *(X.astype(dtype) for dtype in ["u1", "i8", "f2", ">f8", np.longdouble, object]),
        np.asfortranarray(X, float),
        np.repeat(X, 2, axis=1).astype(float)[:, ::2],
        X[::-1].astype(float)[::-1],
        unaligned(X),
        np.ma.masked_array(X, False),
        pd.DataFrame(X),
        pd.DataFrame(X, columns=list("abc")).astype({"a": "Int64", "b": "Float32"}),
        pd.DataFrame(X).astype("category"),
        polars_case(lambda pl: pl.DataFrame(X)),
        *(
            scipy.sparse.csr_array(X).asformat(form)
            for form in ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"]
        ),
    ],
)
def test_containers(table):
    rows = read(table)
    assert (rows.dtype, rows.magnitude) == (np.float64, 6)
    assert_array_equal(rows.take(range(4)), X)


@pytest.mark.parametrize(
    "table",
    [
        X.astype(">f4"),
        pd.DataFrame(X).astype("Float32"),
        polars_case(lambda pl: pl.DataFrame(X).cast(pl.Float32)),
        scipy.sparse.csr_matrix(X, dtype="f4"),
    ],
)
def test_float32_stays_float32(table):
    assert read(table).dtype == np.float32


def test_c_ordered_floats_are_not_copied(dtype, tmp_path):
    np.save(tmp_path / "X.npy", X.astype(dtype))
    for table in (X.astype(dtype), np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert np.shares_memory(read(table).values, table)
    sparse = scipy.sparse.csr_array(X.astype(dtype))
    assert np.shares_memory(read(sparse).values, sparse.data)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_untidy_sparse_rows_are_read_and_left_alone(index_type):
    table = scipy.sparse.csr_array(([1.0, 3.0, 3.0, 5.0], [1, 0, 1, 2], [0, 3, 3, 4]), shape=(3, 3))
    table.indices, table.indptr = table.indices.astype(index_type), table.indptr.astype(index_type)
    assert_array_equal(read(table).take(range(3)), [[3, 4, 0], [0, 0, 0], [0, 0, 5]])
    assert (table.data.tolist(), table.indices.tolist()) == ([1, 3, 3, 5], [1, 0, 1, 2])


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("has_repeats", [False, True])
def test_shuffled_sparse_rows_are_sorted_as_scipy_sorts_them(dtype, n_threads, has_repeats, rng):
    lengths = np.r_[rng.integers(70, size=700), 64, 65, 9000]
    columns = np.concatenate([rng.choice(9000, length, replace=False) for length in lengths])
    if has_repeats:
        columns[-1] = columns[-2]
    values, starts = rng.normal(size=len(columns)).astype(dtype), np.r_[0, lengths.cumsum()]
    table = scipy.sparse.csr_array((values, columns, starts), shape=(len(lengths), 9000))
    rows = as_rows(table, "X", n_threads)
    assert_array_equal(table.indices, columns)
    table.sum_duplicates()
    assert_array_equal(rows.starts, table.indptr)
    assert_array_equal(rows.columns, table.indices)
    assert_array_equal(rows.values, table.data)


def test_sparse_indices_out_of_range_never_reach_c():
    table = scipy.sparse.csr_array(X)
    table.indices[0] = 99
    with pytest.raises(ValueError, match="indices"):
        read(table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[1, 2], [3, np.nan], [np.nan, 4]], r"NaN in column 1 \(first in row 1\); impute"),
        ([[1, None]], r"NaN in column 1 \(first in row 0\)"),
        ([[1, 2], [-np.inf, 3]], r"infinity in column 0 \(first in row 1\)"),
        (np.ma.masked_equal(X, 5), r"NaN in column 1 \(first in row 2\)"),
        (scipy.sparse.csr_array([[0, 0], [0, np.nan]]), r"NaN in column 1 \(first in row 1\)"),
        (
            pd.DataFrame({"age": [1, 2], "income": pd.array([1, None])}),
            r"NaN in column 'income' \(first in row 1\)",
        ),
        polars_case(
            lambda pl: pl.DataFrame({"age": [1, 2], "income": [1, None]}),
            r"NaN in column 'income' \(first in row 1\)",
        ),
        (
            pd.DataFrame({"age": [1, 2], "town": ["7", "Ely"]}),
            r"'Ely' in column 'town' of X \(first in row 1\)",
        ),
        polars_case(
            lambda pl: pl.DataFrame({"age": [1, 2], "town": ["7", "Ely"]}),
            r"'Ely' in column 'town' of X \(first in row 1\)",
        ),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), "column 'day'.*convert it"),
        ([1, 2, 3], "Expected 2D array.*Reshape"),
        (np.zeros((2, 2, 2)), "dim 3"),
        (np.zeros((0, 3)), "0 sample"),
        (np.zeros((3, 0)), "0 feature"),
        (X * 1j, "Complex"),
    ],
)
def test_errors_name_the_cell(table, message):
    with pytest.raises(ValueError, match=message):
        read(table)


def test_a_copy_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="GB"):
        read(np.broadcast_to(1, (10**9, 10**4)))
