// The minimum spanning tree by Borůvka's method on a k-d tree: in each round every component but
// the largest takes its cheapest edge out.
//
// A point finds that edge in its list of nearest neighbours if it can, and searches the tree only
// while what lies beyond the list could still beat its component's best. Threads share that best,
// but prune by it only what is strictly worse. So each point that ties for it finds the same
// partner whatever the timing, and the lowest such point wins. Equal edges may close a cycle; the
// one that would is dropped. Points are numbered by position, and weights are reduced distances.
#include "hierarchy/merges.h"
#include "neighbors/neighbors.h"
#include "runtime/union_find.h"

// A longer list costs more to find than the searches that it saves.
#define LIST_LENGTH 10
#define POINTS_PER_TASK 2048
// Points sifted at a time: their proposals come too late to rule out each other.
#define BATCH 64
#define MIXED -1
#define NOBODY -1

typedef struct {
    int32_t count, n_crossing, largest; // The first n_crossing have an edge to another subtree's.
} subtree_roots;

typedef struct {
    context *ctx;
    kd_tree tree;
    norm how;
    int32_t *subtrees;
    int64_t n_subtrees;
    int32_t *rows;  // The row at each position.
    double *points; // By position, while the lists are being found.
    const pairs *source;
    const reachability *options;

    int64_t list_length;
    int32_t *lists;              // Of the nearest points, in order.
    double *cores, *least_cores; // For each point and each node.

    // For each point: its best edge out so far, and a bound on all edges that it has not seen. If
    // weights <= unseen, that edge is the best there is. An edge that has come to lie within the
    // component is replaced only once its weight could win.
    int32_t *partners;
    double *weights, *unseen;

    union_find sets;
    double *components;       // Each point's root, as a number that fills a lane.
    int32_t *node_components; // Or MIXED.
    int32_t *roots, *sizes;   // A subtree lists its roots from its first position on.
    subtree_roots *tallies;
    int64_t n_roots;
    merge_list *merges;
    int32_t largest;
    _Atomic double *best;     // For each root.
    _Atomic int32_t *winners; // The point that has it.
} forest;

INLINE double best_of(const forest *f, int32_t component) {
    return atomic_load_explicit(&f->best[component], memory_order_relaxed);
}

INLINE void propose(forest *f, int32_t component, double weight) {
    double seen = best_of(f, component);
    while (weight < seen && !atomic_compare_exchange_weak(&f->best[component], &seen, weight))
        continue;
}

// Not below a task's top, if `above_tasks`.
static double find_least_core(forest *f, int32_t id, bool above_tasks) {
    kd_node node = f->tree.nodes[id];
    if (above_tasks && node.count <= POINTS_PER_TASK) return f->least_cores[id];
    double least = INFINITY;
    if (node.left)
        least = smaller(find_least_core(f, node.left, above_tasks),
                        find_least_core(f, node.left + 1, above_tasks));
    else
        for (int32_t i = 0; i < node.count; i++) least = smaller(least, f->cores[node.first + i]);
    return f->least_cores[id] = least;
}

// Labels the nodes; but not below a task's top, if `above_tasks`.
static int32_t label_node(forest *f, int32_t id, bool above_tasks) {
    kd_node node = f->tree.nodes[id];
    if (above_tasks && node.count <= POINTS_PER_TASK) return f->node_components[id];
    if (node.left) {
        int32_t left = label_node(f, node.left, above_tasks),
                right = label_node(f, node.left + 1, above_tasks);
        return f->node_components[id] = left == right ? left : MIXED;
    }
    int32_t common = MIXED;
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        int32_t root = find_root(f->sets, (int32_t)f->components[point]);
        f->components[point] = root;
        common = point == node.first || root == common ? root : MIXED;
    }
    return f->node_components[id] = common;
}

static status label_points(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    label_node(f, f->subtrees[task], false);
    return OK;
}

INLINE double distance_between(space in, const kd_tree *tree, int32_t a, int32_t b) {
    double reduced = 0;
    for (int64_t j = 0; j < in.d; j++) {
        const double *column = tree->coordinates + j * tree_stride(tree->n);
        reduced = add_gap(in.how, reduced, column[a] - column[b]);
    }
    return reduced;
}

INLINE void consult_list(space in, forest *f, int32_t point) {
    const int32_t *list = f->lists + point * f->list_length;
    unsigned foreign = 0;
    for (int64_t rank = 0; rank < f->list_length; rank++)
        foreign |= (f->components[list[rank]] != f->components[point]) << rank;
    int32_t partner = NOBODY;
    double least = INFINITY;
    FOR_EACH_BIT(rank, foreign) {
        double bound = larger(distance_between(in, &f->tree, point, list[rank]), f->cores[point]);
        double weight = larger(bound, f->cores[list[rank]]);
        if (weight < least) least = weight, partner = list[rank];
        if (bound >= least) break;
    }
    f->partners[point] = partner, f->weights[point] = least;
}

// For a point that has a partner. Each starts as its own.
INLINE bool has_stale_edge(const forest *f, int32_t point) {
    return f->components[f->partners[point]] == f->components[point];
}

INLINE status propose_in(space in, forest *f, kd_node node) {
    for (int32_t first = node.first, end = first + node.count; first < end; first += BATCH) {
        // Which points could win, and which of those are stale, cannot be guessed: no branches.
        int32_t hopeful[BATCH], stale[BATCH], n_hopeful = 0, n_stale = 0;
        for (int32_t point = first; point < min_int(first + BATCH, end); point++) {
            int32_t component = (int32_t)f->components[point];
            hopeful[n_hopeful] = point;
            n_hopeful += (component != f->largest) & (f->partners[point] != NOBODY) &
                         (f->weights[point] <= best_of(f, component));
        }
        for (int32_t i = 0; i < n_hopeful; i++) {
            int32_t point = stale[n_stale] = hopeful[i];
            n_stale += has_stale_edge(f, point);
            __builtin_prefetch(f->lists + point * f->list_length);
            __builtin_prefetch(f->cores + point);
            for (int64_t j = 0; j < in.d; j++)
                __builtin_prefetch(f->tree.coordinates + j * tree_stride(f->tree.n) + point);
        }
        for (int32_t i = 0; i < n_stale; i++) consult_list(in, f, stale[i]);
        for (int32_t i = 0; i < n_hopeful; i++)
            propose(f, (int32_t)f->components[hopeful[i]], f->weights[hopeful[i]]);
    }
    return OK;
}

static status propose_known(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    return IN_SPACE(f->how, f->tree.d, propose_in, f, f->tree.nodes[f->subtrees[task]]);
}

typedef struct {
    int32_t component, partner;
    double core, weight;
    double limit;  // The component's best.
    double passed; // The least bound on anything pruned by that limit.
    double point[WIDEST_TREE];
} search;

INLINE void scan_for_partner(space in, const forest *f, search *s, kd_node leaf) {
    for (int i = 0; i < leaf.count; i += LANES) {
        int64_t first = leaf.first + i;
        vec weights = vec_max(distances_at(in, &f->tree, first, s->point),
                              vec_max(vec_load(f->cores + first), splat(s->core)));
        unsigned own = mask_bits(lanes_equal(vec_load(f->components + first), splat(s->component)));
        FOR_EACH_BIT(lane, mask_bits(lanes_less(weights, splat(s->weight))) & ~own &
                               first_lanes(leaf.count - i)) {
            if (weights[lane] < s->weight)
                s->weight = weights[lane], s->partner = (int32_t)(first + lane);
        }
    }
}

INLINE void search_below(space in, const forest *f, search *s, int32_t top) {
    struct {
        int32_t node;
        double distance;
    } pending[DEEPEST_TREE + 1];
    pending[0].node = top,
    pending[0].distance = distance_to_box(in, box_of(in, &f->tree, top), s->point);
    for (int64_t n_pending = 1; n_pending > 0;) {
        int32_t id = pending[--n_pending].node;
        double bound = larger(pending[n_pending].distance, s->core);
        if (bound >= s->weight || f->node_components[id] == s->component) continue;
        if ((bound = larger(bound, f->least_cores[id])) >= s->weight) continue;
        if (bound > s->limit) {
            s->passed = smaller(s->passed, bound);
            continue;
        }
        kd_node node = f->tree.nodes[id];
        if (!node.left) {
            scan_for_partner(in, f, s, node);
            continue;
        }
        double to_left = distance_to_box(in, box_of(in, &f->tree, node.left), s->point);
        double to_right = distance_to_box(in, box_of(in, &f->tree, node.left + 1), s->point);
        pending[n_pending].node = node.left + (to_left <= to_right),
        pending[n_pending++].distance = larger(to_left, to_right);
        pending[n_pending].node = node.left + (to_left > to_right),
        pending[n_pending++].distance = smaller(to_left, to_right);
    }
}

// `path` leads from the root to a node that holds the point.
INLINE void search_from(space in, forest *f, int32_t point, const int32_t *path, int depth) {
    if (f->partners[point] != NOBODY && has_stale_edge(f, point)) consult_list(in, f, point);
    search s;
    s.component = (int32_t)f->components[point], s.partner = f->partners[point];
    s.core = f->cores[point], s.weight = f->weights[point];
    s.limit = best_of(f, s.component), s.passed = INFINITY;
    read_point(in, &f->tree, point, s.point);
    for (int32_t next = path[depth];; next = sibling_of(path[depth--])) {
        if (f->node_components[next] != s.component) search_below(in, f, &s, next);
        if (depth == 0) break;
        double outside = larger(
            s.core, add_gap(in.how, 0,
                            depth_in_box(in, box_of(in, &f->tree, path[depth]), s.point, s.point)));
        if (outside >= s.weight) break;
        if (outside <= s.limit) continue;
        s.passed = smaller(s.passed, outside);
        break;
    }
    // An edge is kept only if it is surely the best, so that timing leaves no trace in later
    // rounds.
    if (s.weight < s.passed) f->partners[point] = s.partner, f->weights[point] = s.weight;
    f->unseen[point] = larger(f->unseen[point], smaller(s.weight, s.passed * (1 - DBL_EPSILON)));
    propose(f, s.component, f->weights[point]);
}

static status search_node(forest *f, int32_t *path, int depth) {
    int32_t id = path[depth], common = f->node_components[id];
    kd_node node = f->tree.nodes[id];
    if (common != MIXED && common == f->largest) return OK;
    for (int side = 0; node.left && common == MIXED && side < 2; side++) {
        path[depth + 1] = node.left + side;
        TRY(search_node(f, path, depth + 1));
    }
    if (node.left && common == MIXED) return OK;
    for (int32_t point = node.first, n_searched = 0; point < node.first + node.count; point++) {
        int32_t component = (int32_t)f->components[point];
        if (component == f->largest || f->weights[point] <= f->unseen[point] ||
            f->unseen[point] > best_of(f, component))
            continue;
        IN_SPACE(f->how, f->tree.d, search_from, f, point, path, depth);
        if (n_searched++ % 16 == 0 && f->tree.d > 4) TRY(checkpoint(f->ctx));
    }
    return OK;
}

static status search_points(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    int32_t path[DEEPEST_TREE + 1], top = f->subtrees[task];
    int depth = 0;
    for (path[0] = TREE_ROOT; path[depth] != top; depth++) {
        int32_t left = f->tree.nodes[path[depth]].left;
        path[depth + 1] = left + (f->tree.nodes[top].first >= f->tree.nodes[left + 1].first);
    }
    return search_node(f, path, depth);
}

static status elect_winners(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    kd_node node = f->tree.nodes[f->subtrees[task]];
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        int32_t component = (int32_t)f->components[point];
        if (component == f->largest || f->weights[point] != best_of(f, component)) continue;
        int32_t seen = atomic_load_explicit(&f->winners[component], memory_order_relaxed);
        while (point < seen && !atomic_compare_exchange_weak(&f->winners[component], &seen, point))
            continue;
    }
    return OK;
}

static void open_round(forest *f, int32_t root) {
    atomic_store_explicit(&f->best[root], INFINITY, memory_order_relaxed);
    atomic_store_explicit(&f->winners[root], INT32_MAX, memory_order_relaxed);
}

INLINE int32_t winner_of(const forest *f, int32_t root) {
    return atomic_load_explicit(&f->winners[root], memory_order_relaxed);
}

INLINE int32_t target_of(const forest *f, int32_t root) {
    return (int32_t)f->components[f->partners[winner_of(f, root)]];
}

// Every point but the first stops being a root just once, which gives its merge a place.
static void take_edge(forest *f, int32_t root) {
    int32_t a = find_root(f->sets, root), b = find_root(f->sets, target_of(f, root));
    if (a == b) return;
    int32_t kept = a < b ? a : b, lost = a < b ? b : a, point = winner_of(f, root);
    set_parent(f->sets, lost, kept);
    f->sizes[kept] += f->sizes[lost];
    f->merges->first[lost - 1] = point, f->merges->second[lost - 1] = f->partners[point];
    f->merges->heights[lost - 1] = f->weights[point];
}

// Edges between two roots of one subtree touch no other task's sets.
static status join_within(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    kd_node node = f->tree.nodes[f->subtrees[task]];
    int32_t *roots = f->roots + node.first, n_crossing = 0;
    for (int32_t i = 0; i < f->tallies[task].count; i++) {
        int32_t root = roots[i];
        if (root == f->largest) continue;
        int32_t target = target_of(f, root);
        if (target >= node.first && target < node.first + node.count) take_edge(f, root);
        else roots[i] = roots[n_crossing], roots[n_crossing++] = root;
    }
    f->tallies[task].n_crossing = n_crossing;
    return OK;
}

INLINE int32_t larger_component(const forest *f, int32_t a, int32_t b) {
    return a == NOBODY || (b != NOBODY && f->sizes[b] > f->sizes[a]) ? b : a;
}

static status keep_roots(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    int32_t *roots = f->roots + f->tree.nodes[f->subtrees[task]].first;
    subtree_roots left = {.largest = NOBODY};
    for (int32_t i = 0; i < f->tallies[task].count; i++) {
        int32_t root = roots[left.count] = roots[i];
        left.count += parent_of(f->sets, root) == root;
    }
    for (int32_t i = 0; i < left.count; i++)
        open_round(f, roots[i]), left.largest = larger_component(f, left.largest, roots[i]);
    f->tallies[task] = left;
    return OK;
}

static status join_components(forest *f) {
    TRY(parallel_for(f->ctx, f->n_subtrees, join_within, f));
    for (int64_t task = 0; task < f->n_subtrees; task++)
        for (int32_t i = 0; i < f->tallies[task].n_crossing; i++)
            take_edge(f, f->roots[f->tree.nodes[f->subtrees[task]].first + i]);
    TRY(parallel_for(f->ctx, f->n_subtrees, keep_roots, f));
    f->n_roots = 0, f->largest = NOBODY;
    for (const subtree_roots *left = f->tallies; left < f->tallies + f->n_subtrees; left++)
        f->n_roots += left->count, f->largest = larger_component(f, f->largest, left->largest);
    return OK;
}

// The same tree, numbered by position, so that neighbours lie together in every array.
static void renumber(kd_tree *tree, int32_t id, bool above_tasks) {
    kd_node *node = &tree->nodes[id];
    if (above_tasks && node->count <= POINTS_PER_TASK) return;
    node->lowest_row = node->first;
    for (int side = 0; node->left && side < 2; side++)
        renumber(tree, node->left + side, above_tasks);
}

// On the pool, because the first touch of these arrays costs more than filling them.
static status plant_points(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    kd_tree *tree = &f->tree;
    renumber(tree, f->subtrees[task], false);
    kd_node node = tree->nodes[f->subtrees[task]];
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        f->rows[point] = tree->rows[point], tree->rows[point] = point;
        read_point((space){SQUARES, tree->d}, tree, point, f->points + point * tree->d);
        set_parent(f->sets, point, f->roots[point] = point);
        f->components[point] = point, f->sizes[point] = 1, f->partners[point] = point;
        f->weights[point] = 0;
        open_round(f, point);
    }
    f->tallies[task].count = node.count;
    return OK;
}

// Scaling the core distances up by alpha has the effect of scaling the others down.
static double reduced_alpha(const pairs *source, double alpha) {
    return source->kind == EUCLIDEAN ? alpha * alpha : alpha;
}

static status settle_cores(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    space in = {f->how, f->tree.d};
    int64_t length = f->list_length, n_others = f->options->min_samples - 1;
    kd_node node = f->tree.nodes[f->subtrees[task]];
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        const int32_t *list = f->lists + point * length;
        if (n_others < length)
            f->cores[point] =
                n_others ? distance_between(in, &f->tree, point, list[n_others - 1]) : 0;
        f->cores[point] *= reduced_alpha(f->source, f->options->alpha);
        f->unseen[point] =
            larger(distance_between(in, &f->tree, point, list[length - 1]), f->cores[point]);
    }
    find_least_core(f, f->subtrees[task], false);
    return OK;
}

static status find_lists(forest *f, arena *memory) {
    SCOPED_ARENA(passing);
    int64_t n = f->tree.n, n_others = f->options->min_samples - 1;
    int64_t length = f->list_length = min_int(LIST_LENGTH, n - 1);
    ALLOCATE(&passing, f->points, n * f->tree.d);
    ALLOCATE(memory, f->lists, n * length);
    TRY(parallel_for(f->ctx, f->n_subtrees, plant_points, f));
    renumber(&f->tree, TREE_ROOT, true);
    matrix X = dense_matrix(f->points, FLOAT64, n, f->tree.d);
    metric_kind reduced = f->how == SQUARES ? SQEUCLIDEAN : f->source->kind;
    neighbor_problem nearest = {{.kind = reduced, .rows = X, .columns = X, .same = true},
                                .tree = &f->tree};
    context quiet = {.n_threads = f->ctx->n_threads, .root = f->ctx->root};
    TRY(knn(&quiet, &nearest, max_int(length, n_others), true,
            &(knn_output){length, .farthest = n_others < length ? NULL : f->cores,
                          .bare_columns = f->lists}));
    TRY(parallel_for(f->ctx, f->n_subtrees, settle_cores, f));
    find_least_core(f, TREE_ROOT, true);
    return OK;
}

static status allocate_forest(forest *f, arena *memory) {
    int64_t n = f->n_roots = f->tree.n;
    TRY(list_subtrees(memory, &f->tree, POINTS_PER_TASK, &f->subtrees, &f->n_subtrees));
    ALLOCATE(memory, f->tallies, f->n_subtrees);
    ALLOCATE(memory, f->least_cores, tree_capacity(n));
    ALLOCATE(memory, f->node_components, tree_capacity(n));
    ALLOCATE(memory, f->cores, n);
    ALLOCATE(memory, f->partners, n);
    ALLOCATE(memory, f->weights, n);
    ALLOCATE(memory, f->unseen, n);
    ALLOCATE(memory, f->sets.parents, n);
    ALLOCATE(memory, f->components, n);
    ALLOCATE(memory, f->roots, n);
    ALLOCATE(memory, f->sizes, n);
    ALLOCATE(memory, f->best, n);
    ALLOCATE(memory, f->winners, n);
    ALLOCATE(memory, f->rows, n);
    return OK;
}

static double unreduced(const pairs *source, double alpha, double weight) {
    weight /= reduced_alpha(source, alpha);
    return source->kind == COSINE ? weight / 2 : distance_from_reduced(source->kind, weight);
}

typedef struct {
    const forest *f;
    double *cores;
} result;

// Back from positions and reduced distances.
static status write_result(void *argument, int64_t task, int worker) {
    (void)worker;
    const result *out = argument;
    const forest *f = out->f;
    merge_list *merges = f->merges;
    selection part = block_of(merges->n, POINTS_PER_TASK, task);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        out->cores[f->rows[i]] = unreduced(f->source, f->options->alpha, f->cores[i]);
        if (i == merges->n - 1) break;
        merges->first[i] = f->rows[merges->first[i]],
        merges->second[i] = f->rows[merges->second[i]];
        merges->heights[i] = unreduced(f->source, f->options->alpha, merges->heights[i]);
    }
    return OK;
}

status boruvka(context *ctx, const neighbor_problem *problem, const reachability *options,
               double *cores, merge_list *merges) {
    SCOPED_ARENA(memory);
    const pairs *source = &problem->source;
    forest f = {ctx,
                .how = norm_of(source),
                .source = source,
                .options = options,
                .merges = merges,
                .largest = NOBODY};
    int64_t n = merges->n;
    TRY(plant_tree(ctx, &memory, &source->rows, 0, &f.tree));
    TRY(allocate_forest(&f, &memory));
    TRY(find_lists(&f, &memory));
    while (f.n_roots > 1) {
        report_progress(ctx, 1 - 0.6 * log((double)f.n_roots) / log((double)n));
        TRY(parallel_for(ctx, f.n_subtrees, label_points, &f));
        label_node(&f, TREE_ROOT, true);
        TRY(parallel_for(ctx, f.n_subtrees, propose_known, &f));
        TRY(parallel_for(ctx, f.n_subtrees, search_points, &f));
        TRY(parallel_for(ctx, f.n_subtrees, elect_winners, &f));
        TRY(join_components(&f));
    }
    return parallel_for(ctx, ceil_div(n, POINTS_PER_TASK), write_result, &(result){&f, cores});
}
