// Chooses a screen from a sample: its origin and axes, its depth, and the size of a step.
//
// The depth is the one at which a trial on other rows costs least. Costs are in cycles of a CPU
// that does 16 multiply-adds of floats in one. They decide nothing but speed.
#include <stdlib.h>

#include "containers/sort.h"
#include "linalg/axes.h"
#include "linalg/products.h"
#include "screen/rounding.h"

// Narrower rows gain too little from a rotation, or from bytes at all.
#define NARROWEST_ROTATED 64
#define NARROWEST 12
// Beyond this width, products of bodies could overflow.
#define WIDEST 8192
// A depth is a multiple of this, which is a whole number of vectors on every instruction set.
#define DEPTH_STEP 16
// More axes than this cost more to find and to apply than they save.
#define MOST_AXES 256

// One row in this many is sampled for the axes, within these bounds. More rows give better axes.
#define ROWS_PER_SAMPLE 8
#define FEWEST_SAMPLED 768
#define MOST_SAMPLED 4096
// An origin and a scale need fewer rows than axes do, and the size of a step fewer still.
#define SAMPLED_FOR_ORIGIN 256
#define SAMPLED_FOR_STEP 192
// A sampled row is left out if its norm is this many times the median norm.
#define OUTLIER 8
// A sample with less variance than this, in units of its median norm, is nearly one repeated row.
#define LEAST_VARIANCE 1e-6
// One head in this many may be clipped. Clipping more makes the steps finer for all the others.
#define HEADS_PER_CLIPPED 10
// Tails below SHORT_TAIL barely tighten the bound, and their square roots magnify rounding. If most
// are that short, all are raised to RAISED_TAIL, and otherwise to LEAST_TAIL.
#define SHORT_TAIL 0.2f
#define RAISED_TAIL 0.3f
#define LEAST_TAIL 0.1f

// A larger trial predicts better, but it runs on one thread.
#define TRIAL_QUERIES 96
#define TRIAL_COLUMNS 1024
// The trial's rows lie this far between evenly spaced rows, so that they are not the sample's.
#define QUERY_PHASE 0.37
#define COLUMN_PHASE 0.61
// The trial reads a row with a larger squared norm as the origin, so that its sums stay finite.
#define LONGEST_TRIED 1e12f
// The trial expects a head's largest coordinate to be this many standard deviations, and its norm
// to be this many times that of its longer half.
#define LARGEST_DEVIATION 3.3f
#define NORM_PER_HALF 1.3f
// Where few pairs of rows pass the test of heads, this share as many pairs with a mean do.
#define PASSING_MEANS 0.3

// A pair costs this much for each byte of its heads, and for testing their product.
#define HEAD_BYTE_COST (1.0 / 64)
#define HEAD_TEST_COST 0.2
// A pair that passes costs this much for its bodies' bounds, and each feature of an exact distance.
#define BODY_BOUNDS_COST 16
#define EXACT_FEATURE_COST 0.5
// Quantizing a row costs a cycle for each feature, and this much more.
#define ROUNDED_ROW_COST 300
// Each pair of the trial costs this much, mostly to select the reaches.
#define TRIAL_PAIR_COST 40
// Finding an axis takes this many products with each sampled row, and with each other axis.
#define PRODUCTS_PER_SAMPLED 6
#define PRODUCTS_PER_AXIS 30
// Planning may find no useful screen, so it is tried only if the search would otherwise cost this
// many times as much as the planning.
#define PLAN_SHARE 4
// A screen is used if it is expected to take at most this share of the plain search's time.
#define WORTHWHILE 0.8

typedef struct {
    const context *ctx;
    const screen_job *job;
    screen *map;
    row_sample sample;
    int64_t n_axes; // It is 0 if no rotation is considered.
    double *axes;
    bool tries_unrotated;
    // This is the best choice so far, with its cost for each pair.
    int64_t depth;
    bool is_rotated;
    double cost;
} plan;

// Returns evenly spaced rows. `phase`, from 0 to 1, shifts them by a fraction of the spacing.
static selection spread_rows(const matrix *X, int64_t count, double phase, int32_t *rows) {
    count = min_int(count, X->n_rows);
    for (int64_t i = 0; i < count; i++)
        rows[i] = (int32_t)(((double)i + phase) * (double)X->n_rows / (double)count);
    return row_list(rows, count);
}

static double median_of_copy(const double *values, int64_t count, double *spare) {
    memcpy(spare, values, count * sizeof *values);
    return select_rank(spare, count, count / 2);
}

// Sets a first origin and scale from medians over a few rows, so that outliers cannot move them.
static void estimate_origin_and_scale(screen *map, const matrix *X, selection sample) {
    enum { FEW = 15 };
    double values[FEW], lengths[FEW] = {0};
    for (int64_t j = 0; j < X->n_cols; j++) {
        double spare[FEW];
        for (int i = 0; i < FEW; i++)
            values[i] = dense_value(X, selected(sample, i * sample.count / FEW), j);
        map->origin[j] = median_of_copy(values, FEW, spare);
        for (int i = 0; i < FEW; i++)
            lengths[i] += (values[i] - map->origin[j]) * (values[i] - map->origin[j]);
    }
    double usual = sqrt(select_rank(lengths, FEW, FEW / 2));
    map->scale = usual > 1e-150 ? 1 / usual : 0;
}

// Sets the origin and the scale, and stages a sample, without its outliers, in those coordinates.
static status draw_sample(plan *p, arena *memory, const matrix *X, int64_t count) {
    screen *map = p->map;
    int64_t stride = staged_stride(map), n_kept = 0;
    int32_t *numbers;
    float *rows, *mean;
    ALLOCATE(memory, numbers, count);
    ALLOCATE(memory, rows, count * stride);
    ALLOCATE_ZEROS(memory, mean, stride);
    selection sample = spread_rows(X, count, 0, numbers);
    estimate_origin_and_scale(map, X, sample);
    if (map->scale == 0) return OK;
    double squares = 0;
    for (int64_t i = 0; i < sample.count; i++) {
        float *row = rows + n_kept * stride;
        if (i % 256 == 0) TRY(checkpoint(p->ctx));
        stage_for_screen(map, X, slice(sample, i, 1), row);
        float squared = dot(row, row, stride);
        if (!(squared < OUTLIER * OUTLIER)) continue;
        for (int64_t j = 0; j < stride; j++) mean[j] += row[j];
        squares += squared;
        n_kept++;
    }
    if (n_kept == 0) return OK;
    for (int64_t j = 0; j < stride; j++) mean[j] /= (float)n_kept;
    double variance = squares / (double)n_kept - dot(mean, mean, stride);
    if (!(variance > LEAST_VARIANCE)) return OK;
    float stretch = (float)(1 / sqrt(variance));
    for (float *row = rows; row < rows + n_kept * stride; row += stride)
        for (int64_t j = 0; j < stride; j++) row[j] = (row[j] - mean[j]) * stretch;
    for (int64_t j = 0; j < map->d; j++) map->origin[j] += mean[j] / map->scale;
    map->scale *= stretch;
    p->sample = (row_sample){rows, n_kept, map->d, stride};
    return OK;
}

// This holds the trial's queries or its columns, with their coordinates on the axes.
typedef struct {
    int64_t count;
    int32_t numbers[TRIAL_COLUMNS];
    float *rows, *scores;
    float squared_norms[TRIAL_COLUMNS], head_norms[TRIAL_COLUMNS], tails[TRIAL_COLUMNS];
} trial_rows;

static status stage_trial(const plan *p, arena *memory, const matrix *X, int64_t count,
                          double phase, trial_rows *out) {
    int64_t stride = staged_stride(p->map);
    selection rows = spread_rows(X, count, phase, out->numbers);
    out->count = rows.count;
    ALLOCATE(memory, out->rows, rows.count * stride);
    stage_for_screen(p->map, X, rows, out->rows);
    for (int64_t i = 0; i < rows.count; i++) {
        float *row = out->rows + i * stride;
        if (!(dot(row, row, stride) < LONGEST_TRIED)) memset(row, 0, stride * sizeof *row);
        out->squared_norms[i] = dot(row, row, stride);
        out->head_norms[i] = 0;
    }
    return OK;
}

static status score_trial(const plan *p, arena *memory, const float *axes, trial_rows *rows) {
    int64_t m = p->n_axes;
    ALLOCATE(memory, rows->scores, rows->count * m);
    products terms = {axes, p->map->d, m, m, rows->rows, 1, staged_stride(p->map), rows->count};
    return store_products_on_pool(p->ctx, &terms, rows->scores, m);
}

static void deepen(trial_rows *rows, int64_t n_axes, int64_t from, int64_t to) {
    for (int64_t i = 0; i < rows->count; i++) {
        const float *scores = rows->scores + i * n_axes + from;
        rows->head_norms[i] += dot(scores, scores, to - from);
        rows->tails[i] = sqrtf(fmaxf(0, rows->squared_norms[i] - rows->head_norms[i]));
    }
}

typedef struct {
    trial_rows queries, columns;
    // Each column's products with all the queries are contiguous.
    float products[TRIAL_COLUMNS * TRIAL_QUERIES];
    float reaches[TRIAL_QUERIES];
    float *by_feature; // The queries or their scores, transposed.
    // The share of pairs within reach is this many times larger in the trial than in the job.
    double excess;
    double measured; // This share of the pairs would pass the test of bodies.
} trial;

// Returns how much rounding `count` coordinates of each of two rows adds to their reach.
static float rounding_margin(int64_t count, float steps_per_unit) {
    return 2 * sqrtf((float)count / 12) / steps_per_unit;
}

// Finds each query's reach. `unrotated_share` gets the share of the pairs that would pass the test
// of unrotated heads, which widens each reach by `margin`.
static status find_reaches(const plan *p, trial *t, double margin, double *unrotated_share) {
    const screen_job *job = p->job;
    int64_t d = p->map->d, stride = staged_stride(p->map), n = t->columns.count;
    int64_t n_past_heads = 0, n_past_bodies = 0;
    transpose(t->queries.rows, stride, t->queries.count, d, t->by_feature, TRIAL_QUERIES);
    products terms = {t->by_feature,   d, TRIAL_QUERIES, TRIAL_QUERIES,
                      t->columns.rows, 1, stride,        n};
    TRY(store_products_on_pool(p->ctx, &terms, t->products, TRIAL_QUERIES));
    double wanted = job->n_nearest * (double)n / (double)job->columns->n_rows;
    int64_t rank = clamp_int((int64_t)(wanted + 0.5), 1, n);
    t->excess = job->n_nearest ? fmax(1, (double)rank / wanted) : 1;
    for (int64_t i = 0; i < t->queries.count; i++) {
        double squared[TRIAL_COLUMNS];
        for (int64_t j = 0; j < n; j++) {
            bool is_itself = job->queries->values == job->columns->values &&
                             t->queries.numbers[i] == t->columns.numbers[j];
            float sum = t->queries.squared_norms[i] + t->columns.squared_norms[j];
            squared[j] = is_itself ? 1e30 : sum - 2 * t->products[j * TRIAL_QUERIES + i];
        }
        double reach = job->n_nearest ? sqrt(fmax(0, select_rank(squared, n, rank - 1)))
                                      : fmin(job->radius * p->map->scale, 1e15);
        double past_heads = reach + margin, past_bodies = reach + 2.0 / LARGEST_BYTE;
        t->reaches[i] = (float)reach;
        for (int64_t j = 0; j < n; j++) {
            n_past_heads += squared[j] <= past_heads * past_heads;
            n_past_bodies += squared[j] <= past_bodies * past_bodies;
        }
    }
    // The column that defines the reach passes in a job of any size, so it is not part of the
    // share.
    if (job->n_nearest) n_past_bodies -= t->queries.count;
    t->measured = (double)n_past_bodies / (double)(n * t->queries.count);
    *unrotated_share = (double)n_past_heads / (double)(n * t->queries.count) / sqrt(t->excess);
    return OK;
}

// Returns the share of the pairs that would pass the test of rotated heads at this depth.
static double share_left(const trial *t, int64_t depth) {
    float steps_per_unit = fminf(LARGEST_BYTE * sqrtf((float)depth) / LARGEST_DEVIATION,
                                 NORM_PER_HALF * longest_half(depth));
    float errors = rounding_margin(depth, steps_per_unit);
    int64_t n_left = 0;
    for (int64_t j = 0; j < t->columns.count; j++)
        for (int64_t i = 0; i < t->queries.count; i++) {
            float gap = t->queries.tails[i] - t->columns.tails[j], outer = t->reaches[i] + errors;
            float heads = t->queries.head_norms[i] + t->columns.head_norms[j] -
                          2 * t->products[j * TRIAL_QUERIES + i];
            n_left += heads + gap * gap <= outer * outer;
        }
    return (double)n_left / (double)(t->columns.count * t->queries.count) / sqrt(t->excess);
}

// Keeps these heads if they are the cheapest so far. The share `left` of the pairs would pass them.
static void consider_heads(plan *p, const trial *t, int64_t depth, bool is_rotated, double left) {
    const screen_job *job = p->job;
    double d = (double)p->map->d;
    // Means pass less often than rows do, but that gain vanishes as the share nears 1.
    if (job->of_means) left *= PASSING_MEANS + (1 - PASSING_MEANS) * left;
    double rotation = is_rotated ? d * COST_IN_FLOATS * job->n_rows / job->n_pairs : 0;
    double cost = HEAD_TEST_COST + (double)depth * (HEAD_BYTE_COST + rotation) +
                  left * (d * COST_IN_BYTES + BODY_BOUNDS_COST) +
                  t->measured * d * EXACT_FEATURE_COST;
    if (cost >= p->cost) return;
    p->cost = cost;
    p->depth = depth;
    p->is_rotated = is_rotated;
}

static status try_each_depth(plan *p, arena *memory, trial *t) {
    int64_t d = p->map->d, m = p->n_axes;
    float *axes;
    ALLOCATE(memory, axes, d * m);
    for (int64_t at = 0; at < d * m; at++) axes[at] = (float)p->axes[at];
    TRY(score_trial(p, memory, axes, &t->queries));
    TRY(score_trial(p, memory, axes, &t->columns));
    transpose(t->queries.scores, m, t->queries.count, m, t->by_feature, TRIAL_QUERIES);
    memset(t->products, 0, sizeof t->products);
    for (int64_t from = 0, depth = DEPTH_STEP; depth <= m; from = depth, depth += DEPTH_STEP) {
        const float *queries = t->by_feature + from * TRIAL_QUERIES;
        const float *columns = t->columns.scores + from;
        products terms = {queries, DEPTH_STEP, TRIAL_QUERIES,   TRIAL_QUERIES, columns,
                          1,       m,          t->columns.count};
        add_products(&terms, 1, t->products, TRIAL_QUERIES);
        deepen(&t->queries, m, from, depth);
        deepen(&t->columns, m, from, depth);
        consider_heads(p, t, depth, true, share_left(t, depth));
    }
    return OK;
}

// Sets the typical tail, and the finest step at which few heads need clipping.
static status choose_step(const plan *p, screen *map) {
    SCOPED_ARENA(memory);
    int64_t depth = map->depth, count = min_int(SAMPLED_FOR_STEP, p->sample.count);
    const float *rows = p->sample.rows + (p->sample.count - count) * p->sample.stride;
    float *heads, errors[SAMPLED_FOR_STEP];
    double values[SAMPLED_FOR_STEP];
    ALLOCATE(&memory, heads, count * depth);
    if (map->axes) {
        map->least_tail = LEAST_TAIL;
        rotate_rows(map, rows, count, heads, errors);
        for (int64_t i = 0; i < count; i++)
            values[i] = dot(heads + i * depth, map->axes + map->d * depth, depth);
        map->usual_tail = (float)select_rank(values, count, count / 2);
        if (map->usual_tail < SHORT_TAIL) map->least_tail = map->usual_tail = RAISED_TAIL;
    }
    rotate_rows(map, rows, count, heads, errors);
    for (int64_t i = 0; i < count; i++) {
        float largest = 1e-3f, halves[2]; // The floor keeps the step finite for a head of zeros.
        for (int64_t j = 0; j < depth; j++) largest = fmaxf(largest, fabsf(heads[i * depth + j]));
        measure_halves(heads + i * depth, depth, halves);
        values[i] =
            fminf(LARGEST_BYTE / largest, longest_half(depth) / sqrtf(fmaxf(halves[0], halves[1])));
    }
    map->steps_per_unit = (float)select_rank(values, count, count / HEADS_PER_CLIPPED);
    return OK;
}

static status run_trial(plan *p) {
    SCOPED_ARENA(memory);
    trial *t;
    ALLOCATE(&memory, t, 1);
    ALLOCATE_ZEROS(&memory, t->by_feature, p->map->d * TRIAL_QUERIES);
    TRY(stage_trial(p, &memory, p->job->queries, TRIAL_QUERIES, QUERY_PHASE, &t->queries));
    TRY(stage_trial(p, &memory, p->job->columns, TRIAL_COLUMNS, COLUMN_PHASE, &t->columns));
    screen unrotated = *p->map;
    unrotated.depth = round_up(unrotated.d, DEPTH_STEP);
    double margin = 0, left;
    if (p->tries_unrotated) {
        TRY(choose_step(p, &unrotated));
        margin = rounding_margin(unrotated.d, unrotated.steps_per_unit);
    }
    TRY(find_reaches(p, t, margin, &left));
    if (p->tries_unrotated) consider_heads(p, t, unrotated.depth, false, left);
    return p->n_axes ? try_each_depth(p, &memory, t) : OK;
}

// Returns how many axes are worth finding from a sample of `count` rows.
static int64_t count_axes(const screen_job *job, int64_t d, int64_t count, bool is_forced) {
    // A head takes at most half a byte per feature, so head and body together take at most 1.5.
    int64_t n_axes = min_int(MOST_AXES, d / 2 / DEPTH_STEP * DEPTH_STEP);
    if (d < NARROWEST_ROTATED) return 0;
    double n_products = (double)(PRODUCTS_PER_SAMPLED * count + PRODUCTS_PER_AXIS * n_axes);
    double cost = (double)n_axes * (PLAN_SHARE * n_products + job->n_rows) * COST_IN_FLOATS;
    double otherwise = fmin(job->plain_cost, job->may_skip_rotation ? COST_IN_FLOATS : INFINITY);
    return is_forced || (has_byte_products() && job->n_pairs * otherwise > cost) ? n_axes : 0;
}

static bool unrotated_may_pay(const screen_job *job) {
    double d = (double)job->columns->n_cols;
    double trial_cost = TRIAL_QUERIES * TRIAL_COLUMNS * (d * COST_IN_FLOATS + TRIAL_PAIR_COST);
    double saving = job->n_pairs * d * (job->plain_cost - COST_IN_BYTES);
    return has_byte_products() && d >= NARROWEST &&
           saving > trial_cost + job->n_rows * (d + ROUNDED_ROW_COST);
}

// Leaves the choice in `depth` and `is_rotated`. `forced` is the forced depth as text, or NULL.
static status choose_heads(plan *p, arena *memory, arena *passing, const char *forced) {
    const screen_job *job = p->job;
    const matrix *X = job->queries->n_rows > job->columns->n_rows ? job->queries : job->columns;
    int64_t d = p->map->d, forced_depth = forced ? round_up(atoi(forced), DEPTH_STEP) : 0;
    int64_t count = clamp_int(X->n_rows / ROWS_PER_SAMPLE, FEWEST_SAMPLED, MOST_SAMPLED);
    bool is_forced = forced || job->is_forced;
    p->n_axes = forced && !forced_depth ? 0 : count_axes(job, d, count, is_forced);
    p->tries_unrotated = job->may_skip_rotation && (is_forced || unrotated_may_pay(job));
    p->cost = is_forced ? INFINITY : WORTHWHILE * job->plain_cost * (double)d;
    if (!p->n_axes && !p->tries_unrotated) return OK;

    ALLOCATE_ZEROS(memory, p->map->origin, p->map->body_size);
    TRY(draw_sample(p, passing, X, p->n_axes ? count : SAMPLED_FOR_ORIGIN));
    if (p->sample.count == 0) return OK;
    bool has_axes = p->n_axes && p->sample.count >= p->n_axes;
    ALLOCATE(passing, p->axes, d * p->n_axes);
    if (has_axes) TRY(leading_axes(p->ctx, &p->sample, p->n_axes, p->axes, &has_axes));
    if (!has_axes) p->n_axes = 0;
    if (!has_axes || !forced_depth) return run_trial(p);
    p->depth = min_int(forced_depth, p->n_axes);
    p->is_rotated = true;
    return OK;
}

static bool is_ruled_out(const context *ctx, const matrix *X) {
    return is_sparse(X) || X->n_cols > WIDEST ||
           (forced_route(ctx, "screen_depth") && !is_screen_forced(ctx));
}

status plan_screen(const context *ctx, arena *memory, const screen_job *job, screen *planned) {
    SCOPED_ARENA(passing);
    int64_t d = max_int(job->columns->n_cols, DEPTH_STEP);
    *planned = (screen){d, .body_size = round_up(d, VEC_BYTES)};
    if (is_ruled_out(ctx, job->queries) || is_ruled_out(ctx, job->columns)) return OK;
    plan p = {ctx, job, planned};
    TRY(choose_heads(&p, memory, &passing, forced_route(ctx, "screen_depth")));
    if (p.depth == 0) return OK;
    if (p.is_rotated) {
        ALLOCATE(memory, planned->axes, (d + 1) * p.depth);
        TRY(even_out_axes(ctx, p.axes, d, p.n_axes, p.depth, planned->axes));
    }
    planned->depth = p.depth;
    if (p.is_rotated) note_route(ctx, "screen_depth", "%d", (int)p.depth);
    else note_route(ctx, "screen_depth", "unrotated");
    return choose_step(&p, planned);
}

status plan_bodies(const context *ctx, arena *memory, const matrix *X, screen *planned) {
    SCOPED_ARENA(passing);
    *planned = (screen){X->n_cols, .body_size = round_up(X->n_cols, VEC_BYTES)};
    if (is_ruled_out(ctx, X) || !has_byte_products()) return OK;
    plan p = {ctx, .map = planned};
    ALLOCATE_ZEROS(memory, planned->origin, planned->body_size);
    return draw_sample(&p, &passing, X, SAMPLED_FOR_ORIGIN);
}
