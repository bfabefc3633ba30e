// Keeps each row's two nearest medoids up to date.
#include <string.h>

#include "medoids/state.h"
#include "prototypes/prototypes.h"

#define ROWS_PER_TASK (4 * BLOCK_COLUMNS)

static void record(medoid_state *state, int64_t row, int32_t label, double nearest, double second) {
    double reach = state->building ? nearest : second;
    state->labels[row] = label;
    state->standings[row] = (standing){nearest, state->k > 1 ? second - nearest : 0};
    state->second[row] = second;
    if (state->type == FLOAT32) ((float *)state->reach)[row] = (float)reach;
    else ((double *)state->reach)[row] = reach;
}

static status rank_points(medoid_state *state, selection all, int worker) {
    for (int64_t first = 0; first < all.count; first += BLOCK_COLUMNS) {
        selection points = slice(all, first, BLOCK_COLUMNS);
        two_nearest ranks;
        TRY(rank_centers(state->source, row_list(state->medoids, state->k), points,
                         &state->scratch[worker], &ranks));
        for (int64_t i = 0; i < points.count; i++)
            record(state, selected(points, i), (int32_t)ranks.label[i], ranks.best[i],
                   ranks.second[i]);
    }
    return OK;
}

static status rank_task(void *argument, int64_t task, int worker) {
    medoid_state *state = argument;
    return rank_points(state, block_of(state->n, ROWS_PER_TASK, task), worker);
}

static void sum_costs(medoid_state *state) {
    double cost = 0, *removal = memset(state->removal, 0, state->k * sizeof *removal);
    for (int64_t row = 0; row < state->n; row++) {
        cost += state->standings[row].nearest * weight_of(state->weights, row);
        removal[state->labels[row]] += state->standings[row].gap * weight_of(state->weights, row);
    }
    state->cost = cost;
}

status rank_all(medoid_state *state) {
    TRY(parallel_for(state->ctx, ceil_div(state->n, ROWS_PER_TASK), rank_task, state));
    sum_costs(state);
    return OK;
}

typedef struct {
    medoid_state *state;
    int32_t slot, out_and_in[2];
} swap_job;

// Only rows that had the old medoid among their two nearest have to look at all the others.
static status follow_swap(void *argument, int64_t task, int worker) {
    swap_job *job = argument;
    medoid_state *state = job->state;
    block_scratch *block = &state->scratch[worker];
    selection all = block_of(state->n, ROWS_PER_TASK, task);
    int32_t orphans[ROWS_PER_TASK + 1], n_orphans = 0;
    double tolerance = block_tolerance(state->source);
    for (int64_t first = 0; first < all.count; first += BLOCK_COLUMNS) {
        selection points = slice(all, first, BLOCK_COLUMNS);
        TRY(distance_block(state->source, row_list(job->out_and_in, 2), points, block));
        const double *to_old = block->doubles, *to_new = to_old + block->stride;
        for (int64_t i = 0, row = points.first; i < points.count; i++, row++) {
            double nearest = state->standings[row].nearest, second = state->second[row];
            bool orphaned = to_old[i] <= second * tolerance;
            orphans[n_orphans] = (int32_t)row;
            n_orphans += orphaned;
            if (orphaned | !(to_new[i] < second)) continue;
            if (to_new[i] < nearest) record(state, row, job->slot, to_new[i], nearest);
            else record(state, row, state->labels[row], nearest, to_new[i]);
        }
    }
    return rank_points(state, row_list(orphans, n_orphans), worker);
}

status swap_medoid(medoid_state *state, int64_t slot, int32_t row) {
    swap_job job = {state, (int32_t)slot, {state->medoids[slot], row}};
    state->is_taken[state->medoids[slot]] = false;
    state->is_taken[state->medoids[slot] = row] = true;
    TRY(parallel_for(state->ctx, ceil_div(state->n, ROWS_PER_TASK), follow_swap, &job));
    sum_costs(state);
    return OK;
}
