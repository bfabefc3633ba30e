// Grows the trees of a forest (Breiman 2001; Geurts, Ernst and Wehenkel 2006), one to a task, on
// columns that are prepared once. A tree is written out and freed before its thread takes the next.
#include "tree/bootstrap.h"
#include "tree/cart.h"

// If a node draws at most 1 / FEATURES_PER_DRAW of the features, it sorts those itself. Otherwise
// all columns are kept sorted, since partitioning one costs about that fraction of sorting it.
#define FEATURES_PER_DRAW 3

typedef struct {
    context *ctx;
    training_set data;
    const growth_rules *rules;
    const forest_plan *plan;
    atomic_int_least64_t n_grown;
} forest_job;

typedef struct {
    const matrix *X;
    entry *columns;
    uint32_t *ranks;
    double **values;
} ranking_job;

// Each column's distinct values overwrite its entries, which have the same size.
static status rank_column(void *argument, int64_t feature, __attribute__((unused)) int worker) {
    const ranking_job *job = argument;
    int64_t n = job->X->n_rows, d = job->X->n_cols, rank = -1;
    entry *column = job->columns + feature * n;
    uint32_t *ranks = job->ranks + feature, previous = MISSING_KEY;
    for (int64_t i = 0; i < n; i++) {
        entry one = column[i];
        if (one.key != previous && one.key != MISSING_KEY) {
            double value = stored_value(job->X, one.row * d + feature);
            memcpy(column + ++rank, &value, sizeof value);
        }
        previous = one.key;
        ranks[one.row * d] = one.key == MISSING_KEY ? MISSING_KEY : (uint32_t)rank;
    }
    job->values[feature] = (double *)column;
    return OK;
}

static status prepare_columns(forest_job *job, arena *memory) {
    training_set *data = &job->data;
    int64_t n, d = data->X.n_cols;
    int32_t *rows;
    ranking_job ranking = {&data->X};
    TRY(weighted_rows(memory, &(training_set){data->X}, &rows, &n));
    ALLOCATE(memory, ranking.columns, n * d);
    TRY(sort_columns(job->ctx, &data->X, rows, n, ranking.columns));
    if (!job->rules->random_splits && job->rules->max_features > d / FEATURES_PER_DRAW) {
        data->sorted_columns = ranking.columns;
        return OK;
    }
    ALLOCATE(memory, ranking.ranks, n * d);
    ALLOCATE(memory, ranking.values, d);
    data->ranks = ranking.ranks;
    data->rank_values = (const double *const *)ranking.values;
    return parallel_for(job->ctx, d, rank_column, &ranking);
}

// Weights that are all 1 are dropped, and integer weights are flagged, since both scan faster.
// Returns the total weight.
static double note_weights(training_set *data, const double *weights) {
    bool are_ones = true, are_whole = true;
    double total = 0;
    for (int64_t row = 0; row < data->X.n_rows; row++) {
        are_ones &= weights[row] == 1;
        are_whole &= weights[row] < 0x1p26 && weights[row] == (int32_t)weights[row];
        total += weights[row];
    }
    data->weights = are_ones ? NULL : weights;
    data->has_whole_weights = are_whole && total < 0x1p26;
    return total;
}

static status grow_one(void *argument, int64_t tree, __attribute__((unused)) int worker) {
    SCOPED_ARENA(memory);
    forest_job *job = argument;
    context serial = serial_context(job->ctx);
    training_set data = job->data;
    growth_rules rules = *job->rules;
    double *weights;
    ALLOCATE(&memory, weights, data.X.n_rows);
    uint32_t seed = (uint32_t)job->plan->seeds[tree];
    TRY(draw_sample(&data, &job->plan->sampling, seed, weights));
    rules.seed = growth_seed(seed);
    rules.min_weight_leaf = job->plan->sampling.min_leaf_share * note_weights(&data, weights);
    if (data.entries) {
        ALLOCATE(&memory, data.entries, data.n_entries);
        data.n_entries = keep_weighted(job->data.entries, data.n_entries, weights, data.entries);
    }
    cart_node *root;
    flat_tree flat;
    TRY(grow_cart(&serial, &memory, &data, &rules, &root, &flat));
    TRY(job->plan->allocate(job->plan->user, tree, &flat));
    report_progress(job->ctx, (double)++job->n_grown / (double)job->plan->n_trees);
    return flatten_cart(root, &flat);
}

status grow_forest(context *ctx, const training_set *data, const growth_rules *rules,
                   const forest_plan *plan) {
    SCOPED_ARENA(memory);
    forest_job job = {ctx, *data, rules, plan};
    if (!data->entries) TRY(prepare_columns(&job, &memory));
    return parallel_for(ctx, plan->n_trees, grow_one, &job);
}
