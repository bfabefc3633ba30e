// The loop over a batch's problems, and what each method does within it.
#include "batch/batch.h"

#include "distances/distances.h"
#include "prototypes/prototypes.h"
#include "runtime/range.h"
#include "simd/pack.h"

// A problem can keep about one thread busy for every this many rows.
#define ROWS_PER_THREAD 4096

typedef struct {
    context *ctx;
    const batch *all;
    const int64_t *least_rows;
    problem_solver solve;
    void *job;
    int threads_per_problem;
} batch_job;

static status attempt(const batch_job *job, int64_t problem, outcome *result) {
    const matrix *X = &job->all->problems[problem];
    context own = {.n_threads = job->threads_per_problem, .root = job->ctx->root};
    double magnitude;
    *result = TOO_FEW_ROWS;
    if (X->n_rows < (job->least_rows ? job->least_rows[problem] : 1)) return OK;
    TRY(largest_magnitude_for(X->type)(&own, X, &magnitude));
    *result = isfinite(magnitude) ? OUT_OF_RANGE : NOT_FINITE;
    if (!can_be_squared(magnitude)) return OK;
    status solved = job->solve(job->job, &own, problem, magnitude, result);
    if (solved != OVERFLOWED) return solved;
    *result = OUT_OF_RANGE;
    return OK;
}

static status solve_task(void *argument, int64_t problem, int worker) {
    (void)worker;
    const batch_job *job = argument;
    const batch *all = job->all;
    outcome result;
    TRY(attempt(job, problem, &result));
    all->outcomes[problem] = result;
    if (result >= TOO_FEW_ROWS)
        for (int64_t at = all->row_starts[problem]; at < all->row_starts[problem + 1]; at++)
            all->labels[at] = -1;
    if (problem % 64 == 0) report_progress(job->ctx, (double)problem / (double)all->count);
    return OK;
}

status solve_each(context *ctx, const batch *all, const int64_t *least_rows, problem_solver solve,
                  void *job) {
    int64_t mean_rows = all->row_starts[all->count] / max_int(1, all->count);
    // A few large problems are solved in turn, each with all threads. The results are the same.
    bool in_turn = all->count < workers_for(ctx, mean_rows / ROWS_PER_THREAD);
    context serial = serial_context(ctx);
    return parallel_for(
        in_turn ? &serial : ctx, all->count, solve_task,
        &(batch_job){ctx, all, least_rows, solve, job, in_turn ? ctx->n_threads : 1});
}

static status solve_kmeans(void *argument, context *ctx, int64_t at, double magnitude,
                           outcome *result) {
    const batch *all = ((solver_input *)argument)->all;
    const kmeans_jobs *jobs = ((solver_input *)argument)->jobs;
    kmeans_problem problem = {all->problems[at],
                              jobs->weights ? jobs->weights + all->row_starts[at] : NULL,
                              jobs->n_clusters[at], magnitude};
    lloyd_result fit;
    if (jobs->refines && problem.X.n_cols == 1) {
        double *centers = jobs->centers + jobs->center_starts[at];
        TRY(optimal_centers(ctx, &problem.X, problem.weights, problem.n_clusters, centers));
        TRY(lloyd(ctx, &problem, &jobs->options, centers, all->labels + all->row_starts[at], &fit));
    } else {
        TRY(seeded_kmeans(ctx, &problem, &jobs->options, jobs->n_init, jobs->uniforms,
                          jobs->centers + jobs->center_starts[at],
                          all->labels + all->row_starts[at], &fit));
    }
    jobs->inertia[at] = fit.inertia;
    jobs->n_iter[at] = fit.n_iter;
    *result = fit.n_occupied < problem.n_clusters ? FEW_DISTINCT_ROWS : SOLVED;
    return OK;
}

status kmeans_batch(context *ctx, const batch *all, const kmeans_jobs *jobs) {
    return solve_each(ctx, all, jobs->n_clusters, solve_kmeans, &(solver_input){all, jobs});
}

static mixture mixture_at(mixture model, int64_t at) {
    model.weights += at * model.k;
    model.means += at * model.k * model.d;
    model.covariances += at * covariance_size(&model);
    model.factors += at * covariance_size(&model);
    return model;
}

static status allocate_like(arena *memory, mixture *model) {
    ALLOCATE(memory, model->weights, model->k);
    ALLOCATE(memory, model->means, model->k * model->d);
    ALLOCATE(memory, model->covariances, covariance_size(model));
    ALLOCATE(memory, model->factors, covariance_size(model));
    return OK;
}

static void copy_mixture(const mixture *from, const mixture *to) {
    memcpy(to->weights, from->weights, from->k * sizeof(double));
    memcpy(to->means, from->means, from->k * from->d * sizeof(double));
    memcpy(to->covariances, from->covariances, covariance_size(from) * sizeof(double));
    memcpy(to->factors, from->factors, covariance_size(from) * sizeof(double));
}

static status solve_mixture(void *argument, context *ctx, int64_t at, double magnitude,
                            outcome *result) {
    SCOPED_ARENA(memory);
    const batch *all = ((solver_input *)argument)->all;
    const mixture_jobs *jobs = ((solver_input *)argument)->jobs;
    const lloyd_options kmeans_defaults = {.max_iter = 300, .tol = 1e-4};
    mixture best = mixture_at(jobs->first, at), model = best;
    weighted_rows data = {all->problems[at], NULL};
    kmeans_problem problem = {data.X, NULL, model.k, magnitude};
    int32_t *labels = all->labels + all->row_starts[at];
    int64_t *components, max_iter = jobs->options.max_iter;
    double *history, highest = -INFINITY, unused;
    TRY(allocate_like(&memory, &model));
    ALLOCATE(&memory, history, max_iter);
    ALLOCATE(&memory, components, data.X.n_rows);
    for (int64_t start = 0; start < jobs->n_init; start++) {
        em_result fit = {-INFINITY};
        TRY(seeded_kmeans(ctx, &problem, &kmeans_defaults, 1,
                          jobs->uniforms + start * uniforms_per_start(model.k), model.means, labels,
                          &(lloyd_result){0}));
        TRY(em_step(ctx, &data, &(memberships){labels}, jobs->options.ridge, &model, &unused,
                    &fit.collapsed));
        if (!fit.collapsed)
            TRY(expectation_maximization(ctx, &data, &jobs->options, &model, history, &fit));
        if (fit.collapsed) {
            *result = COLLAPSED;
            return OK;
        }
        if (start > 0 && fit.lower_bound <= highest) continue;
        highest = fit.lower_bound;
        copy_mixture(&model, &best);
        memcpy(jobs->history + at * max_iter, history, fit.n_iter * sizeof *history);
        jobs->n_iter[at] = fit.n_iter;
        *result = fit.converged ? SOLVED : NOT_CONVERGED;
    }
    TRY(score_rows(ctx, &data.X, &best, components, NULL, NULL));
    store_labels(all, at, components);
    return OK;
}

status mixture_batch(context *ctx, const batch *all, const int64_t *least_rows,
                     const mixture_jobs *jobs) {
    return solve_each(ctx, all, least_rows, solve_mixture, &(solver_input){all, jobs});
}

typedef struct {
    const batch *all;
    const mixture *first;
    const int64_t *numbers;
} stacked_mixtures;

static status label_by_mixture(void *argument, context *ctx, int64_t at, double magnitude,
                               outcome *result) {
    (void)magnitude;
    SCOPED_ARENA(memory);
    const stacked_mixtures *job = argument;
    const matrix *X = &job->all->problems[at];
    mixture model = mixture_at(*job->first, job->numbers[at]);
    int64_t *components;
    ALLOCATE(&memory, components, X->n_rows);
    TRY(score_rows(ctx, X, &model, components, NULL, NULL));
    store_labels(job->all, at, components);
    *result = SOLVED;
    return OK;
}

status likeliest_batch(context *ctx, const batch *all, const mixture *first,
                       const int64_t *numbers) {
    return solve_each(ctx, all, NULL, label_by_mixture, &(stacked_mixtures){all, first, numbers});
}

static status solve_dbscan(void *argument, context *ctx, int64_t at, double magnitude,
                           outcome *result) {
    SCOPED_ARENA(memory);
    const batch *all = ((solver_input *)argument)->all;
    const dbscan_jobs *jobs = ((solver_input *)argument)->jobs;
    matrix X = all->problems[at];
    pairs source = pairs_within(&X, jobs->metric);
    dbscan_options options = {jobs->eps, jobs->min_samples, NULL, jobs->use_tree[at]};
    int64_t *labels, first = all->row_starts[at];
    ALLOCATE(&memory, labels, X.n_rows);
    TRY(dbscan(ctx, &(neighbor_problem){source, magnitude}, &options, labels,
               jobs->is_core + first));
    store_labels(all, at, labels);
    *result = SOLVED;
    return OK;
}

status dbscan_batch(context *ctx, const batch *all, const dbscan_jobs *jobs) {
    return solve_each(ctx, all, NULL, solve_dbscan, &(solver_input){all, jobs});
}
