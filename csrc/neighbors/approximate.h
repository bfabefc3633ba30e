// The state of an approximate search, which its files share.
#pragma once

#include "neighbors/neighbors.h"
#include "simd/vec.h"

// A list has at most this many entries, because one block must be able to fill it.
#define LONGEST_LIST (BLOCK_ROWS - 8)

typedef struct {
    context *ctx;
    searcher search;
    int64_t n, k;

    // Each row has a sorted list of the `length` rows with the smallest keys seen so far. A key is
    // an upper bound on the distance, in the screen's units, and depends only on the pair.
    int64_t length, stride;
    double *entries;
    _Atomic float *radii; // Each list's last key.
    atomic_bool *locks;

    int64_t n_cells, n_ranks;
    screened_rows centers;
    uint16_t *ranked; // These are each row's nearest cells. The row is a member of the first.
    int32_t *members; // These are the rows in order of their cell, except those that are set aside.
    int64_t *starts;  // These index each cell's first member, and end with the total.
    // Zero rows are set aside, and so are rows whose list is full of lower-numbered duplicates.
    // Such rows would tie with all others of their kind.
    bool *is_set_aside;
    double n_pairs_left; // After this many more pairs, the exact search would have been faster.
} approximate_search;

// An entry has a key in its high bits and a row in its low bits. Read as doubles, entries sort by
// (key, row).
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

// Returns whether `other` is among the first `count` entries of the row's list.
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

// These functions maintain the lists.

status open_entries(approximate_search *a, arena *memory) PER_ISA(open_entries);

// Inserts `other` into the row's list if its key is small enough. Any thread may call it.
void offer_entry(const approximate_search *a, int32_t row, int32_t other,
                 float key) PER_ISA(offer_entry);

// Compares the queries, which must be loaded into the band, with at most BLOCK_COLUMNS columns, and
// updates the lists of both. `is_own` says that the two are the same rows.
status meet_rows(const approximate_search *a, screen_band *band, selection queries,
                 selection columns, bool is_own) PER_ISA(meet_rows);

// Writes a row's list with its exact distances, ordered by (distance, row).
void measure_list(const approximate_search *a, int32_t row, int32_t *others,
                  double *distances) PER_ISA(measure_list);

status write_entries(const approximate_search *a, const knn_output *out) PER_ISA(write_entries);

// These functions run the rounds of the search.

// Lists the members, and fills each one's list from a block of rows in or beside its cell.
status meet_first_blocks(approximate_search *a) PER_ISA(meet_first_blocks);

// Compares each row with the members of its cells of these ranks. Like `join_neighbors`, it
// subtracts its cost from `n_pairs_left`, and does nothing more if that becomes negative.
status probe_cells(approximate_search *a, selection ranks) PER_ISA(probe_cells);

// For each row, compares its neighbors and its reverse neighbors with each other.
status join_neighbors(approximate_search *a) PER_ISA(join_neighbors);

// Returns the cost of a join for each row, in units of one pair in a probe.
INLINE double cost_of_join(int64_t k) { return 600 + 6 * (double)(k * k); }

// Fills the lists of the rows that were set aside.
void serve_rows_set_aside(approximate_search *a) PER_ISA(serve_rows_set_aside);
