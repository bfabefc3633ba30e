// C4.5's error-based pruning, and its predictions.
//
// A leaf's errors are estimated by the upper confidence limit of its error rate. From the bottom
// up, a subtree is replaced by a leaf, or else by its heaviest branch with all of the subtree's
// cases, if that is estimated to be no more than 0.1 errors worse.
#include "tree/c45.h"

#define TOLERATED (0.1 + SMALL)
#define ROWS_PER_TASK 1024

typedef struct {
    const context *ctx;
    const training_set *data;
    const c45_rules *rules;
    double *weights; // Scratch, for each class.
} pruner;

static double added_errors(const c45_rules *rules, double total, double errors) {
    if (errors < 1) {
        double at_none = total * (1 - pow(rules->confidence, 1 / total));
        return errors == 0 ? at_none : at_none + errors * (added_errors(rules, total, 1) - at_none);
    }
    if (errors + 0.5 >= total) return fmax(total - errors, 0);
    double z = rules->deviate, rate = (errors + 0.5) / total;
    double limit = rate + z * z / (2 * total) +
                   z * sqrt(rate * (1 - rate) / total + z * z / (4 * total * total));
    return limit / (1 + z * z / total) * total - errors;
}

static double leaf_estimate(const pruner *p, const double *weights, double total) {
    double errors = misclassified(weights, p->data->n_classes, total);
    return total < SMALL ? 0 : errors + added_errors(p->rules, total, errors);
}

static int64_t heaviest_part(const cases *parts, int64_t count) {
    int64_t heaviest = 0;
    for (int64_t part = 1; part < count; part++)
        if (parts[part].count > parts[heaviest].count) heaviest = part;
    return heaviest;
}

// Estimates a subtree's errors if these cases went down it. It recurses only on the smaller parts.
static status estimate_with(const pruner *p, const c45_node *node, cases all, double *errors) {
    SCOPED_ARENA(held);
    while (node->n_children && all.count) {
        SCOPED_ARENA(next);
        cases *parts;
        TRY(checkpoint(p->ctx));
        TRY(deal_cases(p->data, node, all, &next, &parts));
        int64_t heaviest = heaviest_part(parts, node->n_children);
        for (int64_t child = 0; child < node->n_children; child++)
            if (child != heaviest)
                TRY(estimate_with(p, &node->children[child], parts[child], errors));
        all = parts[heaviest];
        node = &node->children[heaviest];
        arena_release(&held);
        arena_adopt(&held, &next);
    }
    *errors += leaf_estimate(p, p->weights, weigh_classes(p->data, all, p->weights));
    return OK;
}

// A node whose children are being pruned. It lives in its own arena, with their cases.
typedef struct visit {
    struct visit *parent;
    arena memory;
    c45_node *node;
    cases all, *parts;
    int64_t n_done;
} visit;

static void close_visit(visit **top) {
    arena memory = (*top)->memory;
    *top = (*top)->parent;
    arena_release(&memory);
}

static status open_visit(const pruner *p, visit **top, c45_node *node, cases all) {
    SCOPED_ARENA(memory);
    node->total = weigh_classes(p->data, all, node->weights);
    node->errors = leaf_estimate(p, node->weights, node->total);
    if (!node->n_children) return OK;
    visit *opened;
    ALLOCATE(&memory, opened, 1);
    *opened = (visit){*top, {NULL}, node, all};
    TRY(deal_cases(p->data, node, all, &memory, &opened->parts));
    arena_adopt(&opened->memory, &memory);
    *top = opened;
    return OK;
}

static status decide(const pruner *p, visit **top) {
    c45_node *node = (*top)->node, *largest = node->children;
    cases all = (*top)->all;
    double as_tree = 0, as_branch = p->rules->raise_subtrees ? 0 : INFINITY;
    for (c45_node *child = node->children; child < node->children + node->n_children; child++) {
        as_tree += child->errors;
        if (child->total >= largest->total - SMALL) largest = child;
    }
    close_visit(top);
    if (p->rules->raise_subtrees) TRY(estimate_with(p, largest, all, &as_branch));
    if (node->errors <= fmin(as_tree, as_branch) + TOLERATED) {
        node->n_children = 0;
    } else if (as_branch <= as_tree + TOLERATED) {
        *node = *largest;
        return open_visit(p, top, node, all);
    } else {
        node->errors = as_tree;
    }
    return OK;
}

status prune_c45(const context *ctx, const training_set *data, const c45_rules *rules,
                 c45_node *root, cases all) {
    SCOPED_ARENA(memory);
    pruner p = {ctx, data, rules};
    visit *top = NULL;
    ALLOCATE(&memory, p.weights, data->n_classes);
    status result = open_visit(&p, &top, root, all);
    while (top && result == OK && (result = checkpoint(ctx)) == OK) {
        int64_t child = top->n_done++;
        result = child < top->node->n_children
                     ? open_visit(&p, &top, &top->node->children[child], top->parts[child])
                     : decide(&p, &top);
    }
    while (top) close_visit(&top);
    return result;
}

typedef struct {
    const c45_tree *tree;
    const matrix *X;
    double *totals, *out;
} predict_job;

// A missing value goes down every branch, in proportion to their training weights.
static status predict_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    SCOPED_ARENA(memory);
    const predict_job *job = argument;
    const c45_tree *tree = job->tree;
    struct {
        int64_t node;
        double share;
    } *pending;
    ALLOCATE(&memory, pending, tree->n_nodes);
    selection rows = block_of(job->X->n_rows, ROWS_PER_TASK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        double *out = memset(job->out + row * tree->n_classes, 0, tree->n_classes * sizeof(double));
        pending[0].node = 0;
        pending[0].share = 1;
        for (int64_t n_pending = 1; n_pending > 0;) {
            int64_t node = pending[--n_pending].node, branch = 0;
            double share = pending[n_pending].share;
            while (tree->n_children[node]) {
                branch =
                    branch_of(tree->thresholds[node],
                              stored_value(job->X, row * job->X->n_cols + tree->features[node]));
                // An empty leaf takes its parent's prediction.
                if (branch < 0 || job->totals[tree->first_children[node] + branch] < SMALL) break;
                node = tree->first_children[node] + branch;
            }
            for (int64_t i = 0, child = tree->first_children[node];
                 branch < 0 && i < tree->n_children[node]; i++, child++)
                if (job->totals[child] > 0) {
                    pending[n_pending].node = child;
                    pending[n_pending++].share = share * job->totals[child] / job->totals[node];
                }
            for (int64_t label = 0; branch >= 0 && label < tree->n_classes; label++)
                out[label] +=
                    share * tree->weights[node * tree->n_classes + label] / job->totals[node];
        }
    }
    return OK;
}

status c45_probabilities(const context *ctx, const c45_tree *tree, const matrix *X, double *out) {
    SCOPED_ARENA(memory);
    predict_job job = {tree, X, NULL, out};
    ALLOCATE_ZEROS(&memory, job.totals, tree->n_nodes);
    for (int64_t node = 0; node < tree->n_nodes; node++)
        for (int64_t label = 0; label < tree->n_classes; label++)
            job.totals[node] += tree->weights[node * tree->n_classes + label];
    return parallel_for(ctx, ceil_div(X->n_rows, ROWS_PER_TASK), predict_rows, &job);
}
