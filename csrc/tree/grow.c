// The order in which a CART tree grows. Large nodes share their features among the threads, and
// small ones go to one thread each with all their descendants.
#include "containers/heap.h"
#include "tree/grower.h"

#define SUBTREES_PER_THREAD 16

// Splits all nodes from `top` down that have over `smallest` rows. Smaller nodes that can still be
// split are listed in `left_over`.
static status grow_depth_first(step *s, cart_node *top, int64_t smallest, cart_node **left_over,
                               int64_t *n_left_over) {
    // The smaller child goes first, so each pending node at least halves the rows, and 64 is
    // enough.
    cart_node *pending[64];
    pending[0] = top;
    for (int64_t n_pending = 1, n_steps = 0; n_pending > 0;) {
        cart_node *node = pending[--n_pending];
        if (!has_split(node)) continue;
        if (node->count <= smallest) {
            left_over[(*n_left_over)++] = node;
            continue;
        }
        if (n_steps++ % 16 == 0 || node->count > 256) TRY(checkpoint(s->ctx));
        TRY(divide(s, node));
        bool is_left_larger = node->children[0]->count > node->children[1]->count;
        pending[n_pending++] = node->children[!is_left_larger];
        pending[n_pending++] = node->children[is_left_larger];
    }
    return OK;
}

static status grow_subtree(void *argument, int64_t task, int worker) {
    grower *g = argument;
    context serial = serial_context(g->ctx);
    report_progress(g->ctx, 0.5 + 0.5 * g->subtrees[task]->first / (double)g->n);
    return grow_depth_first(&(step){g, &serial, &g->spaces[worker]}, g->subtrees[task], 0, NULL,
                            NULL);
}

// Always splits the leaf that gains most. Ties: the one made first.
static status grow_best_first(step *s, cart_node *root, arena *memory) {
    int64_t most = min_int(s->g->rules->max_leaves, s->g->n);
    int32_t n_made = 1;
    cart_node **nodes;
    heap leaves = {0};
    ALLOCATE(memory, nodes, 2 * most);
    ALLOCATE(memory, leaves.keys, most + 1);
    ALLOCATE(memory, leaves.items, most + 1);
    nodes[0] = root;
    heap_push(&leaves, LEAST_ON_TOP, -root->best.gain, 0);
    while (leaves.count < most && leaves.keys[0] < INFINITY) {
        cart_node *best = nodes[heap_pop(&leaves, LEAST_ON_TOP)];
        TRY(checkpoint(s->ctx));
        TRY(divide(s, best));
        for (int side = 0; side < 2; side++, n_made++) {
            nodes[n_made] = best->children[side];
            heap_push(&leaves, LEAST_ON_TOP, -nodes[n_made]->best.gain, n_made);
        }
        report_progress(s->g->ctx, (double)leaves.count / (double)most);
    }
    return OK;
}

// Marks features 0 to n_drawn - 1 as drawn. If every node draws all features, this never changes.
static status prepare_features(const grower *g, arena *memory, workspace *own) {
    ALLOCATE(memory, own->features, g->n_drawn);
    ALLOCATE_ZEROS(memory, own->is_drawn, g->data->X.n_cols);
    for (int32_t j = 0; j < g->n_drawn; j++) {
        own->features[j] = j;
        own->is_drawn[j] = true;
    }
    return OK;
}

static status prepare(grower *g, arena *memory) {
    const training_set *data = g->data;
    int64_t d = data->entries ? min_int(data->X.n_cols, data->n_entries) : data->X.n_cols;
    TRY(weighted_rows(memory, data, &g->rows, &g->n));
    ALLOCATE(memory, g->sides, data->X.n_rows);
    ALLOCATE(memory, g->subtrees, g->n / 2 + 1);
    ALLOCATE_ZEROS(memory, g->spaces, g->ctx->n_threads);
    for (int worker = 0; worker < g->ctx->n_threads; worker++) {
        workspace *own = &g->spaces[worker];
        own->memory = &g->arenas[worker];
        ALLOCATE(memory, own->sums, g->n_sums);
        ALLOCATE(memory, own->centers, data->n_outputs);
        ALLOCATE(memory, own->scratch, 3 * g->n_sums);
        ALLOCATE(memory, own->columns, d);
        ALLOCATE(memory, own->splits, d);
        ALLOCATE(memory, own->ranks, d);
        ALLOCATE(memory, own->order, d);
        ALLOCATE(memory, own->spare, max_int(g->n, data->n_entries));
        if (data->ranks || g->n_drawn < data->X.n_cols) TRY(prepare_features(g, memory, own));
    }
    if (data->ranks) return prepare_drawing(g, memory);
    if (data->entries) return OK;
    ALLOCATE(memory, g->columns, g->n * d);
    if (!data->sorted_columns) return sort_columns(g->ctx, &data->X, g->rows, g->n, g->columns);
    for (int64_t j = 0; j < d; j++) {
        TRY(checkpoint(g->ctx));
        keep_weighted(data->sorted_columns + j * data->X.n_rows, data->X.n_rows, data->weights,
                      g->columns + j * g->n);
    }
    return OK;
}

static status grow(grower *g, cart_node **root, flat_tree *flat) {
    SCOPED_ARENA(memory);
    TRY(prepare(g, &memory));
    step s = {g, g->ctx, g->spaces};
    TRY(new_node(g, s.own, root));
    **root = (cart_node){.count = (int32_t)g->n,
                         .n_entries = g->data->n_entries,
                         .seed = g->rules->seed,
                         .lowest = -INFINITY,
                         .highest = INFINITY};
    TRY(describe(&s, *root));
    g->total_weight = (*root)->weight;
    TRY(start_spine(&s, &memory, *root));
    TRY(find_split(&s, *root));
    if (g->rules->max_leaves) {
        TRY(grow_best_first(&s, *root, &memory));
    } else {
        int64_t n_subtrees = 0, smallest = max_int(g->n / SUBTREES_PER_THREAD / g->ctx->n_threads,
                                                   SHARED_VALUES / mean_row_length(&g->data->X));
        TRY(grow_depth_first(&s, *root, smallest, g->subtrees, &n_subtrees));
        TRY(parallel_for(g->ctx, n_subtrees, grow_subtree, g));
    }
    *flat = (flat_tree){.n_values = g->n_sums};
    for (const workspace *own = g->spaces; own < g->spaces + g->ctx->n_threads; own++) {
        flat->n_nodes += own->n_nodes;
        flat->has_fine_split |= own->has_fine_split;
        flat->n_levels += own->n_levels;
        flat->depth = max_int(flat->depth, own->depth);
    }
    return OK;
}

status grow_cart(context *ctx, arena *memory, const training_set *data, const growth_rules *rules,
                 cart_node **root, flat_tree *flat) {
    grower g = {ctx, data, rules, .n_sums = data->n_outputs * data->n_classes};
    g.n_drawn = min_int(rules->max_features, data->X.n_cols);
    g.node_size = (int64_t)sizeof(cart_node) + g.n_sums * (int64_t)sizeof(double);
    ALLOCATE_ZEROS(memory, g.arenas, ctx->n_threads);
    status result = grow(&g, root, flat);
    for (int worker = 0; worker < ctx->n_threads; worker++) arena_adopt(memory, &g.arenas[worker]);
    return result;
}
