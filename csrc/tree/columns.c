// Sorts the columns by a radix sort on each value's nearest float. Doubles that round to the same
// float are then ordered by comparison, so no precision is lost.
#include "tree/columns.h"

#include "containers/sort.h"

#define DIGIT_BITS 11
#define N_DIGITS 3
#define ROWS_PER_TASK 512
// Below this many rows, clearing the radix counters would take longer than a comparison sort.
#define RADIX_ROWS 400

typedef struct {
    const context *ctx;
    const matrix *X;
    const int32_t *rows;
    int64_t count;
    entry *columns;
    atomic_bool *is_rounded; // For each feature.
} sort_job;

INLINE uint32_t key_of(float value) {
    uint32_t bits;
    value += 0; // -0 becomes 0.
    memcpy(&bits, &value, sizeof bits);
    return value != value ? MISSING_KEY : bits ^ (bits >> 31 ? UINT32_MAX : 1u << 31);
}

static status write_keys(void *argument, int64_t task, int worker) {
    (void)worker;
    const sort_job *job = argument;
    const matrix X = *job->X;
    selection part = block_of(job->count, ROWS_PER_TASK, task);
    for (int64_t j = 0; j < X.n_cols; j++) {
        bool is_rounded = false;
        for (int64_t i = part.first; i < part.first + part.count; i++) {
            double value = stored_value(&X, job->rows[i] * X.n_cols + j);
            job->columns[j * job->count + i] = (entry){key_of((float)value), job->rows[i]};
            is_rounded |= (float)value < value || (float)value > value;
        }
        if (is_rounded && !job->is_rounded[j]) job->is_rounded[j] = true;
    }
    return OK;
}

static status radix_sort(const context *ctx, entry *column, int64_t count) {
    SCOPED_ARENA(memory);
    const uint32_t digit = (1 << DIGIT_BITS) - 1;
    int32_t starts[N_DIGITS][1 << DIGIT_BITS] = {0};
    entry *from = column, *to;
    ALLOCATE(&memory, to, count);
    for (int64_t i = 0; i < count; i++)
        FOR_UNROLLED(pass, N_DIGITS) starts[pass][column[i].key >> pass * DIGIT_BITS & digit]++;
    for (int pass = 0; pass < N_DIGITS; pass++) {
        int32_t *next = starts[pass], shift = pass * DIGIT_BITS;
        if (next[from[0].key >> shift & digit] == count) continue;
        TRY(checkpoint(ctx));
        for (int32_t bucket = 0, total = 0; bucket <= (int32_t)digit; bucket++) {
            total += next[bucket];
            next[bucket] = total - next[bucket];
        }
        for (int64_t i = 0; i < count; i++) to[next[from[i].key >> shift & digit]++] = from[i];
        entry *emptied = from;
        from = to;
        to = emptied;
    }
    if (from != column) memcpy(column, from, count * sizeof *column);
    return OK;
}

// Sorts each run of equal keys, or all of a short column, by the true values, and ranks them.
static status rank_exactly(const sort_job *job, int64_t feature, entry *column, bool is_sorted) {
    SCOPED_ARENA(memory);
    double *values;
    int32_t *rows;
    uint32_t rank = 0;
    ALLOCATE(&memory, values, job->count);
    ALLOCATE(&memory, rows, job->count);
    for (int64_t first = 0, end; first < job->count; first = end) {
        for (end = first + 1;
             end < job->count && (!is_sorted || column[end].key == column[first].key);)
            end++;
        if (end == first + 1 && column[first].key != MISSING_KEY) {
            column[first].key = rank++;
            continue;
        }
        for (int64_t i = 0; i < end - first; i++) {
            rows[i] = column[first + i].row;
            values[i] = column[first + i].key == MISSING_KEY
                            ? INFINITY
                            : stored_value(job->X, rows[i] * job->X->n_cols + feature);
        }
        TRY(sort_by_key(job->ctx, values, rows, end - first));
        for (int64_t i = 0; i < end - first; i++) {
            column[first + i] = (entry){values[i] == INFINITY ? MISSING_KEY : rank, rows[i]};
            rank += i + 1 == end - first || values[i + 1] != values[i];
        }
    }
    return OK;
}

static status sort_column(void *argument, int64_t feature, int worker) {
    (void)worker;
    const sort_job *job = argument;
    entry *column = job->columns + feature * job->count;
    if (job->count < RADIX_ROWS) return rank_exactly(job, feature, column, false);
    TRY(radix_sort(job->ctx, column, job->count));
    return job->is_rounded[feature] ? rank_exactly(job, feature, column, true) : OK;
}

status sort_columns(const context *ctx, const matrix *X, const int32_t *rows, int64_t count,
                    entry *columns) {
    SCOPED_ARENA(memory);
    sort_job job = {ctx, X, rows, count, columns};
    ALLOCATE_ZEROS(&memory, job.is_rounded, X->n_cols);
    TRY(touch_pages(ctx, columns, count * X->n_cols * sizeof *columns));
    TRY(parallel_for(ctx, ceil_div(count, ROWS_PER_TASK), write_keys, &job));
    return parallel_for(ctx, X->n_cols, sort_column, &job);
}

status weighted_rows(arena *memory, const training_set *data, int32_t **rows, int64_t *count) {
    ALLOCATE(memory, *rows, data->X.n_rows);
    *count = 0;
    for (int32_t row = 0; row < data->X.n_rows; row++)
        if (weight_of(data->weights, row) > 0) (*rows)[(*count)++] = row;
    return OK;
}

status order_columns(const context *ctx, const matrix *X, int32_t *orders) {
    SCOPED_ARENA(memory);
    int32_t *rows;
    int64_t count;
    entry *columns;
    TRY(weighted_rows(&memory, &(training_set){*X}, &rows, &count));
    ALLOCATE(&memory, columns, count * X->n_cols);
    TRY(sort_columns(ctx, X, rows, count, columns));
    for (int64_t at = 0; at < count * X->n_cols; at++) orders[at] = columns[at].row;
    return OK;
}
