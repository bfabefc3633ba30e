// Nearest centers under a Bregman divergence (Banerjee et al. 2005). Ties: the lowest center.
//
// D(x, c) - phi(x) = (g . c - phi(c)) - g . x, with g the gradient at c, so dot products rank the
// centers. Rows whose two best scores lie within the rounding error are redone term by term.
#include "prototypes/prototypes.h"
#include "simd/vec.h"

typedef struct {
    const bregman_problem *problem;
    int64_t k, d;
    pairs products;
    pairs conflicts; // Under KL: positive where a row has a feature that the center lacks.
    double *offsets;
    double steepest, largest_offset; // They bound the terms of any score.
    block_scratch *scratch;          // Two for each worker.
    int32_t *labels;
    double *costs;
} divergence_job;

static double divergence(const bregman_problem *problem, int64_t row, int64_t c) {
    const matrix *X = &problem->X;
    const double *center = dense_row(&problem->centers, c);
    int64_t d = X->n_cols;
    double sum = 0;
    if (problem->kind != BREGMAN_CUSTOM) {
        for (int64_t j = 0; j < d; j++)
            sum += divergence_term(problem->kind, stored_value(X, row * d + j), center[j]);
        return sum;
    }
    for (int64_t j = 0; j < d; j++)
        sum += problem->gradients[c * d + j] * (stored_value(X, row * d + j) - center[j]);
    return problem->row_potentials[row] - problem->potentials[c] - sum;
}

// Under KL a row may be infinitely far from all centers. As their zeros shrink from a small value,
// the nearest is the one that lacks the least of the row's mass, and then the nearest in the rest.
static int32_t least_lacking_center(const bregman_problem *problem, int64_t row) {
    int64_t d = problem->X.n_cols;
    double least_lacked = INFINITY, least_rest = INFINITY;
    int32_t best = 0;
    for (int32_t c = 0; c < problem->centers.n_rows; c++) {
        const double *center = dense_row(&problem->centers, c);
        double lacked = 0, rest = 0;
        for (int64_t j = 0; j < d; j++) {
            double x = stored_value(&problem->X, row * d + j);
            if (center[j] > 0) rest += divergence_term(BREGMAN_KL, x, center[j]);
            else if (x > 0) {
                lacked += x;
                rest += x * (log(x) - 1);
            }
        }
        if (lacked < least_lacked || (lacked == least_lacked && rest < least_rest)) {
            least_lacked = lacked;
            least_rest = rest;
            best = c;
        }
    }
    return best;
}

static status settle_row(const divergence_job *job, const context *ctx, int64_t row) {
    double best = INFINITY;
    job->labels[row] = 0;
    for (int32_t c = 0; c < job->k; c++) {
        double cost = divergence(job->problem, row, c);
        if (cost < best) {
            best = cost;
            job->labels[row] = c;
        }
    }
    if (best == INFINITY && job->problem->kind == BREGMAN_KL)
        job->labels[row] = least_lacking_center(job->problem, row);
    return checkpoint(ctx);
}

static double score_error(const divergence_job *job, int64_t row) {
    const bregman_problem *problem = job->problem;
    vec sizes = {0};
    for (int64_t j = 0; j < job->d; j += LANES)
        sizes += vec_abs(wide_load_first_as(problem->X.type, problem->X.values, row * job->d + j,
                                            min_int(LANES, job->d - j)));
    double terms = sum_of_lanes(sizes) * (job->steepest + 1) + job->largest_offset;
    if (problem->row_potentials) terms += fabs(problem->row_potentials[row]);
    return 4 * (double)(job->d + 8) * DBL_EPSILON * terms;
}

static status score_block(const divergence_job *job, selection centers, selection points,
                          block_scratch *block) {
    TRY(distance_block(&job->products, centers, points, block));
    if (job->conflicts.rows.values)
        TRY(distance_block(&job->conflicts, centers, points, block + 1));
    for (int64_t c = 0; c < centers.count; c++)
        for (int64_t at = c * block->stride; at < c * block->stride + points.count; at += LANES) {
            vec score = job->offsets[centers.first + c] - vec_load(block->doubles + at);
            if (job->conflicts.rows.values)
                score = vec_where(lanes_less(splat(0), vec_load(block[1].doubles + at)),
                                  splat(INFINITY), score);
            vec_store(block->doubles + at, score);
        }
    return OK;
}

static status assign_block(void *argument, int64_t task, int worker) {
    divergence_job *job = argument;
    block_scratch *block = &job->scratch[2 * worker];
    selection points = block_of(job->problem->X.n_rows, BLOCK_COLUMNS, task);
    two_nearest ranks;
    clear_ranks(&ranks);
    for (int64_t first = 0; first < job->k; first += BLOCK_ROWS) {
        selection centers = slice(row_range(0, job->k), first, BLOCK_ROWS);
        if (first) TRY(checkpoint(block->ctx));
        TRY(score_block(job, centers, points, block));
        rank_block(&ranks, block, centers, points.count);
    }
    for (int64_t i = 0, row = points.first; i < points.count; i++, row++) {
        job->labels[row] = (int32_t)ranks.label[i];
        if (!(ranks.second[i] - ranks.best[i] > score_error(job, row)))
            TRY(settle_row(job, block->ctx, row));
        if (job->costs) job->costs[row] = fmax(0, divergence(job->problem, row, job->labels[row]));
    }
    return OK;
}

static status describe_centers(divergence_job *job, arena *memory) {
    const bregman_problem *problem = job->problem;
    const double *centers = problem->centers.values;
    double *lacking = NULL;
    ALLOCATE(memory, job->offsets, job->k);
    for (int64_t c = 0; c < job->k; c++) {
        double product = 0, size = fabs(problem->potentials[c]);
        for (int64_t at = c * job->d; at < (c + 1) * job->d; at++) {
            double slope = fabs(problem->gradients[at]);
            product += problem->gradients[at] * centers[at];
            size += (slope + 1) * fabs(centers[at]);
            if (problem->kind == BREGMAN_ITAKURA_SAITO) size += fabs(log(centers[at]));
            job->steepest = fmax(job->steepest, slope);
            if (problem->kind != BREGMAN_KL || centers[at] > 0) continue;
            if (!lacking) ALLOCATE_ZEROS(memory, lacking, job->k * job->d);
            lacking[at] = 1;
        }
        job->offsets[c] = product - problem->potentials[c];
        job->largest_offset = fmax(job->largest_offset, size);
    }
    job->products = job->conflicts = (pairs){.kind = DOT, .columns = problem->X};
    job->products.rows = dense_matrix(problem->gradients, FLOAT64, job->k, job->d);
    job->conflicts.rows = dense_matrix(lacking, FLOAT64, job->k, job->d);
    return OK;
}

status nearest_by_divergence(context *ctx, const bregman_problem *problem, int32_t *labels,
                             double *costs) {
    SCOPED_ARENA(memory);
    divergence_job job = {problem, problem->centers.n_rows, problem->X.n_cols, .labels = labels,
                          .costs = costs};
    int64_t n_tasks = ceil_div(problem->X.n_rows, BLOCK_COLUMNS);
    TRY(describe_centers(&job, &memory));
    TRY(allocate_block_scratch(ctx, &memory, &job.products, 2 * workers_for(ctx, n_tasks),
                               &job.scratch));
    return parallel_for(ctx, n_tasks, assign_block, &job);
}

// Each term takes a logarithm, so this many take about a millisecond.
#define TERMS_PER_TASK (1 << 16)

static status fill_entries(void *argument, int64_t task, int worker) {
    (void)worker;
    divergence_job *job = argument;
    selection entries =
        block_of(job->problem->X.n_rows * job->k, ceil_div(TERMS_PER_TASK, job->d), task);
    for (int64_t at = entries.first; at < entries.first + entries.count; at++)
        job->costs[at] = fmax(0, divergence(job->problem, at / job->k, at % job->k));
    return OK;
}

status divergence_table(context *ctx, const bregman_problem *problem, double *out) {
    divergence_job job = {problem, problem->centers.n_rows, problem->X.n_cols, .costs = out};
    int64_t n_tasks = ceil_div(problem->X.n_rows * job.k, ceil_div(TERMS_PER_TASK, job.d));
    return parallel_for(ctx, n_tasks, fill_entries, &job);
}
