cdef extern from "neighbors/neighbors.h" nogil:
    ctypedef struct kd_node:
        pass

    ctypedef struct kd_tree:
        int64_t n, d
        double *coordinates
        int32_t *rows
        kd_node *nodes
        double *boxes

    ctypedef struct neighbor_problem:
        pairs source
        double magnitude
        const kd_tree *tree

    ctypedef struct knn_output:
        int64_t n_kept
        int64_t *columns
        double *distances
        double *farthest
        int32_t *bare_columns

    int C_WIDEST_TREE "WIDEST_TREE"
    int64_t tree_stride(int64_t)
    int64_t tree_capacity(int64_t)
    status c_build_tree "DISPATCH(build_tree)"(const context *, const matrix *, double, kd_tree *)
    status c_knn "DISPATCH(knn)"(
        context *, const neighbor_problem *, int64_t, bint, const knn_output *
    )
    status c_approximate_knn "DISPATCH(approximate_knn)"(
        context *, const neighbor_problem *, int64_t, double, uint64_t, const knn_output *, c_bool *
    )
    status c_count_within "DISPATCH(count_within)"(
        context *, const neighbor_problem *, double, bint, const int32_t *, int64_t, int64_t *
    )
    status c_list_within "DISPATCH(list_within)"(
        context *, const neighbor_problem *, double, bint, const int64_t *, int32_t *, double *
    )


cdef extern from "neighbors/route.h" nogil:
    double search_growth(metric_kind)
    bint c_tree_pays "tree_pays"(int64_t, int64_t, double, double)


WIDEST_TREE = C_WIDEST_TREE


cdef kd_tree tree_of(arrays, int64_t n, int64_t d) except *:
    return kd_tree(
        n,
        d,
        <double *>doubles(arrays.coordinates, d * tree_stride(n)),
        <int32_t *>ints(arrays.rows, n),
        <kd_node *>ints(arrays.nodes, 4 * tree_capacity(n)),
        <double *>doubles(arrays.boxes, 2 * d * tree_capacity(n)),
    )


cdef class NeighborCall(PairsCall):
    cdef neighbor_problem problem
    cdef kd_tree tree

    cdef NeighborCall among(self, given, arrays):
        self.on(given)
        self.problem = neighbor_problem(self.source, given.magnitude, NULL)
        if arrays is not None:
            self.tree = tree_of(arrays, self.source.columns.n_rows, self.source.columns.n_cols)
            self.problem.tree = &self.tree
        return self


def tree_pays(kind, int64_t n, int64_t d, double n_queries, growth):
    if growth is None:
        growth = search_growth(METRIC_KINDS[kind])
    return c_tree_pays(n, d, n_queries, growth)


def tree_lengths(int64_t n):
    return tree_stride(n), tree_capacity(n)


def build_tree(rows, arrays, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef kd_tree tree = tree_of(arrays, X.n_rows, X.n_cols)
    with nogil:
        result = c_build_tree(&call.ctx, &X, 0, &tree)
    call.finish(result)


def knn(given, tree, int64_t k, bint skip_self, columns, distances, int n_threads, progress):
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, tree)
    cdef int64_t size = call.source.rows.n_rows * k
    cdef knn_output out = knn_output(
        k, out_longs(columns, size), out_doubles(distances, size), NULL, NULL
    )
    with nogil:
        result = c_knn(&call.ctx, &call.problem, k, skip_self, &out)
    call.finish(result)


def approximate_knn(
    given, int64_t k, double recall, uint64_t seed, columns, distances, int n_threads, progress
):
    """Return False, and write nothing, if the exact search would be as fast."""
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, None)
    cdef int64_t size = call.source.rows.n_rows * k
    cdef knn_output out = knn_output(
        k, out_longs(columns, size), out_doubles(distances, size), NULL, NULL
    )
    cdef c_bool is_done = False
    with nogil:
        result = c_approximate_knn(&call.ctx, &call.problem, k, recall, seed, &out, &is_done)
    call.finish(result)
    return is_done


def count_within(
    given, tree, double radius, bint skip_self, counts, int n_threads, progress, classes=None
):
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, tree)
    cdef int64_t n_classes = 1 if classes is None else counts.shape[1]
    cdef int64_t *c_counts = out_longs(counts, call.source.rows.n_rows * n_classes)
    cdef const int32_t *c_classes = NULL
    if classes is not None:
        c_classes = ints(classes, call.source.columns.n_rows)
    with nogil:
        result = c_count_within(
            &call.ctx, &call.problem, radius, skip_self, c_classes, n_classes, c_counts
        )
    call.finish(result)


def list_within(
    given, tree, double radius, bint skip_self, starts, columns, distances, int n_threads, progress
):
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, tree)
    cdef const int64_t *c_starts = longs(starts, call.source.rows.n_rows + 1)
    cdef int32_t *c_columns = out_ints(columns, c_starts[call.source.rows.n_rows])
    cdef double *c_distances = out_doubles(distances, c_starts[call.source.rows.n_rows])
    with nogil:
        result = c_list_within(
            &call.ctx, &call.problem, radius, skip_self, c_starts, c_columns, c_distances
        )
    call.finish(result)


def kth_distances(given, tree, int64_t k, out, int n_threads, progress):
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, tree)
    cdef double *farthest = out_doubles(out, call.source.rows.n_rows)
    cdef knn_output output = knn_output(0, NULL, NULL, farthest, NULL)
    with nogil:
        result = c_knn(&call.ctx, &call.problem, k, True, &output)
    call.finish(result)
