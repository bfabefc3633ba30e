// Merges the cheapest pair, again and again (Müllner 2011, the generic method). Each slot keeps a
// lower bound on its cost with any higher slot, and looks for its partner anew only when that bound
// is the lowest of all and no longer attained. Ties: the lowest slots.
#include "hierarchy/merges.h"

#define STALE -1
#define SLOTS_PER_OPENING 16
#define SLOTS_PER_CHECKPOINT 4096

typedef struct {
    cost_model *model;
    double *closed; // 0, or infinity once a slot is merged away.
    double *bounds, *costs;
    int32_t *partners;
    int64_t slot, absorbed; // The slot being measured; and the one just merged into it, or -1.
    double *opening_costs;  // n_slots for each worker.
    const context *ctx;
} greedy;

static void take_cheapest(greedy *g, int64_t slot, const double *costs) {
    int64_t n_higher = g->model->n_slots - slot - 1,
            partner = slot + 1 + index_of_min(costs + slot + 1, n_higher);
    // Where all costs have overflowed, any open slot will do.
    while (partner < g->model->n_slots && g->closed[partner]) partner++;
    g->partners[slot] = (int32_t)partner;
    g->bounds[slot] = partner < g->model->n_slots ? smaller(costs[partner], DBL_MAX) : INFINITY;
}

static status measure(const greedy *g, int64_t slot, selection others, bool is_new, double *costs) {
    TRY(g->model->costs(g->model, slot, others, is_new, g->closed, costs));
    for (int64_t j = others.first; j < others.first + others.count; j++)
        costs[j] = g->closed[j] ? INFINITY : costs[j];
    return OK;
}

static status open_slots(void *argument, int64_t task, int worker) {
    greedy *g = argument;
    int64_t n = g->model->n_slots;
    double *costs = g->opening_costs + worker * round_up(n, CACHE_LINE);
    selection slots = block_of(n, SLOTS_PER_OPENING, task);
    for (int64_t slot = slots.first; slot < slots.first + slots.count; slot++) {
        if (n > SLOTS_PER_CHECKPOINT) TRY(checkpoint(g->ctx));
        if (slot + 1 < n) TRY(measure(g, slot, row_range(slot + 1, n - slot - 1), false, costs));
        take_cheapest(g, slot, costs);
    }
    return OK;
}

static int64_t first_measured(const greedy *g) { return g->absorbed < 0 ? g->slot + 1 : 0; }

static status measure_part(void *argument, int64_t task, int worker) {
    (void)worker;
    greedy *g = argument;
    int64_t first = first_measured(g), size = g->model->slots_per_task;
    selection others = slice(row_range(first, g->model->n_slots - first), task * size, size);
    TRY(measure(g, g->slot, others, g->absorbed >= 0, g->costs));
    int32_t slot = (int32_t)g->slot, absorbed = (int32_t)g->absorbed, *partners = g->partners;
    double *bounds = g->bounds;
    const double *costs = g->costs;
    for (int64_t j = others.first, end = min_int(slot, others.first + others.count); j < end; j++) {
        bool lost = (partners[j] == slot) | (partners[j] == absorbed) | (partners[j] == STALE);
        bool taken = (costs[j] < bounds[j]) | (lost & (costs[j] == bounds[j]));
        partners[j] = taken ? slot : lost ? STALE : partners[j];
        bounds[j] = taken ? costs[j] : bounds[j];
    }
    return OK;
}

static status refresh(const context *ctx, greedy *g, int64_t slot, int64_t absorbed) {
    g->slot = slot;
    g->absorbed = absorbed;
    TRY(parallel_for(ctx, ceil_div(g->model->n_slots - first_measured(g), g->model->slots_per_task),
                     measure_part, g));
    take_cheapest(g, slot, g->costs);
    return OK;
}

status merge_greedily(context *ctx, cost_model *model, merge_list *merges) {
    SCOPED_ARENA(memory);
    int64_t n = model->n_slots, n_openings = ceil_div(n, SLOTS_PER_OPENING);
    greedy g = {model, .ctx = ctx};
    ALLOCATE_ZEROS(&memory, g.closed, n);
    ALLOCATE(&memory, g.bounds, n);
    ALLOCATE(&memory, g.costs, n);
    ALLOCATE(&memory, g.partners, n);
    ALLOCATE(&memory, g.opening_costs, workers_for(ctx, n_openings) * round_up(n, CACHE_LINE));
    TRY(parallel_for(ctx, n_openings, open_slots, &g));
    while (merges->count < merges->n - 1) {
        int64_t a = index_of_min(g.bounds, n), b = g.partners[a];
        if (b == STALE) {
            TRY(refresh(ctx, &g, a, -1));
            continue;
        }
        double height;
        if (g.bounds[a] == DBL_MAX) return OVERFLOWED;
        TRY(model->merge(model, a, b, g.bounds[a], &height));
        record_merge(merges, model->rows ? model->rows[a] : (int32_t)a,
                     model->rows ? model->rows[b] : (int32_t)b, height);
        g.closed[a] = g.bounds[a] = INFINITY;
        TRY(refresh(ctx, &g, b, a));
        report_progress(ctx, (double)merges->count / (double)merges->n);
    }
    return OK;
}
