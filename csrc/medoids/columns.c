// The medoids' columns of a table. Each entry is a cache miss, which is why threads share the rows.
#include "medoids/medoids.h"

#define ROWS_PER_TASK 256

typedef struct {
    const matrix *table;
    selection columns;
    double *out;
} gathering;

static status gather_rows(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const gathering *job = argument;
    const matrix table = *job->table;
    selection rows = block_of(table.n_rows, ROWS_PER_TASK, task), columns = job->columns;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        for (int64_t j = 0; j < columns.count; j++)
            job->out[j * table.n_rows + row] =
                stored_value(&table, row * table.n_cols + columns.index[j]);
    return OK;
}

status medoid_columns(context *ctx, const matrix *table, const int32_t *medoids, int64_t k,
                      double *out) {
    return parallel_for(ctx, ceil_div(table->n_rows, ROWS_PER_TASK), gather_rows,
                        &(gathering){table, row_list(medoids, k), out});
}
