// A radius join lists the pairs of rows that are within a radius, in one pass and in no fixed
// order.
#pragma once

#include "neighbors/search.h"

// Threads append to this list at once.
typedef struct {
    int32_t *rows, *columns;
    double *distances;
    int64_t capacity;
    _Atomic int64_t count; // Once it passes the capacity, the list is incomplete and a join stops.
} pair_list;

INLINE bool has_overflowed(const pair_list *list) { return list->count > list->capacity; }

// One task's pairs wait here, so that threads seldom write to the list's counter.
#define BUFFERED_PAIRS 256

typedef struct {
    pair_list *list;
    int64_t count;
    int32_t rows[BUFFERED_PAIRS], columns[BUFFERED_PAIRS];
    double distances[BUFFERED_PAIRS];
} pair_buffer;

INLINE void append_pairs(pair_list *list, const int32_t *rows, const int32_t *columns,
                         const double *distances, int64_t count) {
    int64_t at = atomic_fetch_add(&list->count, count);
    if (at + count > list->capacity) return;
    memcpy(list->rows + at, rows, count * sizeof *rows);
    memcpy(list->columns + at, columns, count * sizeof *columns);
    memcpy(list->distances + at, distances, count * sizeof *distances);
}

INLINE void flush_pairs(pair_buffer *buffer) {
    append_pairs(buffer->list, buffer->rows, buffer->columns, buffer->distances, buffer->count);
    buffer->count = 0;
}

// Returns false if this pair showed that the list has overflowed.
INLINE bool buffer_pair(pair_buffer *buffer, int32_t row, int32_t column, double distance) {
    buffer->rows[buffer->count] = row;
    buffer->columns[buffer->count] = column;
    buffer->distances[buffer->count++] = distance;
    if (buffer->count < BUFFERED_PAIRS) return true;
    flush_pairs(buffer);
    return !has_overflowed(buffer->list);
}

// Lists every pair within `radius`, inclusive. Of `same` pairs it lists each once, in either
// direction, and no row with itself.
status join_within(context *ctx, const neighbor_problem *problem, double radius,
                   pair_list *list) PER_ISA(join_within);

// Each row and each column lists `n_ranks` cells, nearest first. The first is its home. A list may
// end in entries of -1, and a row that has only those is left out.
typedef struct {
    const int32_t *of_rows, *of_columns;
    int64_t n_ranks;
    selection cells; // Only this range of cells is searched.
    // Whether to leave out a pair if the row lists the column's home too, because a join of the
    // columns with the rows has found it.
    bool skips_mutual;
} cell_lists;

// Lists the pairs within `radius` whose column lists the home of their row. Of `same` pairs it
// lists each once. The rows are dense, and the problem has no tree.
status join_in_cells(context *ctx, const neighbor_problem *problem, double radius,
                     const cell_lists *lists, pair_list *list) PER_ISA(join_in_cells);

// Writes both directions of the `count` pairs of a list as a CSR graph of n rows, each ordered by
// (distance, column). A pair of a row with itself is one entry.
status pairs_as_graph(const context *ctx, const pair_list *list, int64_t n, int64_t *starts,
                      int32_t *columns, double *distances) PER_ISA(pairs_as_graph);
