// HDBSCAN's choice of clusters from a single-linkage tree (Campello, Moulavi and Sander 2013).
//
// Going down the tree, at the density 1 / height, all edges of that height are removed together, so
// the order of the rows does not matter. A cluster splits if two or more of the parts have
// min_cluster_size rows, and the rows of the smaller parts leave it. Its stability is the sum over
// its rows of how much denser it got while they were in it.
#include "hierarchy/merges.h"

#define ROOT 0
#define NONE -1
// Stabilities within this relative difference count as tied, since summation order explains it.
#define SAME_STABILITY 0x1p-40

typedef struct {
    int32_t parent;
    double size;
    double birth, death; // The densities at which it appears, and at which its last row leaves.
    double last_finite;  // The highest finite density at which any of its rows leaves.
    double stability, children_stability;
    bool has_children, is_selected;
    int32_t owner, label; // The owner is its highest selected ancestor, itself included.
} candidate;

typedef struct {
    const double *Z;
    const selection_rule *rule;
    int64_t n, count;
    double *sizes;       // Of the merges, if the rows have weights.
    candidate *clusters; // Parents come before their children.
    int32_t *cluster_of; // For each node of Z, the last cluster that it belongs to.
    double *left_at;     // This is the density at which it leaves that cluster, or negative.
} condensed;

// The parts that a node of Z falls into when the edges of its height are removed.
typedef struct {
    int32_t n_large;     // This counts the parts of at least min_cluster_size rows.
    double n_large_rows; // This counts the rows in those parts.
} parts;

INLINE double size_of(const condensed *c, int64_t node) {
    if (node < c->n) return weight_of(c->rule->weights, node);
    return c->sizes ? c->sizes[node - c->n] : c->Z[4 * (node - c->n) + 3];
}

INLINE bool is_merge_at(const condensed *c, int64_t node, double height) {
    return node >= c->n && c->Z[4 * (node - c->n) + 2] == height;
}

// Returns whether a part that is cut off at this height can be a cluster. A single row of large
// weight can, unless its copies separate at that height too.
INLINE bool is_large(const condensed *c, int64_t node, double height) {
    return size_of(c, node) >= (double)c->rule->min_cluster_size * (1 - SAME_STABILITY) &&
           (node >= c->n || c->rule->cores[node] < height);
}

INLINE double density_at(double height) { return height > 0 ? 1 / height : INFINITY; }

static void count_parts(const condensed *c, parts *found) {
    for (int64_t i = 0, n = c->n; i < n - 1; i++) {
        const double *merge = c->Z + 4 * i;
        found[i] = (parts){0, 0};
        if (c->sizes) c->sizes[i] = size_of(c, (int64_t)merge[0]) + size_of(c, (int64_t)merge[1]);
        for (int side = 0; side < 2; side++) {
            int64_t child = (int64_t)merge[side];
            if (is_merge_at(c, child, merge[2])) {
                found[i].n_large += found[child - n].n_large;
                found[i].n_large_rows += found[child - n].n_large_rows;
            } else if (is_large(c, child, merge[2])) {
                found[i].n_large++;
                found[i].n_large_rows += size_of(c, child);
            }
        }
    }
}

// The rows that leave at one height are counted together, so their sum is the same in any order.
static void fall_apart(candidate *cluster, double size, parts into, double density) {
    double n_staying = into.n_large == 1 ? into.n_large_rows : 0;
    cluster->stability += (density - cluster->birth) * (size - n_staying);
    cluster->death = density;
    if (isfinite(density)) cluster->last_finite = density;
    cluster->has_children = into.n_large > 1;
}

// A large part starts a new cluster if the cluster that it belonged to has split.
static void carry_on(condensed *c, int64_t node, double density) {
    int32_t own = c->cluster_of[node];
    if (c->clusters[own].has_children) {
        c->clusters[c->count] = (candidate){own, size_of(c, node), density};
        own = c->cluster_of[node] = (int32_t)c->count++;
    }
    if (node >= c->n) return;
    c->left_at[node] = density_at(c->rule->cores[node]);
    fall_apart(&c->clusters[own], size_of(c, node), (parts){0, 0}, c->left_at[node]);
}

static status condense(condensed *c, arena *memory) {
    int64_t n = c->n, top = 2 * n - 2, *queue;
    parts *falls_into;
    ALLOCATE_ZEROS(memory, c->clusters, most_clusters(n, c->rule));
    if (c->rule->weights) ALLOCATE(memory, c->sizes, n);
    ALLOCATE(memory, c->cluster_of, 2 * n);
    ALLOCATE(memory, c->left_at, 2 * n);
    ALLOCATE(memory, queue, n);
    ALLOCATE(memory, falls_into, n);
    bool *continues_parent; // Whether a merge has its parent's height.
    ALLOCATE_ZEROS(memory, continues_parent, n);
    count_parts(c, falls_into);
    c->clusters[c->count++] = (candidate){NONE, size_of(c, top)};
    queue[0] = top;
    c->cluster_of[top] = ROOT;
    c->left_at[top] = -1;
    for (int64_t head = 0, tail = 1; head < tail; head++) {
        int64_t node = queue[head];
        const double *merge = c->Z + 4 * (node - n);
        double density = density_at(merge[2]);
        int32_t own = c->cluster_of[node];
        bool has_left = c->left_at[node] >= 0;
        if (!has_left && !continues_parent[node - n])
            fall_apart(&c->clusters[own], size_of(c, node), falls_into[node - n], density);
        for (int side = 0; side < 2; side++) {
            int64_t child = (int64_t)merge[side];
            if (child >= n) queue[tail++] = child;
            c->cluster_of[child] = own;
            c->left_at[child] = c->left_at[node];
            if (has_left) continue;
            if (is_merge_at(c, child, merge[2])) continues_parent[child - n] = true;
            else if (is_large(c, child, merge[2])) carry_on(c, child, density);
            else c->left_at[child] = density;
        }
    }
    return OK;
}

static void select_by_stability(condensed *c, const selection_rule *rule) {
    for (int64_t i = c->count - 1; i >= (rule->allow_single_cluster ? ROOT : ROOT + 1); i--) {
        candidate *cluster = &c->clusters[i];
        cluster->is_selected =
            cluster->stability >= cluster->children_stability * (1 - SAME_STABILITY) &&
            cluster->size <= (double)rule->max_cluster_size;
        if (i != ROOT)
            c->clusters[cluster->parent].children_stability +=
                cluster->is_selected ? cluster->stability : cluster->children_stability;
    }
}

static void find_owners(condensed *c) {
    for (int32_t i = 0; i < c->count; i++) {
        candidate *cluster = &c->clusters[i];
        cluster->owner = i == ROOT ? NONE : c->clusters[cluster->parent].owner;
        if (cluster->owner == NONE && cluster->is_selected) cluster->owner = i;
        cluster->is_selected = cluster->owner == i;
    }
}

// A cluster that appears below epsilon is replaced by its first ancestor that appears above it.
static void merge_below(condensed *c, const selection_rule *rule) {
    for (int64_t i = c->count - 1; i > ROOT; i--) {
        candidate *cluster = &c->clusters[i];
        bool was_chosen = cluster->owner == i;
        double height = 1 / cluster->birth;
        if (!cluster->is_selected ||
            (was_chosen ? height >= rule->epsilon : height > rule->epsilon))
            continue;
        if (cluster->parent != ROOT || rule->allow_single_cluster)
            c->clusters[cluster->parent].is_selected = true;
    }
    find_owners(c);
}

static void write_tree(const condensed *c, condensed_tree *tree) {
    tree->count = c->count;
    for (int64_t i = 0; i < c->count; i++) {
        candidate own = c->clusters[i];
        double fields[CLUSTER_FIELDS] = {own.parent, own.is_selected ? own.label : NONE,
                                         own.size,   own.stability,
                                         own.birth,  own.death};
        memcpy(tree->clusters + i * CLUSTER_FIELDS, fields, sizeof fields);
    }
    memcpy(tree->last_clusters, c->cluster_of, c->n * sizeof *c->cluster_of);
    memcpy(tree->densities, c->left_at, c->n * sizeof *c->left_at);
}

status select_clusters(const double *Z, int64_t n, const selection_rule *rule, int64_t *labels,
                       double *probabilities, double *births, condensed_tree *tree) {
    SCOPED_ARENA(memory);
    condensed c = {Z, rule, n};
    TRY(condense(&c, &memory));
    if (!rule->leaves) select_by_stability(&c, rule);
    else
        for (int64_t i = rule->allow_single_cluster ? ROOT : ROOT + 1; i < c.count; i++)
            c.clusters[i].is_selected = !c.clusters[i].has_children;
    find_owners(&c);
    if (rule->epsilon > 0) merge_below(&c, rule);
    for (int32_t i = 0, n_labels = 0; i < c.count; i++)
        if (c.clusters[i].is_selected) c.clusters[i].label = n_labels++;
    if (tree) write_tree(&c, tree);
    // The root has no birth, so a single cluster keeps only the rows that remain at this density.
    double root_density = rule->epsilon > 0 ? 1 / rule->epsilon : c.clusters[ROOT].death;
    for (int64_t row = 0; row < n; row++) {
        int32_t owner = c.clusters[c.cluster_of[row]].owner;
        labels[row] = NONE;
        probabilities[row] = births[row] = 0;
        if (owner == NONE || (owner == ROOT && c.left_at[row] < root_density)) continue;
        const candidate *cluster = &c.clusters[owner];
        labels[row] = cluster->label;
        // Equal rows have an infinite density, beside which all others would get the probability 0.
        double peak = isinf(cluster->death) ? 2 * cluster->last_finite : cluster->death;
        probabilities[row] = c.left_at[row] >= peak ? 1 : c.left_at[row] / peak;
        births[row] = 1 / (owner == ROOT ? root_density : cluster->birth);
    }
    return OK;
}
