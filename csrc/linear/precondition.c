// An approximate inverse of the Hessian, for conjugate gradients.
#include "linalg/cholesky.h"
#include "linear/newton.h"
#include "simd/pack.h"

// The Hessian may be factored for up to NARROW features, or for up to WIDEST if X has at least as
// many values as the factors.
#define NARROW 256
#define WIDEST 1024
// Rows that are sparser than this get only the diagonal preconditioner.
#define LEAST_DENSITY 0.125
// A larger sample saves products, and costs more to make. It takes one row in ROWS_PER_SAMPLE,
// within these bounds.
#define ROWS_PER_SAMPLE 32
#define LEAST_PER_FEATURE 64
#define MOST_PER_FEATURE 256
#define LEAST_SAMPLE 2048
// New factors are assumed to save this many products in the step that they are made for.
#define PRODUCTS_AHEAD 4
// How many products in floats take the time of one in doubles.
#define FLOAT_GAIN 2.5
// Nearly singular directions are damped by this share, since only rounding would move them.
#define DAMPING 1e-13
#define DAMPING_IN_FLOATS 1e-6
#define LEAST_CURVATURE 1e-290
// The number of sampled rows that stay in the cache while their products are added.
#define SLAB 64
// A single output's sample is summed in up to this many parts, for the threads.
#define MOST_PARTS 16
#define LEAST_PART_ROWS 512
#define CENTERED_PER_TASK 512

typedef struct {
    const objective *goal;
    const newton_point *at;
    double *factors;
    bool in_floats;
} factor_job;

typedef struct {
    int32_t *rows;
    double *weights;
    int64_t count;
} sample;

static int64_t n_unknowns(const newton_problem *problem) {
    return problem->X.n_cols + problem->fit_intercept;
}
static int64_t stride_of(const newton_problem *problem) {
    return round_up(problem->X.n_cols + 1, LANES);
}
static int64_t factor_size(const newton_problem *problem) {
    return (n_unknowns(problem) + 1) * stride_of(problem);
}
static int64_t sample_size(const newton_problem *problem) {
    int64_t d = problem->X.n_cols;
    int64_t size =
        clamp_int(problem->X.n_rows / ROWS_PER_SAMPLE, LEAST_PER_FEATURE * d, MOST_PER_FEATURE * d);
    return max_int(LEAST_SAMPLE, size / problem->n_outputs);
}

// Takes all rows with curvature if they are few. Otherwise it samples rows at even steps of the
// cumulative curvature, and weights each by the curvature that it represents.
static void draw_sample(const factor_job *job, int64_t output, sample *drawn) {
    const newton_problem *problem = job->goal->problem;
    int64_t n = problem->X.n_rows, d = problem->X.n_cols, size = sample_size(problem);
    const double *cells = job->goal->table + output * n, *costs = job->goal->costs;
    double total = job->at->diagonal[output * (d + 1) + d], running = 0.5;
    double spacing = total / (double)size, density = 1 / spacing;
    bool takes_all = job->at->n_curved <= size, is_softmax = problem->n_outputs > 1;
    int64_t count = 0, passed = 0;
    for (int64_t row = 0; row < n && count < size && total > LEAST_CURVATURE; row++) {
        double weight = is_softmax ? costs[row] * cells[row] * (1 - cells[row]) : cells[row];
        if (!takes_all) {
            running += weight * density;
            weight = (double)((int64_t)running - passed) * spacing;
            passed = (int64_t)running;
        }
        drawn->rows[count] = (int32_t)row;
        drawn->weights[count] = weight;
        count += weight > 0;
    }
    drawn->count = count;
}

// Writes each row as (x - origin, 1), times the root of its weight.
static void fill_slab(const newton_problem *problem, selection rows, const double *weights,
                      double *slab) {
    const matrix *X = &problem->X;
    int64_t stride = stride_of(problem);
    if (is_sparse(X)) {
        memset(slab, 0, rows.count * stride * sizeof *slab);
        for (int64_t i = 0; i < rows.count; i++)
            for (int64_t at = X->starts[rows.index[i]]; at < X->starts[rows.index[i] + 1]; at++)
                slab[i * stride + X->columns[at]] = stored_value(X, at);
    } else {
        stage_rows(X, rows, all_features(X), problem->origin ? &(frame){problem->origin, 1} : NULL,
                   slab, stride);
    }
    for (int64_t i = 0; i < rows.count; i++, slab += stride) {
        vec root = splat(sqrt(weights[i])), end = splat((double)(X->n_cols % LANES));
        for (int64_t j = 0; j < stride - LANES; j += LANES)
            vec_store(slab + j, vec_load(slab + j) * root);
        vec lanes = real_lane_numbers();
        vec_store(slab + stride - LANES,
                  vec_where(lanes_less(lanes, end), vec_load(slab + stride - LANES) * root,
                            vec_where(lanes_equal(lanes, end), root, splat(0))));
    }
}

typedef struct {
    const objective *goal;
    sample drawn;
    int64_t part_rows;
    double *first, *others; // The parts' sums.
} gram_job;

static double *sums_of_part(const gram_job *job, int64_t part) {
    return part ? job->others + (part - 1) * factor_size(job->goal->problem) : job->first;
}

static status sum_part(void *argument, int64_t part, int worker) {
    (void)worker;
    const gram_job *job = argument;
    const newton_problem *problem = job->goal->problem;
    int64_t size = n_unknowns(problem), stride = stride_of(problem), first = part * job->part_rows;
    SCOPED_ARENA(memory);
    double *slab, *H = memset(sums_of_part(job, part), 0, factor_size(problem) * sizeof *H);
    ALLOCATE_ZEROS(&memory, slab, SLAB * stride);
    selection all = slice(row_list(job->drawn.rows, job->drawn.count), first, job->part_rows);
    for (int64_t from = 0; from < all.count; from += SLAB) {
        selection rows = slice(all, from, SLAB);
        fill_slab(problem, rows, job->drawn.weights + first + from, slab);
        prefetch_rows(&problem->X, slice(all, from + rows.count, SLAB));
        for (int64_t r = 0; r < size; r += TILE_ROWS)
            add_gram_rows(slab, rows.count, stride, 1, r, min_int(TILE_ROWS, size - r), H);
        if (size > SLAB) TRY(checkpoint(job->goal->ctx));
    }
    return OK;
}

static status sum_sample(const factor_job *job, int64_t output, double *H) {
    const newton_problem *problem = job->goal->problem;
    SCOPED_ARENA(memory);
    gram_job gram = {job->goal, .first = H};
    ALLOCATE(&memory, gram.drawn.rows, sample_size(problem));
    ALLOCATE(&memory, gram.drawn.weights, sample_size(problem));
    draw_sample(job, output, &gram.drawn);
    if (job->in_floats) {
        memset(H, 0, factor_size(problem) * sizeof *H);
        return add_rough_squares(job->goal->ctx, &problem->X, problem->origin,
                                 row_list(gram.drawn.rows, gram.drawn.count), gram.drawn.weights, H,
                                 stride_of(problem));
    }
    // A part has at least 8 rows for each feature, or merging them would cost too much.
    int64_t least_rows = max_int(LEAST_PART_ROWS, 8 * stride_of(problem));
    int64_t n_parts = problem->n_outputs > 1 ? 1 : gram.drawn.count / least_rows;
    n_parts = clamp_int(n_parts, 1, MOST_PARTS);
    gram.part_rows = ceil_div(gram.drawn.count, n_parts);
    ALLOCATE(&memory, gram.others, (n_parts - 1) * factor_size(problem));
    TRY(parallel_for(job->goal->ctx, n_parts, sum_part, &gram));
    for (int64_t part = 1; part < n_parts; part++) {
        const double *sums = sums_of_part(&gram, part);
        for (int64_t at = 0; at < factor_size(problem); at++) H[at] += sums[at];
    }
    return OK;
}

static status factor_output(void *argument, int64_t output, int worker) {
    (void)worker;
    const factor_job *job = argument;
    const newton_problem *problem = job->goal->problem;
    int64_t size = n_unknowns(problem), stride = stride_of(problem);
    double *H = job->factors + output * factor_size(problem), *floors = H + size * stride;
    TRY(sum_sample(job, output, H));
    for (int64_t j = 0; j < size; j++) {
        double sampled = H[j * stride + j] + problem->ridge[j];
        double whole = job->at->diagonal[output * (problem->X.n_cols + 1) + j] + problem->ridge[j];
        double entry = whole > 2 * sampled ? whole : sampled; // The sample can miss a rare feature.
        if (!(entry > LEAST_CURVATURE)) entry = 1;
        floors[j] = (job->in_floats ? DAMPING_IN_FLOATS : DAMPING) * entry;
        H[j * stride + j] = entry + floors[j];
    }
    bool is_singular;
    return cholesky(job->goal->ctx, H, size, stride, &is_singular);
}

// Estimates the time to make the factors, in units of one Hessian product.
static double price_of_factors(const newton_problem *problem, int64_t n_curved) {
    const matrix *X = &problem->X;
    double d = (double)X->n_cols, k = (double)problem->n_outputs, stored = (double)n_stored(X);
    if (stored < LEAST_DENSITY * (double)X->n_rows * d || d > WIDEST ||
        (d > NARROW && k * d * d > stored))
        return INFINITY;
    // In nanoseconds, roughly.
    double sampled = (double)min_int(n_curved, sample_size(problem)), n = (double)X->n_rows;
    double per_row = is_sparse(X) ? k * (4 + stored / n) : 2 + d / 6 + k * (1 + d / 20);
    double product = 1000 + (double)n_curved * per_row;
    return k * (1000 + n + sampled * (4 + d / 2 + d * d / 80) + d * (50 + d * d / 160)) / product;
}

status update_preconditioner(const objective *goal, const newton_point *at,
                             preconditioner *helper) {
    const newton_problem *problem = goal->problem;
    helper->price = price_of_factors(problem, at->n_curved) * (helper->in_floats ? FLOAT_GAIN : 1);
    helper->is_fresh = helper->spent + PRODUCTS_AHEAD >= helper->price;
    if (!helper->is_fresh) return OK;
    if (!helper->factors)
        ALLOCATE(helper->memory, helper->factors, problem->n_outputs * factor_size(problem));
    helper->spent = 0;
    return parallel_for(goal->ctx, problem->n_outputs, factor_output,
                        &(factor_job){goal, at, helper->factors, helper->in_floats});
}

typedef struct {
    const objective *goal;
    const newton_point *at;
    const preconditioner *helper;
    const double *from;
    double *out;
} solving;

// Shifting all classes together does not change the softmax, and the optimal shift is 0.
static status center_features(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const solving *job = argument;
    int64_t k = job->goal->problem->n_outputs, width = job->goal->problem->X.n_cols + 1;
    selection features = block_of(width, CENTERED_PER_TASK, task);
    double means[CENTERED_PER_TASK];
    memset(means, 0, features.count * sizeof *means);
    for (int64_t first = features.first; first < k * width; first += width)
        for (int64_t j = 0; j < features.count; j++) means[j] += job->from[first + j];
    for (int64_t j = 0; j < features.count; j++) means[j] /= (double)k;
    for (int64_t first = features.first; first < k * width; first += width)
        for (int64_t j = 0; j < features.count; j++)
            job->out[first + j] = job->from[first + j] - means[j];
    return OK;
}

static status center_classes(solving *job) {
    int64_t n_tasks = ceil_div(job->goal->problem->X.n_cols + 1, CENTERED_PER_TASK);
    if (n_tasks == 1) return center_features(job, 0, 0);
    return parallel_for(job->goal->ctx, n_tasks, center_features, job);
}

static status solve_output(void *argument, int64_t output, __attribute__((unused)) int worker) {
    const solving *job = argument;
    const newton_problem *problem = job->goal->problem;
    int64_t width = problem->X.n_cols + 1;
    const double *from = job->from + output * width, *diagonal = job->at->diagonal + output * width;
    double *x = job->out + output * width;
    if (job->helper->factors) {
        _Alignas(VEC_BYTES) double scratch[WIDEST + LANES];
        memmove(x, from, width * sizeof *x);
        solve_cholesky(job->helper->factors + output * factor_size(problem), n_unknowns(problem),
                       stride_of(problem), x, scratch);
        return OK;
    }
    for (int64_t j = 0; j < width; j++) {
        double entry = diagonal[j] + problem->ridge[j];
        x[j] = from[j] / (entry > LEAST_CURVATURE ? entry : 1);
    }
    return OK;
}

status precondition(const objective *goal, const newton_point *at, const preconditioner *helper,
                    const double *residual, double *out) {
    solving job = {goal, at, helper, residual, out};
    if (goal->problem->n_outputs == 1) return solve_output(&job, 0, 0);
    TRY(center_classes(&job));
    job.from = out;
    TRY(for_outputs(goal, solve_output, &job));
    return center_classes(&job);
}
