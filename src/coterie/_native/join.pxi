cdef extern from "neighbors/join.h" nogil:
    ctypedef struct pair_list:
        int32_t *rows
        int32_t *columns
        double *distances
        int64_t capacity
        int64_t count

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
