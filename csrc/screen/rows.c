// Rounds rows to heads and bodies, and bounds what that does to them.
//
// Let u = 2^-24, and x be a centered row. Staging computes x in double, and rounds it by u |x|.
//
//   The rotation. Each of the `depth` coordinates is a float sum, with a chain of c additions, of
//   x times a unit vector that was rounded to float. So the vector y of them errs by at most
//   g |x|, where g = (c + 8) u sqrt(depth).
//
//   The tail. t^2 = |x|^2 - |y|^2 errs by at most h |x|^2, where h = 2.1 g + (d + depth + 8) u / 4
//   covers y and the two sums of squares. t is raised to at least `least_tail`, which brings no two
//   tails farther apart. It then errs by at most h |x|^2 / t.
//
//   The bytes. How far rounding moved a head or a body is measured, and SAFETY covers the floats
//   that measured it.
#include "linalg/products.h"
#include "screen/rounding.h"

#define UNIT_ROUNDOFF 0x1p-24f
#define SAFETY 1.001f
// Beyond this squared length, products of floats could overflow. Such a row gets no bounds.
#define LONGEST_SQUARED 1e30f
// Smaller values are raised to this. Adding it to an error also covers any underflow.
#define TINY 1e-15f

void stage_for_screen(const screen *map, const matrix *X, selection rows, float *staged) {
    int64_t stride = staged_stride(map), d = X->n_cols;
    stage_rows(X, rows, all_features(X), &(frame){map->origin, map->scale}, staged, stride);
    for (int64_t i = 0; d < stride && i < rows.count; i++)
        memset(staged + i * stride + d, 0, (stride - d) * sizeof *staged);
}

// `count` is a multiple of 2 LANES, or of 16.
INLINE float squared_length(const float *values, int64_t count) {
    vec even = {0}, odd = {0};
    int64_t j = 0;
    for (; j + 2 * LANES <= count; j += 2 * LANES) {
        even = vec_fma(even, vec_load(values + j), vec_load(values + j));
        odd = vec_fma(odd, vec_load(values + j + LANES), vec_load(values + j + LANES));
    }
    if (j < count) even = vec_fma(even, vec_load(values + j), vec_load(values + j));
    return sum_of_lanes(even + odd);
}

// An unrotated head errs only by the roundings of staging it and of converting it to steps.
static void copy_rows(const screen *map, const float *staged, int64_t count, float *heads,
                      float *errors) {
    for (int64_t i = 0; i < count; i++, staged += staged_stride(map), heads += map->depth) {
        float squared = squared_length(staged, map->depth);
        bool has_bounds = squared < LONGEST_SQUARED;
        for (int64_t j = 0; j < map->depth; j++) heads[j] = has_bounds ? staged[j] : 0;
        errors[i] = has_bounds ? 4 * UNIT_ROUNDOFF * sqrtf(squared) : INFINITY;
    }
}

void rotate_rows(const screen *map, const float *staged, int64_t count, float *heads,
                 float *errors) {
    if (!map->axes) {
        copy_rows(map, staged, count, heads, errors);
        return;
    }
    int64_t d = map->d, depth = map->depth, stride = staged_stride(map);
    store_products(&(products){map->axes, d, depth, depth, staged, 1, stride, count}, heads, depth);
    float g = (float)(PRODUCT_RUN + d / PRODUCT_RUN + 8) * UNIT_ROUNDOFF * sqrtf((float)depth);
    float h = 2.1f * g + (float)(d + depth + 8) * UNIT_ROUNDOFF / 4;
    const float *tail_axis = map->axes + d * depth;
    for (int64_t i = 0; i < count; i++) {
        float *head = heads + i * depth, squared = squared_length(staged + i * stride, stride);
        if (!(squared < LONGEST_SQUARED)) {
            memset(head, 0, depth * sizeof *head);
            errors[i] = INFINITY;
            continue;
        }
        float remainder = squared - squared_length(head, depth);
        float tail = sqrtf(fmaxf(remainder, map->least_tail * map->least_tail));
        for (int64_t j = 0; j < depth; j++) head[j] += (tail - map->usual_tail) * tail_axis[j];
        // The 1 covers the rounding of the `usual_tail` term, and g that of the last few
        // operations.
        errors[i] = g * (sqrtf(squared) * SAFETY + 1) + h * squared / tail * SAFETY;
    }
}

void measure_halves(const float *head, int64_t depth, float *squares) {
    vec sums = {0};
    for (int64_t j = 0; j < depth; j += LANES)
        sums = vec_fma(sums, vec_load(head + j), vec_load(head + j));
    squares[0] = sum_of_lanes(vec_where(in_first_half(), sums, splat(0)));
    squares[1] = sum_of_lanes(vec_where(in_first_half(), splat(0), sums));
}

typedef struct {
    vec sums;                  // The bytes' sums, for each lane.
    float squared_norm, moved; // `moved` is an upper bound on how far rounding moved the point.
} rounded_point;

// Rounds x times `factors` to bytes. The products must lie within LARGEST_BYTE.
INLINE rounded_point round_to_bytes(const float *x, vec factors, int64_t count, int8_t *bytes) {
    vec moved = {0}, sums = {0}, norms = {0};
    for (int64_t j = 0; j < count; j += LANES) {
        vec steps = vec_load(x + j) * factors, rounded = vec_round(steps);
        store_bytes(bytes + j, rounded);
        moved = vec_fma(moved, steps - rounded, steps - rounded);
        sums += rounded;
        norms = vec_fma(norms, rounded, rounded);
    }
    return (rounded_point){sums, sum_of_lanes(norms), sqrtf(sum_of_lanes(moved)) * SAFETY};
}

// Clips the head to a box, and shrinks each half into a ball. Both are projections onto convex
// sets, so they never increase a distance.
float round_head(int64_t depth, float *head, int8_t *bytes, rounded_row *row) {
    for (int64_t j = 0; j < depth; j += LANES)
        vec_store(head + j,
                  vec_max(splat(-LARGEST_BYTE), vec_min(vec_load(head + j), splat(LARGEST_BYTE))));
    float squares[2], longest = longest_half(depth);
    measure_halves(head, depth, squares);
    vec lengths = vec_sqrt(vec_where(in_first_half(), splat(squares[0]), splat(squares[1])));
    vec shrink = longest / vec_max(lengths, splat(longest));
    rounded_point rounded = round_to_bytes(head, shrink, depth, bytes);
    row->head_correction = short_correction_of(rounded.sums);
    row->half_head_norm = (int32_t)rounded.squared_norm / 2; // It is exact, being below 2^24.
    // This covers the rounding error of the shrinking, which grows with the length of its sums.
    return rounded.moved + 0.01f + (float)depth * longest * UNIT_ROUNDOFF / LANES;
}

void round_body(const float *x, int64_t size, int8_t *bytes, rounded_row *row) {
    float squared = squared_length(x, size);
    if (!(squared < LONGEST_SQUARED)) {
        memset(bytes, 0, size);
        row->body_correction = 0;
        row->body = (body_sizes){.error = INFINITY};
        return;
    }
    vec largest = splat(TINY);
    for (int64_t j = 0; j < size; j += LANES) largest = vec_max(largest, vec_abs(vec_load(x + j)));
    float step = max_of_lanes(largest) / LARGEST_BYTE, norm = sqrtf(squared);
    rounded_point rounded = round_to_bytes(x, splat(1 / step), size, bytes);
    row->body_correction = offset_correction((int32_t)sum_of_lanes(rounded.sums));
    float error = rounded.moved * step + 8 * UNIT_ROUNDOFF * norm + TINY;
    row->body = (body_sizes){step, error, norm, rounded.squared_norm * step * step};
}

static void round_heads(const screen *map, const float *staged, float *heads,
                        const screened_rows *table, selection positions) {
    int64_t depth = map->depth;
    float errors[ROUNDED_ROWS];
    rotate_rows(map, staged, positions.count, heads, errors);
    for (int64_t i = 0; i < positions.count; i++) {
        int64_t position = selected(positions, i);
        rounded_row *row = &table->rows[position];
        float *head = heads + i * depth;
        for (int64_t j = 0; j < depth; j++) head[j] *= map->steps_per_unit;
        row->head_error = round_head(depth, head, table->heads + position * depth, row) +
                          errors[i] * map->steps_per_unit;
        // A block's test allows for its largest error, so one outlier would slow the whole block.
        if (!(row->head_error < sqrtf((float)depth))) {
            row->head_error = 0;
            row->half_head_norm = ALWAYS_NEAR;
        }
    }
}

void round_rows(const screen *map, const matrix *X, selection rows, float *space,
                const screened_rows *table, selection positions) {
    int64_t stride = staged_stride(map), size = map->body_size;
    stage_for_screen(map, X, rows, space);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t position = selected(positions, i);
        table->rows[position] = (rounded_row){0};
        round_body(space + i * stride, size, table->bodies + position * size,
                   &table->rows[position]);
    }
    if (map->depth) round_heads(map, space, space + ROUNDED_ROWS * stride, table, positions);
}

status allocate_screened(arena *memory, const screen *map, int64_t count, screened_rows *table) {
    ALLOCATE(memory, table->heads, count * map->depth);
    ALLOCATE(memory, table->bodies, count * map->body_size);
    ALLOCATE(memory, table->rows, count);
    return OK;
}

typedef struct {
    const screen *map;
    const matrix *X;
    selection rows;
    const screened_rows *table;
    float *space;
} rounding_job;

#define ROWS_PER_TASK (4 * ROUNDED_ROWS)

static status round_some_rows(void *argument, int64_t task, int worker) {
    const rounding_job *job = argument;
    selection all = slice(job->rows, task * ROWS_PER_TASK, ROWS_PER_TASK);
    for (int64_t first = 0; first < all.count; first += ROUNDED_ROWS) {
        selection rows = slice(all, first, ROUNDED_ROWS);
        round_rows(job->map, job->X, rows, job->space + worker * rounding_space(job->map),
                   job->table, rows);
    }
    return OK;
}

status screen_rows(const context *ctx, const screen *map, const matrix *X, selection rows,
                   const screened_rows *table) {
    SCOPED_ARENA(memory);
    rounding_job job = {map, X, rows, table};
    int64_t n_tasks = ceil_div(rows.count, ROWS_PER_TASK);
    ALLOCATE(&memory, job.space, workers_for(ctx, n_tasks) * rounding_space(map));
    return parallel_for(ctx, n_tasks, round_some_rows, &job);
}

status screen_matrix(const context *ctx, arena *memory, const screen *map, const matrix *X,
                     screened_rows *table) {
    TRY(allocate_screened(memory, map, X->n_rows, table));
    return screen_rows(ctx, map, X, row_range(0, X->n_rows), table);
}
