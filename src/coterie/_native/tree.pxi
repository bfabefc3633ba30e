from libc.stdint cimport int8_t


cdef extern from "tree/tree.h" nogil:
    ctypedef enum criterion:
        GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR

    ctypedef struct entry:
        pass

    ctypedef struct training_set:
        matrix X
        entry *entries
        int64_t n_entries
        const int32_t *key_features
        const double *key_values
        const uint8_t *is_categorical
        criterion loss
        int64_t n_outputs, n_classes
        const int32_t *classes
        const double *targets
        const double *weights

    ctypedef struct growth_rules:
        int64_t max_depth, min_samples_split, min_samples_leaf, max_features, max_leaves
        double min_weight_leaf, min_decrease
        bint random_splits
        const int8_t *monotonic
        uint64_t seed

    ctypedef struct flat_tree:
        int64_t n_nodes, n_levels, n_values, depth
        int64_t *lefts
        int64_t *rights
        int64_t *features
        int64_t *counts
        int64_t *level_starts
        double *thresholds
        double *impurities
        double *weights
        double *values
        double *levels
        uint8_t *missing_left
        bint has_fine_split

    ctypedef struct c45_tree:
        int64_t n_nodes, n_classes
        int64_t *first_children
        int64_t *n_children
        int64_t *features
        double *thresholds
        double *weights

    ctypedef struct c45_rules:
        const int64_t *n_levels
        double min_weight
        bint prune, raise_subtrees
        double confidence, deviate

    ctypedef struct knot_search:
        int64_t n, stride, n_basis, n_outputs
        const double *rows
        const double *values
        const int32_t *orders
        const double *terms
        int64_t n_candidates
        const int64_t *candidates

    ctypedef struct sampling:
        int64_t n_draws
        const double *weights
        const double *cumulative_chances
        bint balances_classes
        double min_leaf_share

    ctypedef struct forest_plan:
        int64_t n_trees
        const int32_t *seeds
        sampling sampling
        status (*allocate)(void *, int64_t, flat_tree *) noexcept nogil
        void *user

    ctypedef struct forest_query:
        const flat_tree *trees
        int64_t n_trees
        matrix X
        const uint8_t *skipped
        double *sums
        int64_t *leaves
        int64_t record_bytes

    struct cart_node
    struct c45_node
    status c_grow_cart "DISPATCH(grow_cart)"(
        context *, arena *, const training_set *, const growth_rules *, cart_node **,
        flat_tree *
    )
    status c_flatten_cart "DISPATCH(flatten_cart)"(cart_node *, flat_tree *)
    status c_grow_forest "DISPATCH(grow_forest)"(
        context *, const training_set *, const growth_rules *, const forest_plan *
    )
    status c_ask_forest "DISPATCH(ask_forest)"(const context *, const forest_query *, c_bool *)
    status c_find_leaves "DISPATCH(find_leaves)"(
        const context *, const flat_tree *, const matrix *, int64_t *, c_bool *
    )
    status c_prune_weakest_links "DISPATCH(prune_weakest_links)"(
        const context *, const flat_tree *, double, uint8_t *, double *, double *, int64_t *
    )
    status c_grow_c45 "DISPATCH(grow_c45)"(
        context *, arena *, const training_set *, const c45_rules *, c45_node **, int64_t *
    )
    status c_flatten_c45 "DISPATCH(flatten_c45)"(c45_node *, c45_tree *)
    status c_c45_probabilities "DISPATCH(c45_probabilities)"(
        const context *, const c45_tree *, const matrix *, double *
    )
    status c_order_columns "DISPATCH(order_columns)"(const context *, const matrix *, int32_t *)
    status c_best_knots "DISPATCH(best_knots)"(const context *, const knot_search *, double *)


cdef dict CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}


cdef training_set training_set_of(given, sparse=None) except *:
    cdef training_set data
    memset(&data, 0, sizeof(data))
    data.X = view_of(given.rows)
    data.loss = CRITERIA[given.criterion]
    data.n_outputs, data.n_classes = given.y.shape[1], given.n_classes
    data.is_categorical = <const uint8_t *>address(given.is_categorical, 1, data.X.n_cols, 0)
    data.weights = doubles(given.weights, data.X.n_rows)
    if data.loss == GINI or data.loss == ENTROPY:
        data.classes = ints(given.y, data.X.n_rows * data.n_outputs)
    else:
        data.targets = doubles(given.y, data.X.n_rows * data.n_outputs)
    if sparse is not None:
        data.n_entries = len(sparse.entries)
        data.entries = <entry *>out_ints(sparse.entries, 2 * data.n_entries)
        data.key_features = ints(sparse.key_features, len(sparse.key_values))
        data.key_values = doubles(sparse.key_values, len(sparse.key_values))
    return data


cdef growth_rules growth_rules_of(limits, int64_t n_features) except *:
    return growth_rules(
        limits.max_depth, limits.min_samples_split, limits.min_samples_leaf, limits.max_features,
        limits.max_leaves, limits.min_weight_leaf, limits.min_decrease, limits.random_splits,
        <const int8_t *>address(limits.monotonic, 1, n_features, 0), limits.seed,
    )


cdef flat_tree flat_tree_of(tree) except *:
    cdef int64_t n = tree.node_count, n_values = tree.value.size // n, n_levels = len(tree.levels)
    level_starts = tree.level_starts if n_levels or len(tree.level_starts) else None
    return flat_tree(
        n, n_levels, n_values, tree.max_depth,
        <int64_t *>longs(tree.children_left, n),
        <int64_t *>longs(tree.children_right, n),
        <int64_t *>longs(tree.feature, n),
        <int64_t *>longs(tree.n_node_samples, n),
        <int64_t *>longs(level_starts, n + 1),
        <double *>doubles(tree.threshold, n),
        <double *>doubles(tree.impurity, n),
        <double *>doubles(tree.weighted_n_node_samples, n),
        <double *>doubles(tree.value, n * n_values),
        <double *>doubles(tree.levels, n_levels),
        <uint8_t *>address(tree.missing_go_to_left, 1, n, 0),
        tree.has_fine_split,
    )


cdef flat_tree flat_tree_in_records(tree, layout) except *:
    """Point at the fields that a prediction reads. `layout` is a `RecordLayout`."""
    cdef int64_t n = len(tree.nodes), size, left, right, feature, threshold, missing_left
    size, left, right, feature, threshold, missing_left = layout
    cdef uint8_t *first = <uint8_t *>address(tree.nodes.view("u1"), 1, n * size, 0)
    cdef flat_tree flat
    memset(&flat, 0, sizeof(flat))
    flat.n_nodes, flat.n_values = n, tree.value.size // n
    flat.lefts, flat.rights = <int64_t *>(first + left), <int64_t *>(first + right)
    flat.features, flat.thresholds = <int64_t *>(first + feature), <double *>(first + threshold)
    flat.missing_left = first + missing_left
    flat.values = <double *>doubles(tree.value, n * flat.n_values)
    return flat


cdef c45_tree c45_tree_of(tree) except *:
    cdef int64_t n = tree.value.shape[0], n_classes = tree.value.shape[1]
    return c45_tree(
        n, n_classes,
        <int64_t *>longs(tree.first_child, n),
        <int64_t *>longs(tree.n_children, n),
        <int64_t *>longs(tree.feature, n),
        <double *>doubles(tree.threshold, n),
        <double *>doubles(tree.value, n * n_classes),
    )


def grow_cart(given, sparse, limits, make_tree, int n_threads, progress):
    cdef Call call = Call(n_threads, progress)
    cdef training_set data = training_set_of(given, sparse)
    cdef growth_rules rules = growth_rules_of(limits, data.X.n_cols)
    cdef arena memory
    cdef cart_node *root = NULL
    cdef flat_tree flat
    memset(&memory, 0, sizeof(memory))
    try:
        with nogil:
            result = c_grow_cart(&call.ctx, &memory, &data, &rules, &root, &flat)
        call.finish(result)
        tree = make_tree(flat.n_nodes, flat.n_levels, flat.depth)
        tree.has_fine_split = flat.has_fine_split
        flat = flat_tree_of(tree)
        with nogil:
            result = c_flatten_cart(root, &flat)
        call.finish(result)
    finally:
        arena_release(&memory)
    return tree


cdef class ForestCall(Call):
    cdef object make_tree
    cdef list trees


cdef status allocate_tree(void *user, int64_t tree, flat_tree *flat) noexcept with gil:
    cdef ForestCall call = <ForestCall>user
    try:
        call.trees[tree] = call.make_tree(flat.n_nodes, flat.n_levels, flat.depth)
        call.trees[tree].has_fine_split = flat.has_fine_split
        flat[0] = flat_tree_of(call.trees[tree])
    except BaseException as error:
        call.errors.append(error)
        return INTERRUPTED
    return OK


def grow_forest(given, sparse, limits, seeds, how, make_tree, int n_threads, progress):
    cdef ForestCall call = ForestCall(n_threads, progress)
    cdef training_set data = training_set_of(given, sparse)
    cdef growth_rules rules = growth_rules_of(limits, data.X.n_cols)
    cdef int64_t n_trees = len(seeds), n = data.X.n_rows
    cdef sampling rows = sampling(
        how.n_draws, doubles(how.weights, n), doubles(how.cumulative_chances, n),
        how.balances_classes and data.classes != NULL, how.min_leaf_share,
    )
    cdef forest_plan plan = forest_plan(
        n_trees, ints(seeds, n_trees), rows, allocate_tree, <void *>call
    )
    call.make_tree, call.trees = make_tree, [None] * n_trees
    with nogil:
        result = c_grow_forest(&call.ctx, &data, &rules, &plan)
    call.finish(result)
    return call.trees


def ask_forest(list trees, layout, rows, skipped, sums, leaves, int n_threads):
    cdef Call call = Call(n_threads)
    cdef bytearray storage = bytearray(len(trees) * sizeof(flat_tree))
    cdef flat_tree *flat = <flat_tree *><char *>storage
    cdef int64_t t, n_trees = len(trees), n = rows.shape[0]
    for t in range(n_trees):
        flat[t] = flat_tree_in_records(trees[t], layout) if layout else flat_tree_of(trees[t])
        if flat[t].n_values != flat[0].n_values:
            return False
    cdef forest_query query = forest_query(
        flat, n_trees, view_of(rows),
        <const uint8_t *>address(skipped, 1, n_trees * ((n + 7) // 8), 0),
        out_doubles(sums, n * flat[0].n_values), out_longs(leaves, n * n_trees),
        layout.size if layout else 0,
    )
    cdef c_bool is_valid = False
    with nogil:
        result = c_ask_forest(&call.ctx, &query, &is_valid)
    call.finish(result)
    return is_valid


def find_leaves(tree, rows, leaves, int n_threads):
    cdef Call call = Call(n_threads)
    cdef flat_tree flat = flat_tree_of(tree)
    cdef matrix X = view_of(rows)
    cdef int64_t *c_leaves = out_longs(leaves, X.n_rows)
    cdef c_bool is_valid = False
    with nogil:
        result = c_find_leaves(&call.ctx, &flat, &X, c_leaves, &is_valid)
    call.finish(result)
    return is_valid


def prune_weakest_links(tree, double most, remains, alphas, impurities):
    cdef Call call = Call(1)
    cdef flat_tree flat = flat_tree_of(tree)
    cdef uint8_t *c_remains = <uint8_t *>address(remains, 1, flat.n_nodes, PyBUF_WRITABLE)
    cdef double *c_alphas = out_doubles(alphas, flat.n_nodes)
    cdef double *c_impurities = out_doubles(impurities, flat.n_nodes)
    cdef int64_t n_steps = 0
    with nogil:
        result = c_prune_weakest_links(
            &call.ctx, &flat, most, c_remains, c_alphas, c_impurities, &n_steps
        )
    call.finish(result)
    return n_steps


def grow_c45(
    given, n_levels, double min_weight, bint prune, bint raise_subtrees, double confidence,
    double deviate, make_tree, int n_threads, progress,
):
    cdef Call call = Call(n_threads, progress)
    cdef training_set data = training_set_of(given)
    cdef c45_rules rules = c45_rules(
        longs(n_levels, data.X.n_cols), min_weight, prune, raise_subtrees, confidence, deviate
    )
    cdef arena memory
    cdef c45_node *root = NULL
    cdef c45_tree flat
    memset(&memory, 0, sizeof(memory))
    try:
        with nogil:
            result = c_grow_c45(&call.ctx, &memory, &data, &rules, &root, &flat.n_nodes)
        call.finish(result)
        tree = make_tree(flat.n_nodes)
        flat = c45_tree_of(tree)
        with nogil:
            result = c_flatten_c45(root, &flat)
        call.finish(result)
    finally:
        arena_release(&memory)
    return tree


def c45_probabilities(tree, rows, out, int n_threads):
    cdef Call call = Call(n_threads)
    cdef c45_tree flat = c45_tree_of(tree)
    cdef matrix X = view_of(rows)
    cdef double *c_out = out_doubles(out, X.n_rows * flat.n_classes)
    with nogil:
        result = c_c45_probabilities(&call.ctx, &flat, &X, c_out)
    call.finish(result)


def order_columns(rows, orders, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef int32_t *c_orders = out_ints(orders, X.n_rows * X.n_cols)
    with nogil:
        result = c_order_columns(&call.ctx, &X, c_orders)
    call.finish(result)


def best_knots(
    rows, int64_t n_basis, int64_t n_outputs, values, orders, terms, candidates, results,
    int n_threads,
):
    cdef Call call = Call(n_threads)
    cdef int64_t n = rows.shape[0], stride = rows.shape[1], count = len(candidates)
    cdef knot_search search = knot_search(
        n, stride, n_basis, n_outputs, doubles(rows, n * stride), doubles(values, len(values) * n),
        ints(orders, len(values) * n), doubles(terms, len(terms) * n), count,
        longs(candidates, 4 * count),
    )
    cdef double *c_results = out_doubles(results, 3 * count)
    with nogil:
        result = c_best_knots(&call.ctx, &search, c_results)
    call.finish(result)
