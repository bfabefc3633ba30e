cdef extern from "graph/graph.h" nogil:
    ctypedef struct graph:
        int64_t n
        const int64_t *starts
        const int32_t *neighbors
        const double *weights

    ctypedef struct graph_output:
        int64_t *starts
        int32_t *neighbors
        double *weights

    status c_join_directions "DISPATCH(join_directions)"(
        const context *, const graph *, double, const graph_output *
    )
    status c_leiden "DISPATCH(leiden)"(
        context *, const graph *, double, uint64_t, int32_t *, double *
    )
    status c_recurrence_step "DISPATCH(recurrence_step)"(
        const context *, const matrix *, const double *, int64_t, const double *, double *
    )


def join_directions(starts, neighbors, weights, double mix_ratio, outputs, int n_threads):
    cdef Call call = Call(n_threads)
    cdef int64_t n = len(starts) - 1
    cdef const int64_t *c_starts = longs(starts, n + 1)
    cdef int64_t count = c_starts[n]
    cdef graph g = graph(n, c_starts, ints(neighbors, count), doubles(weights, count))
    cdef graph_output out
    out.starts = out_longs(outputs[0], n + 1)
    out.neighbors = out_ints(outputs[1], 2 * count)
    out.weights = out_doubles(outputs[2], 2 * count)
    with nogil:
        result = c_join_directions(&call.ctx, &g, mix_ratio, &out)
    call.finish(result)


def leiden(
    starts, neighbors, weights, double resolution, uint64_t seed, labels, int n_threads, progress
):
    cdef Call call = Call(n_threads, progress)
    cdef int64_t n = len(labels)
    cdef const int64_t *c_starts = longs(starts, n + 1)
    cdef graph g = graph(n, c_starts, ints(neighbors, c_starts[n]), doubles(weights, c_starts[n]))
    cdef int32_t *c_labels = out_ints(labels, n)
    cdef double modularity = 0
    with nogil:
        result = c_leiden(&call.ctx, &g, resolution, seed, c_labels, &modularity)
    call.finish(result)
    return modularity


def recurrence_step(rows, factors, current, earlier, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix A = view_of(rows)
    cdef int64_t width = current.shape[1]
    if width % 8 or not A.starts:
        raise ValueError("a step needs a sparse matrix, and vectors in groups of 8")
    cdef const double *c_factors = doubles(factors, 3)
    cdef const double *c_current = doubles(current, A.n_cols * width)
    cdef double *c_earlier = out_doubles(earlier, A.n_rows * width)
    with nogil:
        result = c_recurrence_step(&call.ctx, &A, c_factors, width, c_current, c_earlier)
    call.finish(result)
