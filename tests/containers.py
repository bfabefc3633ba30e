"""The same four columns in each container and type that users pass as X."""

import importlib.util

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

NAMES = [*"abcd"]
HAS_POLARS = importlib.util.find_spec("polars") is not None  # It does not load under Wine.


def polars_case(build, *others):
    """Return the test case `(build(polars), *others)`, which is skipped without Polars."""
    skip = pytest.mark.skipif(not HAS_POLARS, reason="needs Polars")
    return pytest.param(build(pl) if HAS_POLARS else None, *others, marks=skip, id="polars")


def single_frame(X):
    return pd.DataFrame(X.astype(np.float32), columns=NAMES)


CONTAINERS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "int8": lambda X: X.astype(np.int8),
    "int64": lambda X: X.astype(np.int64),
    "big-endian": lambda X: X.astype(">f4"),
    "Fortran order": lambda X: np.asfortranarray(X, np.float32),
    "objects": lambda X: X.astype(object),
    "lists": lambda X: X.tolist(),
    "float32 vectors": lambda X: list(X.astype(np.float32)),
    "CSR": scipy.sparse.csr_matrix,
    "float32 CSC": lambda X: scipy.sparse.csc_array(X.astype(np.float32)),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas float32": single_frame,
    "pandas float32 and flags": lambda X: single_frame(X).assign(d=X[:, 3] > 20),
    "pandas nullable": lambda X: single_frame(X).astype("Float32"),
}
if HAS_POLARS:
    import polars as pl

    CONTAINERS |= {
        "Polars": lambda X: pl.DataFrame(X, NAMES, orient="row"),
        "Polars float32": lambda X: pl.DataFrame(X.astype(np.float32), NAMES, orient="row"),
    }
