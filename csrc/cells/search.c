// Finds each row's nearest leaves by a beam search down the tree. A task takes a few thousand rows
// through one level at a time, and sorts them by the cells that they follow, so that each cell's
// children are compared with all of those rows, its visitors, on the tile.
#include "cells/search.h"

#include "cells/ranking.h"
#include "containers/sort.h"

// A strip of rows is compared with this many children at a time.
#define CHILDREN_PER_BLOCK (20 * PANEL)
// Tasks of more rows fill the tile better, and smaller ones stay in the cache.
#define VISITORS_PER_CELL 64
#define LEAST_TASK_ROWS 256
#define MOST_TASK_BYTES (16 << 20)
#define TRIED_LEAVES 16
#define TRIED_SIBLINGS 64

static status list_children(arena *memory, const cell_level *level, int64_t n_parents,
                            packed_level *out) {
    int64_t n = level->centers.n_rows;
    out->n_parents = n_parents;
    ALLOCATE(memory, out->children, n);
    ALLOCATE_ZEROS(memory, out->starts, n_parents + 1);
    if (level->parents) group_by_label(level->parents, n, n_parents, out->children, out->starts);
    else {
        for (int32_t cell = 0; cell < n; cell++) out->children[cell] = cell;
        out->starts[1] = n;
    }
    return OK;
}

INLINE selection children_of(const packed_level *level, int64_t parent) {
    return row_list(level->children + level->starts[parent],
                    level->starts[parent + 1] - level->starts[parent]);
}

// Finds whether most of a few leaves are far from their siblings, compared to the rounding of
// bytes.
static status bytes_resolve(const packed_tree *packed, const cell_level *leaves, bool *result) {
    SCOPED_ARENA(memory);
    points table;
    float *panels, estimates[TILE_ROWS * TRIED_SIBLINGS];
    TRY(allocate_points(&memory, &packed->format, TRIED_SIBLINGS + 1, &table));
    ALLOCATE(&memory, panels, packed_size(&packed->format, TRIED_SIBLINGS));
    int64_t n = leaves->centers.n_rows, n_tried = min_int(n, TRIED_LEAVES), n_unresolved = 0;
    for (int64_t i = 0, last_parent = -1; i < n_tried; i++) {
        int64_t leaf = i * n / n_tried, parent = leaves->parents ? leaves->parents[leaf] : 0;
        selection siblings =
            slice(children_of(&packed->levels[packed->n_levels - 1], parent), 0, TRIED_SIBLINGS);
        if (parent != last_parent) {
            round_points(&leaves->centers, siblings, &table, 1);
            pack_points(&table, row_range(1, siblings.count), panels);
            last_parent = parent;
        }
        round_points(&leaves->centers, row_range(leaf, 1), &table, 0);
        estimate_distances(&table, row_range(0, 1), panels, siblings.count, estimates,
                           TRIED_SIBLINGS);
        float nearest = INFINITY;
        for (int64_t j = 0; j < siblings.count; j++)
            if (siblings.index[j] != leaf) nearest = fminf(nearest, estimates[j]);
        n_unresolved += sqrtf(nearest) < RESOLVED_ERRORS * rounding_error(&table, 0);
    }
    *result = 4 * n_unresolved <= n_tried;
    return OK;
}

typedef struct {
    const point_format *format;
    const matrix *centers;
    const packed_level *level;
} packing;

static status pack_children(void *argument, int64_t parent, __attribute__((unused)) int worker) {
    SCOPED_ARENA(memory);
    const packing *job = argument;
    selection children = children_of(job->level, parent);
    points table;
    TRY(allocate_points(&memory, job->format, PANEL, &table));
    for (int64_t first = 0; first < children.count; first += PANEL) {
        selection some = slice(children, first, PANEL);
        round_points(job->centers, some, &table, 0);
        pack_points(&table, row_range(0, some.count),
                    job->level->panels + job->level->offsets[parent] +
                        packed_size(job->format, first));
    }
    return OK;
}

status pack_tree(const context *ctx, arena *memory, const cell_tree *tree,
                 const point_format *format, packed_tree *packed) {
    *packed = (packed_tree){*format, tree->n_levels};
    for (int l = 0; l < tree->n_levels; l++)
        TRY(list_children(memory, &tree->levels[l], l ? tree->levels[l - 1].centers.n_rows : 1,
                          &packed->levels[l]));
    if (format->in_bytes)
        TRY(bytes_resolve(packed, &tree->levels[tree->n_levels - 1], &packed->format.in_bytes));
    for (int l = 0; l < tree->n_levels; l++) {
        packed_level *level = &packed->levels[l];
        int64_t size = 0;
        ALLOCATE(memory, level->offsets, level->n_parents);
        for (int64_t parent = 0; parent < level->n_parents; parent++) {
            level->offsets[parent] = size;
            size += packed_size(&packed->format, children_of(level, parent).count);
        }
        ALLOCATE(memory, level->panels, size);
        TRY(parallel_for(ctx, level->n_parents, pack_children,
                         &(packing){&packed->format, &tree->levels[l].centers, level}));
    }
    return OK;
}

// This holds a `ranking` for each row of a task.
typedef struct {
    float *keys;
    int32_t *cells;
    int64_t length, stride;
} beams;

static status open_beams(arena *memory, int64_t n_rows, int64_t length, beams *out) {
    *out = (beams){.length = length, .stride = ranking_stride(length)};
    ALLOCATE(memory, out->keys, n_rows * out->stride);
    ALLOCATE(memory, out->cells, n_rows * out->stride);
    clear_ranked(out->keys, out->cells, n_rows * out->stride);
    return OK;
}

// Offers a cell's children to the rows that follow it.
static status visit_cell(const context *ctx, const points *table, selection visitors,
                         const packed_level *level, int64_t parent, const beams *found,
                         int64_t *unchecked) {
    _Alignas(VEC_BYTES) float estimates[TILE_ROWS * CHILDREN_PER_BLOCK];
    int32_t positions[CHILDREN_PER_BLOCK + 16];
    selection children = children_of(level, parent);
    for (int64_t first = 0; first < children.count; first += CHILDREN_PER_BLOCK) {
        selection block = slice(children, first, CHILDREN_PER_BLOCK);
        const float *panels =
            level->panels + level->offsets[parent] + packed_size(table->format, first);
        int64_t stride = round_up(block.count, LANES);
        for (int64_t done = 0; done < visitors.count; done += TILE_ROWS) {
            selection strip = slice(visitors, done, TILE_ROWS);
            if (visitors.index)
                prefetch_points(table, slice(visitors, done + TILE_ROWS, TILE_ROWS));
            estimate_distances(table, strip, panels, block.count, estimates, stride);
            for (int64_t i = 0; i < strip.count; i++) {
                int64_t at = selected(strip, i) * found->stride;
                offer_ranked((ranking){found->keys + at, found->cells + at, found->length},
                             estimates + i * stride, block.index, block.count, positions);
            }
            TRY(check_after(ctx, block.count * words_of(table->format) / 8, unchecked));
        }
    }
    return OK;
}

static status descend_level(const context *ctx, const points *table, selection rows,
                            const beams *followed, const packed_level *level, const beams *found) {
    SCOPED_ARENA(memory);
    int32_t *visitors, *starts;
    int64_t unchecked = 0;
    ALLOCATE(&memory, visitors, rows.count * followed->length);
    ALLOCATE_ZEROS(&memory, starts, level->n_parents + 3);
    // This is a counting sort, in which the unused entries form a group of their own.
    for (int64_t row = 0; row < rows.count; row++)
        for (int64_t rank = 0; rank < followed->length; rank++)
            starts[followed->cells[row * followed->stride + rank] + 3]++;
    for (int64_t parent = 0; parent < level->n_parents; parent++)
        starts[parent + 3] += starts[parent + 2];
    for (int32_t row = 0; row < rows.count; row++)
        for (int64_t rank = 0; rank < followed->length; rank++)
            visitors[starts[followed->cells[row * followed->stride + rank] + 2]++] = row;
    for (int64_t parent = 0; parent < level->n_parents; parent++)
        TRY(visit_cell(
            ctx, table,
            row_list(visitors + starts[parent + 1], starts[parent + 2] - starts[parent + 1]), level,
            parent, found, &unchecked));
    return OK;
}

typedef struct {
    const context *ctx;
    const packed_tree *packed;
    const matrix *X;
    selection rows;
    cell_query query;
    int32_t *leaves;
    const matrix *centers; // Unless it is NULL, the distances to these leaves are measured.
    double *squared;
    int64_t task_rows;
    points *tables; // For each worker.
} search_job;

static status measure_leaves(const search_job *job, selection rows, int64_t first) {
    SCOPED_ARENA(memory);
    int64_t n_ranks = job->query.n_ranks, count = rows.count * n_ranks;
    int32_t *own, *leaves;
    ALLOCATE(&memory, own, count);
    ALLOCATE(&memory, leaves, count);
    for (int64_t at = 0; at < count; at++) {
        own[at] = (int32_t)selected(rows, at / n_ranks);
        leaves[at] = (int32_t)max_int(0, job->leaves[first + at]);
    }
    pairs source = {SQEUCLIDEAN, .rows = *job->X, .columns = *job->centers};
    exact_distances(&source, own, leaves, count, job->squared + first);
    for (int64_t at = first; at < first + count; at++)
        if (job->leaves[at] < 0) job->squared[at] = INFINITY;
    return OK;
}

static status search_rows(void *argument, int64_t task, int worker) {
    SCOPED_ARENA(memory);
    const search_job *job = argument;
    const packed_tree *packed = job->packed;
    const points *table = &job->tables[worker];
    selection rows = slice(job->rows, task * job->task_rows, job->task_rows);
    int64_t n_ranks = job->query.n_ranks, first = task * job->task_rows * n_ranks, unchecked = 0;
    round_points(job->X, rows, table, 0);
    beams found = {0};
    for (int l = 0; l < packed->n_levels; l++) {
        const packed_level *level = &packed->levels[l];
        beams followed = found;
        TRY(open_beams(&memory, rows.count,
                       l == packed->n_levels - 1
                           ? n_ranks
                           : min_int(job->query.breadth, packed->levels[l + 1].n_parents),
                       &found));
        selection all = row_range(0, rows.count);
        TRY(l ? descend_level(job->ctx, table, all, &followed, level, &found)
              : visit_cell(job->ctx, table, all, level, 0, &found, &unchecked));
    }
    for (int64_t i = 0; i < rows.count; i++)
        for (int64_t rank = 0; rank < n_ranks; rank++)
            job->leaves[first + i * n_ranks + rank] = found.cells[i * found.stride + rank];
    return job->squared ? measure_leaves(job, rows, first) : OK;
}

static status run_search(search_job *job) {
    SCOPED_ARENA(memory);
    const packed_tree *packed = job->packed;
    int64_t n_parents = packed->levels[packed->n_levels - 1].n_parents;
    int64_t breadth = min_int(job->query.breadth, n_parents);
    int64_t row_bytes = 4 * point_stride(&packed->format) + 12 * (breadth + job->query.n_ranks);
    int64_t wanted = min_int(VISITORS_PER_CELL * n_parents / breadth,
                             ceil_div(job->rows.count, 2 * job->ctx->n_threads));
    job->task_rows = clamp_int(MOST_TASK_BYTES / row_bytes, TILE_ROWS,
                               max_int(wanted, min_int(LEAST_TASK_ROWS, job->rows.count + 1)));
    int64_t n_tasks = ceil_div(job->rows.count, job->task_rows);
    ALLOCATE(&memory, job->tables, workers_for(job->ctx, n_tasks));
    for (int worker = 0; worker < workers_for(job->ctx, n_tasks); worker++)
        TRY(allocate_points(&memory, &packed->format, job->task_rows, &job->tables[worker]));
    return parallel_for(job->ctx, n_tasks, search_rows, job);
}

status search_packed(const context *ctx, const packed_tree *packed, const matrix *X, selection rows,
                     cell_query query, int32_t *leaves) {
    return run_search(&(search_job){ctx, packed, X, rows, query, leaves});
}

status nearest_cells(const context *ctx, const cell_tree *tree, const matrix *X, selection rows,
                     cell_query query, int32_t *leaves, double *squared) {
    SCOPED_ARENA(memory);
    const matrix *centers = leaves_of(tree);
    point_format format;
    packed_tree packed;
    TRY(choose_format(&memory, centers, row_range(0, centers->n_rows), &format));
    format.in_bytes &= !query.in_floats;
    TRY(pack_tree(ctx, &memory, tree, &format, &packed));
    return run_search(&(search_job){ctx, &packed, X, rows, query, leaves, centers, squared});
}
