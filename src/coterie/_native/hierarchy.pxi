cdef extern from "hierarchy/hierarchy.h" nogil:
    ctypedef enum linkage_method:
        SINGLE, COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID, MEDIAN, BREGMAN

    ctypedef struct reachability:
        int64_t min_samples
        double alpha
        bint use_tree
        const int32_t *core_rows

    ctypedef struct divergence:
        divergence_kind kind
        int (*potentials)(void *, const double *, int64_t, double *) noexcept nogil
        void *user

    ctypedef struct edge_list:
        int64_t n, n_edges
        const int32_t *first "from"
        const int32_t *second "to"
        double *lengths

    ctypedef struct selection_rule:
        int64_t min_cluster_size, max_cluster_size
        double epsilon
        bint leaves, allow_single_cluster
        const double *weights
        const double *cores

    ctypedef struct condensed_tree:
        int64_t count
        double *clusters
        int32_t *last_clusters
        double *densities

    int CLUSTER_FIELDS
    int64_t most_clusters(int64_t, const selection_rule *)

    status c_single_linkage "DISPATCH(single_linkage)"(
        context *, const neighbor_problem *, const reachability *, double *, double *
    )
    status c_table_linkage "DISPATCH(table_linkage)"(
        context *, linkage_method, int64_t, const pairs *, const double *, double *, double *
    )
    status c_ward_linkage "DISPATCH(ward_linkage)"(context *, const matrix *, bint, double *)
    status c_centroid_linkage "DISPATCH(centroid_linkage)"(
        context *, linkage_method, const matrix *, const divergence *, double *
    )
    status c_measure_edges "DISPATCH(measure_edges)"(
        const context *, const pairs *, const edge_list *
    )
    status c_graph_linkage "DISPATCH(graph_linkage)"(
        context *, linkage_method, const edge_list *, const matrix *, double *
    )
    status c_diana "DISPATCH(diana)"(context *, const pairs *, double *)
    status c_check_linkage "DISPATCH(check_linkage)"(const double *, int64_t, int64_t *)
    status c_cut_linkage "DISPATCH(cut_linkage)"(
        const double *, int64_t, int64_t, double, int64_t *
    )
    status c_number_as_scikit_learn "DISPATCH(number_as_scikit_learn)"(
        const double *, int64_t, int64_t, int64_t *
    )
    status c_select_clusters "DISPATCH(select_clusters)"(
        const double *, int64_t, const selection_rule *, int64_t *, double *, double *,
        condensed_tree *
    )


cdef dict LINKAGE_METHODS = {
    "single": SINGLE,
    "complete": COMPLETE,
    "average": AVERAGE,
    "weighted": WEIGHTED,
    "ward": WARD,
    "centroid": CENTROID,
    "median": MEDIAN,
    "bregman": BREGMAN,
}


cdef class DivergenceCall(Call):
    cdef object potentials
    cdef int64_t row_bytes


cdef int call_potentials(
    void *user, const double *rows, int64_t count, double *out
) noexcept with gil:
    cdef DivergenceCall call = <DivergenceCall>user
    try:
        values = call.potentials((<const char *>rows)[:count * call.row_bytes])
        memcpy(out, doubles(values, count), count * sizeof(double))
    except BaseException as error:
        call.errors.append(error)
        return 1
    return 0


cdef edge_list edges_of(int64_t n, first, second, lengths) except *:
    cdef int64_t count = len(lengths)
    return edge_list(n, count, ints(first, count), ints(second, count), out_doubles(lengths, count))


def single_linkage(
    given, int64_t min_samples, double alpha, bint use_tree, core_rows, cores, Z, int n_threads,
    progress,
):
    cdef NeighborCall call = NeighborCall(n_threads, progress).among(given, None)
    cdef reachability options = reachability(
        min_samples, alpha, use_tree, ints(core_rows, call.source.rows.n_rows)
    )
    cdef double *c_cores = out_doubles(cores, call.source.rows.n_rows)
    cdef double *c_Z = out_doubles(Z, 4 * (call.source.rows.n_rows - 1))
    with nogil:
        result = c_single_linkage(&call.ctx, &call.problem, &options, c_cores, c_Z)
    call.finish(result)


def table_linkage(method, given, condensed, table, Z, int n_threads, progress):
    cdef PairsCall call = PairsCall(n_threads, progress)
    if given is not None:
        call.on(given)
    cdef linkage_method c_method = LINKAGE_METHODS[method]
    cdef int64_t n = len(Z) + 1
    cdef const double *c_condensed = doubles(condensed, n * (n - 1) // 2)
    cdef double *c_table = out_doubles(table, n * (n - 1) // 2)
    cdef double *c_Z = out_doubles(Z, 4 * (n - 1))
    with nogil:
        result = c_table_linkage(&call.ctx, c_method, n, &call.source, c_condensed, c_table, c_Z)
    call.finish(result)


def ward_linkage(rows, bint use_tree, Z, int n_threads, progress):
    cdef Call call = Call(n_threads, progress)
    cdef matrix X = view_of(rows)
    cdef double *c_Z = out_doubles(Z, 4 * (X.n_rows - 1))
    with nogil:
        result = c_ward_linkage(&call.ctx, &X, use_tree, c_Z)
    call.finish(result)


def centroid_linkage(method, rows, divergence_name, potentials, Z, int n_threads, progress):
    cdef DivergenceCall call = DivergenceCall(n_threads, progress)
    cdef matrix X = view_of(rows)
    call.potentials, call.row_bytes = potentials, X.n_cols * sizeof(double)
    cdef linkage_method c_method = LINKAGE_METHODS[method]
    cdef divergence phi = divergence(
        DIVERGENCE_KINDS[divergence_name], call_potentials, <void *>call
    )
    cdef double *c_Z = out_doubles(Z, 4 * (X.n_rows - 1))
    with nogil:
        result = c_centroid_linkage(&call.ctx, c_method, &X, &phi, c_Z)
    call.finish(result)


def measure_edges(given, first, second, lengths, int n_threads):
    cdef PairsCall call = PairsCall(n_threads).on(given)
    cdef edge_list graph = edges_of(call.source.rows.n_rows, first, second, lengths)
    with nogil:
        result = c_measure_edges(&call.ctx, &call.source, &graph)
    call.finish(result)


def graph_linkage(method, first, second, lengths, rows, Z, int n_threads, progress):
    cdef Call call = Call(n_threads, progress)
    cdef linkage_method c_method = LINKAGE_METHODS[method]
    cdef edge_list graph = edges_of(len(Z) + 1, first, second, lengths)
    cdef matrix X
    if rows is not None:
        X = view_of(rows)
    cdef double *c_Z = out_doubles(Z, 4 * (graph.n - 1))
    with nogil:
        result = c_graph_linkage(&call.ctx, c_method, &graph, &X, c_Z)
    call.finish(result)


def diana(given, Z, int n_threads, progress):
    cdef PairsCall call = PairsCall(n_threads, progress).on(given)
    cdef double *c_Z = out_doubles(Z, 4 * (call.source.rows.n_rows - 1))
    with nogil:
        result = c_diana(&call.ctx, &call.source, c_Z)
    call.finish(result)


def check_linkage(Z):
    cdef int64_t n = len(Z) + 1, bad_row = -1
    cdef const double *c_Z = doubles(Z, 4 * (n - 1))
    with nogil:
        result = c_check_linkage(c_Z, n, &bad_row)
    Call(1).finish(result)
    return bad_row


def cut_linkage(Z, int64_t n_merges, double height, nodes):
    cdef int64_t n = len(Z) + 1
    cdef const double *c_Z = doubles(Z, 4 * (n - 1))
    cdef int64_t *c_nodes = out_longs(nodes, n)
    with nogil:
        result = c_cut_linkage(c_Z, n, n_merges, height, c_nodes)
    Call(1).finish(result)


def number_as_scikit_learn(Z, int64_t k, labels):
    cdef int64_t n = len(Z) + 1
    cdef const double *c_Z = doubles(Z, 4 * (n - 1))
    cdef int64_t *c_labels = out_longs(labels, n)
    with nogil:
        result = c_number_as_scikit_learn(c_Z, n, k, c_labels)
    Call(1).finish(result)


cdef selection_rule rule_of(given) except *:
    return selection_rule(
        given.min_size, given.max_size, given.epsilon, given.leaves, given.allow_single, NULL, NULL
    )


def select_clusters(Z, given, weights, cores, labels, probabilities, births, out):
    """Return the number of clusters written to `out`, which is a `CondensedTree` or None."""
    cdef int64_t n = len(Z) + 1
    cdef const double *c_Z = doubles(Z, 4 * (n - 1))
    cdef selection_rule rule = rule_of(given)
    rule.weights, rule.cores = doubles(weights, n), doubles(cores, n)
    cdef int64_t *c_labels = out_longs(labels, n)
    cdef double *c_probabilities = out_doubles(probabilities, n)
    cdef double *c_births = out_doubles(births, n)
    cdef condensed_tree tree = condensed_tree(0, NULL, NULL, NULL)
    if out is not None:
        tree.clusters = out_doubles(out.clusters, most_clusters(n, &rule) * CLUSTER_FIELDS)
        tree.last_clusters = out_ints(out.last_clusters, n)
        tree.densities = out_doubles(out.densities, n)
    with nogil:
        result = c_select_clusters(
            c_Z, n, &rule, c_labels, c_probabilities, c_births, &tree if tree.clusters else NULL
        )
    Call(1).finish(result)
    return tree.count
