// The fused pass: each block's responsibilities go straight into the components' moments.
//
// The rows are cut into chunks, in a way that depends only on their number. Chunks are processed in
// batches called waves, each chunk into its own table. The tables are added in chunk order, so the
// size of a wave never affects the result.
#include "linalg/products.h"
#include "mixture/block.h"

#define MOST_CHUNKS 256
#define FEWEST_BLOCKS_PER_CHUNK 8
// A wave's tables may take this many bytes, but there is at least one for each thread.
#define WAVE_BYTES (4 << 20)
#define VALUES_PER_MERGE_TASK 2048
// Responsibilities below this share of a component's weight add up to less than its rounding.
#define NEGLIGIBLE 0x1p-64

// A table has a section for each component: its weight, its sums, then its squares, in rows of
// `stride`. Of a matrix only the lower triangle counts. The log-likelihood comes last.
typedef struct {
    const context *ctx;
    const weighted_rows *data;
    const mixture *model;
    const memberships *given;
    density_terms terms;
    double *anchors; // k x stride
    mixture_block *blocks;
    int64_t stride, section, table_size, chunk_rows;
    selection wave;
    double *tables, *total;
} moments_job;

// One component's rows within a block.
typedef struct {
    int64_t count;
    int32_t positions[MIXTURE_ROWS + 16];
    const double *shares, *anchor;
} members;

INLINE void add_to(double *sum, vec x) { vec_store(sum, vec_load(sum) + x); }

INLINE void add_narrow(int d, bool matrices, const mixture_block *block, const members *own,
                       double *sums) {
    vec first[WIDEST_NARROW] = {0}, second[WIDEST_NARROW][WIDEST_NARROW] = {0};
    for (int64_t i = 0; i < block->rows.count; i += LANES) {
        const double *points = block->panels + i / PANEL * PANEL * d + i % PANEL;
        vec gaps[WIDEST_NARROW];
        FOR_UNROLLED(a, d) {
            gaps[a] = vec_load(points + a * PANEL) - own->anchor[a];
            vec weighted = gaps[a] * vec_load(own->shares + i);
            first[a] += weighted;
            FOR_UNROLLED(b, a + 1) second[a][b] = vec_fma(second[a][b], weighted, gaps[b]);
        }
    }
    double *squares = sums + block->stride;
    FOR_UNROLLED(a, d) {
        sums[a] += sum_of_lanes(first[a]);
        if (!matrices) squares[a] += sum_of_lanes(second[a][a]);
        else
            FOR_UNROLLED(b, a + 1) squares[a * block->stride + b] += sum_of_lanes(second[a][b]);
    }
}

// The number of vectors of features that are summed at a time; each takes three registers.
#define STRIP 4

// Adds the sums. With `matrices` it keeps e and r e for the products, and otherwise adds squares.
INLINE void add_strip(int n_vecs, bool matrices, const mixture_block *block, const members *own,
                      int64_t j, double *sums) {
    int64_t stride = block->stride, count = own->count;
    const double *staged = block->staged + j, *shares = own->shares;
    double *gaps = block->gaps + j, *products = block->weighted + j;
    vec anchor[STRIP], first[STRIP] = {0}, second[STRIP] = {0};
    FOR_UNROLLED(v, n_vecs) anchor[v] = vec_load(own->anchor + j + v * LANES);
    for (int64_t m = 0; m < count; m++) {
        int64_t position = own->positions[m];
        vec share = splat(shares[position]);
        FOR_UNROLLED(v, n_vecs) {
            vec gap = vec_load(staged + position * stride + v * LANES) - anchor[v];
            vec weighted = gap * share;
            first[v] += weighted;
            if (matrices) {
                vec_store(gaps + m * stride + v * LANES, gap);
                vec_store(products + m * stride + v * LANES, weighted);
            } else {
                second[v] = vec_fma(second[v], weighted, gap);
            }
        }
    }
    FOR_UNROLLED(v, n_vecs) {
        add_to(sums + j + v * LANES, first[v]);
        if (!matrices) add_to(sums + stride + j + v * LANES, second[v]);
    }
}

INLINE void add_strips(bool matrices, const mixture_block *block, const members *own,
                       double *sums) {
    int64_t j = 0, stride = block->stride;
    for (; j + STRIP * LANES <= stride; j += STRIP * LANES)
        add_strip(STRIP, matrices, block, own, j, sums);
    for (; j + 2 * LANES <= stride; j += 2 * LANES) add_strip(2, matrices, block, own, j, sums);
    if (j < stride) add_strip(1, matrices, block, own, j, sums);
}

// Adds r e e' to the lower triangle, a tile of its rows at a time.
static void add_squares(const mixture_block *block, int64_t count, int64_t d, double *squares) {
    int64_t stride = block->stride;
    for (int64_t a = 0; a < d; a += TILE_ROWS) {
        int64_t n_rows = min_int(TILE_ROWS, d - a), width = round_up(a + n_rows, LANES);
        products terms = {block->gaps,         count,  stride, width,
                          block->weighted + a, stride, 1,      n_rows};
        add_products(&terms, 1, squares + a * stride, stride);
    }
}

static void add_component(const moments_job *job, mixture_block *block, const double *weights,
                          int64_t c, double *section) {
    const mixture *model = job->model;
    double *shares = block->shares + c * MIXTURE_ROWS, *sums = section + LANES;
    members own;
    own.shares = shares;
    own.anchor = job->anchors + c * job->stride;
    int32_t *end = own.positions;
    vec total = {0}, floor = splat(job->given ? 0 : NEGLIGIBLE * fmin(model->weights[c], 1));
    for (int64_t i = 0; i < block->rows.count; i += LANES) {
        vec share = vec_load(shares + i) * vec_load(block->inverse_totals + i);
        vec weight = vec_load(weights + i);
        mask counted = lanes_less(floor, share) & lanes_less(splat(0), weight);
        share = vec_where(counted, share, splat(0)) * weight;
        vec_store(shares + i, share);
        total += share;
        end = append_lanes(end, mask_bits(counted), i);
    }
    if ((own.count = end - own.positions) == 0) return;
    section[0] += sum_of_lanes(total);
    bool matrices = has_matrices(model->kind);
    if (model->d == 1) add_narrow(1, matrices, block, &own, sums);
    else if (model->d == 2) add_narrow(2, matrices, block, &own, sums);
    else if (model->d == 3) add_narrow(3, matrices, block, &own, sums);
    else if (model->d == 4) add_narrow(4, matrices, block, &own, sums);
    else if (!matrices) add_strips(false, block, &own, sums);
    else {
        add_strips(true, block, &own, sums);
        add_squares(block, own.count, model->d, sums + job->stride);
    }
}

static void copy_memberships(const memberships *given, int64_t k, mixture_block *block) {
    memset(block->shares, 0, k * MIXTURE_ROWS * sizeof(double));
    for (int64_t i = 0; i < MIXTURE_ROWS; i++) {
        block->inverse_totals[i] = 1;
        block->log_densities[i] = 0;
    }
    for (int64_t i = 0, row = block->rows.first; i < block->rows.count; i++, row++) {
        if (given->labels) block->shares[given->labels[row] * MIXTURE_ROWS + i] = 1;
        else
            for (int64_t c = 0; c < k; c++)
                block->shares[c * MIXTURE_ROWS + i] = given->table[row * k + c];
    }
}

static status add_block(const moments_job *job, selection rows, mixture_block *block,
                        double *table) {
    const matrix *X = &job->data->X;
    load_block(X, rows, block);
    if (X->n_cols > WIDEST_NARROW)
        stage_rows(X, rows, all_features(X), NULL, block->staged, job->stride);
    if (job->given) copy_memberships(job->given, job->model->k, block);
    else TRY(expect_block(job->ctx, &job->terms, block));

    double weights[MIXTURE_ROWS] = {0};
    for (int64_t i = 0; i < rows.count; i++)
        weights[i] = weight_of(job->data->weights, rows.first + i);
    vec log_likelihood = {0};
    for (int64_t i = 0; i < rows.count; i += LANES)
        log_likelihood += vec_load(weights + i) *
                          vec_load_first(block->log_densities + i, min_int(LANES, rows.count - i));
    table[job->model->k * job->section] += sum_of_lanes(log_likelihood);
    int64_t rows_per_component = ceil_div(MIXTURE_ROWS, job->model->k);
    for (int64_t c = 0; c < job->model->k; c++) {
        add_component(job, block, weights, c, table + c * job->section);
        TRY(checkpoint_if_slow(job->ctx, job->model, c));
        // The next block is prefetched a slice at a time, during the arithmetic.
        int64_t ahead = rows.first + rows.count + c * rows_per_component;
        if (c * rows_per_component < MIXTURE_ROWS && ahead < X->n_rows)
            prefetch_rows(X, slice(row_range(0, X->n_rows), ahead, rows_per_component));
    }
    return OK;
}

static status sum_chunk(void *argument, int64_t task, int worker) {
    moments_job *job = argument;
    double *table =
        memset(job->tables + task * job->table_size, 0, job->table_size * sizeof *table);
    selection all = block_of(job->data->X.n_rows, job->chunk_rows, job->wave.first + task);
    for (int64_t first = 0; first < all.count; first += MIXTURE_ROWS) {
        if (first) TRY(checkpoint(job->ctx));
        TRY(add_block(job, slice(all, first, MIXTURE_ROWS), &job->blocks[worker], table));
    }
    return OK;
}

static status merge_wave(void *argument, int64_t task, int worker) {
    (void)worker;
    moments_job *job = argument;
    selection part = block_of(job->table_size, VALUES_PER_MERGE_TASK, task);
    for (int64_t chunk = 0; chunk < job->wave.count; chunk++)
        for (int64_t at = part.first; at < part.first + part.count; at += LANES)
            add_to(job->total + at, vec_load(job->tables + chunk * job->table_size + at));
    return OK;
}

static status unpack_total(const moments_job *job, moments *out) {
    int64_t k = job->model->k, d = job->model->d, stride = job->stride;
    double check = out->log_likelihood = job->total[k * job->section];
    for (int64_t c = 0; c < k; c++) {
        const double *sums = job->total + c * job->section + LANES, *squares = sums + stride;
        out->weights[c] = job->total[c * job->section];
        memcpy(out->sums + c * d, sums, d * sizeof *sums);
        if (!has_matrices(job->model->kind)) {
            for (int64_t a = 0; a < d; a++) check += out->squares[c * d + a] = squares[a];
            continue;
        }
        double *square = out->squares + c * d * d;
        for (int64_t a = 0; a < d; a++) {
            check += squares[a * stride + a];
            for (int64_t b = 0; b <= a; b++)
                square[a * d + b] = square[b * d + a] = squares[a * stride + b];
        }
        TRY(checkpoint_if_slow(job->ctx, job->model, c));
    }
    return isfinite(check) ? OK : OVERFLOWED;
}

status gather_moments(const context *ctx, const weighted_rows *data, const mixture *model,
                      const memberships *given, const double *anchors, moments *out) {
    SCOPED_ARENA(memory);
    int64_t n = data->X.n_rows, k = model->k, d = model->d;
    moments_job job = {ctx, data, model, given, .stride = round_up(d, LANES)};
    job.section = LANES + job.stride * (1 + (has_matrices(model->kind) ? d : 1));
    job.table_size = round_up(k * job.section + 1, CACHE_LINE / sizeof(double));
    job.chunk_rows =
        MIXTURE_ROWS * max_int(FEWEST_BLOCKS_PER_CHUNK, ceil_div(n, MOST_CHUNKS * MIXTURE_ROWS));
    int64_t n_chunks = ceil_div(n, job.chunk_rows), n_workers = workers_for(ctx, n_chunks);
    int64_t affordable = WAVE_BYTES / sizeof(double) / job.table_size / n_workers;
    int64_t wave_size = min_int(n_chunks, n_workers * max_int(1, affordable));
    ALLOCATE(&memory, job.tables, wave_size * job.table_size);
    ALLOCATE_ZEROS(&memory, job.total, job.table_size);
    ALLOCATE_ZEROS(&memory, job.anchors, k * job.stride);
    for (int64_t c = 0; c < k; c++)
        memcpy(job.anchors + c * job.stride, anchors + c * d, d * sizeof *anchors);
    if (!given) TRY(prepare_densities(ctx, &memory, model, n, &job.terms));
    TRY(allocate_mixture_blocks(&memory, model, (int)n_workers, &job.blocks));
    for (int64_t first = 0; first < n_chunks; first += wave_size) {
        job.wave = slice(row_range(0, n_chunks), first, wave_size);
        TRY(parallel_for(ctx, job.wave.count, sum_chunk, &job));
        TRY(parallel_for(ctx, ceil_div(job.table_size, VALUES_PER_MERGE_TASK), merge_wave, &job));
    }
    return unpack_total(&job, out);
}
