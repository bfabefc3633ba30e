from cpython.buffer cimport PyBUF_FORMAT
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport INT32_MAX
from libc.string cimport strcmp


cdef extern from "batch/batch.h" nogil:
    ctypedef struct batch:
        int64_t count
        const matrix *problems
        const int64_t *row_starts
        int32_t *labels
        int32_t *outcomes

    ctypedef struct kmeans_jobs:
        const int64_t *n_clusters
        const int64_t *center_starts
        lloyd_options options
        int64_t n_init
        const double *uniforms
        double *centers
        double *inertia
        int64_t *n_iter
        const double *weights
        bint refines

    ctypedef struct medoid_jobs:
        kmeans_jobs common
        metric_kind metric
        medoid_method method
        int32_t *medoids

    ctypedef struct hierarchy_jobs:
        metric_kind metric
        const uint8_t *routes
        linkage_method method
        reachability reach
        int64_t n_clusters
        double threshold
        selection_rule rule

    ctypedef struct labeled_points:
        metric_kind metric
        matrix points
        const int64_t *starts
        const int32_t *labels
        double reach

    ctypedef struct mixture_jobs:
        mixture first
        em_options options
        int64_t n_init
        const double *uniforms
        double *history
        int64_t *n_iter

    ctypedef struct dbscan_jobs:
        metric_kind metric
        double eps, min_samples
        const uint8_t *use_tree
        uint8_t *is_core

    status c_dbscan_batch "DISPATCH(dbscan_batch)"(context *, const batch *, const dbscan_jobs *)
    matrix dense_matrix(const void *, dtype, int64_t, int64_t)
    status c_kmeans_batch "DISPATCH(kmeans_batch)"(context *, const batch *, const kmeans_jobs *)
    status c_kmedians_batch "DISPATCH(kmedians_batch)"(
        context *, const batch *, const kmeans_jobs *
    )
    status c_kmedoids_batch "DISPATCH(kmedoids_batch)"(
        context *, const batch *, const medoid_jobs *
    )
    status c_hierarchy_batch "DISPATCH(hierarchy_batch)"(
        context *, const batch *, const hierarchy_jobs *
    )
    status c_silhouette_batch "DISPATCH(silhouette_batch)"(
        context *, const batch *, metric_kind, int64_t, const int32_t *, double *
    )
    status c_nearest_batch "DISPATCH(nearest_batch)"(
        context *, const batch *, const labeled_points *
    )
    status c_likeliest_batch "DISPATCH(likeliest_batch)"(
        context *, const batch *, const mixture *, const int64_t *
    )
    status c_mixture_batch "DISPATCH(mixture_batch)"(
        context *, const batch *, const int64_t *, const mixture_jobs *
    )


cdef bint view_table(table, matrix *out) noexcept:
    """View a C-ordered table of floats, which the caller keeps alive, or else return False."""
    cdef Py_buffer view
    try:
        PyObject_GetBuffer(table, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    except (BufferError, TypeError, ValueError):
        return False
    cdef bint single = strcmp(view.format, "f") == 0
    cdef bint usable = (
        (single or strcmp(view.format, "d") == 0)
        and view.ndim == 2
        and view.shape[0] <= INT32_MAX
        and 0 < view.shape[1] <= INT32_MAX
    )
    if usable:
        out[0] = dense_matrix(
            view.buf, FLOAT32 if single else FLOAT64, view.shape[0], view.shape[1]
        )
    PyBuffer_Release(&view)
    return usable


cdef class Views:
    """Holds the C views of a batch's tables, and keeps the arrays alive."""

    cdef matrix *problems
    cdef int64_t count
    cdef object owner

    def __cinit__(self, int64_t count):
        self.count, self.problems = count, <matrix *>PyMem_Calloc(count, sizeof(matrix))
        if not self.problems:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.problems)

    def of_tables(self, tables, plain_type, convert, shapes):
        """View each table, after `convert` if necessary.

        `shapes` gets the number of rows, number of columns and item size of each.
        """
        cdef int64_t *c_shapes = out_longs(shapes, 3 * self.count)
        cdef list kept = list(tables)
        cdef int64_t i
        self.owner = kept
        for i in range(self.count):
            if type(kept[i]) is not plain_type or not view_table(kept[i], &self.problems[i]):
                kept[i] = convert(kept[i], i)
                if not view_table(kept[i], &self.problems[i]):
                    raise ValueError(f"problem {i} is not a table of floats")
            c_shapes[3 * i] = self.problems[i].n_rows
            c_shapes[3 * i + 1] = self.problems[i].n_cols
            c_shapes[3 * i + 2] = item_size(self.problems[i].type)
        return self

    def of_stack(self, stack, starts):
        """Problem i is stack[starts[i]:starts[i + 1]]."""
        cdef const int64_t *c_starts = longs(starts, self.count + 1)
        cdef dtype type = dtype_of(stack)
        cdef int64_t i, d = stack.shape[1]
        cdef char *values = <char *>values_address(stack, type, c_starts[self.count] * d, 0)
        self.owner = stack
        for i in range(self.count):
            self.problems[i] = dense_matrix(
                values + c_starts[i] * d * item_size(type), type, c_starts[i + 1] - c_starts[i], d
            )
        return self


cdef batch batch_of(given) except *:
    """Return the C view of a `coterie.core._batch.Batch`."""
    cdef Views views = given.views
    cdef const int64_t *starts = longs(given.starts, views.count + 1)
    return batch(
        views.count,
        views.problems,
        starts,
        out_ints(given.labels, starts[views.count]),
        out_ints(given.outcomes, views.count),
    )


cdef kmeans_jobs kmeans_jobs_of(given, const batch *problems) except *:
    """Return the C view of a `coterie.core._batch.CenterJobs`."""
    cdef kmeans_jobs jobs
    jobs.n_clusters = longs(given.n_clusters, problems.count)
    jobs.center_starts = longs(given.starts, problems.count + 1)
    jobs.options = lloyd_options(given.max_iter, given.tol)
    jobs.n_init, jobs.uniforms = given.n_init, doubles(given.uniforms, len(given.uniforms))
    jobs.centers = out_doubles(given.centers, jobs.center_starts[problems.count])
    jobs.inertia = out_doubles(given.inertia, problems.count)
    jobs.n_iter = out_longs(given.n_iter, problems.count)
    jobs.weights, jobs.refines = NULL, False
    return jobs


def kmeans_batch(given, options, weights, bint refines, int n_threads, progress):
    cdef Call call = Call(n_threads, progress)
    cdef batch problems = batch_of(given)
    cdef kmeans_jobs jobs = kmeans_jobs_of(options, &problems)
    jobs.weights, jobs.refines = doubles(weights, problems.row_starts[problems.count]), refines
    with nogil:
        result = c_kmeans_batch(&call.ctx, &problems, &jobs)
    call.finish(result)


def kmedians_batch(given, options, int n_threads, progress):
    cdef Call call = Call(n_threads, progress)
    cdef batch problems = batch_of(given)
    cdef kmeans_jobs jobs = kmeans_jobs_of(options, &problems)
    with nogil:
        result = c_kmedians_batch(&call.ctx, &problems, &jobs)
    call.finish(result)


def kmedoids_batch(given, options, kind, method, medoids, int n_threads, progress):
    cdef Call call = Call(n_threads, progress)
    cdef batch problems = batch_of(given)
    cdef medoid_jobs jobs = medoid_jobs(
        kmeans_jobs_of(options, &problems),
        METRIC_KINDS[kind],
        MEDOID_METHODS[method],
        out_ints(medoids, options.n_clusters.sum()),
    )
    with nogil:
        result = c_kmedoids_batch(&call.ctx, &problems, &jobs)
    call.finish(result)


def hierarchy_batch(
    given, kind, routes, method, int64_t min_samples, double alpha, int64_t n_clusters,
    double threshold, rule, int n_threads, progress,
):
    cdef Call call = Call(n_threads, progress)
    cdef batch problems = batch_of(given)
    cdef hierarchy_jobs jobs
    jobs.metric, jobs.method = METRIC_KINDS[kind], LINKAGE_METHODS[method]
    jobs.routes = <const uint8_t *>address(routes, 1, problems.count, 0)
    jobs.reach = reachability(min_samples, alpha, False, NULL)
    jobs.n_clusters, jobs.threshold = n_clusters, threshold
    if rule is not None:
        jobs.n_clusters, jobs.rule = -1, rule_of(rule)
    with nogil:
        result = c_hierarchy_batch(&call.ctx, &problems, &jobs)
    call.finish(result)


def silhouette_batch(given, kind, labelings, scores, int n_threads):
    cdef Call call = Call(n_threads)
    cdef batch problems = batch_of(given)
    cdef metric_kind metric = METRIC_KINDS[kind]
    cdef int64_t count = len(labelings)
    cdef const int32_t *c_labelings = ints(labelings, count * problems.row_starts[problems.count])
    cdef double *c_scores = out_doubles(scores, count * problems.count)
    with nogil:
        result = c_silhouette_batch(&call.ctx, &problems, metric, count, c_labelings, c_scores)
    call.finish(result)


def nearest_batch(given, kind, points, spans, labels, double reach, int n_threads):
    cdef Call call = Call(n_threads)
    cdef batch problems = batch_of(given)
    cdef labeled_points known = labeled_points(
        METRIC_KINDS[kind],
        view_of(points),
        longs(spans, 2 * problems.count),
        ints(labels, points.shape[0]),
        reach,
    )
    with nogil:
        result = c_nearest_batch(&call.ctx, &problems, &known)
    call.finish(result)


def likeliest_batch(given, models, numbers, int n_threads):
    cdef Call call = Call(n_threads)
    cdef batch problems = batch_of(given)
    cdef mixture first = mixture_of(models, 0, len(models.weights))
    cdef const int64_t *c_numbers = longs(numbers, problems.count)
    with nogil:
        result = c_likeliest_batch(&call.ctx, &problems, &first, c_numbers)
    call.finish(result)


def mixture_batch(
    given, least_rows, models, double tol, double ridge, int64_t n_init, uniforms, history, n_iter,
    int n_threads, progress,
):
    cdef Call call = Call(n_threads, progress)
    cdef batch problems = batch_of(given)
    cdef const int64_t *c_least = longs(least_rows, problems.count)
    cdef mixture_jobs jobs
    jobs.first = mixture_of(models, PyBUF_WRITABLE, problems.count)
    jobs.options = em_options(history.shape[1], tol, ridge)
    jobs.n_init, jobs.uniforms = n_init, doubles(uniforms, len(uniforms))
    jobs.history = out_doubles(history, problems.count * jobs.options.max_iter)
    jobs.n_iter = out_longs(n_iter, problems.count)
    with nogil:
        result = c_mixture_batch(&call.ctx, &problems, c_least, &jobs)
    call.finish(result)


def dbscan_batch(
    given, kind, double eps, double min_samples, use_tree, is_core, int n_threads, progress
):
    cdef Call call = Call(n_threads, progress)
    cdef batch problems = batch_of(given)
    cdef dbscan_jobs jobs = dbscan_jobs(
        METRIC_KINDS[kind],
        eps,
        min_samples,
        <uint8_t *>address(use_tree, 1, problems.count, 0),
        <uint8_t *>address(is_core, 1, problems.row_starts[problems.count], PyBUF_WRITABLE),
    )
    with nogil:
        result = c_dbscan_batch(&call.ctx, &problems, &jobs)
    call.finish(result)
