"""What a library pays for one small call: a row of 16 features, and 64 centers."""

import ctypes
from pathlib import Path

import numpy as np

import coterie
from c_table import ADDRESS
from coterie import core
from helpers import run_command


def test_one_row_through_core(benchmark, blobs):
    X = blobs(65, 16, 8)
    benchmark(core.nearest_center, X[:1], X[1:])


def test_one_float32_row_through_core(benchmark, blobs):
    X = blobs(65, 16, 8, dtype=np.float32)
    benchmark(core.nearest_center, X[:1], X[1:])


def test_one_row_into_buffers(benchmark, blobs):
    X = blobs(65, 16, 8)
    benchmark(core.nearest_center, X[:1], X[1:], out=(np.empty(1, np.int32), np.empty(1)))


def test_a_thousand_single_rows_from_c(benchmark, blobs, tmp_path):
    source, library = Path(__file__).with_name("one_row.c"), tmp_path / "one_row.so"
    run_command("cc", "-O2", "-shared", "-fPIC", "-I", coterie.get_include(), source, "-o", library)
    label_each, pointer, size = ctypes.CDLL(library).label_each, ctypes.c_void_p, ctypes.c_int64
    label_each.argtypes = pointer, pointer, size, size, pointer, size, pointer
    X, labels = blobs(1000, 16, 8), np.empty(1000, np.int32)
    rows = X.ctypes.data
    assert benchmark(label_each, ADDRESS, rows, 1000, 16, rows, 64, labels.ctypes.data) == 0
