cdef extern from "neighbors/join.h" nogil:
    ctypedef struct pair_list:
        int32_t *rows
        int32_t *columns
        double *distances
        int64_t capacity
        int64_t count

    ctypedef struct cell_lists:
        const int32_t *of_rows
        const int32_t *of_columns
        int64_t n_ranks
        selection cells
        c_bool skips_mutual

    status c_join_in_cells "DISPATCH(join_in_cells)"(
        context *, const neighbor_problem *, double, const cell_lists *, pair_list *
    )
    status c_pairs_as_graph "DISPATCH(pairs_as_graph)"(
        const context *, const pair_list *, int64_t, int64_t *, int32_t *, double *
    )
    status c_join_within "DISPATCH(join_within)"(
        context *, const neighbor_problem *, double, pair_list *
    )


cdef open_pair_list(pair_list *found, arrays):
    found.capacity, found.count = len(arrays.rows), 0
    found.rows = out_ints(arrays.rows, found.capacity)
    found.columns = out_ints(arrays.columns, found.capacity)
    found.distances = out_doubles(arrays.distances, found.capacity)


def join_within(given, tree, double radius, arrays, int n_threads, progress):
    """Return the number of pairs. If it exceeds the arrays' length, the list is incomplete."""
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, tree)
    cdef pair_list found
    open_pair_list(&found, arrays)
    with nogil:
        result = c_join_within(&call.ctx, &call.problem, radius, &found)
    call.finish(result)
    return found.count


def join_in_cells(
    given, double radius, of_rows, of_columns, cells, bint skips_mutual, arrays, int n_threads,
    progress
):
    """Return the number of pairs, as `join_within` does."""
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, None)
    cdef int64_t n_ranks = of_rows.shape[1]
    cdef cell_lists lists = cell_lists(
        ints(of_rows, call.source.rows.n_rows * n_ranks),
        ints(of_columns, call.source.columns.n_rows * n_ranks),
        n_ranks,
        selection(cells.start, len(cells), NULL),
        skips_mutual,
    )
    cdef pair_list found
    open_pair_list(&found, arrays)
    with nogil:
        result = c_join_in_cells(&call.ctx, &call.problem, radius, &lists, &found)
    call.finish(result)
    return found.count


def pairs_as_graph(arrays, graph, int n_threads):
    cdef Call call = Call(n_threads)
    cdef pair_list found
    open_pair_list(&found, arrays)
    found.count = found.capacity
    cdef int64_t n = len(graph.indptr) - 1, size = len(graph.indices)
    cdef int64_t *starts = out_longs(graph.indptr, n + 1)
    cdef int32_t *columns = out_ints(graph.indices, size)
    cdef double *distances = out_doubles(graph.distances, size)
    with nogil:
        result = c_pairs_as_graph(&call.ctx, &found, n, starts, columns, distances)
    call.finish(result)
