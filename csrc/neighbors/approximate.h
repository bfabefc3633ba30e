// The state of an approximate search, which its files share.
#pragma once

#include "neighbors/neighbors.h"
#include "simd/vec.h"

// The longest list. A block must be able to fill it.
#define LONGEST_LIST (BLOCK_ROWS - 8)

typedef struct {
    context *ctx;
    searcher search;
    int64_t n, k;

    // Each row lists the `length` rows of least key that it has met, in order. A key is at least
    // the distance, in the screen's units, and depends on the pair alone.
    int64_t length, stride;
    double *entries;
    _Atomic float *radii; // Each list's last key.
    atomic_bool *locks;

    int64_t n_cells, n_ranks;
    screened_rows centers;
    uint16_t *ranked; // Each row's nearest cells. It is a member of the first.
    int32_t *members; // In order of their cell, without the rows that are set aside.
    int64_t *starts;  // Of each cell's members, and then their number.
    // Blank rows, and those whose list is full of lower duplicates. They tie with all their like.
    bool *is_set_aside;
    double n_pairs_left; // Beyond so many more, the exact search would be the quicker.
} approximate_search;

// An entry has a key's bits above a row's. Read as doubles, entries sort by (key, row).
typedef union {
    double whole;
    struct {
        int32_t row;
        float key;
    };
} entry;

INLINE entry entry_at(const approximate_search *a, int64_t row, int64_t rank) {
    return (entry){a->entries[row * a->stride + rank]};
}

// Whether `other` is among the row's first `count`.
INLINE bool lists_row(const approximate_search *a, int64_t row, int64_t count, int32_t other) {
    int found = 0;
    for (int64_t rank = 0; rank < count; rank++) found |= entry_at(a, row, rank).row == other;
    return found;
}

INLINE int32_t cell_at_rank(const approximate_search *a, int64_t row, int64_t rank) {
    return a->ranked[row * a->n_ranks + rank];
}

INLINE selection all_members(const approximate_search *a) {
    return row_list(a->members, a->starts[a->n_cells]);
}

// The lists.

status open_entries(approximate_search *a, arena *memory) PER_ISA(open_entries);

// From any thread.
void offer_entry(const approximate_search *a, int32_t row, int32_t other,
                 float key) PER_ISA(offer_entry);

// The queries, which have been loaded into the band, meet at most BLOCK_COLUMNS columns. With
// `is_own` the two are the same rows.
status meet_rows(const approximate_search *a, screen_band *band, selection queries,
                 selection columns, bool is_own) PER_ISA(meet_rows);

// A row's list with its exact distances, ordered by (distance, row).
void measure_list(const approximate_search *a, int32_t row, int32_t *others,
                  double *distances) PER_ISA(measure_list);

status write_entries(const approximate_search *a, const knn_output *out) PER_ISA(write_entries);

// The rounds.

// Lists the members, and fills each one's list from a block of rows in or beside its cell.
status meet_first_blocks(approximate_search *a) PER_ISA(meet_first_blocks);

// Each row meets the members of its cells of these ranks. Like the next, it takes its cost off
// `n_pairs_left`, and does nothing else if none are left.
status probe_cells(approximate_search *a, selection ranks) PER_ISA(probe_cells);

// The rows that list a row, or that it lists, all meet each other.
status join_neighbors(approximate_search *a) PER_ISA(join_neighbors);

// What a join costs for each row, in pairs of a probe.
INLINE double cost_of_join(int64_t k) { return 600 + 6 * (double)(k * k); }

// Fills the lists of the rows that were set aside.
void serve_rows_set_aside(approximate_search *a) PER_ISA(serve_rows_set_aside);
