// Each entry above the diagonal looks for its mirror image. If all find theirs, and there are no
// more entries below the diagonal than above, the matrix is symmetric.
#include "linalg/linalg.h"

#define ROWS_PER_TASK 512
#define LOOKAHEAD 16

typedef struct {
    const context *ctx;
    const matrix *A;
    atomic_bool differs;
    _Atomic int64_t excess; // This counts the entries above the diagonal, minus those below.
} mirror_job;

static bool holds_entry(const matrix *A, int64_t row, int64_t column, double value) {
    int64_t at = A->starts[row], count = A->starts[row + 1] - at;
    if (count == 0) return false;
    for (; count > 1; count -= count / 2)
        at += A->columns[at + count / 2] <= column ? count / 2 : 0;
    return A->columns[at] == column && stored_value(A, at) == value;
}

// Each search reads a random row, so its start and then its entries are fetched ahead of time.
INLINE void prefetch_mirrors(const matrix *A, int64_t at, int64_t row) {
    if (at + 2 * LOOKAHEAD >= A->starts[A->n_rows]) return;
    __builtin_prefetch(A->starts + A->columns[at + 2 * LOOKAHEAD]);
    int64_t column = A->columns[at + LOOKAHEAD];
    if (column < row) return;
    // Where the columns are spread evenly, the mirror image lies about here.
    int64_t first = A->starts[column], count = A->starts[column + 1] - first;
    int64_t likely = first + (int64_t)((double)count * (double)row / (double)A->n_rows);
    __builtin_prefetch(A->columns + first + count / 2);
    __builtin_prefetch(A->columns + likely);
    __builtin_prefetch((const char *)A->values + likely * item_size(A->type));
}

static status mirror_rows(void *argument, int64_t task, __attribute__((unused)) int worker) {
    mirror_job *job = argument;
    const matrix *A = job->A;
    selection rows = block_of(A->n_rows, ROWS_PER_TASK, task);
    int64_t excess = 0, unchecked = 0;
    for (int64_t row = rows.first; row < rows.first + rows.count && !job->differs; row++) {
        bool is_mirrored = true;
        for (int64_t at = A->starts[row]; at < A->starts[row + 1]; at++) {
            int64_t column = A->columns[at];
            prefetch_mirrors(A, at, row);
            excess += (column > row) - (column < row);
            if (column > row) is_mirrored &= holds_entry(A, column, row, stored_value(A, at));
        }
        if (!is_mirrored) job->differs = true;
        TRY(check_after(job->ctx, 8 * (A->starts[row + 1] - A->starts[row]), &unchecked));
    }
    job->excess += excess;
    return OK;
}

status mirrors_itself(const context *ctx, const matrix *A, bool *result) {
    mirror_job job = {ctx, A};
    TRY(parallel_for(ctx, ceil_div(A->n_rows, ROWS_PER_TASK), mirror_rows, &job));
    *result = !job.differs && job.excess == 0;
    return OK;
}
