// Sorts each sparse row by itself, so that the rows can be shared among threads.
#include "containers/sparse_order.h"

#include "containers/sort.h"
#include "runtime/memory.h"

#define ROWS_PER_TASK 256
// Up to this length it is quicker to count the entries before each one, which takes no branches.
#define LONGEST_COUNTED 64

typedef struct {
    const context *ctx;
    const matrix *X;
    int32_t *columns;
    void *values;
    atomic_bool has_repeats;
} ordering;

// Writes the positions of the columns in rising order. Ties: the earlier position.
static status find_order(const context *ctx, const int32_t *columns, int32_t count,
                         int32_t *order) {
    if (count <= LONGEST_COUNTED) {
        for (int32_t i = 0; i < count; i++) {
            int32_t rank = 0;
            for (int32_t j = 0; j < count; j++) rank += columns[j] < columns[i] + (j < i);
            order[rank] = i;
        }
        return OK;
    }
    SCOPED_ARENA(memory);
    double *keys;
    ALLOCATE(&memory, keys, count);
    for (int32_t i = 0; i < count; i++) {
        keys[i] = columns[i];
        order[i] = i;
    }
    return sort_by_key(ctx, keys, order, count);
}

static status sort_rows(void *argument, int64_t task, __attribute__((unused)) int worker) {
    ordering *job = argument;
    const matrix *X = job->X;
    selection rows = block_of(X->n_rows, ROWS_PER_TASK, task);
    for (int64_t row = rows.first, unchecked = 0; row < rows.first + rows.count; row++) {
        int64_t first = X->starts[row], count = X->starts[row + 1] - first;
        // A row this long must repeat a column, and its positions might not fit in 32 bits.
        if (count > X->n_cols) job->has_repeats = true;
        if (job->has_repeats) return OK;
        int32_t *sorted = job->columns + first;
        TRY(find_order(job->ctx, X->columns + first, (int32_t)count, sorted));
        for (int64_t i = 0; i < count; i++) {
            int64_t from = first + sorted[i];
            if (X->type == FLOAT32)
                ((float *)job->values)[first + i] = ((const float *)X->values)[from];
            else ((double *)job->values)[first + i] = ((const double *)X->values)[from];
            sorted[i] = X->columns[from];
            if (i > 0 && sorted[i] == sorted[i - 1]) job->has_repeats = true;
        }
        TRY(check_after(job->ctx, 8 * count, &unchecked));
    }
    return OK;
}

status sort_sparse_rows(const context *ctx, const matrix *X, int32_t *columns, void *values,
                        bool *has_repeats) {
    ordering job = {ctx, X, columns, values};
    TRY(parallel_for(ctx, ceil_div(X->n_rows, ROWS_PER_TASK), sort_rows, &job));
    *has_repeats = job.has_repeats;
    return OK;
}
