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

// Longer lists cost more to find than the searches that they save.
#define SHORTEST_LIST 4
#define LONGEST_LIST 12
#define POINTS_PER_TASK 2048
#define MIXED -1
#define NOBODY -1
// In place of a partner: nobody, and nobody on the list either.
#define NOBODY_LISTED -2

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
    int64_t *lists; // The first entry is NOBODY once all are in the point's own component.
    double *list_distances;
    double *cores, *least_cores; // For each point and each node.

    // For each point: its best edge out so far, and a bound on all edges that it has not seen. If
    // weights <= unseen, that edge is the best there is.
    int32_t *partners;
    double *weights, *unseen;

    union_find sets;
    double *components;       // Each point's root, as a number that fills a lane.
    int32_t *node_components; // Or MIXED.
    int32_t *roots, *sizes;
    int64_t n_roots;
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

static void consult_list(forest *f, int32_t point) {
    int64_t *list = f->lists + point * f->list_length;
    f->partners[point] = NOBODY_LISTED, f->weights[point] = INFINITY;
    if (list[0] == NOBODY) return;
    for (int64_t rank = 0; rank < f->list_length; rank++) {
        double weight = larger(f->list_distances[point * f->list_length + rank], f->cores[point]);
        if (weight >= f->weights[point]) break;
        weight = larger(weight, f->cores[list[rank]]);
        if (f->components[list[rank]] != f->components[point] && weight < f->weights[point])
            f->weights[point] = weight, f->partners[point] = (int32_t)list[rank];
    }
    if (f->partners[point] == NOBODY_LISTED) list[0] = NOBODY;
}

static status propose_known(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    kd_node node = f->tree.nodes[f->subtrees[task]];
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        int32_t component = (int32_t)f->components[point], partner = f->partners[point];
        if (component == f->largest || partner == NOBODY_LISTED) continue;
        if (partner == NOBODY || f->components[partner] == component) consult_list(f, point);
        propose(f, component, f->weights[point]);
    }
    return OK;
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

static void join_components(forest *f, merge_list *merges) {
    for (int64_t i = 0; i < f->n_roots; i++) {
        if (f->roots[i] == f->largest) continue;
        int32_t point = atomic_load_explicit(&f->winners[f->roots[i]], memory_order_relaxed),
                partner = f->partners[point];
        int32_t a = find_root(f->sets, f->roots[i]),
                b = find_root(f->sets, (int32_t)f->components[partner]);
        if (a == b) continue;
        set_parent(f->sets, a < b ? b : a, a < b ? a : b);
        f->sizes[a < b ? a : b] = f->sizes[a] + f->sizes[b];
        record_merge(merges, point, partner, f->weights[point]);
    }
    int64_t n_left = 0;
    for (int64_t i = 0; i < f->n_roots; i++) {
        int32_t root = f->roots[i];
        if (parent_of(f->sets, root) != root) continue;
        if (n_left == 0 || f->sizes[root] > f->sizes[f->largest]) f->largest = root;
        open_round(f, f->roots[n_left++] = root);
    }
    f->n_roots = n_left;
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
        f->components[point] = point, f->sizes[point] = 1, f->partners[point] = NOBODY;
        open_round(f, point);
    }
    return OK;
}

// Scaling the core distances up by alpha has the effect of scaling the others down.
static double reduced_alpha(const pairs *source, double alpha) {
    return source->kind == EUCLIDEAN ? alpha * alpha : alpha;
}

static status settle_cores(void *argument, int64_t task, int worker) {
    (void)worker;
    forest *f = argument;
    int64_t length = f->list_length, n_others = f->options->min_samples - 1;
    kd_node node = f->tree.nodes[f->subtrees[task]];
    for (int32_t point = node.first; point < node.first + node.count; point++) {
        const double *distances = f->list_distances + point * length;
        if (n_others < length) f->cores[point] = n_others ? distances[n_others - 1] : 0;
        f->cores[point] *= reduced_alpha(f->source, f->options->alpha);
        f->unseen[point] = larger(distances[length - 1], f->cores[point]);
    }
    find_least_core(f, f->subtrees[task], false);
    return OK;
}

static status find_lists(forest *f, arena *memory) {
    SCOPED_ARENA(passing);
    int64_t n = f->tree.n, n_others = f->options->min_samples - 1;
    int64_t length = f->list_length =
        min_int(clamp_int(n_others, SHORTEST_LIST, LONGEST_LIST), n - 1);
    ALLOCATE(&passing, f->points, n * f->tree.d);
    ALLOCATE(memory, f->lists, n * length);
    ALLOCATE(memory, f->list_distances, n * length);
    TRY(parallel_for(f->ctx, f->n_subtrees, plant_points, f));
    renumber(&f->tree, TREE_ROOT, true);
    matrix X = dense_matrix(f->points, FLOAT64, n, f->tree.d);
    metric_kind reduced = f->how == SQUARES ? SQEUCLIDEAN : f->source->kind;
    neighbor_problem nearest = {{.kind = reduced, .rows = X, .columns = X, .same = true},
                                .tree = &f->tree};
    context quiet = {.n_threads = f->ctx->n_threads, .root = f->ctx->root};
    TRY(knn(&quiet, &nearest, max_int(length, n_others), true,
            &(knn_output){length, f->lists, f->list_distances, f->cores}));
    TRY(parallel_for(f->ctx, f->n_subtrees, settle_cores, f));
    find_least_core(f, TREE_ROOT, true);
    return OK;
}

static status allocate_forest(forest *f, arena *memory) {
    int64_t n = f->n_roots = f->tree.n;
    TRY(list_subtrees(memory, &f->tree, POINTS_PER_TASK, &f->subtrees, &f->n_subtrees));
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
    merge_list *merges;
} result;

// Back from positions and reduced distances.
static status write_result(void *argument, int64_t task, int worker) {
    (void)worker;
    const result *out = argument;
    const forest *f = out->f;
    merge_list *merges = out->merges;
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
    forest f = {ctx, .how = norm_of(source), .source = source, .options = options,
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
        join_components(&f, merges);
    }
    return parallel_for(ctx, ceil_div(n, POINTS_PER_TASK), write_result,
                        &(result){&f, cores, merges});
}
