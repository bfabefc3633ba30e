// DBSCAN for narrow rows, on a grid whose cells have the diameter eps. A k-d tree that splits along
// the grid's lines indexes it, so empty cells cost nothing, and sparsely filled cells share a leaf.
//
// A cell with min_samples rows is all core and all one cluster, with no distance computed. Other
// rows count neighbors until they have enough. Core rows are then joined node against node, and
// two nodes that are known to be one cluster are never compared.
#include "density/dbscan.h"

#define POINTS_PER_TASK 2048
// The search visits this many leaves between two checks of the stop flag.
#define LEAVES_PER_CHECK 8192

// A node's delegate is one of its core points, if all of them are known to be joined. It is NO_CORE
// if the node has none, and MIXED if they may be in several clusters.
#define NO_CORE -1
#define MIXED -2

typedef struct {
    const dbscan_task *task;
    kd_tree tree;
    norm how;
    // Pairs up to the reduced distance `inner` are within eps, and those beyond `outer` are not.
    double inner, outer;
    int32_t *subtrees;
    int64_t n_subtrees;
    uint32_t *cores;    // For each leaf, the bits of its core points.
    int32_t *delegates; // For each node.
    union_find sets;    // Of positions.
} clustering;

// One thread's walk.
typedef struct {
    const clustering *c;
    int64_t n_leaves;
} walk;

INLINE space space_of(const clustering *c) { return (space){c->how, c->tree.d}; }

static status count_leaves(walk *w, int64_t n_leaves) {
    if ((w->n_leaves += n_leaves) < LEAVES_PER_CHECK) return OK;
    w->n_leaves = 0;
    return checkpoint(w->c->task->ctx);
}

static bool is_close_call_near(const clustering *c, int64_t a, int64_t b, double reduced) {
    const pairs *source = &c->task->problem->source;
    double distance = distance_from_reduced(source->kind, reduced);
    if (source->kind == COSINE)
        exact_distances(source, c->tree.rows + a, c->tree.rows + b, 1, &distance);
    return distance <= c->task->eps;
}

// The bits of the leaf's points that are within eps of the point at `position`.
INLINE uint32_t neighbors_in(space in, const clustering *c, kd_node leaf, int64_t position,
                             const double *point) {
    uint32_t near = 0, sure = 0;
    double reduced[LARGEST_LEAF];
    for (int i = 0; i < leaf.count; i += LANES) {
        vec found = distances_at(in, &c->tree, leaf.first + i, point);
        vec_store(reduced + i, found);
        near |= mask_bits(lanes_at_most(found, splat(c->outer))) << i;
        sure |= mask_bits(lanes_at_most(found, splat(c->inner))) << i;
    }
    near &= leaf_bits(leaf);
    FOR_EACH_BIT(i, near & ~sure)
        near ^= (uint32_t)!is_close_call_near(c, position, leaf.first + i, reduced[i]) << i;
    return near;
}

INLINE bool are_near(space in, const clustering *c, int32_t a, int32_t b) {
    const double *box = box_of(in, &c->tree, b);
    return least_distance(in, box_of(in, &c->tree, a), box, box + in.d) <= c->outer;
}

INLINE bool is_one_cell(const clustering *c, int32_t node) {
    const double *box = box_of(space_of(c), &c->tree, node);
    return greatest_distance(space_of(c), box, box, box + c->tree.d) <= c->inner;
}

// The lowest node under `scope` that holds all neighbors of `node`'s points.
static int32_t narrow_scope(const clustering *c, int32_t scope, int32_t node) {
    while (scope != node) {
        int32_t left = c->tree.nodes[scope].left;
        bool is_right = c->tree.nodes[node].first >= c->tree.nodes[left + 1].first;
        if (are_near(space_of(c), c, left + !is_right, node)) break;
        scope = left + is_right;
    }
    return scope;
}

INLINE void add_points(const clustering *c, mass *total, int64_t first, uint32_t bits) {
    if (!c->task->weights) total->sum += __builtin_popcount(bits);
    else
        FOR_EACH_BIT(i, bits) add_mass(total, c->task->weights[c->tree.rows[first + i]]);
}

INLINE bool has_enough(const dbscan_task *task, mass total) {
    return task->monotone && is_dense(task, total);
}

static void add_node(const clustering *c, mass *total, kd_node node) {
    if (!c->task->weights) total->sum += node.count;
    else
        for (int64_t i = 0; i < node.count && !has_enough(c->task, *total); i++)
            add_points(c, total, node.first + i, 1);
}

// Adds the neighbors outside the point's own leaf, and returns the number of leaves visited.
INLINE int64_t count_neighbors(space in, const clustering *c, int32_t scope, int32_t own,
                               int64_t position, const double *point, mass *total) {
    int32_t pending[DEEPEST_TREE + 1];
    int64_t n_pending = 1, n_leaves = 0;
    pending[0] = scope;
    while (n_pending > 0 && !has_enough(c->task, *total)) {
        int32_t id = pending[--n_pending];
        kd_node node = c->tree.nodes[id];
        bool holds_point = (uint64_t)(position - node.first) < (uint64_t)node.count;
        if (!node.left) {
            if (id != own)
                add_points(c, total, node.first, neighbors_in(in, c, node, position, point));
            n_leaves++;
        } else if (!holds_point &&
                   greatest_distance(in, box_of(in, &c->tree, id), point, point) <= c->inner) {
            add_node(c, total, node);
            n_leaves += c->task->weights ? node.count / LARGEST_LEAF : 1;
        } else {
            double to_left = distance_to_box(in, box_of(in, &c->tree, node.left), point);
            double to_right = distance_to_box(in, box_of(in, &c->tree, node.left + 1), point);
            pending[n_pending] = node.left + (to_left <= to_right);
            n_pending += larger(to_left, to_right) <= c->outer;
            pending[n_pending] = node.left + (to_left > to_right);
            n_pending += smaller(to_left, to_right) <= c->outer;
        }
    }
    return n_leaves;
}

// Finds a leaf's core points, and joins those that reach each other within it.
INLINE status settle_leaf(space in, walk *w, int32_t id, int32_t scope) {
    const clustering *c = w->c;
    kd_node leaf = c->tree.nodes[id];
    uint32_t adjacent[LARGEST_LEAF], cores = 0;
    for (int i = 0; i < leaf.count; i++) {
        double point[WIDEST_TREE];
        mass total = {0, 0};
        read_point(in, &c->tree, leaf.first + i, point);
        adjacent[i] = neighbors_in(in, c, leaf, leaf.first + i, point);
        add_points(c, &total, leaf.first, adjacent[i]);
        TRY(count_leaves(w, count_neighbors(in, c, scope, id, leaf.first + i, point, &total)));
        cores |= (uint32_t)is_dense(c->task, total) << i;
    }
    c->cores[id] = cores;
    c->delegates[id] = NO_CORE;
    for (uint32_t left = cores; left;) { // Rows increase within a leaf, so the first is the root.
        int32_t root = leaf.first + __builtin_ctz(left);
        uint32_t reached = left & -left;
        for (uint32_t done = 0, open; (open = reached & ~done); done |= open)
            FOR_EACH_BIT(i, open) reached |= adjacent[i] & cores;
        FOR_EACH_BIT(i, reached) set_parent(c->sets, leaf.first + i, root);
        c->delegates[id] = left == cores ? root : MIXED;
        left &= ~reached;
    }
    return OK;
}

INLINE bool are_joined(const clustering *c, int32_t a, int32_t b) {
    return a >= 0 && b >= 0 && find_root(c->sets, a) == find_root(c->sets, b);
}

INLINE void link_leaves(space in, const clustering *c, int32_t a, int32_t b) {
    kd_node from = c->tree.nodes[a], to = c->tree.nodes[b];
    FOR_EACH_BIT(i, c->cores[a]) {
        double point[WIDEST_TREE];
        int32_t position = from.first + (int32_t)i;
        read_point(in, &c->tree, position, point);
        if (distance_to_box(in, box_of(in, &c->tree, b), point) > c->outer) continue;
        if (c->delegates[a] == MIXED && are_joined(c, position, c->delegates[b])) continue;
        FOR_EACH_BIT(j, neighbors_in(in, c, to, position, point) & c->cores[b]) {
            join_sets(c->sets, position, to.first + (int32_t)j);
            if (c->delegates[b] == MIXED) continue;
            if (c->delegates[a] != MIXED) return;
            break;
        }
    }
}

// Joins a's core points with those of b that come after a in the tree's order.
static status link_nodes(walk *w, int32_t a, int32_t b) {
    const clustering *c = w->c;
    kd_node first = c->tree.nodes[a], second = c->tree.nodes[b];
    if (second.first + second.count <= first.first + first.count) return OK;
    if (c->delegates[a] == NO_CORE || c->delegates[b] == NO_CORE) return OK;
    if (!IN_SPACE(c->how, c->tree.d, are_near, c, a, b) ||
        are_joined(c, c->delegates[a], c->delegates[b]))
        return OK;
    if (!first.left && !second.left) {
        IN_SPACE(c->how, c->tree.d, link_leaves, c, a, b);
        return count_leaves(w, first.count);
    }
    if (first.count > second.count) {
        TRY(link_nodes(w, first.left + 1, b));
        return link_nodes(w, first.left, b);
    }
    TRY(link_nodes(w, a, second.left));
    return link_nodes(w, a, second.left + 1);
}

static int32_t common_delegate(const clustering *c, int32_t left) {
    int32_t a = c->delegates[left], b = c->delegates[left + 1];
    return a == NO_CORE ? b : b == NO_CORE || are_joined(c, a, b) ? a : MIXED;
}

// Makes all of a node core, and one set, and returns the set's root.
static int32_t fill_cell(const clustering *c, int32_t id) {
    kd_node node = c->tree.nodes[id];
    c->delegates[id] = node.first;
    if (node.left) {
        join_sets(c->sets, fill_cell(c, node.left), fill_cell(c, node.left + 1));
    } else {
        c->cores[id] = leaf_bits(node);
        for (int32_t i = 0; i < node.count; i++) set_parent(c->sets, node.first + i, node.first);
    }
    return node.first;
}

static status settle_node(walk *w, int32_t id, int32_t scope) {
    const clustering *c = w->c;
    kd_node node = c->tree.nodes[id];
    mass total = {0, 0};
    if (c->task->monotone && is_one_cell(c, id)) add_node(c, &total, node);
    if (is_dense(c->task, total)) {
        fill_cell(c, id);
        return OK;
    }
    scope = narrow_scope(c, scope, id);
    if (!node.left) return IN_SPACE(c->how, c->tree.d, settle_leaf, w, id, scope);
    TRY(settle_node(w, node.left, scope));
    TRY(settle_node(w, node.left + 1, scope));
    TRY(link_nodes(w, node.left, node.left + 1));
    c->delegates[id] = common_delegate(c, node.left);
    return OK;
}

// The lowest root row among the core points within eps, if that is below `best`.
INLINE int32_t lowest_cluster_near(space in, walk *w, int32_t scope, int64_t position) {
    const clustering *c = w->c;
    double point[WIDEST_TREE];
    int32_t pending[DEEPEST_TREE + 1], best = INT32_MAX;
    read_point(in, &c->tree, position, point);
    pending[0] = scope;
    for (int64_t n_pending = 1; n_pending > 0;) {
        int32_t id = pending[--n_pending], delegate = c->delegates[id];
        if (delegate == NO_CORE || distance_to_box(in, box_of(in, &c->tree, id), point) > c->outer)
            continue;
        if (delegate != MIXED && c->tree.rows[find_root(c->sets, delegate)] >= best) continue;
        kd_node node = c->tree.nodes[id];
        w->n_leaves++;
        if (node.left) {
            pending[n_pending++] = node.left;
            pending[n_pending++] = node.left + 1;
        } else
            FOR_EACH_BIT(i, neighbors_in(in, c, node, position, point) & c->cores[id])
                best = (int32_t)min_int(best,
                                        c->tree.rows[find_root(c->sets, node.first + (int32_t)i)]);
    }
    return best == INT32_MAX ? NOISE : best;
}

static status label_node(walk *w, int32_t id, int32_t scope) {
    const clustering *c = w->c;
    kd_node node = c->tree.nodes[id];
    if (node.left || c->cores[id] != leaf_bits(node)) scope = narrow_scope(c, scope, id);
    if (node.left) {
        TRY(label_node(w, node.left, scope));
        return label_node(w, node.left + 1, scope);
    }
    for (int32_t i = 0; i < node.count; i++) {
        int32_t position = node.first + i, row = c->tree.rows[position];
        bool is_core = c->cores[id] >> i & 1;
        c->task->is_core[row] = is_core;
        c->task->labels[row] =
            is_core ? c->tree.rows[find_root(c->sets, position)]
                    : IN_SPACE(c->how, c->tree.d, lowest_cluster_near, w, scope, position);
    }
    return count_leaves(w, 1);
}

typedef enum { SETTLE, LINK, LABEL, N_PHASES } phase;

typedef struct {
    clustering c;
    phase now;
} tree_job;

static status run_phase(void *argument, int64_t number, int worker) {
    (void)worker;
    const tree_job *job = argument;
    walk w = {&job->c, 0};
    int32_t id = job->c.subtrees[number];
    report_progress(job->c.task->ctx,
                    (job->now + (double)number / (double)job->c.n_subtrees) / N_PHASES);
    return (job->now == SETTLE ? settle_node
            : job->now == LINK ? link_nodes
                               : label_node)(&w, id, TREE_ROOT);
}

// Sets the delegates above the tasks. Cells that span several tasks are joined here.
static void summarize(const clustering *c, int32_t id) {
    kd_node node = c->tree.nodes[id];
    if (node.count <= POINTS_PER_TASK) return;
    summarize(c, node.left);
    summarize(c, node.left + 1);
    int32_t a = c->delegates[node.left], b = c->delegates[node.left + 1];
    if (a >= 0 && b >= 0 && is_one_cell(c, id)) join_sets(c->sets, a, b);
    c->delegates[id] = common_delegate(c, node.left);
}

status dbscan_on_tree(const dbscan_task *task) {
    SCOPED_ARENA(memory);
    const pairs *source = &task->problem->source;
    tree_job job = {{task, .how = norm_of(source), .inner = reduced_bound(source, task->eps, -1),
                     .outer = reduced_bound(source, task->eps, 1)}};
    clustering *c = &job.c;
    double d = (double)source->rows.n_cols;
    double side = c->how == SQUARES     ? sqrt(fmax(c->inner, 0) / d)
                  : c->how == ABSOLUTES ? c->inner / d
                                        : c->inner;
    matrix points;
    TRY(isolate_zero_rows(&memory, &source->rows, &points));
    TRY(plant_tree(task->ctx, &memory, &points, side, &c->tree));
    TRY(list_subtrees(&memory, &c->tree, POINTS_PER_TASK, &c->subtrees, &c->n_subtrees));
    ALLOCATE(&memory, c->cores, tree_capacity(task->n));
    ALLOCATE(&memory, c->delegates, tree_capacity(task->n));
    ALLOCATE(&memory, c->sets.parents, task->n);
    c->sets.ranks = c->tree.rows;
    TRY(touch_pages(task->ctx, task->labels, task->n * sizeof *task->labels));
    for (job.now = SETTLE; job.now < N_PHASES; job.now++) {
        TRY(parallel_for(task->ctx, c->n_subtrees, run_phase, &job));
        if (job.now != LABEL) summarize(c, TREE_ROOT);
    }
    return OK;
}
