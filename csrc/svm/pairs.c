// One-vs-one classification. With many pairs of classes each thread takes whole problems, and
// otherwise all threads share one problem at a time. The answer is the same.
#include "svm/smo.h"

#define PAIRS_PER_THREAD 4

typedef struct {
    context *ctx;
    const svm_problem *problem;
    smo_solver *solvers;
    double **class_tables;   // Or NULL.
    atomic_bool inseparable; // One inseparable pair ends the whole fit.
} pairs_job;

// The nu form finds its own margin. Decisions are scaled to be 1 there, as in the form with C.
static void scale_to_unit_margin(smo_solver *s, smo_outcome *outcome) {
    double margin = outcome->half_width;
    for (int64_t i = 0; i < s->n; i++) s->beta[i] /= margin;
    outcome->intercept /= margin;
    outcome->squared_norm /= margin * margin;
}

static status fit_pair(void *argument, int64_t pair, int worker) {
    pairs_job *job = argument;
    const svm_problem *problem = job->problem;
    const int64_t *starts = problem->class_starts;
    smo_solver *s = &job->solvers[worker];
    if (job->inseparable) return OK;
    int64_t k = problem->n_classes, first = 0;
    while (pair_number(k, first + 1, first + 2) <= pair) first++;
    int64_t second = first + 1 + pair - pair_number(k, first, first + 1);
    int64_t n_first = starts[first + 1] - starts[first];
    s->n = n_first + starts[second + 1] - starts[second];
    double total_cost = 0;
    for (int64_t i = 0; i < s->n; i++) {
        int64_t at = i < n_first ? starts[first] + i : starts[second] + i - n_first;
        s->rows[i] = problem->rows[at];
        s->bound[i] = i < n_first ? problem->costs[at] : -problem->costs[at];
        s->target[i] = problem->nu ? 0 : copysign(1, s->bound[i]);
        total_cost += problem->costs[at];
    }
    spread_start(s, problem->nu ? problem->nu * total_cost / 2 : 0);
    s->n_first = n_first;
    if (job->class_tables) {
        s->class_tables[0] = job->class_tables[first];
        s->class_tables[1] = job->class_tables[second];
    }
    TRY(solve_smo(s, &problem->outcomes[pair]));
    if (problem->nu) scale_to_unit_margin(s, &problem->outcomes[pair]);
    if (problem->outcomes[pair].ending == SMO_INSEPARABLE) job->inseparable = true;
    double *out = problem->coefficients;
    memcpy(out + (second - 1) * starts[k] + starts[first], s->beta, n_first * sizeof *out);
    memcpy(out + first * starts[k] + starts[second], s->beta + n_first,
           (s->n - n_first) * sizeof *out);
    report_progress(job->ctx, (double)(pair + 1) / (double)count_pairs(k));
    return OK;
}

static int64_t largest_pair(const svm_problem *problem) {
    int64_t largest = 0, second = 0;
    for (int64_t c = 0; c < problem->n_classes; c++) {
        int64_t size = problem->class_starts[c + 1] - problem->class_starts[c];
        second = max_int(second, min_int(largest, size));
        largest = max_int(largest, size);
    }
    return largest + second;
}

status fit_pairs(context *ctx, const svm_problem *given) {
    SCOPED_ARENA(memory);
    svm_problem own = *given, *problem = &own;
    TRY(expand_kernel(ctx, &memory, &own.settings.kernel));
    int64_t n_pairs = count_pairs(problem->n_classes), n = largest_pair(problem);
    int64_t cached_rows = cacheable_rows(&problem->settings, n);
    pairs_job job = {ctx, problem};
    // The tables take up to half of the cache, if the rest holds a whole working set.
    if (cached_rows / 2 >= working_set_size(n)) {
        double taken;
        TRY(share_class_tables(ctx, &memory, problem, &job.class_tables, &taken));
        cached_rows -= (int64_t)(taken / 8 / (double)n);
    }
    // Threads take whole problems only if dividing the cache among them shrinks no working set.
    bool across = n_pairs >= PAIRS_PER_THREAD * ctx->n_threads &&
                  (!cached_rows || cached_rows / ctx->n_threads >= working_set_size(n));
    int n_solvers = across ? ctx->n_threads : 1;
    context serial = serial_context(ctx);
    ALLOCATE_ZEROS(&memory, job.solvers, n_solvers);
    for (smo_solver *s = job.solvers; s < job.solvers + n_solvers; s++) {
        s->ctx = across ? &serial : ctx;
        s->settings = &problem->settings;
        s->reports_progress = n_pairs == 1;
        s->points_per_row = 1;
        s->set.n_sides = problem->nu ? 2 : 1;
        TRY(allocate_solver(&memory, s, n, min_int(n, cached_rows / n_solvers)));
    }
    return parallel_for(across ? ctx : &serial, n_pairs, fit_pair, &job);
}
