// HDBSCAN's choice of clusters from a single-linkage tree (Campello, Moulavi and Sander 2013).
//
// Going down the tree, at the density 1 / height, a cluster splits where both sides have
// min_cluster_size rows; otherwise the smaller side's rows leave it. Its stability is the sum over
// its rows of how much denser it got while they were in it. Equal rows are never split.
#include "hierarchy/merges.h"

#define ROOT 0
#define NONE -1

typedef struct {
    int32_t parent, size;
    double birth, death; // The densities at which it appears, and at which its last row leaves.
    double stability, children_stability;
    bool has_children, is_selected;
    int32_t owner, label; // Its highest selected ancestor, itself included.
} candidate;

typedef struct {
    int64_t n, count;
    candidate *clusters; // Parents come before their children.
    int32_t *cluster_of; // For each node of Z, the last cluster that it belongs to.
    double *left_at;     // The density at which it leaves that one; negative while it has not.
} condensed;

static status condense(condensed *c, arena *memory, const double *Z, int64_t min_size) {
    int64_t n = c->n, *queue;
    ALLOCATE_ZEROS(memory, c->clusters, 2 * (n / min_size) + 1);
    ALLOCATE(memory, c->cluster_of, 2 * n);
    ALLOCATE(memory, c->left_at, 2 * n);
    ALLOCATE(memory, queue, n);
    c->clusters[c->count++] = (candidate){NONE, (int32_t)n};
    c->cluster_of[queue[0] = 2 * n - 2] = ROOT, c->left_at[2 * n - 2] = -1;
    for (int64_t head = 0, tail = 1; head < tail; head++) {
        int64_t node = queue[head], children[2];
        const double *merge = Z + 4 * (node - n);
        double density = merge[2] > 0 ? 1 / merge[2] : INFINITY, sizes[2];
        for (int side = 0; side < 2; side++) {
            children[side] = (int64_t)merge[side];
            sizes[side] = children[side] < n ? 1 : Z[4 * (children[side] - n) + 3];
        }
        int32_t own = c->cluster_of[node];
        bool splits = merge[2] > 0 && smaller(sizes[0], sizes[1]) >= (double)min_size;
        for (int side = 0; side < 2; side++) {
            int64_t child = children[side];
            if (child >= n) queue[tail++] = child;
            c->cluster_of[child] = own, c->left_at[child] = c->left_at[node];
            if (c->left_at[node] >= 0 || (!splits && sizes[side] >= (double)min_size)) continue;
            candidate *cluster = &c->clusters[own];
            cluster->stability += (density - cluster->birth) * sizes[side];
            cluster->death = larger(cluster->death, density);
            cluster->has_children = splits;
            if (splits)
                c->clusters[c->cluster_of[child] = (int32_t)c->count++] =
                    (candidate){own, (int32_t)sizes[side], density};
            else c->left_at[child] = density;
        }
    }
    return OK;
}

static void select_by_stability(condensed *c, const selection_rule *rule) {
    for (int64_t i = c->count - 1; i >= (rule->allow_single_cluster ? ROOT : ROOT + 1); i--) {
        candidate *cluster = &c->clusters[i];
        cluster->is_selected = cluster->stability >= cluster->children_stability &&
                               cluster->size <= rule->max_cluster_size;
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

// A cluster that appears below epsilon gives way to its first ancestor that appears above it.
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

status select_clusters(const double *Z, int64_t n, const selection_rule *rule, int64_t *labels,
                       double *probabilities, double *births) {
    SCOPED_ARENA(memory);
    condensed c = {n};
    TRY(condense(&c, &memory, Z, rule->min_cluster_size));
    if (!rule->leaves) select_by_stability(&c, rule);
    else
        for (int64_t i = ROOT + 1; i < c.count; i++)
            c.clusters[i].is_selected = !c.clusters[i].has_children;
    find_owners(&c);
    if (rule->epsilon > 0) merge_below(&c, rule);
    for (int32_t i = 0, n_labels = 0; i < c.count; i++)
        if (c.clusters[i].is_selected) c.clusters[i].label = n_labels++;
    // The root is never born, so a single cluster keeps only the rows that last to this density.
    double root_density = rule->epsilon > 0 ? 1 / rule->epsilon : c.clusters[ROOT].death;
    for (int64_t row = 0; row < n; row++) {
        int32_t owner = c.clusters[c.cluster_of[row]].owner;
        labels[row] = NONE, probabilities[row] = births[row] = 0;
        if (owner == NONE || (owner == ROOT && c.left_at[row] < root_density)) continue;
        const candidate *cluster = &c.clusters[owner];
        labels[row] = cluster->label;
        probabilities[row] = c.left_at[row] >= cluster->death ? 1 : c.left_at[row] / cluster->death;
        births[row] = 1 / (owner == ROOT ? root_density : cluster->birth);
    }
    return OK;
}
