// Mercer kernels, one block of the table at a time, in double.
#pragma once

#include "distances/pairs.h"

typedef enum {
    KERNEL_PLAIN,       // The value v of `source`: a dot product, or a precomputed one.
    KERNEL_POWER,       // (gamma v + coef0)^degree
    KERNEL_TANH,        // tanh(gamma v + coef0)
    KERNEL_EXPONENTIAL, // exp(-gamma v)
    KERNEL_SUBSEQUENCE, // `source` holds strings, as sparse rows whose columns are the characters.
    KERNEL_EXPANDED,    // exp(-gamma (|a|^2 + |b|^2 - 2 v)). Only `expand_kernel` makes it.
} factor_kind;

typedef struct {
    factor_kind kind;
    pairs source;
    double gamma, coef0, degree, decay;
    int64_t length;
    const double *row_norms, *column_norms; // Values are divided by these. Set both or neither.
    bool starts_term;
    double weight;                              // Of the term that it starts.
    const double *row_squares, *column_squares; // For KERNEL_EXPANDED.
} kernel_factor;

// Under the expansion, a Gaussian exponent errs by at most about 4 (d + 2) 2^-53 times gamma
// times the largest squared norm.
#define MOST_NORM_TIMES_WIDTH 2e4

// A sum of weighted products of factors, between two sets.
typedef struct {
    const kernel_factor *factors;
    int64_t n_factors, n_rows, n_columns;
} mercer_kernel;

// One thread's memory. After `kernel_block`, the value for the i-th row and the j-th column is
// values[i * stride + j]. Rows are padded to whole vectors with arbitrary numbers.
typedef struct {
    _Alignas(CACHE_LINE) const context *ctx;
    double *values;
    int64_t stride;
    block_scratch **blocks; // For each factor.
    double *strings;
} kernel_scratch;

status allocate_kernel_scratch(const context *ctx, arena *memory, const mercer_kernel *kernel,
                               int count, kernel_scratch **scratch)
    PER_ISA(allocate_kernel_scratch);

// At most BLOCK_ROWS x BLOCK_COLUMNS values, each of which depends on its own pair alone.
status kernel_block(const mercer_kernel *kernel, selection rows, selection columns,
                    kernel_scratch *scratch) PER_ISA(kernel_block);

// The same, except that a Gaussian kernel may be off by 1e-11 of its size, in a way that depends on
// the block.
status quick_kernel_block(const mercer_kernel *kernel, selection rows, selection columns,
                          kernel_scratch *scratch) PER_ISA(quick_kernel_block);

// Adds to sums[j] the sum over any number of rows of weights[i] times the quick value at (i, j).
// `sums` has room for whole vectors.
status add_kernel_rows(const mercer_kernel *kernel, selection rows, const double *weights,
                       selection columns, kernel_scratch *scratch,
                       double *sums) PER_ISA(add_kernel_rows);

// Replaces a Gaussian kernel of wide rows by one that takes dot products, if that is good to 1e-11.
// Each value still depends on its own pair alone.
status expand_kernel(const context *ctx, arena *memory,
                     const mercer_kernel **kernel) PER_ISA(expand_kernel);

// Whether computing a value takes much longer than reading it from memory.
bool is_costly(const mercer_kernel *kernel) PER_ISA(is_costly);

// Returns whether `kernel_block` gives exactly the same value for (i, j) and (j, i) in one set.
bool is_symmetric_in_bits(const mercer_kernel *kernel) PER_ISA(is_symmetric_in_bits);

// The whole table. If `symmetric`, half of it is computed.
status gram_matrix(context *ctx, const mercer_kernel *kernel, bool symmetric, dtype type,
                   void *out) PER_ISA(gram_matrix);

// The values at (i, i).
status gram_diagonal(context *ctx, const mercer_kernel *kernel, double *out) PER_ISA(gram_diagonal);

// For block.c. Writes the block to `out`, or with `weights` adds its weighted rows to that one row.
// False, with nothing added, if the kernel or the rows do not allow it.
bool gaussian_block(const mercer_kernel *kernel, selection rows, const double *weights,
                    selection columns, kernel_scratch *scratch, double *out)
    PER_ISA(gaussian_block);

int64_t subsequence_scratch_size(const kernel_factor *factor) PER_ISA(subsequence_scratch_size);
status subsequence_block(const kernel_factor *factor, selection rows, selection columns,
                         kernel_scratch *scratch, double *out) PER_ISA(subsequence_block);
