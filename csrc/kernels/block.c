// A block of kernel values: the distance engine's sums, a function of each, and then the products
// and sums that the kernel is made of.
#include "kernels/kernels.h"
#include "simd/exp_log.h"
#include "simd/pack.h"

INLINE vec whole_power(vec base, int64_t degree) {
    vec power = splat(1);
    for (; degree; degree >>= 1, base *= base)
        if (degree & 1) power *= base;
    return power;
}

// Near 0 the exponential form cancels, and Taylor's series takes over.
INLINE vec vec_tanh(vec x) {
    vec e = vec_exp(-2 * vec_abs(x)), size = (1 - e) / (1 + e), s = x * x;
    vec series = x + x * s * (-1.0 / 3 + s * (2.0 / 15 + s * (-17.0 / 315 + s * (62.0 / 2835))));
    vec large = vec_where(lanes_less(x, splat(0)), -size, size);
    return vec_where(lanes_less(vec_abs(x), splat(0.03)), series, large);
}

static void apply_function(const kernel_factor *factor, double *values, int64_t size) {
    double gamma = factor->gamma, coef0 = factor->coef0, degree = factor->degree;
    if (factor->kind == KERNEL_EXPONENTIAL) {
        for (int64_t at = 0; at < size; at += LANES)
            vec_store(values + at, vec_exp(-gamma * vec_load(values + at)));
    } else if (factor->kind == KERNEL_TANH) {
        for (int64_t at = 0; at < size; at += LANES)
            vec_store(values + at, vec_tanh(gamma * vec_load(values + at) + coef0));
    } else if (factor->kind == KERNEL_POWER && degree == floor(degree) && degree < 0x1p62) {
        for (int64_t at = 0; at < size; at += LANES)
            vec_store(values + at,
                      whole_power(gamma * vec_load(values + at) + coef0, (int64_t)degree));
    } else if (factor->kind == KERNEL_POWER) {
        for (int64_t at = 0; at < size; at++) values[at] = pow(gamma * values[at] + coef0, degree);
    }
}

static void apply_expansion(const kernel_factor *factor, selection rows, selection columns,
                            double *values, int64_t stride) {
    double squares[BLOCK_COLUMNS] = {0};
    for (int64_t j = 0; j < columns.count; j++)
        squares[j] = factor->column_squares[selected(columns, j)];
    for (int64_t i = 0; i < rows.count; i++, values += stride) {
        double own = factor->row_squares[selected(rows, i)];
        for (int64_t j = 0; j < columns.count; j += LANES) {
            vec squared = (own + vec_load(squares + j)) - 2 * vec_load(values + j);
            vec_store(values + j, vec_exp(-factor->gamma * vec_max(squared, splat(0))));
        }
    }
}

static status factor_block(const kernel_factor *factor, selection rows, selection columns,
                           kernel_scratch *scratch, block_scratch *block) {
    double *values = block->doubles;
    if (factor->kind == KERNEL_SUBSEQUENCE)
        TRY(subsequence_block(factor, rows, columns, scratch, values));
    else TRY(distance_block(&factor->source, rows, columns, block));
    if (factor->kind == KERNEL_EXPANDED)
        apply_expansion(factor, rows, columns, values, scratch->stride);
    else apply_function(factor, values, rows.count * scratch->stride);
    if (!factor->row_norms) return OK;
    double norms[BLOCK_COLUMNS];
    for (int64_t j = 0; j < columns.count; j++)
        norms[j] = factor->column_norms[selected(columns, j)];
    for (int64_t i = 0; i < rows.count; i++, values += scratch->stride) {
        double norm = factor->row_norms[selected(rows, i)];
        for (int64_t j = 0; j < columns.count; j++) values[j] /= norm * norms[j];
    }
    return OK;
}

status kernel_block(const mercer_kernel *kernel, selection rows, selection columns,
                    kernel_scratch *scratch) {
    const kernel_factor *factors = kernel->factors;
    scratch->stride = round_up(columns.count, LANES);
    for (int64_t f = 0; f < kernel->n_factors; f++)
        TRY(factor_block(&factors[f], rows, columns, scratch, scratch->blocks[f]));
    scratch->values = scratch->blocks[0]->doubles;
    if (kernel->n_factors == 1 && factors->weight == 1) return OK;
    for (int64_t at = 0; at < rows.count * scratch->stride; at += LANES) {
        vec total = {0}, term = {0};
        for (int64_t f = 0; f < kernel->n_factors; f++) {
            if (factors[f].starts_term) {
                total += term;
                term = splat(factors[f].weight);
            }
            term *= vec_load(scratch->blocks[f]->doubles + at);
        }
        vec_store(scratch->values + at, total + term);
    }
    return OK;
}

status quick_kernel_block(const mercer_kernel *kernel, selection rows, selection columns,
                          kernel_scratch *scratch) {
    scratch->values = scratch->blocks[0]->doubles;
    scratch->stride = round_up(columns.count, LANES);
    if (gaussian_block(kernel, rows, NULL, columns, scratch, scratch->values)) return OK;
    return kernel_block(kernel, rows, columns, scratch);
}

status add_kernel_rows(const mercer_kernel *kernel, selection rows, const double *weights,
                       selection columns, kernel_scratch *scratch, double *restrict sums) {
    for (int64_t from = 0; from < rows.count; from += BLOCK_ROWS) {
        selection some = slice(rows, from, BLOCK_ROWS);
        if (from) TRY(checkpoint(scratch->ctx));
        if (gaussian_block(kernel, some, weights + from, columns, scratch, sums)) continue;
        TRY(kernel_block(kernel, some, columns, scratch));
        for (int64_t i = 0; i < some.count; i++) {
            const double *values = scratch->values + i * scratch->stride;
            for (int64_t j = 0; j < columns.count; j++) sums[j] += weights[from + i] * values[j];
        }
    }
    return OK;
}

bool is_costly(const mercer_kernel *kernel) {
    int64_t n_features = 0;
    for (int64_t f = 0; f < kernel->n_factors; f++) {
        const pairs *source = &kernel->factors[f].source;
        if (is_sparse(&source->rows)) return true;
        if (source->kind != PRECOMPUTED) n_features += source->rows.n_cols;
    }
    return n_features > PACK_FEATURES;
}

bool is_symmetric_in_bits(const mercer_kernel *kernel) {
    for (int64_t f = 0; f < kernel->n_factors; f++) {
        const pairs *source = &kernel->factors[f].source;
        if (is_sparse(&source->rows) || source->kind >= PRECOMPUTED) return false;
    }
    return true;
}

status allocate_kernel_scratch(const context *ctx, arena *memory, const mercer_kernel *kernel,
                               int count, kernel_scratch **scratch) {
    ALLOCATE_ZEROS(memory, *scratch, count);
    for (kernel_scratch *own = *scratch; own < *scratch + count; own++) {
        int64_t string_size = 0;
        own->ctx = ctx;
        ALLOCATE(memory, own->blocks, kernel->n_factors);
        for (int64_t f = 0; f < kernel->n_factors; f++) {
            const kernel_factor *factor = &kernel->factors[f];
            TRY(allocate_block_scratch(ctx, memory, &factor->source, 1, &own->blocks[f]));
            if (factor->kind == KERNEL_SUBSEQUENCE)
                string_size = max_int(string_size, subsequence_scratch_size(factor));
        }
        if (string_size) ALLOCATE(memory, own->strings, string_size);
    }
    return OK;
}
