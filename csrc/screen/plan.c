// Chooses a screen from a sample: its origin and axes, its depth, and the size of a step.
//
// The depth is the one at which a trial on other rows costs least. Costs are in cycles of a CPU
// that does 16 multiply-adds of floats in one. They decide nothing but speed.
#include "containers/sort.h"
#include "linalg/axes.h"
#include "linalg/products.h"
#include "screen/rounding.h"

// Rows narrower than NARROWEST gain too little. Beyond WIDEST, products of bodies could overflow.
#define NARROWEST 64
#define WIDEST 8192
// One row in this many is sampled for the axes, within these bounds.
#define ROWS_PER_SAMPLE 8
#define FEWEST_SAMPLED 768
#define MOST_SAMPLED 4096
#define SAMPLED_FOR_ORIGIN 256
#define TRIAL_QUERIES 96
#define TRIAL_COLUMNS 1024
// A sampled row is left out if its norm is this many times the median norm.
#define OUTLIER 8
// Planning may find no useful screen, so it is tried only if the plain search would cost this many
// times as much as the planning.
#define PLAN_SHARE 4
// A screen is used if it is expected to take at most this share of the plain search's time.
#define WORTHWHILE 0.8

typedef struct {
    const context *ctx;
    const screen_job *job;
    screen *map;
    row_sample sample;
    int64_t n_axes;
    double *axes;
} plan;

// A head takes at most half a byte per feature, so head and body together take at most 1.5.
static int64_t deepest_head(int64_t d) { return min_int(DEEPEST_HEAD, d / 2 / 16 * 16); }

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
    if (!(variance > 1e-6)) return OK;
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
                          double phase, const float *axes, trial_rows *out) {
    int64_t stride = staged_stride(p->map), m = p->n_axes;
    selection rows = spread_rows(X, count, phase, out->numbers);
    out->count = rows.count;
    ALLOCATE(memory, out->rows, rows.count * stride);
    ALLOCATE(memory, out->scores, rows.count * m);
    stage_for_screen(p->map, X, rows, out->rows);
    for (int64_t i = 0; i < rows.count; i++) {
        float *row = out->rows + i * stride;
        if (!(dot(row, row, stride) < 1e12f)) memset(row, 0, stride * sizeof *row);
        out->squared_norms[i] = dot(row, row, stride);
        out->head_norms[i] = 0;
    }
    products terms = {axes, p->map->d, m, m, out->rows, 1, stride, rows.count};
    return store_products_on_pool(p->ctx, &terms, out->scores, m);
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
} trial;

// Finds each query's reach, and the share of the pairs that would pass the test of bodies.
static status find_reaches(const plan *p, trial *t, double *share) {
    const screen_job *job = p->job;
    int64_t d = p->map->d, stride = staged_stride(p->map), n = t->columns.count, n_left = 0;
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
        double outer = reach + 2.0 / LARGEST_BYTE;
        t->reaches[i] = (float)reach;
        for (int64_t j = 0; j < n; j++) n_left += squared[j] <= outer * outer;
    }
    // The column that defines the reach passes in a job of any size, so it is not part of the
    // share.
    if (job->n_nearest) n_left -= t->queries.count;
    *share = (double)n_left / (double)(n * t->queries.count);
    return OK;
}

// Returns the share of the pairs that would pass the test of heads at this depth.
static double share_left(const trial *t, int64_t depth) {
    float root = sqrtf((float)depth);
    float steps_per_unit = fminf(LARGEST_BYTE * root / 3.3f, 1.3f * longest_half(depth));
    float errors = 2 * root / sqrtf(12) / steps_per_unit;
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

static status choose_depth(const plan *p, int64_t *chosen) {
    SCOPED_ARENA(memory);
    const screen_job *job = p->job;
    int64_t d = p->map->d, m = p->n_axes;
    trial *t;
    float *axes;
    ALLOCATE(&memory, t, 1);
    ALLOCATE_ZEROS(&memory, t->by_feature, d * TRIAL_QUERIES);
    ALLOCATE(&memory, axes, d * m);
    for (int64_t at = 0; at < d * m; at++) axes[at] = (float)p->axes[at];
    TRY(stage_trial(p, &memory, job->queries, TRIAL_QUERIES, 0.37, axes, &t->queries));
    TRY(stage_trial(p, &memory, job->columns, TRIAL_COLUMNS, 0.61, axes, &t->columns));
    double measured, least = WORTHWHILE * job->plain_cost * (double)d;
    TRY(find_reaches(p, t, &measured));
    double body_cost = (double)d * COST_IN_BYTES + 16, exact_cost = (double)d / 2;
    transpose(t->queries.scores, m, t->queries.count, m, t->by_feature, TRIAL_QUERIES);
    memset(t->products, 0, sizeof t->products);
    *chosen = 0;
    for (int64_t depth = 16; depth <= m; depth += 16) {
        int64_t from = depth - 16;
        products terms = {t->by_feature + from * TRIAL_QUERIES,
                          16,
                          TRIAL_QUERIES,
                          TRIAL_QUERIES,
                          t->columns.scores + from,
                          1,
                          m,
                          t->columns.count};
        add_products(&terms, 1, t->products, TRIAL_QUERIES);
        deepen(&t->queries, m, from, depth);
        deepen(&t->columns, m, from, depth);
        double left = share_left(t, depth);
        // Means pass less often than rows do, but that gain vanishes as the share nears 1.
        if (job->of_means) left *= 0.3 + 0.7 * left;
        double rotation = (double)(d * depth) * COST_IN_FLOATS * job->n_rows / job->n_pairs;
        double cost =
            0.5 + (double)depth / 64 + rotation + left * body_cost + measured * exact_cost;
        if (cost >= least) continue;
        least = cost;
        *chosen = depth;
    }
    return OK;
}

// Sets the typical tail, and the finest step at which nine heads in ten need no clipping.
static status choose_step(const plan *p) {
    SCOPED_ARENA(memory);
    enum { COUNT = 192 };
    screen *map = p->map;
    int64_t depth = map->depth, count = min_int(COUNT, p->sample.count);
    const float *rows = p->sample.rows + (p->sample.count - count) * p->sample.stride;
    float *heads, errors[COUNT];
    double values[COUNT];
    ALLOCATE(&memory, heads, count * depth);
    map->least_tail = 0.1f;
    map->usual_tail = 0;
    rotate_rows(map, rows, count, heads, errors);
    for (int64_t i = 0; i < count; i++)
        values[i] = dot(heads + i * depth, map->axes + map->d * depth, depth);
    map->usual_tail = (float)select_rank(values, count, count / 2);
    // Short tails barely tighten the bound, and taking their square roots magnifies rounding.
    if (map->usual_tail < 0.2f) map->least_tail = map->usual_tail = 0.3f;
    rotate_rows(map, rows, count, heads, errors);
    for (int64_t i = 0; i < count; i++) {
        float largest = 1e-3f, halves[2];
        for (int64_t j = 0; j < depth; j++) largest = fmaxf(largest, fabsf(heads[i * depth + j]));
        measure_halves(heads + i * depth, depth, halves);
        values[i] =
            fminf(LARGEST_BYTE / largest, longest_half(depth) / sqrtf(fmaxf(halves[0], halves[1])));
    }
    map->steps_per_unit = (float)select_rank(values, count, count / 10);
    return OK;
}

status plan_screen(const context *ctx, arena *memory, const screen_job *job, screen *planned) {
    SCOPED_ARENA(passing);
    const matrix *X = job->queries->n_rows > job->columns->n_rows ? job->queries : job->columns;
    int64_t d = max_int(X->n_cols, 16), forced = forced_screen_depth;
    *planned = (screen){d, .body_size = round_up(d, VEC_BYTES)};
    if (is_sparse(X) || d > WIDEST || forced < 0) return OK;
    if (d < NARROWEST && !job->among_near_rows) return OK;
    int64_t count = clamp_int(X->n_rows / ROWS_PER_SAMPLE, FEWEST_SAMPLED, MOST_SAMPLED);
    plan p = {ctx, job, planned, .n_axes = deepest_head(d)};
    if (job->among_near_rows) p.n_axes = max_int(p.n_axes, min_int(d / 16 * 16, NARROWEST));
    double plan_cost = (double)(d * p.n_axes) *
                       ((double)(6 * count + 30 * p.n_axes) + job->n_rows / 4) * COST_IN_FLOATS;
    bool may_pay =
        has_byte_products() && job->n_pairs * (double)d * job->plain_cost > PLAN_SHARE * plan_cost;
    if (!forced && !may_pay && !job->among_near_rows) return OK;

    ALLOCATE_ZEROS(memory, planned->origin, planned->body_size);
    TRY(draw_sample(&p, &passing, X, count));
    if (p.sample.count < p.n_axes) return OK;
    bool is_sound;
    ALLOCATE(&passing, p.axes, d * p.n_axes);
    TRY(leading_axes(ctx, &p.sample, p.n_axes, p.axes, &is_sound));
    if (!is_sound) return OK;
    int64_t depth = p.n_axes;
    if (!job->among_near_rows) TRY(choose_depth(&p, &depth));
    if (forced) depth = min_int(round_up(forced, 16), p.n_axes);
    if (depth == 0) return OK;
    ALLOCATE(memory, planned->axes, (d + 1) * depth);
    TRY(even_out_axes(ctx, p.axes, d, p.n_axes, depth, planned->axes));
    planned->depth = depth;
    last_screen_depth = (int)depth;
    return choose_step(&p);
}

status plan_bodies(const context *ctx, arena *memory, const matrix *X, screen *planned) {
    SCOPED_ARENA(passing);
    *planned = (screen){X->n_cols, .body_size = round_up(X->n_cols, VEC_BYTES)};
    if (is_sparse(X) || X->n_cols > WIDEST || !has_byte_products() || forced_screen_depth < 0)
        return OK;
    plan p = {ctx, .map = planned};
    ALLOCATE_ZEROS(memory, planned->origin, planned->body_size);
    return draw_sample(&p, &passing, X, SAMPLED_FOR_ORIGIN);
}
