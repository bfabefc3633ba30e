cdef extern from "manifold/manifold.h" nogil:
    ctypedef struct layout_problem:
        int64_t n_rows, n_dims
        const int64_t *starts
        const int32_t *neighbors
        const float *weights
        const float *anchors
        int64_t n_anchors
        double a, b, learning_rate, repulsion
        int64_t n_epochs, n_negatives
        uint64_t seed

    status c_neighbor_weights "DISPATCH(neighbor_weights)"(
        const context *, const double *, const double *, int64_t, int64_t, double, float *
    )
    status c_optimize_layout "DISPATCH(optimize_layout)"(
        context *, const layout_problem *, float *
    )


def neighbor_weights(distances, offsets, double total, weights, int n_threads):
    cdef Call call = Call(n_threads)
    cdef int64_t n = distances.shape[0], k = distances.shape[1]
    cdef const double *c_distances = doubles(distances, n * k)
    cdef const double *c_offsets = doubles(offsets, n)
    cdef float *c_weights = <float *>typed_address(weights, "f", 4, n * k, PyBUF_WRITABLE)
    with nogil:
        result = c_neighbor_weights(&call.ctx, c_distances, c_offsets, n, k, total, c_weights)
    call.finish(result)


def optimize_layout(
    starts, neighbors, weights, anchors, descent, uint64_t seed, points, int n_threads, progress
):
    cdef Call call = Call(n_threads, progress)
    cdef layout_problem p
    p.n_rows, p.n_dims = points.shape
    p.starts = longs(starts, p.n_rows + 1)
    p.neighbors = ints(neighbors, p.starts[p.n_rows])
    p.weights = <const float *>typed_address(weights, "f", 4, p.starts[p.n_rows], 0)
    p.n_anchors = 0 if anchors is None else len(anchors)
    p.anchors = <const float *>typed_address(anchors, "f", 4, p.n_anchors * p.n_dims, 0)
    p.a, p.b, p.n_epochs, p.learning_rate, p.repulsion, p.n_negatives = descent
    p.seed = seed
    cdef float *c_points = <float *>typed_address(
        points, "f", 4, p.n_rows * p.n_dims, PyBUF_WRITABLE
    )
    with nogil:
        result = c_optimize_layout(&call.ctx, &p, c_points)
    call.finish(result)
