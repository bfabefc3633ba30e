// UMAP's stochastic gradient descent. A row is pulled toward neighbors that are drawn by weight,
// and pushed away from rows that are drawn uniformly.
//
// In the paper, both of a row's forces grow with its degree, so where they balance does not depend
// on it. Here every row takes the same number of steps, and so each lane can move one row. A row
// sees the others where the last epoch left them, and its draws depend only on its number and the
// epoch. So the bits are the same at any thread count.
#include "manifold/manifold.h"

#include "runtime/memory.h"
#include "runtime/random.h"
#include "simd/exp_log.h"

#define BLOCK_ROWS 128
#define BLOCK_VECS (BLOCK_ROWS / LANES)
// This many consecutive rows share their negative samples, whatever the vector's width.
#define SHARING_ROWS 16
#define N_SHARES (BLOCK_ROWS / SHARING_ROWS)
// In a round, a row is pulled twice, as by an edge from each of its ends, and then pushed.
#define ROUNDS_PER_EPOCH 4
#define PULLS_PER_EPOCH (2 * ROUNDS_PER_EPOCH)
// Each row has this many slots, which its neighbors share in proportion to their weights. The slots
// are filled with an odd stride, which mixes them, are drawn in order, and are refilled at times.
#define N_SLOTS 64
#define SLOT_STRIDE 27
#define EPOCHS_PER_FILL 32
#define LONGEST_STEP 4.0f
// This is added to a squared distance, so that a push stays finite.
#define SOFTENING 1e-3f

typedef struct {
    layout_problem problem;
    const float *current, *others; // The rows' points, and those that edges lead to.
    float *next;
    int64_t n_others, epoch;
    float rate, log_a, b;
    int32_t *slots; // Blocks of N_SLOTS x BLOCK_ROWS.
    vec *scratch;   // For each worker: a block's points and their partners, transposed.
} layout_job;

// Returns a r^2b from r^2, with a relative error of about 1e-3. The descent needs no more.
INLINE vec falloff(float log_a, float b, vec squared) {
    ivec bits = (ivec)squared;
    // The bits, read as an integer, are a piecewise linear logarithm. A cubic corrects each piece.
    vec f = (vec)((bits & 0x7fffff) | 0x3f800000) - 1;
    vec logarithm = vec_fma(splat(-127), __builtin_convertvector(bits, vec), splat(0x1p-23f));
    logarithm =
        vec_fma(logarithm, vec_fnma(f, f, f), vec_fnma(splat(0.42286f), f, splat(0.15638f)));
    vec power = vec_fma(splat(log_a), splat(b), logarithm);
    power = vec_min(vec_max(power, splat(-60)), splat(60));
    vec rounded = power + ROUNDER, r = power - (rounded - ROUNDER);
    vec series = vec_fma(splat(0.2426404f), r, splat(0.0558755f));
    series = vec_fma(splat(1), r, vec_fma(splat(0.6931210f), r, series));
    typedef uint32_t words __attribute__((vector_size(VEC_BYTES)));
    return (vec)((words)series + ((words)rounded << MANTISSA_BITS));
}

INLINE vec clipped(vec step) {
    return vec_min(vec_max(step, splat(-LONGEST_STEP)), splat(LONGEST_STEP));
}

// Systematic sampling: slot s gets the edge at the share (s + offset) / N_SLOTS of the row's
// weight.
static void fill_slots(const layout_job *job, selection rows, int32_t *slots) {
    const layout_problem *p = &job->problem;
    generator rng = seeded_generator(~p->seed, job->epoch);
    double offset = random_uniform(&rng);
    for (int64_t i = 0; i < BLOCK_ROWS; i++) {
        int64_t row = rows.first + min_int(i, rows.count - 1);
        int64_t first = p->starts[row], last = p->starts[row + 1] - 1;
        double total = 0, sum = 0;
        for (int64_t edge = first; edge <= last; edge++) total += p->weights[edge];
        if (!(total > 0)) { // Nothing but the row itself, or any anchor, is left to pull it.
            for (int slot = 0; slot < N_SLOTS; slot++)
                slots[slot * BLOCK_ROWS + i] = p->anchors ? 0 : (int32_t)row;
            continue;
        }
        // Each edge marks the slot at which the next one begins, so that no branch is mispredicted.
        int32_t passed[N_SLOTS + 2] = {0};
        double scale = N_SLOTS / total;
        for (int64_t edge = first; edge < last; edge++) {
            sum += p->weights[edge];
            passed[(int)(sum * scale + 1 - offset)] = (int32_t)(edge - first + 1);
        }
        int32_t n_passed = 0;
        for (int slot = 0; slot < N_SLOTS; slot++) {
            n_passed = passed[slot] > n_passed ? passed[slot] : n_passed;
            slots[slot * SLOT_STRIDE % N_SLOTS * BLOCK_ROWS + i] = p->neighbors[first + n_passed];
        }
    }
}

INLINE void pull(int64_t n_dims, const layout_job *job, const int32_t *drawn, vec *restrict own,
                 vec *restrict partners) {
    const float *others = job->others, rate = job->rate, log_a = job->log_a, b = job->b;
    for (int i = 0; i < BLOCK_ROWS; i++)
        for (int64_t c = 0; c < n_dims; c++)
            ((float *)partners)[c * BLOCK_ROWS + i] = others[drawn[i] * n_dims + c];
    for (int v = 0; v < BLOCK_VECS; v++) {
        vec squared = splat(1e-12f);
        for (int64_t c = 0; c < n_dims; c++) {
            vec apart = partners[c * BLOCK_VECS + v] -= own[c * BLOCK_VECS + v];
            squared = vec_fma(squared, apart, apart);
        }
        vec far = falloff(log_a, b, squared);
        vec force = 2 * b * far / vec_fma(squared, squared, far);
        for (int64_t c = 0; c < n_dims; c++) {
            vec step = clipped(force * partners[c * BLOCK_VECS + v]);
            own[c * BLOCK_VECS + v] = vec_fma(own[c * BLOCK_VECS + v], splat(rate), step);
        }
    }
}

// `selves` is the number of the block's first row among the others, or far below 0 for new rows.
INLINE void push(int64_t n_dims, const layout_job *job, const int64_t *drawn, int64_t selves,
                 vec *restrict own) {
    const float rate = job->rate, log_a = job->log_a, b = job->b;
    const float strength = 2 * b * (float)job->problem.repulsion;
    vec forces[BLOCK_VECS];
    for (int v = 0; v < BLOCK_VECS; v++) {
        const float *other = job->others + drawn[v * LANES / SHARING_ROWS] * n_dims;
        vec squared = {0};
        for (int64_t c = 0; c < n_dims; c++) {
            vec apart = own[c * BLOCK_VECS + v] - other[c];
            squared = vec_fma(squared, apart, apart);
        }
        vec softened = squared + SOFTENING;
        forces[v] = strength / vec_fma(softened, softened, falloff(log_a, b, squared));
    }
    for (int v = 0; v < BLOCK_VECS; v++) {
        int64_t index = drawn[v * LANES / SHARING_ROWS], lane = index - selves - v * LANES;
        if (__builtin_expect((uint64_t)lane < LANES, 0)) forces[v][lane] = 0;
        for (int64_t c = 0; c < n_dims; c++) {
            vec x = own[c * BLOCK_VECS + v];
            vec step = clipped(forces[v] * (x - job->others[index * n_dims + c]));
            own[c * BLOCK_VECS + v] = vec_fma(x, splat(rate), step);
        }
    }
}

// The points are fetched now, so that they have arrived when they are needed.
INLINE void draw_negatives(int64_t n_dims, const layout_job *job, generator *rng, int64_t *drawn) {
    for (int share = 0; share < N_SHARES; share++) {
        drawn[share] = job->problem.anchors && share ? drawn[0] : random_below(rng, job->n_others);
        __builtin_prefetch(job->others + drawn[share] * n_dims);
    }
}

INLINE void move_block(int64_t n_dims, const layout_job *job, int64_t block, vec *own) {
    const layout_problem *p = &job->problem;
    selection rows = block_of(p->n_rows, BLOCK_ROWS, block);
    int32_t *slots = job->slots + block * N_SLOTS * BLOCK_ROWS;
    if (job->epoch % EPOCHS_PER_FILL == 0) fill_slots(job, rows, slots);
    slots += job->epoch * PULLS_PER_EPOCH % N_SLOTS * BLOCK_ROWS;
    for (size_t at = 0; at < PULLS_PER_EPOCH * BLOCK_ROWS; at += CACHE_LINE / sizeof *slots)
        __builtin_prefetch(slots + at);
    for (int64_t i = 0; i < BLOCK_ROWS; i++)
        for (int64_t c = 0; c < n_dims; c++)
            ((float *)own)[c * BLOCK_ROWS + i] =
                job->current[(rows.first + min_int(i, rows.count - 1)) * n_dims + c];
    // New rows all have the same draws.
    generator rng = seeded_generator(p->seed + job->epoch, p->anchors ? 0 : block);
    int64_t drawn[2][N_SHARES], n_pushes = 0;
    draw_negatives(n_dims, job, &rng, drawn[0]);
    for (int round = 0; round < ROUNDS_PER_EPOCH; round++) {
        for (int end = 0; end < 2; end++, slots += BLOCK_ROWS)
            pull(n_dims, job, slots, own, own + n_dims * BLOCK_VECS);
        for (int64_t negative = 0; negative < p->n_negatives; negative++, n_pushes++) {
            draw_negatives(n_dims, job, &rng, drawn[1 - n_pushes % 2]);
            push(n_dims, job, drawn[n_pushes % 2], p->anchors ? -BLOCK_ROWS : rows.first, own);
        }
    }
    for (int64_t i = 0; i < rows.count; i++)
        for (int64_t c = 0; c < n_dims; c++)
            job->next[(rows.first + i) * n_dims + c] = ((float *)own)[c * BLOCK_ROWS + i];
}

static status move_rows(void *argument, int64_t block, int worker) {
    const layout_job *job = argument;
    int64_t n_dims = job->problem.n_dims;
    vec *own = job->scratch + worker * 2 * n_dims * BLOCK_VECS;
    // These are the usual sizes of a picture, and of a reduction before clustering.
    if (n_dims == 2) move_block(2, job, block, own);
    else if (n_dims == 5) move_block(5, job, block, own);
    else move_block(n_dims, job, block, own);
    return OK;
}

status optimize_layout(context *ctx, const layout_problem *p, float *points) {
    SCOPED_ARENA(memory);
    int64_t n_blocks = ceil_div(p->n_rows, BLOCK_ROWS), n_values = p->n_rows * p->n_dims;
    layout_job job = {*p, .log_a = (float)log2(p->a), .b = (float)p->b};
    float *buffers[2] = {points};
    ALLOCATE(&memory, buffers[1], n_values);
    ALLOCATE(&memory, job.slots, n_blocks * N_SLOTS * BLOCK_ROWS);
    ALLOCATE(&memory, job.scratch, workers_for(ctx, n_blocks) * 2 * p->n_dims * BLOCK_VECS);
    job.n_others = p->anchors ? p->n_anchors : p->n_rows;
    for (job.epoch = 0; job.epoch < p->n_epochs; job.epoch++) {
        double done = (double)job.epoch / (double)p->n_epochs;
        job.current = buffers[job.epoch % 2];
        job.next = buffers[1 - job.epoch % 2];
        job.others = p->anchors ? p->anchors : job.current;
        job.rate = (float)(p->learning_rate * (1 - done));
        report_progress(ctx, done);
        TRY(parallel_for(ctx, n_blocks, move_rows, &job));
        TRY(checkpoint(ctx));
    }
    if (p->n_epochs % 2) memcpy(points, buffers[1], n_values * sizeof *points);
    return OK;
}
