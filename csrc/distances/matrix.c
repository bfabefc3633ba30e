// The whole table of distances, block by block.
#include "distances/distances.h"
#include "simd/pack.h"

typedef struct {
    context *ctx;
    const pairs *source;
    block_scratch *scratch;
    // These count the blocks down the table, across the table, and across one task.
    int64_t n_bands, n_across, run;
    real *out;
} table_job;

static status store_block(const table_job *job, selection rows, selection columns,
                          const block_scratch *block) {
    int64_t n_cols = job->source->columns.n_rows;
    vec largest = splat(0);
    for (int64_t i = 0; i < rows.count; i++) {
        const real *in = (const real *)block->values + i * block->stride;
        real *out = job->out + (rows.first + i) * n_cols + columns.first;
        int64_t j = 0;
        for (; j + LANES < columns.count; j += LANES) {
            vec values = vec_load(in + j);
            largest = vec_max(largest, values);
            vec_store(out + j, values);
        }
        vec values = vec_load_first(in + j, columns.count - j);
        largest = vec_max(largest, values);
        vec_store_first(out + j, values, columns.count - j);
    }
    // Doubles cannot overflow on checked input, and some metrics can really be infinite.
    metric_kind kind = job->source->kind;
    if (REAL_TYPE == FLOAT64 || kind == CALLBACK || kind == BRAYCURTIS) return OK;
    return max_of_lanes(largest) > REAL_MAX ? OVERFLOWED : OK;
}

static void mirror_upper_triangle(real *values, int64_t stride, int64_t size) {
    for (int64_t i = 0; i < size; i++)
        for (int64_t j = 0; j < i; j++) values[i * stride + j] = values[j * stride + i];
}

static status fill_blocks(void *argument, int64_t task, int worker) {
    table_job *job = argument;
    const pairs *source = job->source;
    block_scratch *block = &job->scratch[worker];
    int64_t n_runs = ceil_div(job->n_across, job->run), n_cols = source->columns.n_rows;
    int64_t band = task / n_runs, first = task % n_runs * job->run;
    selection rows = block_of(source->rows.n_rows, BLOCK_ROWS, band);
    for (int64_t across = first; across < min_int(first + job->run, job->n_across); across++) {
        if (source->same && across < band) continue;
        selection columns = block_of(n_cols, BLOCK_COLUMNS, across);
        TRY(checkpoint(job->ctx));
        TRY(distance_block(source, rows, columns, block));
        if (source->same && across == band)
            mirror_upper_triangle(block->values, block->stride, rows.count);
        TRY(store_block(job, rows, columns, block));
        if (source->same && across > band)
            transpose(block->values, block->stride, rows.count, columns.count,
                      job->out + columns.first * n_cols + rows.first, n_cols);
    }
    double done = (double)band / (double)job->n_bands;
    report_progress(job->ctx, source->same ? done * (2 - done) : done);
    return OK;
}

status distance_matrix(context *ctx, const pairs *source, void *out) {
    SCOPED_ARENA(memory);
    table_job job = {.ctx = ctx, .source = source, .out = out};
    job.n_bands = ceil_div(source->rows.n_rows, BLOCK_ROWS);
    job.n_across = ceil_div(source->columns.n_rows, BLOCK_COLUMNS);
    // Threads in one band would contend for the same page faults, so bands are split only as far as
    // is needed to keep all threads busy.
    job.run = ceil_div(job.n_across, ceil_div(16 * ctx->n_threads, job.n_bands));
    int64_t n_tasks = job.n_bands * ceil_div(job.n_across, job.run);
    TRY(allocate_block_scratch(ctx, &memory, source, workers_for(ctx, n_tasks), &job.scratch));
    return parallel_for(ctx, n_tasks, fill_blocks, &job);
}
