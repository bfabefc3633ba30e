// Keeps one lower bound for each row and group of neighbouring centers (Ding and others 2015), for
// many centers. The rows whose bound does not rule out a group are filtered against it together.
#include "kmeans/lloyd.h"

// A smaller group would not repay packing the rows that are compared with it.
#define SMALLEST_GROUP (6 * TILE_ROWS)
// However narrow a row is, it may have this many bounds.
#define FREE_GROUPS 12

typedef struct {
    int64_t n_groups, group_size;
    int32_t *group_of;
    float *drift, *group_drift;
    float *upper;
    // For each task, group and row, this bounds the distance to the group's centers from below. It
    // excludes the row's own center.
    float *lower;
} yinyang;

static status init(lloyd_state *km, arena *memory) {
    yinyang *bounds;
    ALLOCATE(memory, bounds, 1);
    km->bounds = bounds;
    int64_t most_groups = max_int(FREE_GROUPS, km->d * item_size(km->problem->X.type) / 4);
    bounds->group_size = max_int(SMALLEST_GROUP, round_up(ceil_div(km->k, most_groups), TILE_ROWS));
    bounds->n_groups = ceil_div(km->k, bounds->group_size);
    ALLOCATE(memory, bounds->group_of, km->k);
    ALLOCATE(memory, bounds->drift, km->k);
    ALLOCATE(memory, bounds->group_drift, bounds->n_groups);
    ALLOCATE_ZEROS(memory, bounds->upper, km->n);
    ALLOCATE_ZEROS(memory, bounds->lower,
                   km->search.n_tasks * km->search.rows_per_task * bounds->n_groups);
    ALLOCATE(memory, km->search.order, km->k);
    TRY(order_centers(&km->search.centers, bounds->group_size, km->search.order));
    for (int64_t position = 0; position < km->k; position++)
        bounds->group_of[km->search.order[position]] = (int32_t)(position / bounds->group_size);
    return OK;
}

static status loosen(lloyd_state *km) {
    yinyang *bounds = km->bounds;
    memset(bounds->group_drift, 0, bounds->n_groups * sizeof(float));
    for (int64_t c = 0; c < km->k; c++) {
        float *largest = &bounds->group_drift[bounds->group_of[c]];
        bounds->drift[c] = bound_above(&km->search, km->drift[c]);
        if (bounds->drift[c] > *largest) *largest = bounds->drift[c];
    }
    return OK;
}

// One task's rows, numbered from 0. Its arrays are padded to whole vectors.
typedef struct {
    lloyd_state *km;
    const yinyang *bounds;
    int worker;
    selection rows;
    int64_t stride;
    float *upper, *lower;
    int32_t label[MOST_ROWS_PER_TASK]; // This is each searched row's best center so far.
    float floor[MOST_ROWS_PER_TASK];   // This is a lower bound on the distance to that center.
    int32_t listed[MOST_ROWS_PER_TASK + 16];
} task_rows;

INLINE float *lower_of(const task_rows *task, int32_t center, int64_t i) {
    return &task->lower[task->bounds->group_of[center] * task->stride + i];
}

// Lists the rows for which some of these groups may hold a nearer center, by their number in X.
static selection list_unsure(task_rows *task, int64_t first_group, int64_t n_groups) {
    int32_t *end = task->listed;
    const float *lower = task->lower + first_group * task->stride, *upper = task->upper;
    int64_t count = task->rows.count, stride = task->stride, first = task->rows.first;
    for (int64_t i = 0; i < count; i += LANES) {
        vec lowest = vec_load(lower + i);
        for (int64_t g = 1; g < n_groups; g++)
            lowest = vec_min(lowest, vec_load(lower + g * stride + i));
        unsigned sure = mask_bits(lanes_less(vec_load(upper + i), lowest));
        end = append_lanes(end, ~sure & first_lanes(count - i), first + i);
    }
    return row_list(task->listed, end - task->listed);
}

static void apply_drift(task_rows *task) {
    const yinyang *bounds = task->bounds;
    int64_t count = task->rows.count;
    for (int64_t i = 0; i < count; i++)
        task->upper[i] = (task->upper[i] + bounds->drift[task->label[i]]) * ROUND_UP;
    for (int64_t g = 0; g < bounds->n_groups; g++) {
        float *lower = task->lower + g * task->stride, drift = bounds->group_drift[g];
        for (int64_t i = 0; i < count; i += LANES)
            vec_store(lower + i, vec_max((vec_load(lower + i) - drift) * ROUND_DOWN, splat(0)));
    }
}

static void tighten_upper_bounds(task_rows *task) {
    const center_search *search = &task->km->search;
    selection unsure = list_unsure(task, 0, task->bounds->n_groups);
    for (int64_t first = 0; first < unsure.count; first += SEARCH_ROWS) {
        selection batch = slice(unsure, first, SEARCH_ROWS);
        double errors[SEARCH_ROWS];
        squared_errors(search, task->km->labels, batch, errors);
        for (int64_t b = 0; b < batch.count; b++) {
            int64_t i = batch.index[b] - task->rows.first;
            task->upper[i] = bound_above(search, sqrt(errors[b]));
            task->floor[i] = bound_below(search, sqrt(errors[b]));
        }
    }
}

// Gives the row a new best center. The old one now counts towards its group's lower bound.
static void adopt(task_rows *task, int64_t i, const search_result *found, int64_t b) {
    if (task->label[i] != found->label[b]) {
        float *lower = lower_of(task, task->label[i], i);
        if (task->floor[i] < *lower) *lower = task->floor[i];
    }
    task->label[i] = found->label[b];
    task->upper[i] = found->upper[b];
    task->floor[i] = found->floor[b];
}

static void meet_group(task_rows *task, int64_t group) {
    selection unsure = list_unsure(task, group, 1);
    selection positions = block_of(task->km->k, task->bounds->group_size, group);
    float *lower = task->lower + group * task->stride;
    for (int64_t first = 0; first < unsure.count; first += SEARCH_ROWS) {
        selection batch = slice(unsure, first, SEARCH_ROWS);
        search_result found;
        filter_rows(&task->km->search, task->worker, batch, positions, &found, NULL);
        for (int64_t b = 0; b < batch.count; b++) {
            int64_t i = batch.index[b] - task->rows.first;
            bool better = found.upper[b] < task->upper[i];
            lower[i] = better || found.label[b] == task->label[i] ? found.lower[b] : found.floor[b];
            if (better) adopt(task, i, &found, b);
        }
    }
}

static status settle_close_calls(task_rows *task) {
    selection unsure = list_unsure(task, 0, task->bounds->n_groups);
    int32_t positions[SEARCH_ROWS];
    for (int32_t b = 0; b < SEARCH_ROWS; b++) positions[b] = b;
    for (int64_t first = 0; first < unsure.count; first += SEARCH_ROWS) {
        selection batch = slice(unsure, first, SEARCH_ROWS);
        search_result found;
        TRY(settle_rows(&task->km->search, task->worker, batch, positions, &found));
        for (int64_t b = 0; b < batch.count; b++) {
            int64_t i = batch.index[b] - task->rows.first;
            adopt(task, i, &found, b);
            for (int64_t g = 0; g < task->bounds->n_groups; g++) {
                float *lower = &task->lower[g * task->stride + i];
                if (*lower < found.lower[b]) *lower = found.lower[b];
            }
        }
    }
    return OK;
}

static status assign(lloyd_state *km, selection rows, int worker, move **moves) {
    SCOPED_ARENA(memory);
    const yinyang *bounds = km->bounds;
    task_rows *task;
    ALLOCATE(&memory, task, 1);
    task->km = km;
    task->bounds = bounds;
    task->worker = worker;
    task->rows = rows;
    task->stride = km->search.rows_per_task;
    task->upper = bounds->upper + rows.first;
    task->lower = bounds->lower + rows.first * bounds->n_groups;
    if (km->n_assignments == 0) {
        for (int64_t i = 0; i < rows.count; i++) {
            task->label[i] = 0;
            task->upper[i] = task->floor[i] = INFINITY;
        }
    } else {
        memcpy(task->label, km->labels + rows.first, rows.count * sizeof(int32_t));
        apply_drift(task);
        tighten_upper_bounds(task);
    }
    for (int64_t group = 0; group < bounds->n_groups; group++) {
        TRY(checkpoint(km->ctx));
        meet_group(task, group);
    }
    TRY(settle_close_calls(task));
    for (int64_t i = 0; i < rows.count; i++)
        if (task->label[i] != km->labels[rows.first + i])
            relabel(km->labels, moves, rows.first + i, task->label[i]);
    return OK;
}

static void forget(lloyd_state *km, int64_t row) {
    yinyang *bounds = km->bounds;
    int64_t stride = km->search.rows_per_task;
    float *lower = bounds->lower + row / stride * stride * bounds->n_groups + row % stride;
    for (int64_t group = 0; group < bounds->n_groups; group++) lower[group * stride] = 0;
}

const bounds_method yinyang_bounds = {init, loosen, assign, forget};
