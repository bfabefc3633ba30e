// Dual coordinate descent with shrinking for linear SVMs (Hsieh et al. 2008): minimize
//
//     |w|^2 / 2 + sum of (ridge[i] a[i]^2 / 2 - a[i]),
//     where w = sum of a[i] y[i] x[i] and 0 <= a <= upper.
//
// The hinge has upper = cost and no ridge; its square has ridge = 1 / (2 cost) and no upper bound.
// Each machine is fitted on one thread, and several are fitted in parallel.
#include "linear/linear.h"
#include "linear/row.h"
#include "runtime/memory.h"

// Rows are visited in random order, so each is fetched this many visits early.
#define LOOKAHEAD 4
// A problem that is not solved in the first sweeps takes longer steps (successive over-relaxation),
// which saves about a quarter of the remaining sweeps on text and on embeddings.
#define PLAIN_SWEEPS 8
#define LONGER_STEP 1.4

// These fields are stored together, so that a visit costs one cache miss.
typedef struct {
    double alpha, signed_cost, ridge, inverse_curvature;
} multiplier;

typedef struct {
    context *ctx;
    const dual_problem *problem;
    double *squared_norms;
} dual_job;

typedef struct {
    multiplier *multipliers;
    int32_t *rows; // The active ones come first.
    int64_t n_active;
    double *w, bias_weight;
    double lowest, highest; // The projected gradient's range in the last sweep.
} machine;

#define NORM_BLOCK 1024

static status measure_rows(void *argument, int64_t block, __attribute__((unused)) int worker) {
    const dual_job *job = argument;
    const matrix *X = &job->problem->X;
    selection rows = block_of(X->n_rows, NORM_BLOCK, block);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        double sum = job->problem->bias_feature * job->problem->bias_feature;
        for (int64_t at = row_start(X, row), end = row_start(X, row + 1); at < end; at++)
            sum += stored_value(X, at) * stored_value(X, at);
        job->squared_norms[row] = sum;
    }
    return OK;
}

static status sweep(const dual_job *job, machine *m, double length) {
    const dual_problem *problem = job->problem;
    const matrix *X = &problem->X;
    double shrink_above = m->highest > 0 ? m->highest : INFINITY;
    double shrink_below = m->lowest < 0 ? m->lowest : -INFINITY;
    double lowest = 0, highest = 0;
    int64_t n_kept = 0, period = 1 + VALUES_PER_CHECKPOINT / mean_row_length(X), until_check = 1;
    for (int64_t visit = 0; visit < m->n_active; visit++) {
        if (--until_check == 0) {
            TRY(checkpoint(job->ctx));
            until_check = period;
        }
        if (visit + 2 * LOOKAHEAD < m->n_active) {
            int32_t later = m->rows[visit + 2 * LOOKAHEAD];
            __builtin_prefetch(&m->multipliers[later]);
            if (is_sparse(X)) __builtin_prefetch(X->starts + later);
            prefetch_row(X, m->rows[visit + LOOKAHEAD]);
        }
        int32_t row = m->rows[visit];
        multiplier *own = &m->multipliers[row];
        double sign = copysign(1, own->signed_cost), alpha = own->alpha;
        double upper = problem->squared ? INFINITY : fabs(own->signed_cost);
        double score = row_dot(X, row, m->w) + m->bias_weight * problem->bias_feature;
        double gradient = sign * score - 1 + own->ridge * alpha;
        if ((alpha == 0 && gradient > shrink_above) || (alpha == upper && gradient < shrink_below))
            continue;
        m->rows[visit] = m->rows[n_kept];
        m->rows[n_kept++] = row;
        if ((alpha == 0 && gradient >= 0) || (alpha == upper && gradient <= 0)) continue;
        lowest = gradient < lowest ? gradient : lowest;
        highest = gradient > highest ? gradient : highest;
        double moved = alpha - length * gradient * own->inverse_curvature;
        own->alpha = moved < 0 ? 0 : moved > upper ? upper : moved;
        add_row(X, row, sign * (own->alpha - alpha), m->w);
        m->bias_weight += sign * (own->alpha - alpha) * problem->bias_feature;
    }
    m->n_active = n_kept;
    m->lowest = lowest;
    m->highest = highest;
    return OK;
}

static status solve_machine(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const dual_job *job = argument;
    const dual_problem *problem = job->problem;
    int64_t n = problem->X.n_rows, d = problem->X.n_cols;
    const double *costs = problem->costs + (problem->costs_differ ? task * n : 0);
    SCOPED_ARENA(memory);
    machine m = {0};
    ALLOCATE(&memory, m.multipliers, n);
    ALLOCATE(&memory, m.rows, n);
    ALLOCATE_ZEROS(&memory, m.w, d);
    for (int32_t row = 0; row < n; row++) {
        if (costs[row] < DBL_MIN) continue;
        double ridge = problem->squared ? 0.5 / costs[row] : 0;
        bool positive = problem->labels[row] == problem->first_class + task;
        m.multipliers[row] = (multiplier){0, positive ? costs[row] : -costs[row], ridge,
                                          1 / fmax(job->squared_norms[row] + ridge, DBL_MIN)};
        m.rows[m.n_active++] = row;
    }

    generator rng = seeded_generator(problem->seed, task);
    int64_t n_weighted = m.n_active, iteration = 0;
    bool converged = false;
    for (; iteration < problem->max_iter && !converged; iteration++) {
        bool saw_all = m.n_active == n_weighted;
        shuffle_rows(&rng, m.rows, m.n_active);
        TRY(sweep(job, &m, iteration < PLAIN_SWEEPS ? 1 : LONGER_STEP));
        if (task == 0) report_progress(job->ctx, (double)iteration / (double)problem->max_iter);
        if (m.highest - m.lowest > problem->tol) continue;
        converged = saw_all;
        m.n_active = n_weighted;
        m.lowest = m.highest = 0;
    }
    memcpy(problem->model + task * (d + 1), m.w, d * sizeof *m.w);
    problem->model[task * (d + 1) + d] = m.bias_weight * problem->bias_feature;
    problem->n_iter[task] = iteration;
    problem->converged[task] = converged;
    return OK;
}

status dual_descent(context *ctx, const dual_problem *problem) {
    SCOPED_ARENA(memory);
    dual_job job = {ctx, problem};
    ALLOCATE(&memory, job.squared_norms, problem->X.n_rows);
    TRY(parallel_for(ctx, ceil_div(problem->X.n_rows, NORM_BLOCK), measure_rows, &job));
    return parallel_for(ctx, problem->n_machines, solve_machine, &job);
}
