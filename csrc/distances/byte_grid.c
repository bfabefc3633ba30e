#include "distances/byte_grid.h"

#include "containers/sort.h"
#include "simd/bytes.h"

#define SAMPLED_ROWS 256
#define ROWS_PER_TASK 256
// A sampled row is an outlier if its gaps to the others are this many times the median gap.
#define OUTLIER_GAP 16

byte_row round_to_grid(const byte_grid *grid, const matrix *X, int64_t row, float *staged,
                       int8_t *out) {
    int64_t d = X->n_cols;
    stage_rows(X, row_range(row, 1), all_features(X), &grid->coordinates, staged, 0);
    vec moved = {0}, clipped = {0}, sum = {0};
    ivec squares = {0};
    for (int64_t j = 0; j < d; j += LANES) {
        vec given = vec_load_first(staged + j, min_int(LANES, d - j));
        vec x = vec_max(splat(-LARGEST_BYTE), vec_min(given, splat(LARGEST_BYTE)));
        vec rounded = vec_round(x);
        store_bytes(out + j, rounded);
        clipped = vec_fma(clipped, given - x, given - x);
        moved = vec_fma(moved, x - rounded, x - rounded);
        sum += rounded;
        squares += __builtin_convertvector(rounded * rounded, ivec);
    }
    int32_t squared_norm = sum_of_int_lanes(squares);
    int32_t first_squares =
        sum_of_int_lanes((ivec)vec_where(in_first_half(), (vec)squares, splat(0)));
    // The allowances cover the rounding of the staged floats and of these sums.
    return (byte_row){
        .bias = offset_correction((int32_t)sum_of_lanes(sum)) - squared_norm / 2,
        .squared_norm = squared_norm,
        .moved = sqrtf(sum_of_lanes(moved)) * 1.001f + 2e-5f * sqrtf((float)d),
        .clipped = sqrtf(sum_of_lanes(clipped)) * 1.001f,
        .short_correction = short_correction_of(sum),
        .longer_half = sqrtf((float)max_int(first_squares, squared_norm - first_squares)) * 1.001f,
    };
}

static status round_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    SCOPED_ARENA(memory);
    byte_grid *grid = argument;
    float *staged;
    ALLOCATE(&memory, staged, grid->stride);
    selection rows = block_of(grid->X->n_rows, ROWS_PER_TASK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        grid->rows[row] =
            round_to_grid(grid, grid->X, row, staged, grid->bytes + row * grid->stride);
    return OK;
}

// Returns evenly spaced rows, except those that are far from both the previous and the next.
static selection sample_ordinary_rows(const matrix *X, int32_t rows[SAMPLED_ROWS]) {
    int64_t step = ceil_div(X->n_rows, SAMPLED_ROWS), count = ceil_div(X->n_rows, step);
    double gaps[SAMPLED_ROWS], positive[SAMPLED_ROWS]; // A gap runs from a sampled row to the next.
    int64_t n_positive = 0, n_kept = 0;
    for (int64_t i = 0; i < count; i++) {
        gaps[i] = 0;
        for (int64_t j = 0; j < X->n_cols; j++) {
            double gap =
                fabs(dense_value(X, i * step, j) - dense_value(X, (i + 1) % count * step, j));
            if (gap > gaps[i]) gaps[i] = gap;
        }
        if (gaps[i] > 0) positive[n_positive++] = gaps[i];
    }
    double limit = n_positive ? OUTLIER_GAP * select_rank(positive, n_positive, n_positive / 2) : 0;
    for (int64_t i = 0; i < count; i++)
        if (fmin(gaps[i], gaps[(i + count - 1) % count]) <= limit)
            rows[n_kept++] = (int32_t)(i * step);
    return row_list(rows, n_kept);
}

// The box is fitted to a sample, so that outliers are clipped and do not coarsen the grid.
status make_byte_grid(const context *ctx, arena *memory, const matrix *X, byte_grid *grid) {
    int64_t d = X->n_cols;
    *grid = (byte_grid){X, .stride = round_up(d, LANES)};
    double *low, *high, widest = 0;
    ALLOCATE_ZEROS(memory, low, grid->stride + LANES);
    ALLOCATE(memory, high, d);
    int32_t sampled[SAMPLED_ROWS];
    selection sample = sample_ordinary_rows(X, sampled);
    for (int64_t i = 0; i < sample.count; i++)
        for (int64_t j = 0; j < d; j++) {
            double value = dense_value(X, selected(sample, i), j);
            if (i == 0 || value < low[j]) low[j] = value;
            if (i == 0 || value > high[j]) high[j] = value;
        }
    for (int64_t j = 0; j < d; j++) {
        widest = fmax(widest, high[j] - low[j]);
        low[j] += (high[j] - low[j]) / 2;
    }
    if (widest < 1e-150) return OK;
    grid->coordinates = (frame){low, 2 * LARGEST_BYTE / widest};
    ALLOCATE(memory, grid->bytes, X->n_rows * grid->stride);
    ALLOCATE(memory, grid->rows, X->n_rows);
    return parallel_for(ctx, ceil_div(X->n_rows, ROWS_PER_TASK), round_rows, grid);
}
