cdef extern from "cells/cells.h" nogil:
    enum: MOST_LEVELS

    ctypedef struct cell_level:
        matrix centers
        const int32_t *parents

    ctypedef struct cell_tree:
        int n_levels
        cell_level levels[MOST_LEVELS]

    ctypedef struct cell_goal:
        int64_t n_leaves
        uint64_t seed
        c_bool by_size
        const double *weights

    ctypedef struct cell_query:
        int64_t n_ranks, breadth
        c_bool in_floats

    ctypedef struct cell_totals:
        double *offsets
        double *weights
        double *errors

    status c_grow_cells "DISPATCH(grow_cells)"(
        const context *, arena *, const matrix *, selection, cell_goal, cell_tree *
    )
    status c_nearest_cells "DISPATCH(nearest_cells)"(
        const context *, const cell_tree *, const matrix *, selection, cell_query, int32_t *,
        double *
    )
    status c_add_to_cells "DISPATCH(add_to_cells)"(
        const context *, const matrix *, selection, const double *, const int32_t *,
        const matrix *, const cell_totals *
    )


MOST_CELL_LEVELS = MOST_LEVELS


cdef selection selection_of(chosen) except *:
    """Return the C view of a `range` with step 1, or of an array of row numbers."""
    if isinstance(chosen, range):
        return selection(chosen.start, len(chosen), NULL)
    return selection(0, len(chosen), ints(chosen, len(chosen)))


cdef bytearray copy_of(const void *start, int64_t n_bytes):
    return bytearray((<const char *>start)[:n_bytes] if start else b"")


def grow_cells(
    rows, chosen, weights, int64_t n_leaves, bint by_size, uint64_t seed, int n_threads
):
    """Return the bytes of each level's centers and parents."""
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef selection c_chosen = selection_of(chosen)
    cdef cell_goal goal = cell_goal(n_leaves, seed, by_size, doubles(weights, X.n_rows))
    cdef arena memory = arena(NULL)
    cdef cell_tree tree
    cdef cell_level level
    with nogil:
        result = c_grow_cells(&call.ctx, &memory, &X, c_chosen, goal, &tree)
    try:
        call.finish(result)
        levels = []
        for level in tree.levels[:tree.n_levels]:
            centers = copy_of(level.centers.values, 8 * level.centers.n_rows * X.n_cols)
            levels.append((centers, copy_of(level.parents, 4 * level.centers.n_rows)))
        return levels
    finally:
        arena_release(&memory)


def nearest_cells(
    rows, chosen, centers, parents, int64_t n_ranks, int64_t breadth, bint in_floats, leaves,
    squared, int n_threads,
):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef selection c_chosen = selection_of(chosen)
    cdef cell_tree tree
    if not 1 <= len(centers) <= MOST_LEVELS:
        raise ValueError(f"expected 1 to {MOST_LEVELS} levels")
    tree.n_levels = len(centers)
    for i in range(tree.n_levels):
        tree.levels[i].centers = view_of(centers[i])
        tree.levels[i].parents = ints(parents[i - 1] if i else None, centers[i].shape[0])
    cdef cell_query query = cell_query(n_ranks, breadth, in_floats)
    cdef int32_t *c_leaves = out_ints(leaves, c_chosen.count * n_ranks)
    cdef double *c_squared = out_doubles(squared, c_chosen.count * n_ranks)
    with nogil:
        result = c_nearest_cells(&call.ctx, &tree, &X, c_chosen, query, c_leaves, c_squared)
    call.finish(result)


def add_to_cells(rows, chosen, weights, labels, centers, totals, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows), c_centers = view_of(centers)
    cdef selection c_chosen = selection_of(chosen)
    cdef const double *c_weights = doubles(weights, X.n_rows)
    cdef const int32_t *c_labels = ints(labels, c_chosen.count)
    cdef int64_t k = c_centers.n_rows
    doubles(centers.values, k * X.n_cols)
    cdef cell_totals c_totals = cell_totals(
        out_doubles(totals[0], k * X.n_cols), out_doubles(totals[1], k), out_doubles(totals[2], k)
    )
    with nogil:
        result = c_add_to_cells(&call.ctx, &X, c_chosen, c_weights, c_labels, &c_centers, &c_totals)
    call.finish(result)
