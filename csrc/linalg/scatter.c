// The part of axes.c that runs in float.
#include "linalg/axes.h"
#include "linalg/products.h"

status apply_scatter(const context *ctx, const row_sample *sample, int64_t m, float *scores,
                     float *axes) {
    products along_axes = {axes, sample->d, m, m, sample->rows, 1, sample->stride, sample->count};
    products back = {scores, sample->count, m, m, sample->rows, sample->stride, 1, sample->d};
    TRY(store_products_on_pool(ctx, &along_axes, scores, m));
    return store_products_on_pool(ctx, &back, axes, m);
}
