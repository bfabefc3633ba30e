// Each cluster's running sum, updated only for the rows that moved.
//
// The rows are cut into parts, each with its own table of sums. A task applies one part's moves to
// one slice of the clusters. So any number of threads add the same terms in the same order.
#include "kmeans/lloyd.h"
#include "simd/two_sum.h"

// A part has this many rows for each cluster. More parts would cost more to merge than they save.
#define ROWS_PER_SHARE 256
#define MOST_PARTS 64
#define VALUES_PER_MERGE_TASK (1 << 13)
#define PREFETCH_AHEAD 8

status sums_init(lloyd_state *km, arena *memory) {
    cluster_sums *sums = &km->sums;
    int64_t wanted = n_stored(&km->problem->X) / km->d / km->k / ROWS_PER_SHARE;
    sums->tasks_per_part = ceil_div(km->search.n_tasks, clamp_int(wanted, 1, MOST_PARTS));
    sums->n_parts = ceil_div(km->search.n_tasks, sums->tasks_per_part);
    sums->stride = round_up(km->d, LANES);
    ALLOCATE_ZEROS(memory, sums->shares, sums->n_parts * km->k);
    ALLOCATE_ZEROS(memory, sums->sums, sums->n_parts * km->k * 2 * sums->stride);
    ALLOCATE(memory, sums->scratch, workers_for(km->ctx, km->k) * sums->stride);
    return OK;
}

typedef enum { DENSE_FLOAT32, DENSE_FLOAT64, COMPACT, SPARSE } layout;

INLINE layout layout_of(const matrix *X) {
    if (is_compact(X->type)) return COMPACT;
    return is_sparse(X) ? SPARSE : X->type == FLOAT32 ? DENSE_FLOAT32 : DENSE_FLOAT64;
}

// One part's table, with what it takes to add to it.
typedef struct {
    matrix X;
    const double *weights;
    cluster_share *shares;
    double *sums;
    int64_t stride;
} part_table;

INLINE part_table table_of(const lloyd_state *km, int64_t part) {
    const cluster_sums *all = &km->sums;
    return (part_table){km->problem->X, km->problem->weights, all->shares + part * km->k,
                        all->sums + part * km->k * 2 * all->stride, all->stride};
}

INLINE void add_row(layout how, const part_table *table, int64_t cluster, int64_t row, int sign) {
    const matrix *X = &table->X;
    cluster_share *share = &table->shares[cluster];
    double weight = sign * weight_of(table->weights, row), factor = weight * scale_of(X, row);
    if (weight == 0) return;
    share->n_members += sign;
    share->changed = true;
    if (table->weights) ADD_EXACTLY(share->weight, share->weight_error, weight);

    int64_t stride = table->stride, d = X->n_cols;
    double *sum = table->sums + cluster * 2 * stride;
    if (how == SPARSE) {
        for (int64_t at = X->starts[row]; at < X->starts[row + 1]; at++) {
            double value = stored_value(X, at), *error = sum + stride + X->columns[at];
            ADD_EXACTLY(sum[X->columns[at]], *error, factor * value);
            if (table->weights)
                *error += product_error(splat(value), splat(factor), splat(factor * value))[0];
        }
        return;
    }
    dtype type = how == DENSE_FLOAT32 ? FLOAT32 : how == DENSE_FLOAT64 ? FLOAT64 : X->type;
    if (table->weights) {
        for (int64_t j = 0; j < d; j += LANES)
            add_scaled(sum + j, stride, factor,
                       wide_load_first_as(type, X->values, row * d + j, min_int(LANES, d - j)));
        return;
    }
    int64_t j = 0;
    for (; j + LANES < d; j += LANES)
        add_vector(sum + j, stride, factor * wide_load_as(type, X->values, row * d + j));
    add_vector(sum + j, stride, factor * wide_load_first_as(type, X->values, row * d + j, d - j));
}

INLINE bool holds(selection clusters, int64_t cluster) {
    return (uint64_t)(cluster - clusters.first) < (uint64_t)clusters.count;
}

INLINE void apply_task(layout how, const lloyd_state *km, int64_t task, selection clusters) {
    part_table table = table_of(km, task / km->sums.tasks_per_part);
    const move *moves = km->moves + task * km->search.rows_per_task;
    const int32_t *labels = km->labels;
    int64_t n_moves = km->n_moves[task];
    for (int64_t i = 0; i < n_moves; i++) {
        move moved = moves[i], later = moves[min_int(i + PREFETCH_AHEAD, n_moves - 1)];
        if (how != SPARSE && (holds(clusters, later.from) || holds(clusters, labels[later.row])))
            prefetch_rows(&table.X, row_range(later.row, 1));
        if (holds(clusters, moved.from)) add_row(how, &table, moved.from, moved.row, -1);
        if (holds(clusters, labels[moved.row]))
            add_row(how, &table, labels[moved.row], moved.row, 1);
    }
}

typedef struct {
    lloyd_state *km;
    int64_t slice_size;
} sums_job;

static status apply_part(void *argument, int64_t number, int worker) {
    (void)worker;
    sums_job *job = argument;
    const lloyd_state *km = job->km;
    selection tasks =
        block_of(km->search.n_tasks, km->sums.tasks_per_part, number % km->sums.n_parts);
    selection clusters = block_of(km->k, job->slice_size, number / km->sums.n_parts);
    for (int64_t task = tasks.first; task < tasks.first + tasks.count; task++) {
        if (km->n_moves[task] >= SEARCH_ROWS) TRY(checkpoint(km->ctx));
        switch (layout_of(&km->problem->X)) {
        case DENSE_FLOAT32: apply_task(DENSE_FLOAT32, km, task, clusters); break;
        case DENSE_FLOAT64: apply_task(DENSE_FLOAT64, km, task, clusters); break;
        case COMPACT: apply_task(COMPACT, km, task, clusters); break;
        case SPARSE: apply_task(SPARSE, km, task, clusters); break;
        }
    }
    return OK;
}

status apply_moves(lloyd_state *km) {
    // Every slice reads all of its part's moves, so many slices are worthwhile only for long rows.
    int64_t affordable = 1 + mean_row_length(&km->problem->X) / 16;
    int64_t wanted = ceil_div(4 * km->search.n_workers - 3, km->sums.n_parts);
    sums_job job = {km, ceil_div(km->k, min_int(wanted, affordable))};
    return parallel_for(km->ctx, km->sums.n_parts * ceil_div(km->k, job.slice_size), apply_part,
                        &job);
}

void move_row(lloyd_state *km, int64_t row, int32_t to) {
    part_table table = table_of(km, row / km->search.rows_per_task / km->sums.tasks_per_part);
    add_row(layout_of(&table.X), &table, km->labels[row], row, -1);
    add_row(layout_of(&table.X), &table, to, row, 1);
    km->labels[row] = to;
    km->method->forget(km, row);
}

int64_t count_members(const lloyd_state *km, int64_t cluster) {
    int64_t count = 0;
    for (int64_t part = 0; part < km->sums.n_parts; part++)
        count += km->sums.shares[part * km->k + cluster].n_members;
    return count;
}

// Returns the cluster's rounded weight, and stores its rounding error.
static double sum_weight(const lloyd_state *km, int64_t cluster, double *error) {
    *error = 0;
    if (!km->problem->weights) return (double)count_members(km, cluster);
    double weight = 0;
    for (int64_t part = 0; part < km->sums.n_parts; part++) {
        const cluster_share *share = &km->sums.shares[part * km->k + cluster];
        ADD_EXACTLY(weight, *error, share->weight);
        *error += share->weight_error;
    }
    return weight;
}

// Returns the rounded sums of one vector of the cluster's features, and stores their errors.
INLINE vec sum_features(const lloyd_state *km, int64_t cluster, int64_t first, vec *error) {
    const cluster_sums *all = &km->sums;
    vec sum = *error = splat(0);
    for (int64_t part = 0; part < all->n_parts; part++) {
        const double *share = all->sums + (part * km->k + cluster) * 2 * all->stride + first;
        ADD_EXACTLY(sum, *error, vec_load(share));
        *error += vec_load(share + all->stride);
    }
    return sum;
}

double read_cluster(const lloyd_state *km, int64_t cluster, double *mean) {
    double weight_error, weight = sum_weight(km, cluster, &weight_error);
    for (int64_t j = 0; mean && j < km->d; j += LANES) {
        vec error, sum = sum_features(km, cluster, j, &error);
        vec_store_first(mean + j, mean_of(sum, error, weight, weight_error),
                        min_int(LANES, km->d - j));
    }
    return weight + weight_error;
}

void read_totals(const lloyd_state *km, const cluster_totals *out) {
    for (int64_t c = 0; c < km->k; c++) {
        double weight_error, weight = sum_weight(km, c, &weight_error), left_over = 0;
        ADD_EXACTLY(weight, left_over, weight_error);
        out->weights[c] = weight;
        if (out->weight_errors) out->weight_errors[c] = left_over;
        for (int64_t j = 0; j < km->d; j += LANES) {
            vec error, sum = sum_features(km, c, j, &error), rest = {0};
            int64_t at = c * km->d + j, count = min_int(LANES, km->d - j);
            ADD_EXACTLY(sum, rest, error);
            vec_store_first(out->sums + at, sum, count);
            if (out->sum_errors) vec_store_first(out->sum_errors + at, rest, count);
        }
    }
}

void means_of_totals(const cluster_totals *totals, int64_t k, int64_t d, double *means) {
    for (int64_t c = 0; c < k; c++) {
        double weight = totals->weights[c], weight_error = totals->weight_errors[c];
        for (int64_t j = 0; weight + weight_error > 0 && j < d; j += LANES) {
            int64_t at = c * d + j, count = min_int(LANES, d - j);
            vec sum = vec_load_first(totals->sums + at, count);
            vec error = vec_load_first(totals->sum_errors + at, count);
            vec_store_first(means + at, mean_of(sum, error, weight, weight_error), count);
        }
    }
}

bool make_unit(double *center, int64_t d) {
    double norm = 0;
    for (int64_t j = 0; j < d; j++) norm += center[j] * center[j];
    if (norm < DBL_MIN) return false;
    double scale = 1 / sqrt(norm);
    for (int64_t j = 0; j < d; j++) center[j] *= scale;
    return true;
}

// Moves a center to its cluster's mean, and returns the distance that it moved.
static double move_center(lloyd_state *km, int64_t cluster, double *mean) {
    bool changed = false;
    for (int64_t part = 0; part < km->sums.n_parts; part++) {
        changed |= km->sums.shares[part * km->k + cluster].changed;
        km->sums.shares[part * km->k + cluster].changed = false;
    }
    if (!changed || count_members(km, cluster) == 0) return 0;
    if (!(read_cluster(km, cluster, mean) > 0)) return 0;
    if (km->problem->spherical && !make_unit(mean, km->d)) return 0;
    double *center = km->centers + cluster * km->d;
    vec squares = {0};
    for (int64_t j = 0; j < km->d; j += LANES) {
        int64_t count = min_int(LANES, km->d - j);
        vec to = vec_load_first(mean + j, count), step = to - vec_load_first(center + j, count);
        squares += step * step;
        vec_store_first(center + j, to, count);
    }
    return sqrt(sum_of_lanes(squares));
}

static status move_slice(void *argument, int64_t task, int worker) {
    sums_job *job = argument;
    lloyd_state *km = job->km;
    selection clusters = block_of(km->k, job->slice_size, task);
    for (int64_t c = clusters.first; c < clusters.first + clusters.count; c++) {
        km->drift[c] = move_center(km, c, km->sums.scratch + worker * km->sums.stride);
        if (!isfinite(km->drift[c])) return OVERFLOWED;
    }
    return OK;
}

status move_centers(lloyd_state *km) {
    sums_job job = {km, ceil_div(VALUES_PER_MERGE_TASK, km->sums.n_parts * km->sums.stride)};
    return parallel_for(km->ctx, ceil_div(km->k, job.slice_size), move_slice, &job);
}
