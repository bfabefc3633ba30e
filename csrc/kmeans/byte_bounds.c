// The distance between two rows on the grid is known to the last unit, and the true one differs
// from it by no more than the two have been moved.
#include "kmeans/byte_bounds.h"

#include "simd/bytes.h"

#define CENTERS_PER_TASK 32
// The least step, as a share of the largest value, that the search's floats can still resolve.
#define FINEST_STEP 1e-12

status byte_bounds_init(byte_bounds *bytes, const center_search *search, arena *memory) {
    int64_t k = search->centers.n_rows, d = search->X->n_cols;
    *bytes = (byte_bounds){search, .stride = round_up(d, VEC_BYTES)};
    if (!has_byte_products() || d > WIDEST_GRID) return OK;
    TRY(make_byte_grid(search->ctx, memory, search->X, &bytes->grid));
    double step = bytes->grid.bytes ? search->coordinates.scale / bytes->grid.coordinates.scale : 0;
    if (step < FINEST_STEP) return OK;
    bytes->step = (float)step;
    ALLOCATE_ZEROS(memory, bytes->centers, k * bytes->stride);
    ALLOCATE(memory, bytes->squared_norms, k);
    ALLOCATE(memory, bytes->errors, k);
    return OK;
}

static status round_some_centers(void *argument, int64_t task, int worker) {
    (void)worker;
    SCOPED_ARENA(memory);
    byte_bounds *bytes = argument;
    const matrix *all = &bytes->search->centers;
    float *staged;
    ALLOCATE(&memory, staged, bytes->grid.stride);
    selection centers = block_of(all->n_rows, CENTERS_PER_TASK, task);
    for (int64_t c = centers.first; c < centers.first + centers.count; c++) {
        int8_t *out = bytes->centers + c * bytes->stride;
        byte_row center = round_to_grid(&bytes->grid, all, c, staged, out);
        offset_bytes(out, bytes->grid.stride);
        bytes->squared_norms[c] = center.squared_norm;
        bytes->errors[c] = center.moved + center.clipped;
    }
    return OK;
}

status round_centers(byte_bounds *bytes) {
    int64_t n_tasks = ceil_div(bytes->search->centers.n_rows, CENTERS_PER_TASK);
    return parallel_for(bytes->search->ctx, n_tasks, round_some_centers, bytes);
}

// Squared distances on the grid, or one less. A row's last vector runs into the next row, where
// the centers have zeros.
INLINE void measure(int count, const byte_bounds *bytes, int64_t row, const int32_t *centers,
                    float *squared) {
    const int8_t *staged[BYTE_DOTS];
    int32_t products[BYTE_DOTS];
    FOR_UNROLLED(i, count) staged[i] = bytes->centers + centers[i] * bytes->stride;
    byte_dots(count, bytes->grid.bytes + row * bytes->grid.stride, staged, bytes->stride, products);
    FOR_UNROLLED(i, count) {
        int32_t score = products[i] + bytes->grid.rows[row].bias;
        squared[i] = (float)(bytes->squared_norms[centers[i]] - 2 * score);
    }
}

void bound_by_bytes(const byte_bounds *bytes, int64_t row, int32_t *centers, int64_t count,
                    float *floors, float *ceilings) {
    int64_t i = 0;
    for (; i + BYTE_DOTS <= count; i += BYTE_DOTS)
        measure(BYTE_DOTS, bytes, row, centers + i, floors + i);
    for (; i < count; i++) measure(1, bytes, row, centers + i, floors + i);
    float own_error = bytes->grid.rows[row].moved + bytes->grid.rows[row].clipped;
    memset(centers + count, 0, LANES * sizeof *centers);
    for (i = 0; i < count; i += LANES) {
        vec squared = vec_load(floors + i);
        vec errors = (vec_lookup(bytes->errors, centers + i) + own_error) * ROUND_UP;
        vec least = vec_sqrt(vec_max(squared, (vec){0})) * ROUND_DOWN - errors;
        vec most = vec_sqrt(squared + 1) * ROUND_UP + errors;
        vec_store(floors + i,
                  vec_max(least * bytes->step * ROUND_DOWN - UNDERFLOW_SLACK, (vec){0}));
        vec_store(ceilings + i, most * bytes->step * ROUND_UP + UNDERFLOW_SLACK);
    }
}
