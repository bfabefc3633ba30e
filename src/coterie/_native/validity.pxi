cdef extern from "validity/validity.h" nogil:
    ctypedef struct sorted_clusters:
        const int32_t *order
        const int32_t *labels
        const int64_t *starts

    ctypedef struct row_distances:
        double *within
        double *between
        int32_t *neighbors
        double *farthest
        double *closest

    ctypedef struct boundary_problem:
        int64_t n, d, k
        const double *points
        const double *weights
        const int64_t *starts
        const int32_t *neighbors

    ctypedef struct cluster_boundary:
        pass

    status c_cluster_boundaries "DISPATCH(cluster_boundaries)"(
        const context *, const boundary_problem *, const int32_t *, int64_t, cluster_boundary *
    )
    status c_cluster_distances "DISPATCH(cluster_distances)"(
        context *, const pairs *, dtype, const sorted_clusters *, const row_distances *
    )
    status c_density_distances "DISPATCH(density_distances)"(
        context *, const pairs *, const sorted_clusters *, int64_t, double, double *, double *
    )
    status c_center_errors "DISPATCH(center_errors)"(
        context *, const matrix *, const matrix *, const int32_t *, double *
    )


def cluster_distances(given, bint as_floats, order, labels, starts, out, int n_threads, progress):
    cdef PairsCall call = PairsCall(n_threads, progress).on(given)
    cdef int64_t n = call.source.rows.n_rows
    cdef dtype precision = FLOAT32 if as_floats else FLOAT64
    cdef sorted_clusters clusters
    clusters.order, clusters.labels = ints(order, n), ints(labels, n)
    clusters.starts = longs(starts, len(starts))
    cdef row_distances found
    found.within, found.between = out_doubles(out.within, n), out_doubles(out.between, n)
    found.neighbors = out_ints(out.neighbors, n)
    found.farthest, found.closest = out_doubles(out.farthest, n), out_doubles(out.closest, n)
    call.source.deciding = found.farthest != NULL
    with nogil:
        result = c_cluster_distances(&call.ctx, &call.source, precision, &clusters, &found)
    call.finish(result)


def density_distances(
    given, order, labels, starts, double power, sparseness, separations, int n_threads, progress
):
    cdef PairsCall call = PairsCall(n_threads, progress).on(given)
    cdef int64_t k = len(sparseness)
    cdef sorted_clusters clusters
    clusters.starts = longs(starts, k + 1)
    clusters.order = ints(order, clusters.starts[k])
    clusters.labels = ints(labels, clusters.starts[k])
    cdef double *c_sparseness = out_doubles(sparseness, k)
    cdef double *c_separations = out_doubles(separations, k)
    call.source.deciding = True
    with nogil:
        result = c_density_distances(
            &call.ctx, &call.source, &clusters, k, power, c_sparseness, c_separations
        )
    call.finish(result)


def center_errors(rows, centers, labels, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows), c_centers = view_of(centers)
    cdef const int32_t *c_labels = ints(labels, X.n_rows)
    cdef double *c_out = out_doubles(out, X.n_rows)
    with nogil:
        result = c_center_errors(&call.ctx, &X, &c_centers, c_labels, c_out)
    call.finish(result)


def cluster_boundaries(points, starts, neighbors, weights, labelings, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef int64_t count = len(labelings)
    cdef boundary_problem data
    data.n, data.d = points.shape
    data.k = out.shape[1]
    data.points, data.starts = doubles(points, data.n * data.d), longs(starts, data.n + 1)
    data.neighbors, data.weights = ints(neighbors, starts[-1]), doubles(weights, starts[-1])
    cdef const int32_t *c_labelings = ints(labelings, count * data.n)
    cdef double *c_out = out_doubles(
        out, count * data.k * (sizeof(cluster_boundary) // sizeof(double))
    )
    with nogil:
        result = c_cluster_boundaries(
            &call.ctx, &data, c_labelings, count, <cluster_boundary *>c_out
        )
    call.finish(result)
