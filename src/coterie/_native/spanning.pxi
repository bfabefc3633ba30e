cdef extern from "hierarchy/spanning.h" nogil:
    ctypedef struct tree_edges:
        int64_t n
        const int32_t *ends

    status c_spanning_edges "DISPATCH(spanning_edges)"(
        context *, const neighbor_problem *, const reachability *, double *, int32_t *, double *
    )
    status c_settle_ties "DISPATCH(settle_ties)"(
        const context *, const tree_edges *, const double *, const int64_t *, int64_t,
        const double *, int32_t *
    )
    status c_genie "DISPATCH(genie)"(
        const context *, const tree_edges *, const int64_t *, int64_t, double, int64_t *
    )
    status c_lumbermark "DISPATCH(lumbermark)"(
        const context *, const tree_edges *, const int64_t *, int64_t, int64_t, double, bint,
        int64_t *
    )


cdef tree_edges tree_edges_of(ends) except *:
    return tree_edges(len(ends) + 1, ints(ends, 2 * len(ends)))


def spanning_edges(given, bint use_tree, core_rows, cores, ends, lengths, int n_threads, progress):
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, None)
    cdef int64_t n = call.source.rows.n_rows
    cdef reachability options = reachability(1, 1, use_tree, ints(core_rows, n))
    cdef double *c_cores = out_doubles(cores, n)
    cdef int32_t *c_ends = out_ints(ends, 2 * (n - 1))
    cdef double *c_lengths = out_doubles(lengths, n - 1)
    with nogil:
        result = c_spanning_edges(&call.ctx, &call.problem, &options, c_cores, c_ends, c_lengths)
    call.finish(result)


def settle_ties(given, lengths, neighbors, cores, ends, int n_threads):
    cdef Call call = Call(n_threads)
    cdef tree_edges tree = tree_edges_of(given)
    cdef int64_t n_listed = neighbors.shape[1]
    cdef const double *c_lengths = doubles(lengths, tree.n - 1)
    cdef const int64_t *c_neighbors = longs(neighbors, tree.n * n_listed)
    cdef const double *c_cores = doubles(cores, tree.n)
    cdef int32_t *c_ends = out_ints(ends, 2 * (tree.n - 1))
    with nogil:
        result = c_settle_ties(&call.ctx, &tree, c_lengths, c_neighbors, n_listed, c_cores, c_ends)
    call.finish(result)


def genie(ends, counts, int64_t k, double gini_threshold, parts):
    cdef Call call = Call(1)
    cdef tree_edges tree = tree_edges_of(ends)
    cdef const int64_t *c_counts = longs(counts, tree.n)
    cdef int64_t *c_parts = out_longs(parts, tree.n)
    with nogil:
        result = c_genie(&call.ctx, &tree, c_counts, k, gini_threshold, c_parts)
    call.finish(result)


def lumbermark(
    ends, counts, int64_t k, int64_t min_size, double min_share, bint skip_leaves, parts
):
    cdef Call call = Call(1)
    cdef tree_edges tree = tree_edges_of(ends)
    cdef const int64_t *c_counts = longs(counts, tree.n)
    cdef int64_t *c_parts = out_longs(parts, tree.n)
    with nogil:
        result = c_lumbermark(
            &call.ctx, &tree, c_counts, k, min_size, min_share, skip_leaves, c_parts
        )
    call.finish(result)
