"""Checked rows and buffers, and the threads and memory that a call may use."""

from coterie.core._data._blocks import by_blocks
from coterie.core._data._buffers import OutputType, as_array, as_output, as_outputs
from coterie.core._data._build import api_capsule, instruction_sets
from coterie.core._data._column_kinds import (
    column_names,
    column_types,
    exceeds_float64,
    kind_of_type,
    read_columns,
)
from coterie.core._data._compact import NARROWEST_COMPACT, is_compact, readable, widened
from coterie.core._data._encoding import encode_values, steps_of
from coterie.core._data._equal_rows import DistinctRows, distinct_rows
from coterie.core._data._resources import (
    available_memory,
    fits_in_memory,
    require_memory,
    serial_blas,
    thread_count,
)
from coterie.core._data._rows import (
    LARGEST_VALUE,
    MAX_LENGTH,
    SMALLEST_VALUE,
    Rows,
    as_count,
    as_dense,
    as_rows,
    as_sparse,
    as_unit_rows,
    as_weights,
    center_rows,
    check_compressed,
    check_range,
    check_shape,
    check_tol,
    dense_rows,
    describe_column,
    refuse_infinity,
    refuse_sparse,
    refuse_sparse_distances,
    stacked_rows,
    starts_of,
)
from coterie.core._data._scratch import scratch_array
from coterie.core._data._symmetry import is_symmetric
from coterie.core._data._waiting import interruptibly

__all__ = [
    "LARGEST_VALUE",
    "MAX_LENGTH",
    "NARROWEST_COMPACT",
    "SMALLEST_VALUE",
    "DistinctRows",
    "OutputType",
    "Rows",
    "api_capsule",
    "as_array",
    "as_count",
    "as_dense",
    "as_output",
    "as_outputs",
    "as_rows",
    "as_sparse",
    "as_unit_rows",
    "as_weights",
    "available_memory",
    "by_blocks",
    "center_rows",
    "check_compressed",
    "check_range",
    "check_shape",
    "check_tol",
    "column_names",
    "column_types",
    "dense_rows",
    "describe_column",
    "distinct_rows",
    "encode_values",
    "exceeds_float64",
    "fits_in_memory",
    "instruction_sets",
    "interruptibly",
    "is_compact",
    "is_symmetric",
    "kind_of_type",
    "read_columns",
    "readable",
    "refuse_infinity",
    "refuse_sparse",
    "refuse_sparse_distances",
    "require_memory",
    "scratch_array",
    "serial_blas",
    "stacked_rows",
    "starts_of",
    "steps_of",
    "thread_count",
    "widened",
]
