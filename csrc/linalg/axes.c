// Subspace iteration (Halko, Martinsson and Tropp 2011): multiply the axes by the sample's scatter,
// and make them orthonormal again. The products with the sample run in float, since any orthonormal
// axes are valid, and better ones only bound more tightly.
#include "linalg/axes.h"

#include "linalg/cholesky.h"
#include "runtime/memory.h"

#define ITERATIONS 3
// Each step adds this multiple of the old axes, so that a sample of low rank still gives
// independent axes.
#define SHIFT 1e-4

typedef struct {
    const context *ctx;
    int64_t d, m;
    double *axes, *spare; // d x m
    double *gram, *inverse;
} basis;

static status find_gram(const basis *b, const double *columns) {
    products terms = {columns, b->d, b->m, b->m, columns, b->m, 1, b->m};
    return store_products_on_pool(b->ctx, &terms, b->gram, b->m);
}

// With R'R the Gram matrix of `from`, the columns of `from` times the inverse of R are orthonormal.
static status orthonormalize(const basis *b, const double *from, double *to) {
    bool is_singular;
    TRY(find_gram(b, from));
    for (int64_t j = 0; j < b->m; j++) b->gram[b->m * b->m + j] = 1e-30;
    TRY(cholesky(b->ctx, b->gram, b->m, b->m, &is_singular));
    TRY(invert_cholesky(b->ctx, b->gram, b->m, b->m, b->inverse));
    products terms = {b->inverse, b->m, b->m, b->m, from, 1, b->m, b->d};
    return store_products_on_pool(b->ctx, &terms, to, b->m);
}

status leading_axes(const context *ctx, const row_sample *sample, int64_t n_axes, double *axes,
                    bool *is_sound) {
    SCOPED_ARENA(memory);
    int64_t d = sample->d, m = n_axes;
    basis b = {ctx, d, m, axes};
    float *rounded, *scores;
    ALLOCATE(&memory, b.spare, d * m);
    ALLOCATE(&memory, b.gram, cholesky_size(m));
    ALLOCATE(&memory, b.inverse, m * m);
    ALLOCATE(&memory, rounded, d * m);
    ALLOCATE(&memory, scores, sample->count * m);
    for (int64_t j = 0; j < d; j++)
        for (int64_t axis = 0; axis < m; axis++)
            b.spare[j * m + axis] = sample->rows[axis * sample->stride + j] + 1e-2 * (j == axis);
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        TRY(orthonormalize(&b, b.spare, axes));
        for (int64_t at = 0; at < d * m; at++) rounded[at] = (float)axes[at];
        TRY(apply_scatter(ctx, sample, m, scores, rounded));
        for (int64_t at = 0; at < d * m; at++)
            b.spare[at] = rounded[at] / (double)sample->count + SHIFT * axes[at];
    }
    // A second pass removes the rounding error of the first.
    TRY(orthonormalize(&b, b.spare, axes));
    memcpy(b.spare, axes, d * m * sizeof *axes);
    TRY(orthonormalize(&b, b.spare, axes));
    TRY(find_gram(&b, axes));
    *is_sound = true;
    for (int64_t at = 0; at < m * m; at++)
        *is_sound &= fabs(b.gram[at] - (at % (m + 1) == 0)) <= AXES_DEFECT;
    return OK;
}

// Rotates the axes by a discrete cosine transform, which spreads their variance evenly over all
// coordinates. The transform is orthonormal, so distances do not change.
status even_out_axes(const context *ctx, const double *axes, int64_t d, int64_t n_axes,
                     int64_t depth, float *evened) {
    SCOPED_ARENA(memory);
    double *cosines, *waves, *turned;
    ALLOCATE(&memory, cosines, 4 * depth);
    ALLOCATE(&memory, waves, depth * depth);
    ALLOCATE(&memory, turned, d * depth);
    for (int64_t at = 0; at < 4 * depth; at++)
        cosines[at] = sqrt(2 / (double)depth) * cos(M_PI * (double)at / (double)(2 * depth));
    // A stride that is coprime to the depth scatters the frequencies among the axes. Otherwise the
    // leading axes would all peak at the same few coordinates.
    int64_t stride = 3 * depth / 8 + 1;
    while (common_divisor(stride, depth) > 1) stride++;
    for (int64_t axis = 0; axis < depth - 1; axis++)
        for (int64_t j = 0; j < depth; j++)
            waves[axis * depth + j] =
                cosines[(2 * j + 1) * ((axis + 1) * stride % depth) % (4 * depth)];
    products terms = {waves, depth - 1, depth, depth, axes, 1, n_axes, d};
    TRY(store_products_on_pool(ctx, &terms, turned, depth));
    for (int64_t at = 0; at < d * depth; at++) evened[at] = (float)turned[at];
    for (int64_t j = 0; j < depth; j++) evened[d * depth + j] = (float)sqrt(1 / (double)depth);
    return OK;
}
