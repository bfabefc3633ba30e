from libc.stdint cimport uint8_t, uint16_t


cdef extern from "density/density.h" nogil:
    ctypedef struct dbscan_options:
        double eps, min_samples
        const double *weights
        bint use_tree

    ctypedef struct optics_walk:
        double max_eps
        const double *cores
        int64_t *order
        int64_t *predecessors
        double *reaches

    ctypedef struct reachability_plot:
        int64_t n, min_samples, min_size
        double xi
        const double *reaches
        const int64_t *predecessors
        int64_t *labels
        int64_t *clusters

    status c_optics "DISPATCH(optics)"(context *, const neighbor_problem *, const optics_walk *)
    status c_find_valleys "DISPATCH(find_valleys)"(
        const context *, const reachability_plot *, int64_t *
    )
    status c_means_within "DISPATCH(means_within)"(
        const context *, const neighbor_problem *, double, int64_t *, double *
    )
    int C_OUTSIDE_GRID "OUTSIDE_GRID"
    status c_dbscan "DISPATCH(dbscan)"(
        context *, const neighbor_problem *, const dbscan_options *, int64_t *, uint8_t *
    )
    status c_find_intervals "DISPATCH(find_intervals)"(
        const context *, const matrix *, const double *, const double *, int64_t, uint16_t *
    )
    status c_first_equal_rows "DISPATCH(first_equal_rows)"(
        const context *, const uint16_t *, int64_t, int64_t, int32_t *
    )


OUTSIDE_GRID = C_OUTSIDE_GRID


def dbscan(
    given, double eps, double min_samples, weights, bint use_tree, labels, is_core, int n_threads,
    progress,
):
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, None)
    cdef int64_t n = call.source.rows.n_rows
    cdef dbscan_options options = dbscan_options(eps, min_samples, doubles(weights, n), use_tree)
    cdef int64_t *c_labels = out_longs(labels, n)
    cdef uint8_t *c_is_core = <uint8_t *>address(is_core, 1, n, PyBUF_WRITABLE)
    with nogil:
        result = c_dbscan(&call.ctx, &call.problem, &options, c_labels, c_is_core)
    call.finish(result)


def find_intervals(rows, low, high, int64_t n_intervals, intervals, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef const double *c_low = doubles(low, X.n_cols)
    cdef const double *c_high = doubles(high, X.n_cols)
    cdef uint16_t *out = <uint16_t *>address(intervals, 2, X.n_rows * X.n_cols, PyBUF_WRITABLE)
    with nogil:
        result = c_find_intervals(&call.ctx, &X, c_low, c_high, n_intervals, out)
    call.finish(result)


def first_equal_rows(intervals, firsts, int n_threads):
    cdef Call call = Call(n_threads)
    cdef int64_t n = intervals.shape[0], d = intervals.shape[1]
    cdef const uint16_t *c_intervals = <uint16_t *>address(intervals, 2, n * d, 0)
    cdef int32_t *c_firsts = out_ints(firsts, n)
    with nogil:
        result = c_first_equal_rows(&call.ctx, c_intervals, n, d, c_firsts)
    call.finish(result)


def optics(given, tree, double max_eps, found, int n_threads, progress):
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, tree)
    cdef int64_t n = call.source.rows.n_rows
    cdef optics_walk walk = optics_walk(
        max_eps, doubles(found.core_distances, n), out_longs(found.ordering, n),
        out_longs(found.predecessors, n), out_doubles(found.reachability, n),
    )
    with nogil:
        result = c_optics(&call.ctx, &call.problem, &walk)
    call.finish(result)


def find_valleys(
    reaches, predecessors, double xi, int64_t min_samples, int64_t min_size, labels, clusters
):
    cdef Call call = Call(1)
    cdef int64_t n = len(labels), count = 0 if clusters is None else len(clusters)
    cdef reachability_plot plot = reachability_plot(
        n, min_samples, min_size, xi, doubles(reaches, n + 1), longs(predecessors, n),
        out_longs(labels, n), out_longs(clusters, 2 * count),
    )
    with nogil:
        result = c_find_valleys(&call.ctx, &plot, &count)
    call.finish(result)
    return count


def means_within(given, tree, double radius, counts, means, int n_threads):
    cdef NeighborCall call = NeighborCall(n_threads).among(given, tree)
    cdef int64_t *c_counts = out_longs(counts, call.source.rows.n_rows)
    cdef double *c_means = out_doubles(means, call.source.rows.n_rows * call.source.rows.n_cols)
    with nogil:
        result = c_means_within(&call.ctx, &call.problem, radius, c_counts, c_means)
    call.finish(result)
