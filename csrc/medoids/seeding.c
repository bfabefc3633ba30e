// Greedy k-means++ with plain distances instead of squared ones, under any metric. Trials are drawn
// in proportion to weight times distance from the seeds, and the one that leaves the least sum of
// those is kept. Ties: the first trial.
#include <math.h>

#include "medoids/state.h"

typedef struct {
    const pairs *source;
    const double *weights;
    block_scratch *scratch;
    int64_t n, n_tasks;
    bool *is_taken;
    selection trials;
    // Each row's distance to the seeds: as it is, and then as each trial would leave it.
    double **closest;
    // For each trial and task: the weighted sum of those distances, and that over the free rows.
    double *totals, *masses;
} spreading;

// A precomputed table may not have been checked yet.
INLINE double mass_of(const spreading *s, const double *closest, int64_t row) {
    return s->is_taken[row] ? 0 : weight_of(s->weights, row) * fabs(closest[row]);
}

static double mass_of_task(const spreading *s, const double *closest, int64_t task) {
    selection rows = block_of(s->n, BLOCK_COLUMNS, task);
    double mass = 0;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        mass += mass_of(s, closest, row);
    return mass;
}

static status try_rows(void *argument, int64_t task, int worker) {
    const spreading *s = argument;
    block_scratch *block = &s->scratch[worker];
    selection rows = block_of(s->n, BLOCK_COLUMNS, task);
    TRY(distance_block(s->source, s->trials, rows, block));
    for (int64_t t = 0; t < s->trials.count; t++) {
        const double *distances = block->doubles + t * block->stride, *closest = s->closest[0];
        double *lowered = s->closest[1 + t], total = 0, mass = 0;
        for (int64_t i = 0, row = rows.first; i < rows.count; i++, row++) {
            lowered[row] = closest[row] < distances[i] ? closest[row] : distances[i];
            total += weight_of(s->weights, row) * lowered[row];
            mass += mass_of(s, lowered, row);
        }
        s->totals[t * s->n_tasks + task] = total;
        s->masses[t * s->n_tasks + task] = mass;
    }
    return OK;
}

static double sum_of(const double *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += values[i];
    return sum;
}

// Some task has mass. If rounding carries the target past the end, the last row with mass is drawn.
static int32_t draw_row(const spreading *s, const double *masses, double target) {
    int64_t task = 0, drawn = 0;
    double passed = 0, start = 0;
    for (int64_t next = 0; next < s->n_tasks && passed <= target; passed += masses[next++]) {
        if (!(masses[next] > 0)) continue;
        task = next;
        start = passed;
    }
    selection rows = block_of(s->n, BLOCK_COLUMNS, task);
    for (int64_t row = rows.first; row < rows.first + rows.count && start <= target; row++) {
        double mass = mass_of(s, s->closest[0], row);
        drawn = mass > 0 ? row : drawn;
        start += mass;
    }
    return (int32_t)drawn;
}

static int64_t best_trial(const spreading *s) {
    double totals[MOST_SPREAD_TRIALS], least = INFINITY;
    for (int64_t t = 0; t < s->trials.count; t++)
        least = fmin(least, totals[t] = sum_of(s->totals + t * s->n_tasks, s->n_tasks));
    for (int64_t t = 0; t < s->trials.count; t++)
        if (totals[t] <= least + fabs(least) * SAME_COST) return t;
    return 0;
}

static status allocate(spreading *s, const context *ctx, arena *memory, int64_t n_trials) {
    ALLOCATE_ZEROS(memory, s->is_taken, s->n);
    ALLOCATE(memory, s->closest, 1 + n_trials);
    for (int64_t t = 0; t <= n_trials; t++) ALLOCATE(memory, s->closest[t], s->n);
    ALLOCATE(memory, s->totals, n_trials * s->n_tasks);
    ALLOCATE(memory, s->masses, n_trials * s->n_tasks);
    return allocate_block_scratch(ctx, memory, s->source, workers_for(ctx, s->n_tasks),
                                  &s->scratch);
}

status spread_rows(const context *ctx, const pairs *source, const uint8_t *barred,
                   const double *weights, int64_t k, int64_t n_trials, const double *uniforms,
                   int32_t *chosen, int64_t *n_chosen) {
    SCOPED_ARENA(memory);
    int64_t n = source->rows.n_rows;
    spreading s = {source, weights, .n = n, .n_tasks = ceil_div(n, BLOCK_COLUMNS)};
    TRY(allocate(&s, ctx, &memory, n_trials));
    // The first seed is drawn by weight alone.
    for (int64_t row = 0; row < n; row++) {
        s.is_taken[row] = barred && barred[row];
        s.closest[0][row] = 1;
    }
    double *masses = s.masses;
    for (int64_t task = 0; task < s.n_tasks; task++)
        masses[task] = mass_of_task(&s, s.closest[0], task);
    for (*n_chosen = 0; *n_chosen < k; ++*n_chosen) {
        double mass = sum_of(masses, s.n_tasks);
        if (!(mass > 0 && mass < INFINITY)) break;
        int32_t trials[MOST_SPREAD_TRIALS];
        s.trials = row_list(trials, *n_chosen ? n_trials : 1);
        for (int64_t t = 0; t < s.trials.count; t++)
            trials[t] = draw_row(&s, masses, *uniforms++ * mass);
        for (int64_t row = 0; *n_chosen == 0 && row < n; row++) s.closest[0][row] = INFINITY;
        TRY(parallel_for(ctx, s.n_tasks, try_rows, &s));
        int64_t best = best_trial(&s), row = chosen[*n_chosen] = trials[best];
        double *lowered = s.closest[1 + best];
        s.closest[1 + best] = s.closest[0];
        s.closest[0] = lowered;
        s.is_taken[row] = true;
        masses = s.masses + best * s.n_tasks;
        masses[row / BLOCK_COLUMNS] = mass_of_task(&s, lowered, row / BLOCK_COLUMNS);
    }
    return OK;
}
