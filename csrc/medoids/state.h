// What the steps of k-medoids share.
#pragma once

#include "medoids/medoids.h"

// Costs that differ by less than this share of the total differ by rounding, and count as tied.
#define SAME_COST 0x1p-40

typedef struct {
    double nearest;
    double gap; // The second nearest medoid is this much farther. It is 0 if there is none.
} standing;

typedef struct {
    context *ctx;
    const pairs *source;
    block_scratch *scratch;
    const double *weights; // Or NULL.
    int64_t n, k;          // While building, k counts the medoids so far.
    int32_t *medoids;
    bool *is_taken; // A medoid already, or barred from being one.
    bool building;

    // For each row.
    int32_t *labels;
    standing *standings;
    double *second;
    // A candidate affects the row only below this distance. It has the distances' type.
    void *reach;
    dtype type;

    double cost;
    double *removal; // For each medoid, the sum of its rows' gaps.
} medoid_state;

// What one candidate would change. Dropping medoid m for it costs
//
//     won + slots[m].farther + (removal[m] - slots[m].covered),
//
// where the last two are summed in the same order, so that even a huge gap cancels exactly.
typedef struct {
    double farther, covered;
} slot_tally;

typedef struct {
    double won;
    slot_tally *slots;
    bool suspect;
} tally;

// Adds the candidate's distances to these consecutive points into `sums`.
void tally_points(const medoid_state *state, const void *distances, selection points,
                  tally *sums) PER_BUILD(tally_points);

// Finds the two nearest medoids of all rows.
status rank_all(medoid_state *state) PER_ISA(rank_all);
status swap_medoid(medoid_state *state, int64_t slot, int32_t row) PER_ISA(swap_medoid);

status alternate_medoids(medoid_state *state, int64_t max_iter,
                         medoid_result *result) PER_ISA(alternate_medoids);
