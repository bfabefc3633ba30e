// Assign, then let the row with the least sum of distances within each cluster be its medoid.
// Ties: the present medoid, then the lowest row.
#include "medoids/state.h"
#include "prototypes/prototypes.h"

// Fewer than a block's rows, so that a few clusters still make tasks for many threads.
#define MEMBERS_PER_TASK 96

typedef struct {
    medoid_state *state;
    int32_t *order;
    int64_t *starts;
    bool *settled; // This marks the clusters that are unchanged since their medoid was chosen.
    double *sums;  // In the order of `order`.
} centrality;

static selection members_of(const centrality *job, int64_t c) {
    return row_list(job->order + job->starts[c], job->starts[c + 1] - job->starts[c]);
}

static status sum_distances(void *argument, int64_t task, int worker) {
    centrality *job = argument;
    const medoid_state *state = job->state;
    block_scratch *block = &state->scratch[worker];
    int64_t at = task * MEMBERS_PER_TASK, end = min_int(at + MEMBERS_PER_TASK, state->n);
    for (selection own; at < end; at += own.count) {
        int64_t c = state->labels[job->order[at]];
        selection members = members_of(job, c);
        own = slice(members, at - job->starts[c], end - at);
        if (job->settled[c]) continue;
        double *sums = job->sums + at;
        for (int64_t j = 0; j < own.count; j++) sums[j] = 0;
        for (int64_t first = 0; first < members.count; first += BLOCK_ROWS) {
            selection rows = slice(members, first, BLOCK_ROWS);
            TRY(checkpoint(state->ctx));
            TRY(distance_block(state->source, rows, own, block));
            for (int64_t i = 0; i < rows.count; i++)
                for (int64_t j = 0; j < own.count; j++)
                    sums[j] += block->doubles[i * block->stride + j] *
                               weight_of(state->weights, rows.index[i]);
        }
    }
    return OK;
}

// Chooses cluster c's medoid, and returns whether it changed.
static bool pick_medoid(const centrality *job, int64_t c) {
    medoid_state *state = job->state;
    selection members = members_of(job, c);
    const double *sums = job->sums + job->starts[c];
    double present = 0, least = INFINITY, margin = fabs(state->cost) * SAME_COST;
    for (int64_t i = 0; i < members.count; i++) {
        present += state->standings[members.index[i]].nearest *
                   weight_of(state->weights, members.index[i]);
        if (!state->is_taken[members.index[i]]) least = fmin(least, sums[i]);
    }
    if (!(least < present - margin)) return false;
    int64_t best = 0;
    while (state->is_taken[members.index[best]] || !(sums[best] <= least + margin)) best++;
    state->is_taken[state->medoids[c]] = false;
    state->is_taken[state->medoids[c] = members.index[best]] = true;
    return true;
}

status alternate_medoids(medoid_state *state, int64_t max_iter, medoid_result *result) {
    SCOPED_ARENA(memory);
    centrality job = {state};
    partition clusters = {.X.n_rows = state->n, .labels = state->labels, .n_clusters = state->k};
    int32_t *before;
    ALLOCATE(&memory, job.order, state->n);
    ALLOCATE(&memory, job.starts, state->k + 1);
    ALLOCATE_ZEROS(&memory, job.settled, state->k);
    ALLOCATE(&memory, job.sums, state->n);
    ALLOCATE(&memory, before, state->n);
    while (result->n_iter < max_iter && !result->converged) {
        sort_by_cluster(&clusters, job.order, job.starts);
        TRY(parallel_for(state->ctx, ceil_div(state->n, MEMBERS_PER_TASK), sum_distances, &job));
        result->n_iter++;
        result->converged = true;
        for (int64_t c = 0; c < state->k; c++) {
            if (!job.settled[c] && pick_medoid(&job, c)) result->converged = false;
            job.settled[c] = true;
        }
        for (int64_t row = 0; row < state->n; row++) before[row] = state->labels[row];
        TRY(rank_all(state));
        for (int64_t row = 0; row < state->n; row++)
            if (before[row] != state->labels[row])
                job.settled[before[row]] = job.settled[state->labels[row]] = false;
        report_progress(state->ctx, 1 - exp(-(double)result->n_iter / 4));
    }
    return OK;
}
