// The product of two tall blocks is small, so its sums are cut into parts by rows, and merged in
// order.
#include "linalg/linalg.h"
#include "linalg/products.h"
#include "runtime/memory.h"

// A part has at least LEAST_PART_ROWS rows, and ROWS_PER_COLUMN for each column. That keeps the
// partial sums much smaller than the input.
#define LEAST_PART_ROWS 256
#define ROWS_PER_COLUMN 8
#define OUTPUTS_PER_TASK 48
// This many rows stay in the cache while a task computes all of its outputs from them.
#define RUN 64

typedef struct {
    const double *A, *B;
    int64_t n, width, part_rows, n_parts;
    double *sums, *out;
} tall_job;

static status sum_part(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const tall_job *job = argument;
    int64_t part = task % job->n_parts, width = job->width;
    selection rows = block_of(job->n, job->part_rows, part);
    selection outputs = block_of(width, OUTPUTS_PER_TASK, task / job->n_parts);
    double *sums = job->sums + (part * width + outputs.first) * width;
    memset(sums, 0, outputs.count * width * sizeof *sums);
    for (int64_t first = 0; first < rows.count; first += RUN) {
        selection run = slice(rows, first, RUN);
        products terms = {job->B + run.first * width,
                          run.count,
                          width,
                          width,
                          job->A + run.first * width + outputs.first,
                          width,
                          1,
                          outputs.count};
        add_products_in_order(&terms, sums, width);
    }
    return OK;
}

static status merge_parts(void *argument, int64_t row, __attribute__((unused)) int worker) {
    const tall_job *job = argument;
    int64_t width = job->width;
    double *out = memset(job->out + row * width, 0, width * sizeof *out);
    for (int64_t part = 0; part < job->n_parts; part++)
        for (int64_t j = 0; j < width; j++) out[j] += job->sums[(part * width + row) * width + j];
    return OK;
}

status inner_products(const context *ctx, const double *A, const double *B, int64_t n,
                      int64_t width, double *out) {
    SCOPED_ARENA(memory);
    tall_job job = {A, B, n, width, max_int(LEAST_PART_ROWS, ROWS_PER_COLUMN * width), .out = out};
    job.n_parts = ceil_div(n, job.part_rows);
    ALLOCATE(&memory, job.sums, job.n_parts * width * width);
    TRY(parallel_for(ctx, job.n_parts * ceil_div(width, OUTPUTS_PER_TASK), sum_part, &job));
    return parallel_for(ctx, width, merge_parts, &job);
}
