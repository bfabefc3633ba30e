// BUILD, PAM and FasterPAM. One pass over a candidate's distances "prices" it: it finds the change
// in cost of swapping it with each medoid.
//
// FasterPAM is sequential, so threads speculate. They price the next candidates against the current
// medoids, and all results after the first improving swap are discarded.
#include <string.h>

#include "medoids/state.h"

// Computing distances on the fly is cheaper for many candidates at once, but then more work is
// discarded. So groups start small after a swap, and double.
#define SMALLEST_GROUP 8
#define LARGEST_GROUP 64
#define GROUPS_PER_ROUND 128

typedef struct {
    medoid_state *state;
    selection candidates;
    int64_t group, largest_group, stride;
    bool eager;
    _Atomic int64_t first_helpful;
    atomic_bool suspect;
    slot_tally *slots; // `stride` for each worker and each candidate of a group.
    double *changes;   // This is the change in cost of each candidate's best swap.
    int32_t *partners; // This is the medoid that the swap would remove.
} pricing;

static double tie_margin(const medoid_state *state) { return fabs(state->cost) * SAME_COST; }

static void close_tally(pricing *job, int64_t candidate, tally *sums) {
    const medoid_state *state = job->state;
    double least = INFINITY;
    int32_t partner = 0;
    for (int64_t m = 0; m < state->k; m++) {
        sums->slots[m].farther += state->removal[m] - sums->slots[m].covered;
        if (sums->slots[m].farther < least) least = sums->slots[m].farther;
    }
    while (partner + 1 < state->k && sums->slots[partner].farther > least + tie_margin(state))
        partner++;
    double change = state->building ? sums->won : sums->won + least;
    job->changes[candidate] = state->is_taken[candidate] ? INFINITY : change;
    job->partners[candidate] = partner;
    if (sums->suspect) job->suspect = true;
    if (!job->eager || !(job->changes[candidate] < -tie_margin(state))) return;
    int64_t first = job->first_helpful;
    while (candidate < first &&
           !atomic_compare_exchange_weak(&job->first_helpful, &first, candidate))
        continue;
}

static status price_group(void *argument, int64_t task, int worker) {
    pricing *job = argument;
    const medoid_state *state = job->state;
    selection group = slice(job->candidates, task * job->group, job->group);
    if (group.first > job->first_helpful) return OK;
    tally sums[LARGEST_GROUP];
    for (int64_t i = 0; i < group.count; i++) {
        sums[i] = (tally){.slots = job->slots + (worker * job->largest_group + i) * job->stride};
        memset(sums[i].slots, 0, state->k * sizeof(slot_tally));
    }
    if (state->source->kind == PRECOMPUTED) {
        tally_points_for(state->type)(state, dense_row(&state->source->rows, group.first),
                                      row_range(0, state->n), sums);
    } else {
        block_scratch *block = &state->scratch[worker];
        for (int64_t at = 0; at < ceil_div(state->n, BLOCK_COLUMNS); at++) {
            selection points = block_of(state->n, BLOCK_COLUMNS, at);
            TRY(checkpoint(state->ctx));
            TRY(distance_block(state->source, group, points, block));
            for (int64_t i = 0; i < group.count; i++)
                tally_points(state, block->doubles + i * block->stride, points, &sums[i]);
        }
    }
    for (int64_t i = 0; i < group.count; i++) close_tally(job, group.first + i, &sums[i]);
    return OK;
}

static status price(pricing *job, selection candidates) {
    job->candidates = candidates;
    job->first_helpful = job->state->n;
    return parallel_for(job->state->ctx, ceil_div(candidates.count, job->group), price_group, job);
}

// The first row that is not taken and ties with the best. `base` + a change is a cost.
static status best_candidate(pricing *job, double base, int32_t *best) {
    const medoid_state *state = job->state;
    double least = INFINITY;
    TRY(price(job, row_range(0, state->n)));
    for (int64_t row = 0; row < state->n; row++) least = fmin(least, job->changes[row]);
    double limit = least + fabs(fmax(base, base + least)) * SAME_COST;
    for (*best = 0; *best + 1 < state->n; ++*best)
        if (!state->is_taken[*best] && !(job->changes[*best] > limit)) break;
    return OK;
}

static status build_medoids(pricing *job, int64_t k) {
    medoid_state *state = job->state;
    // Against one imaginary medoid at distance 0, a swap costs the candidate's sum of distances.
    state->k = 1;
    for (int64_t row = 0; row < state->n; row++) {
        if (state->type == FLOAT32) ((float *)state->reach)[row] = INFINITY;
        else ((double *)state->reach)[row] = INFINITY;
    }
    for (int64_t slot = 0; slot < k && !job->suspect; slot++) {
        TRY(best_candidate(job, state->cost, &state->medoids[slot]));
        state->is_taken[state->medoids[slot]] = true;
        state->k = slot + 1;
        state->building = state->k < k;
        TRY(rank_all(state));
        report_progress(state->ctx, 0.5 * (double)slot / (double)k);
    }
    return OK;
}

static status swap_best(pricing *job, int64_t max_iter, medoid_result *result) {
    medoid_state *state = job->state;
    while (result->n_iter < max_iter && !result->converged && !job->suspect) {
        int32_t best;
        TRY(best_candidate(job, state->cost, &best));
        result->n_iter++;
        result->converged = !(job->changes[best] < -tie_margin(state));
        if (!result->converged) TRY(swap_medoid(state, job->partners[best], best));
        report_progress(state->ctx, 1 - 0.5 / (1 + (double)result->n_iter / (double)state->k));
    }
    return OK;
}

// Goes round the rows until each has been priced once since the last swap.
static status swap_eagerly(pricing *job, int64_t max_iter, medoid_result *result) {
    medoid_state *state = job->state;
    int64_t n = state->n, unpriced = n, next = 0;
    job->eager = true;
    job->group = min_int(SMALLEST_GROUP, job->largest_group);
    while (unpriced > 0 && !job->suspect && (next > 0 || result->n_iter < max_iter)) {
        result->n_iter += next == 0;
        int64_t count = min_int(min_int(unpriced, n - next), job->group * GROUPS_PER_ROUND);
        TRY(price(job, row_range(next, count)));
        int64_t found = job->first_helpful;
        if (found < n) {
            TRY(swap_medoid(state, job->partners[found], (int32_t)found));
            unpriced = n - 1;
            next = (found + 1) % n;
        } else {
            unpriced -= count;
            next = (next + count) % n;
        }
        job->group = min_int(found < n ? SMALLEST_GROUP : 2 * job->group, job->largest_group);
        double passes = (double)result->n_iter - 1 + (double)next / (double)n;
        report_progress(state->ctx, 1 - exp(-passes / 2));
    }
    result->converged = unpriced == 0;
    return OK;
}

static status allocate(pricing *job, arena *memory) {
    medoid_state *state = job->state;
    int64_t n = state->n;
    int n_workers = workers_for(state->ctx, n);
    double *reach;
    ALLOCATE_ZEROS(memory, state->is_taken, n);
    ALLOCATE_ZEROS(memory, state->labels, n);
    ALLOCATE_ZEROS(memory, state->standings, n);
    ALLOCATE_ZEROS(memory, state->removal, state->k);
    ALLOCATE(memory, state->second, n);
    ALLOCATE(memory, reach, n);
    state->reach = reach;
    job->group = job->largest_group = state->source->kind == PRECOMPUTED ? 1 : LARGEST_GROUP;
    job->stride = round_up(state->k, 2 * CACHE_LINE / sizeof(slot_tally));
    ALLOCATE(memory, job->slots, n_workers * job->largest_group * job->stride);
    ALLOCATE(memory, job->changes, n);
    ALLOCATE(memory, job->partners, n);
    return allocate_block_scratch(state->ctx, memory, state->source, n_workers, &state->scratch);
}

status kmedoids(context *ctx, const pairs *source, medoid_method method, bool build,
                int64_t max_iter, int64_t k, const uint8_t *barred, const double *weights,
                int32_t *medoids, medoid_result *result) {
    SCOPED_ARENA(memory);
    medoid_state state = {ctx,
                          source,
                          .weights = weights,
                          .n = source->rows.n_rows,
                          .k = k,
                          .medoids = medoids,
                          .type = source->kind == PRECOMPUTED ? source->rows.type : FLOAT64};
    pricing job = {&state};
    *result = (medoid_result){0};
    TRY(allocate(&job, &memory));
    for (int64_t row = 0; barred && row < state.n; row++) state.is_taken[row] = barred[row];
    if (build) {
        TRY(build_medoids(&job, k));
    } else {
        for (int64_t slot = 0; slot < k; slot++) state.is_taken[medoids[slot]] = true;
        TRY(rank_all(&state));
    }
    if (method == FASTER_PAM) TRY(swap_eagerly(&job, max_iter, result));
    else if (method == PAM) TRY(swap_best(&job, max_iter, result));
    else if (!job.suspect) TRY(alternate_medoids(&state, max_iter, result));
    result->cost = state.cost;
    result->suspect = job.suspect;
    return OK;
}
