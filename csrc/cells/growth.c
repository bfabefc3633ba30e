// Grows a tree top-down. Each cell has a quota of leaves. A few Lloyd steps split its rows among
// its children, which then share its quota.
#include "cells/search.h"
#include "cells/seeding.h"
#include "containers/heap.h"

// A typical cell has this many children, which fill two vectors.
#define FAN_OUT 32
// A tree of at most MOST_FLAT leaves has one level. The top has about MOST_ON_TOP cells at most.
#define MOST_FLAT 256
#define MOST_ON_TOP 1024
// The tree grows on this many rows for each leaf, and a split on this many for each child.
#define ROWS_PER_LEAF 32
#define ROWS_PER_CHILD 128
#define LEAST_SAMPLE 8192
// A split takes this many Lloyd steps from random seeds, and this many from those of k-means++.
#define RANDOM_STEPS 4
#define SEEDED_STEPS 3
// k-means++ chooses among this many rows for each child, and a few more.
#define SEEDING_ROWS_PER_CHILD 12
#define LEAST_SEEDING_ROWS 256

// A cell's rows are a range of the sample, and its children a range of the next level.
typedef struct {
    selection rows, children;
    int64_t quota;
} cell;

typedef struct {
    const context *ctx;
    const matrix *X;
    cell_goal goal;
    int32_t *sample;
    int level;
    const cell *parents;
    cell *children; // It is NULL if the children are leaves.
    double *centers;
} growth;

// This is the k-means problem of one cell.
typedef struct {
    const context *ctx;
    const matrix *X;
    const double *weights;
    generator rng;
    point_format format;
    int64_t k;
    double *centers;
    int32_t *labels;
    cell_totals totals;
} split;

// Cuts the rows into `count` equal ranges, and draws one row from each.
static selection draw_rows(generator *rng, selection rows, int64_t count, int32_t *drawn) {
    for (int64_t i = 0; i < count; i++) {
        int64_t first = i * rows.count / count, end = (i + 1) * rows.count / count;
        drawn[i] = (int32_t)selected(rows, first + random_below(rng, end - first));
    }
    return row_list(drawn, count);
}

static void center_on_row(const split *s, int64_t child, int64_t row) {
    for (int64_t j = 0; j < s->X->n_cols; j++)
        s->centers[child * s->X->n_cols + j] = dense_value(s->X, row, j);
}

// Random rows lead to children of even sizes, and spread ones to a lower error.
static status place_first_centers(split *s, selection rows, bool by_size) {
    SCOPED_ARENA(memory);
    int64_t count = by_size ? s->k : LEAST_SEEDING_ROWS + SEEDING_ROWS_PER_CHILD * s->k;
    int32_t *drawn, *seeds;
    ALLOCATE(&memory, drawn, count);
    ALLOCATE(&memory, seeds, s->k);
    selection some = draw_rows(&s->rng, rows, min_int(count, rows.count), drawn);
    if (!by_size)
        TRY(spread_seeds(s->ctx, &s->format, s->X, some, s->weights, &s->rng, s->k, seeds));
    for (int64_t child = 0; child < s->k; child++)
        center_on_row(s, child, (by_size ? drawn : seeds)[child]);
    return OK;
}

// Gives each empty child a random row of a child that has others.
static status fill_empty_children(split *s, selection rows) {
    SCOPED_ARENA(memory);
    int32_t *sizes;
    ALLOCATE_ZEROS(&memory, sizes, s->k);
    for (int64_t i = 0; i < rows.count; i++) sizes[s->labels[i]]++;
    for (int32_t child = 0; child < s->k; child++) {
        if (sizes[child]) continue;
        int64_t i = random_below(&s->rng, rows.count);
        while (sizes[s->labels[i]] < 2) i = (i + 1) % rows.count;
        sizes[s->labels[i]]--;
        s->labels[i] = child;
        center_on_row(s, child, selected(rows, i));
    }
    return OK;
}

// It overwrites the child's sum of offsets.
static void move_center(const split *s, int64_t child) {
    int64_t d = s->X->n_cols;
    double *center = s->centers + child * d, *mean = s->totals.offsets + child * d;
    double weight = s->totals.weights[child], squared_norm = 0;
    for (int64_t j = 0; j < d; j++) {
        mean[j] = center[j] + mean[j] / weight;
        squared_norm += mean[j] * mean[j];
    }
    if (s->X->row_scale && squared_norm < 1e-16) return; // Opposite rows have no mean direction.
    double scale = s->X->row_scale ? 1 / sqrt(squared_norm) : 1;
    for (int64_t j = 0; j < d; j++) center[j] = mean[j] * scale;
}

static status take_step(split *s, selection rows) {
    SCOPED_ARENA(memory);
    int64_t d = s->X->n_cols;
    cell_tree flat = {1, {{dense_matrix(s->centers, FLOAT64, s->k, d)}}};
    packed_tree packed;
    TRY(pack_tree(s->ctx, &memory, &flat, &s->format, &packed));
    TRY(search_packed(s->ctx, &packed, s->X, rows, (cell_query){1, 1}, s->labels));
    TRY(fill_empty_children(s, rows));
    memset(s->totals.offsets, 0, s->k * d * sizeof(double));
    memset(s->totals.weights, 0, s->k * sizeof(double));
    memset(s->totals.errors, 0, s->k * sizeof(double));
    TRY(add_to_cells(s->ctx, s->X, rows, s->weights, s->labels, leaves_of(&flat), &s->totals));
    for (int64_t child = 0; child < s->k; child++) move_center(s, child);
    return OK;
}

// Shares the quota in proportion to `claims`, by Sainte-Laguë's method. Each child gets at least
// one leaf, and no more than it has rows.
static status share_quota(int64_t quota, const double *claims, cell *children, int64_t k) {
    SCOPED_ARENA(memory);
    heap next = {0};
    ALLOCATE(&memory, next.keys, k);
    ALLOCATE(&memory, next.items, k);
    for (int32_t child = 0; child < k; child++) {
        children[child].quota = 1;
        if (children[child].rows.count > 1)
            heap_push(&next, GREATEST_ON_TOP, claims[child] / 1.5, child);
    }
    for (int64_t given = k; given < quota; given++) {
        int32_t child = heap_pop(&next, GREATEST_ON_TOP);
        if (++children[child].quota < children[child].rows.count)
            heap_push(&next, GREATEST_ON_TOP, claims[child] / ((double)children[child].quota + 0.5),
                      child);
    }
    return OK;
}

// Reorders the parent's part of the sample by child.
static status hand_down_rows(const growth *g, const cell *parent, const split *s) {
    SCOPED_ARENA(memory);
    int32_t *rows = g->sample + parent->rows.first, *order;
    int64_t *starts, count = parent->rows.count;
    cell *children = g->children + parent->children.first;
    ALLOCATE(&memory, order, count);
    ALLOCATE(&memory, starts, s->k + 1);
    group_by_label(s->labels, count, s->k, order, starts);
    for (int64_t i = 0; i < count; i++) order[i] = rows[order[i]];
    memcpy(rows, order, count * sizeof *rows);
    for (int64_t child = 0; child < s->k; child++)
        children[child].rows =
            row_range(parent->rows.first + starts[child], starts[child + 1] - starts[child]);
    return share_quota(parent->quota, g->goal.by_size ? s->totals.weights : s->totals.errors,
                       children, s->k);
}

static status split_cell(const context *ctx, const growth *g, int64_t number) {
    SCOPED_ARENA(memory);
    const cell *parent = &g->parents[number];
    selection rows = row_list(g->sample + parent->rows.first, parent->rows.count);
    int64_t k = parent->children.count, d = g->X->n_cols;
    split s = {ctx,
               g->X,
               g->goal.weights,
               seeded_generator(g->goal.seed, (uint64_t)(number * MOST_LEVELS + g->level + 1)),
               .k = k,
               .centers = g->centers + parent->children.first * d};
    int64_t n_drawn = min_int(rows.count, ROWS_PER_CHILD * k);
    int32_t *drawn;
    ALLOCATE(&memory, drawn, n_drawn);
    ALLOCATE(&memory, s.labels, rows.count);
    ALLOCATE(&memory, s.totals.offsets, k * d);
    ALLOCATE(&memory, s.totals.weights, k);
    ALLOCATE(&memory, s.totals.errors, k);
    TRY(choose_format(&memory, g->X, rows, &s.format));

    TRY(place_first_centers(&s, rows, g->goal.by_size));
    selection some = draw_rows(&s.rng, rows, n_drawn, drawn);
    for (int step = 1; step < (g->goal.by_size ? RANDOM_STEPS : SEEDED_STEPS); step++)
        TRY(take_step(&s, some));
    TRY(take_step(&s, rows));
    return g->children ? hand_down_rows(g, parent, &s) : OK;
}

static status split_alone(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const growth *g = argument;
    context serial = serial_context(g->ctx);
    return split_cell(&serial, g, task);
}

// Gives each cell as many children as suits its quota, and returns their total.
static int64_t count_children(cell *cells, int64_t n_cells, int64_t leaves_per_child) {
    int64_t total = 0;
    for (cell *c = cells; c < cells + n_cells; c++) {
        c->children =
            row_range(total, max_int(1, (c->quota + leaves_per_child / 2) / leaves_per_child));
        total += c->children.count;
    }
    return total;
}

status grow_cells(const context *ctx, arena *memory, const matrix *X, selection rows,
                  cell_goal goal, cell_tree *tree) {
    SCOPED_ARENA(passing);
    int64_t n_sampled = min_int(rows.count, max_int(LEAST_SAMPLE, ROWS_PER_LEAF * goal.n_leaves));
    generator rng = seeded_generator(goal.seed, 0);
    growth g = {ctx, X, goal};
    ALLOCATE(&passing, g.sample, n_sampled);
    draw_rows(&rng, rows, n_sampled, g.sample);

    int64_t leaves_per_child = goal.n_leaves > MOST_FLAT ? FAN_OUT : 1, n_cells = 1;
    while (goal.n_leaves > MOST_ON_TOP * leaves_per_child) leaves_per_child *= FAN_OUT;
    cell *cells = &(cell){row_range(0, n_sampled), .quota = goal.n_leaves};
    for (; leaves_per_child; leaves_per_child /= FAN_OUT, g.level++) {
        int64_t n_children = count_children(cells, n_cells, leaves_per_child);
        int32_t *parents = NULL;
        g.parents = cells;
        g.children = NULL;
        ALLOCATE(memory, g.centers, n_children * X->n_cols);
        if (leaves_per_child > 1) ALLOCATE(&passing, g.children, n_children);
        if (g.level) ALLOCATE(memory, parents, n_children);
        for (int32_t parent = 0; parents && parent < n_cells; parent++)
            for (int64_t i = 0; i < cells[parent].children.count; i++)
                parents[cells[parent].children.first + i] = parent;
        TRY(g.level ? parallel_for(ctx, n_cells, split_alone, &g) : split_cell(ctx, &g, 0));
        tree->levels[g.level] =
            (cell_level){dense_matrix(g.centers, FLOAT64, n_children, X->n_cols), parents};
        cells = g.children;
        n_cells = n_children;
    }
    tree->n_levels = g.level;
    return OK;
}
