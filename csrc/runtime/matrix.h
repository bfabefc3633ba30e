// Borrowed views of the caller's rows, and the index arithmetic that goes with them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

// The types after the first two are "compact": dense input alone may have them. Their values are
// read as doubles, and their answers are those of FLOAT64.
typedef enum { FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT8, UINT8 } dtype;

// A matrix is dense and C-ordered, or CSR with sorted, distinct columns. Row numbers fit in 32
// bits, but offsets need 64.
typedef struct {
    const void *values;
    dtype type;
    int64_t n_rows, n_cols;
    const int64_t *starts; // NULL for dense rows
    const int32_t *columns;
    // Row i is read as (values - row_shift[i]) * row_scale[i], which lets angular metrics work on
    // unit rows with no copy. Either may be NULL, and sparse rows have no shift.
    const double *row_shift, *row_scale;
} matrix;

// A selection is `count` rows: those listed in `index` or, if that is NULL, consecutive rows from
// `first` on.
typedef struct {
    int64_t first, count;
    const int32_t *index;
} selection;

INLINE int64_t min_int(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max_int(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t clamp_int(int64_t a, int64_t low, int64_t high) {
    return max_int(low, min_int(a, high));
}
INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}
INLINE int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

INLINE selection row_range(int64_t first, int64_t count) { return (selection){first, count, NULL}; }
INLINE selection row_list(const int32_t *index, int64_t count) {
    return (selection){0, count, index};
}
INLINE int64_t selected(selection rows, int64_t i) {
    return rows.index ? rows.index[i] : rows.first + i;
}
// Returns at most `limit` of the rows, from position `from` on.
INLINE selection slice(selection rows, int64_t from, int64_t limit) {
    int64_t count = min_int(limit, rows.count - from);
    return rows.index ? row_list(rows.index + from, count) : row_range(rows.first + from, count);
}
// Returns block number `block`, when n rows are cut into blocks of `size`.
INLINE selection block_of(int64_t n, int64_t size, int64_t block) {
    return slice(row_range(0, n), block * size, size);
}

INLINE matrix dense_matrix(const void *values, dtype type, int64_t n_rows, int64_t n_cols) {
    return (matrix){.values = values, .type = type, .n_rows = n_rows, .n_cols = n_cols};
}
INLINE bool is_sparse(const matrix *X) { return X->starts != NULL; }
INLINE bool is_compact(dtype type) { return type > FLOAT64; }
// The constant holds each type's size in bytes, as one hexadecimal digit.
INLINE int64_t item_size(dtype type) { return (0x112284 >> 4 * type) & 15; }
INLINE int64_t n_stored(const matrix *X) {
    return is_sparse(X) ? X->starts[X->n_rows] : X->n_rows * X->n_cols;
}
// Returns the mean number of stored values in a row, which is the cost of reading one.
INLINE int64_t mean_row_length(const matrix *X) { return max_int(1, n_stored(X) / X->n_rows); }
INLINE const void *dense_row(const matrix *X, int64_t row) {
    return (const char *)X->values + row * X->n_cols * item_size(X->type);
}
// This function is not inlined, so that the loops over floats stay small.
__attribute__((pure)) double compact_value(dtype type, const void *values, int64_t offset);

INLINE double typed_value(dtype type, const void *values, int64_t offset) {
    if (__builtin_expect(is_compact(type), 0)) return compact_value(type, values, offset);
    return type == FLOAT32 ? ((const float *)values)[offset] : ((const double *)values)[offset];
}
INLINE double stored_value(const matrix *X, int64_t offset) {
    return typed_value(X->type, X->values, offset);
}
// Runs the call with `type` as a constant, so that each type gets a loop of its own.
#define WITH_TYPE(given, type, call)                                                               \
    do {                                                                                           \
        switch (given) {                                                                           \
            TYPE_CASE(FLOAT32, type, call)                                                         \
            TYPE_CASE(FLOAT64, type, call)                                                         \
            TYPE_CASE(FLOAT16, type, call)                                                         \
            TYPE_CASE(BFLOAT16, type, call)                                                        \
            TYPE_CASE(INT8, type, call)                                                            \
            TYPE_CASE(UINT8, type, call)                                                           \
        }                                                                                          \
    } while (0)
#define TYPE_CASE(name, type, call)                                                                \
    case name: {                                                                                   \
        const dtype type = name;                                                                   \
        call;                                                                                      \
        break;                                                                                     \
    }

INLINE double shift_of(const matrix *X, int64_t row) {
    return X->row_shift ? X->row_shift[row] : 0;
}
INLINE double scale_of(const matrix *X, int64_t row) {
    return X->row_scale ? X->row_scale[row] : 1;
}
INLINE double dense_value(const matrix *X, int64_t row, int64_t column) {
    return (stored_value(X, row * X->n_cols + column) - shift_of(X, row)) * scale_of(X, row);
}
INLINE double sparse_value(const matrix *X, int64_t row, int64_t column) {
    for (int64_t first = X->starts[row], end = X->starts[row + 1]; first < end;) {
        int64_t middle = (first + end) / 2;
        if (X->columns[middle] == column) return stored_value(X, middle);
        if (X->columns[middle] < column) first = middle + 1;
        else end = middle;
    }
    return 0;
}
INLINE double weight_of(const double *weights, int64_t row) { return weights ? weights[row] : 1; }
