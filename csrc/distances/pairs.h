// The distance engine as other families see it: any metric, on dense, sparse, packed or precomputed
// input, one cache-sized block of the table at a time.
#pragma once

#include <math.h>

#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

typedef enum {
    SQEUCLIDEAN, // The first three, and MINKOWSKI, may have a weight for each feature.
    EUCLIDEAN,
    MANHATTAN,
    CHEBYSHEV,
    MINKOWSKI,
    COSINE, // Rows carry their inverse norm as row_scale; with a row_shift it is correlation.
    CANBERRA,
    BRAYCURTIS,
    HAMMING, // The rows may be packed bits. For JACCARD to YULE they must be.
    JACCARD,
    DICE,
    ROGERS_TANIMOTO,
    RUSSELL_RAO,
    SOKAL_SNEATH,
    YULE,
    ARC, // The angle between unit vectors: haversine, once rows are mapped to the sphere.
    DOT,
    GOWER,       // The weighted mean of min(|a - b| * scale, 1) over features where neither is NaN.
    MISMATCH,    // Squared differences, but `scales` for each unequal category; NaN adds nothing.
    PRECOMPUTED, // `rows` is the dense table itself.
    CALLBACK,
} metric_kind;

// A callback fills out[i * stride + j], and may run on any thread. A nonzero result stops the call.
typedef int (*block_callback)(void *user, selection rows, selection columns, double *out,
                              int64_t stride);

// The table of distances from each of `rows` to each of `columns`. Both are dense or both sparse;
// sparse ones take SQEUCLIDEAN, EUCLIDEAN, MANHATTAN, COSINE and DOT, with no weights.
typedef struct {
    metric_kind kind;
    double p;
    const double *weights;
    block_callback callback;
    void *user;
    matrix rows, columns;
    bool same;     // The two are one set, and a row's distance to itself is 0.
    bool deciding; // Values will be compared: see `distance_block`.
    // For each feature, this is GOWER's scale, or MISMATCH's cost (-1 for a numeric feature).
    const double *scales;
    // If this is positive, both sides are dense UINT8, and hold this many bits in each row, eight
    // to a byte. Any other bits are 0.
    int64_t n_bits;
} pairs;

// Both are multiples of every tile shape. A block of doubles fills half of a typical L2 cache.
#define BLOCK_ROWS 240
#define BLOCK_COLUMNS 240
// A caller may write this many doubles after the last row of a block.
#define BLOCK_PADDING 16

// One thread's memory for blocks. After `distance_block`, the distance from the i-th row to the
// j-th column is values[i * stride + j]. Rows are padded to whole vectors with arbitrary numbers.
typedef struct {
    _Alignas(CACHE_LINE) const context *ctx;
    void *values;
    int64_t stride;
    double *doubles, *denominators;
    float *floats;
    void *staged, *panel;
    int32_t *slots; // For sparse input, this holds each feature's index in the panel, or 0.
} block_scratch;

// Allocates `count` scratch areas, for blocks of these pairs.
status allocate_block_scratch(const context *ctx, arena *memory, const pairs *source, int count,
                              block_scratch **scratch) PER_ISA(allocate_block_scratch);

// Computes at most BLOCK_ROWS x BLOCK_COLUMNS distances, as `real`. Floats have a relative error
// below 1e-5, or are infinite on overflow. Doubles of `deciding` dense pairs are the exact
// distances that define ties: their terms are added in feature order, with no fused operation.
// Sparse doubles have a relative error below SPARSE_SLACK, so near ties must go on to
// `exact_distance`.
status distance_block(const pairs *source, selection rows, selection columns,
                      block_scratch *scratch) PER_BUILD(distance_block);

#define SPARSE_SLACK 1e-8

// Below this, 1 - cos has lost four digits to cancellation, and half the squared chord is used.
#define SMALL_ANGLE 1e-4

// Returns the sum of squared or absolute differences between two sparse rows, in feature order.
double sparse_difference(const matrix *A, int64_t a, const matrix *B, int64_t b,
                         bool squared) PER_ISA(sparse_difference);

// Returns the exact distance, which defines ties, given the value from a block of doubles.
double exact_distance(const pairs *source, int64_t row, int64_t column,
                      double from_block) PER_ISA(exact_distance);

// Computes the exact distances of listed pairs of dense rows. The metric must be SQEUCLIDEAN,
// EUCLIDEAN, ARC or COSINE, with no weights.
void exact_distances(const pairs *source, const int32_t *rows, const int32_t *columns,
                     int64_t count, double *out) PER_ISA(exact_distances);

// Returns the factor by which a value from a block of doubles can differ from the exact one.
INLINE double block_tolerance(const pairs *source) {
    return is_sparse(&source->rows) ? 1 + 2 * SPARSE_SLACK : 1;
}

// Returns the exact squared Euclidean distance between two dense rows, which defines ties.
INLINE double exact_squared_distance(const matrix *A, int64_t a, const matrix *B, int64_t b) {
    double sum = 0;
    for (int64_t j = 0; j < A->n_cols; j++) {
        double difference = dense_value(A, a, j) - dense_value(B, b, j);
        sum += difference * difference;
    }
    return sum;
}

INLINE double arc_of_squared_chord(double squared) {
    return 2 * asin(squared < 4 ? sqrt(squared) / 2 : 1);
}
