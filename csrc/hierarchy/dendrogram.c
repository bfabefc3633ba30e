// Writing, checking and cutting linkage matrices. Nothing here recurses, so depth costs nothing.
#include "containers/heap.h"
#include "containers/sort.h"
#include "hierarchy/merges.h"

#define MERGES_PER_CHECK (1 << 16)
#define PREFETCH_AHEAD 32

status merges_init(merge_list *merges, arena *memory, int64_t n) {
    *merges = (merge_list){.n = n};
    ALLOCATE(memory, merges->first, n);
    ALLOCATE(memory, merges->second, n);
    ALLOCATE(memory, merges->heights, n);
    return OK;
}

// This is a union-find entry. At a root, `node` is the node of Z that the set has become.
typedef struct {
    int32_t parent, size;
    int64_t node;
} row_set;

static row_set *root_of(row_set *sets, int32_t row) {
    while (sets[row].parent != row) row = sets[row].parent = sets[sets[row].parent].parent;
    return &sets[row];
}

typedef struct {
    const merge_list *merges;
    int32_t *order;
    row_set *sets;
    double *Z;
} linkage_job;

static status number_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const linkage_job *job = argument;
    selection part = block_of(job->merges->n, MERGES_PER_CHECK, task);
    for (int32_t i = (int32_t)part.first; i < part.first + part.count; i++) {
        job->order[i] = i;
        job->sets[i] = (row_set){i, 1, i};
    }
    return OK;
}

// Writes row numbers into Z first, so that the later pass over Z can prefetch their sets.
static status list_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const linkage_job *job = argument;
    selection part = block_of(job->merges->n - 1, MERGES_PER_CHECK, task);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        job->Z[4 * i] = job->merges->first[job->order[i]];
        job->Z[4 * i + 1] = job->merges->second[job->order[i]];
    }
    return OK;
}

status write_linkage(const context *ctx, merge_list *merges, bool by_height, double *Z) {
    SCOPED_ARENA(memory);
    int64_t n = merges->n;
    int32_t *order;
    row_set *sets;
    ALLOCATE(&memory, order, n);
    ALLOCATE(&memory, sets, n);
    linkage_job job = {merges, order, sets, Z};
    TRY(parallel_for(ctx, ceil_div(n, MERGES_PER_CHECK), number_rows, &job));
    if (by_height) TRY(sort_by_key(ctx, merges->heights, order, n - 1));
    TRY(parallel_for(ctx, ceil_div(n - 1, MERGES_PER_CHECK), list_rows, &job));
    for (int64_t i = 0; i < n - 1; i++) {
        if (i % MERGES_PER_CHECK == 0) TRY(checkpoint(ctx));
        double *merge = Z + 4 * i, *later = Z + 4 * min_int(i + PREFETCH_AHEAD, n - 2);
        const double *sooner = Z + 4 * min_int(i + PREFETCH_AHEAD / 2, n - 2);
        FOR_UNROLLED(side, 2) {
            __builtin_prefetch(&sets[(int64_t)later[side]]);
            __builtin_prefetch(&sets[sets[(int64_t)sooner[side]].parent]);
        }
        row_set *a = root_of(sets, (int32_t)merge[0]), *b = root_of(sets, (int32_t)merge[1]);
        row_set *large = a->size > b->size ? a : b, *small = a->size > b->size ? b : a;
        merge[0] = (double)min_int(a->node, b->node);
        merge[1] = (double)max_int(a->node, b->node);
        merge[2] = merges->heights[i];
        merge[3] = large->size += small->size;
        small->parent = large->parent;
        large->node = n + i;
    }
    return OK;
}

status check_linkage(const double *Z, int64_t n, int64_t *bad_row) {
    SCOPED_ARENA(memory);
    bool *is_used;
    ALLOCATE_ZEROS(&memory, is_used, 2 * n);
    for (*bad_row = 0; *bad_row < n - 1; ++*bad_row)
        for (int side = 0; side < 2; side++) {
            double node = Z[4 * *bad_row + side];
            if (!(node >= 0 && node < (double)(n + *bad_row)) || node != (double)(int64_t)node ||
                is_used[(int64_t)node])
                return OK;
            is_used[(int64_t)node] = true;
        }
    *bad_row = -1;
    return OK;
}

status cut_linkage(const double *Z, int64_t n, int64_t n_merges, double height, int64_t *nodes) {
    SCOPED_ARENA(memory);
    int64_t *tops; // For each merge: its highest node, or -1 if it is not made.
    ALLOCATE(&memory, tops, n);
    for (int64_t row = 0; row < n; row++) nodes[row] = row;
    for (int64_t i = 0; i < n_merges; i++) {
        int64_t a = (int64_t)Z[4 * i], b = (int64_t)Z[4 * i + 1];
        bool is_low = height == INFINITY || Z[4 * i + 2] < height;
        tops[i] = is_low && (a < n || tops[a - n] >= 0) && (b < n || tops[b - n] >= 0) ? n + i : -1;
    }
    for (int64_t i = n_merges - 1; i >= 0; i--)
        for (int side = 0; side < 2 && tops[i] >= 0; side++) {
            int64_t child = (int64_t)Z[4 * i + side];
            *(child < n ? &nodes[child] : &tops[child - n]) = tops[i];
        }
    return OK;
}

status number_as_scikit_learn(const double *Z, int64_t n, int64_t k, int64_t *labels) {
    SCOPED_ARENA(memory);
    heap nodes = {0};
    int32_t *numbers;
    ALLOCATE(&memory, nodes.keys, k);
    ALLOCATE(&memory, nodes.items, k);
    ALLOCATE(&memory, numbers, 2 * n);
    heap_push(&nodes, GREATEST_ON_TOP, (double)(2 * n - 2), 0);
    for (int64_t merge = n - 2; merge >= n - k; merge--) {
        heap_push(&nodes, GREATEST_ON_TOP, Z[4 * merge], 0);
        heap_replace_top(&nodes, GREATEST_ON_TOP, Z[4 * merge + 1], 0);
    }
    for (int32_t position = 0; position < k; position++)
        numbers[(int64_t)nodes.keys[position]] = position;
    TRY(cut_linkage(Z, n, n - k, INFINITY, labels));
    for (int64_t row = 0; row < n; row++) labels[row] = numbers[labels[row]];
    return OK;
}
