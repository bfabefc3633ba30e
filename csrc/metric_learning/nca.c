// Neighborhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov 2004). Row i
// picks j != i with chance p[i][j], the softmax of -|z[i] - z[j]|^2, and so one of its own class
// with chance p[i]. The objective is the sum of p[i]. With w[i][j] = p[i][j] (same class - p[i]),
// each pair adds 2 w[i][j] (z[j] - z[i]) to the gradient at z[i], and takes as much from that at
// z[j].
//
// Only TILE_ROWS rows of w exist at a time. The rows are cut into parts by the problem's shape;
// each part has a gradient of its own, and these are added in order.
#include "metric_learning/metric_learning.h"
#include "runtime/memory.h"
#include "simd/exp_log.h"
#include "simd/pack.h"

// More parts use more threads, and each takes the memory of a gradient.
#define MOST_PARTS 64
#define PARTS_AT_ANY_COST 8
#define GRADIENT_VALUES (1 << 21)
#define LEAST_PART_ROWS 128
// Points whose weights stay in the first-level cache while all features use them.
#define RUN (8 * PANEL)
// Probabilities below exp(-FARTHEST) count as 0, which avoids slow subnormal products.
#define FARTHEST 300

typedef struct {
    const context *ctx;
    const matrix *Z;
    int64_t n, d, padded, n_parts;
    double *panels, *classes; // Padding has no class.
    double *gradients;        // For each part, laid out as `panels` is.
    double *objectives;
    double *weights, *pulls; // For each worker: TILE_ROWS x padded, and d x TILE_ROWS vectors.
    double *gradient;
} nca_job;

// Returns the offset of a point's first feature in `panels`.
INLINE int64_t offset_of(const nca_job *job, int64_t point) {
    return (point - point % PANEL) * job->d + point % PANEL;
}

static void measure(const nca_job *job, const double *const *rows, double *squared) {
    for (int64_t first = 0, padded = job->padded; first < padded; first += PANEL) {
        tile sums;
        tile_fill(sums, 0);
        tile_accumulate(sums, add_squared_difference, NULL, WHOLE_TILE,
                        job->panels + first * job->d, rows, job->d);
        FOR_TILE(WHOLE_TILE, r, v) vec_store(squared + r * padded + first + v * LANES, sums[r][v]);
    }
}

// Turns a row's squared distances into its w, and returns its p.
static double weigh(const nca_job *job, int64_t row, double *w) {
    const double *classes = job->classes;
    int64_t padded = job->padded;
    w[row] = INFINITY;
    for (int64_t j = job->n; j < padded; j++) w[j] = INFINITY;
    vec least[TILE_VECS], own = splat(classes[row]), inside = {0}, outside = {0};
    FOR_TILE_VECS(v) least[v] = splat(INFINITY);
    for (int64_t j = 0; j < padded; j += PANEL)
        FOR_TILE_VECS(v) least[v] = vec_min(least[v], vec_load(w + j + v * LANES));
    FOR_TILE_VECS(v) least[0] = vec_min(least[0], least[v]);
    double nearest = min_of_lanes(least[0]);
    for (int64_t j = 0; j < padded; j += LANES) {
        vec excess = vec_load(w + j) - nearest, chance = {0};
        mask counts = lanes_less(excess, splat(FARTHEST));
        mask same = lanes_equal(vec_load(classes + j), own);
        if (mask_bits(counts))
            chance = vec_where(counts, vec_exp(-vec_min(excess, splat(FARTHEST))), chance);
        inside += vec_where(same, chance, splat(0));
        outside += vec_where(same, splat(0), chance);
        vec_store(w + j, chance);
    }
    // The right and wrong classes are summed separately, because 1 - p would lose precision.
    double right = sum_of_lanes(inside), wrong = sum_of_lanes(outside), total = right + wrong;
    vec attract = splat(wrong / (total * total)), repel = splat(-right / (total * total));
    for (int64_t j = 0; j < padded; j += LANES) {
        mask same = lanes_equal(vec_load(classes + j), own);
        vec_store(w + j, vec_load(w + j) * vec_where(same, attract, repel));
    }
    return right / total;
}

// Adds w (z[j] - z[i]) for a run of points j: to the rows' `pulls`, and negated to the points'.
static void pull(const nca_job *job, const double *const *rows, const double *weights,
                 int64_t first, double *pulls, double *gradient) {
    int64_t d = job->d, count = min_int(RUN, job->padded - first);
    const double *panels = job->panels;
    vec w[RUN / LANES][TILE_ROWS];
    for (int64_t j = 0; j < count; j += LANES)
        FOR_TILE_ROWS(r) w[j / LANES][r] = vec_load(weights + r * job->padded + first + j);
    for (int64_t f = 0; f < d; f++, pulls += TILE_ROWS * LANES) {
        vec own[TILE_ROWS], sums[TILE_ROWS];
        FOR_TILE_ROWS(r) {
            own[r] = splat(rows[r][f]);
            sums[r] = vec_load(pulls + r * LANES);
        }
        for (int64_t panel = 0; panel < count / PANEL; panel++)
            FOR_TILE_VECS(v) {
                int64_t at = (first + panel * PANEL) * d + f * PANEL + v * LANES;
                vec point = vec_load(panels + at), pushed = vec_load(gradient + at);
                FOR_TILE_ROWS(r) {
                    vec gap = point - own[r], weight = w[panel * TILE_VECS + v][r];
                    sums[r] = vec_fma(sums[r], weight, gap);
                    pushed = vec_fnma(pushed, weight, gap);
                }
                vec_store(gradient + at, pushed);
            }
        FOR_TILE_ROWS(r) vec_store(pulls + r * LANES, sums[r]);
    }
}

static status sum_part(void *argument, int64_t part, int worker) {
    const nca_job *job = argument;
    int64_t d = job->d, padded = job->padded, n_strips = ceil_div(job->n, TILE_ROWS);
    double *gradient = job->gradients + part * padded * d, objective = 0;
    double *weights = job->weights + worker * TILE_ROWS * padded;
    double *pulls = job->pulls + worker * d * TILE_ROWS * LANES;
    memset(gradient, 0, padded * d * sizeof *gradient);
    for (int64_t number = part; number < n_strips; number += job->n_parts) {
        TRY(checkpoint(job->ctx));
        selection strip = block_of(job->n, TILE_ROWS, number);
        const double *rows[TILE_ROWS];
        FOR_TILE_ROWS(r) rows[r] = dense_row(job->Z, strip.first + min_int(r, strip.count - 1));
        measure(job, rows, weights);
        for (int64_t r = 0; r < strip.count; r++)
            objective += weigh(job, strip.first + r, weights + r * padded);
        memset(weights + strip.count * padded, 0,
               (TILE_ROWS - strip.count) * padded * sizeof(double));
        memset(pulls, 0, d * TILE_ROWS * sizeof(vec));
        for (int64_t first = 0; first < padded; first += RUN)
            pull(job, rows, weights, first, pulls, gradient);
        for (int64_t r = 0; r < strip.count; r++)
            for (int64_t f = 0; f < d; f++)
                gradient[offset_of(job, strip.first + r) + f * PANEL] +=
                    sum_of_lanes(vec_load(pulls + (f * TILE_ROWS + r) * LANES));
    }
    job->objectives[part] = objective;
    return OK;
}

static status pack_points(void *argument, int64_t panel, int worker) {
    (void)worker;
    const nca_job *job = argument;
    double *out = job->panels + panel * PANEL * job->d;
    selection points = block_of(job->n, PANEL, panel);
    if (points.count < PANEL) memset(out, 0, PANEL * job->d * sizeof *out);
    pack_panel(job->Z, points, all_features(job->Z), NULL, out);
    return OK;
}

static status add_parts(void *argument, int64_t panel, int worker) {
    (void)worker;
    const nca_job *job = argument;
    int64_t d = job->d, size = PANEL * d;
    double *sums = job->gradients + panel * size;
    for (int64_t part = 1; part < job->n_parts; part++)
        for (int64_t at = 0; at < size; at++) sums[at] += sums[part * job->padded * d + at];
    for (int64_t at = 0; at < size; at++) sums[at] *= 2;
    transpose(sums, PANEL, d, block_of(job->n, PANEL, panel).count, job->gradient + panel * size,
              d);
    return OK;
}

// The number of parts is a power of two, so that the usual thread counts divide it.
static int64_t count_parts(int64_t n, int64_t d) {
    int64_t affordable = clamp_int(GRADIENT_VALUES / (n * d), PARTS_AT_ANY_COST, MOST_PARTS);
    int64_t most = min_int(affordable, n / LEAST_PART_ROWS), count = 1;
    while (2 * count <= most) count *= 2;
    return count;
}

status nca_gradient(context *ctx, const matrix *points, const int32_t *labels, double *objective,
                    double *gradient) {
    SCOPED_ARENA(memory);
    int64_t n = points->n_rows, d = points->n_cols, padded = round_up(n, PANEL);
    nca_job job = {ctx, points, n, d, padded, count_parts(n, d), .gradient = gradient};
    int n_workers = workers_for(ctx, job.n_parts);
    ALLOCATE(&memory, job.panels, padded * d);
    ALLOCATE(&memory, job.classes, padded);
    ALLOCATE(&memory, job.gradients, job.n_parts * padded * d);
    ALLOCATE(&memory, job.objectives, job.n_parts);
    ALLOCATE(&memory, job.weights, n_workers * TILE_ROWS * padded);
    ALLOCATE(&memory, job.pulls, n_workers * d * TILE_ROWS * LANES);
    for (int64_t j = 0; j < padded; j++) job.classes[j] = j < n ? labels[j] : -1;
    TRY(parallel_for(ctx, padded / PANEL, pack_points, &job));
    TRY(parallel_for(ctx, job.n_parts, sum_part, &job));
    TRY(parallel_for(ctx, padded / PANEL, add_parts, &job));
    *objective = 0;
    for (int64_t part = 0; part < job.n_parts; part++) *objective += job.objectives[part];
    return isfinite(*objective) ? OK : OVERFLOWED;
}
