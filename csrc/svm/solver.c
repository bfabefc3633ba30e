// Allocating and initializing a solver, and fitting a single machine.
#include "svm/smo.h"

#include <float.h>

// A cache of fewer rows than this is not used, because it would force very small working sets.
#define LEAST_CACHED_ROWS 32
// A decision that is computed again, by any route, differs by less than this share of its terms.
#define DECISION_ERROR 1e-10

int64_t cacheable_rows(const smo_settings *settings, int64_t n) {
    int64_t count = (int64_t)fmin(settings->cache_bytes / 8 / (double)n, 0x1p40);
    return is_costly(settings->kernel) && count >= LEAST_CACHED_ROWS ? count : 0;
}

status allocate_solver(arena *memory, smo_solver *s, int64_t n, int64_t cached_rows) {
    TRY(allocate_kernel_scratch(s->ctx, memory, s->settings->kernel, s->ctx->n_threads,
                                &s->scratch));
    working_set *set = &s->set;
    int64_t size = round_up(working_set_size(n), LANES);
    double **long_doubles[] = {&s->target,       &s->bound,     &s->beta, &s->g,
                               &s->settled_beta, &s->settled_g, &s->keys, &s->moved.amounts};
    int32_t **long_ints[] = {&s->rows,         &s->order,      &s->spare,
                             &s->moved.points, &s->moved.rows, &s->cache.slot_of};
    double **short_doubles[] = {&set->diagonal,    &set->beta,        &set->g,
                                &set->bound,       &set->rise_bar[0], &set->rise_bar[1],
                                &set->fall_bar[0], &set->fall_bar[1]};
    for (size_t i = 0; i < sizeof long_doubles / sizeof *long_doubles; i++)
        ALLOCATE(memory, *long_doubles[i], n);
    for (size_t i = 0; i < sizeof long_ints / sizeof *long_ints; i++)
        ALLOCATE(memory, *long_ints[i], n);
    for (size_t i = 0; i < sizeof short_doubles / sizeof *short_doubles; i++)
        ALLOCATE(memory, *short_doubles[i], size);
    ALLOCATE(memory, s->chosen, n);
    ALLOCATE(memory, set->points, size);
    ALLOCATE(memory, set->rows, size);
    ALLOCATE(memory, set->table, size * size);
    s->cache.capacity = cached_rows;
    s->cache.stride = n;
    if (!cached_rows) return OK;
    ALLOCATE(memory, s->cache.values, cached_rows * n);
    ALLOCATE(memory, s->cache.point_of, cached_rows);
    ALLOCATE(memory, s->cache.last_used, cached_rows);
    return OK;
}

void spread_start(smo_solver *s, double side_total) {
    double left[2] = {side_total, side_total};
    for (int64_t point = 0; point < s->n; point++) {
        double bound = s->bound[point], amount = fmin(fabs(bound), left[bound < 0]);
        left[bound < 0] -= amount;
        s->beta[point] = amount ? copysign(amount, bound) : 0;
    }
}

// For one class, a point that can still rise lies on the margin or inside it. The solver leaves
// such points up to `tol` apart, so the boundary goes just outside the farthest. Then only points
// at their bounds can be outliers, and those weigh at most `side_total`.
static void enclose_margin(const smo_solver *s, double side_total, smo_outcome *outcome) {
    double scale = side_total * s->largest_value;
    for (int64_t point = 0; point < s->n; point++) {
        scale = fmax(scale, fabs(s->g[point]));
        if (can_rise(s->beta[point], s->bound[point]))
            outcome->intercept = fmax(outcome->intercept, s->g[point]);
    }
    outcome->intercept += fmax(DECISION_ERROR * scale, DBL_MIN);
}

status fit_machine(context *ctx, const machine_problem *problem) {
    SCOPED_ARENA(memory);
    int64_t n = problem->n;
    smo_settings settings = problem->settings;
    TRY(expand_kernel(ctx, &memory, &settings.kernel));
    smo_solver s = {ctx, &settings, .reports_progress = true, .n = n};
    s.points_per_row = n > 1 && problem->rows[0] == problem->rows[1] ? 2 : 1;
    s.set.n_sides = problem->keeps_sides ? 2 : 1;
    TRY(allocate_solver(&memory, &s, n, min_int(n, cacheable_rows(s.settings, n))));
    memcpy(s.rows, problem->rows, n * sizeof *s.rows);
    memcpy(s.target, problem->targets, n * sizeof *s.target);
    memcpy(s.bound, problem->bounds, n * sizeof *s.bound);
    spread_start(&s, problem->side_total);
    TRY(solve_smo(&s, problem->outcome));
    bool is_one_class = problem->side_total > 0 && !problem->keeps_sides;
    if (is_one_class) enclose_margin(&s, problem->side_total, problem->outcome);
    memcpy(problem->beta, s.beta, n * sizeof *s.beta);
    return OK;
}
