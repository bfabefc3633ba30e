// A block of distances in double: the definition of every native metric on numbers. Each is a sum
// of terms over the features, sometimes a second sum to divide by, and a last step on each entry.
#include "distances/block.h"
#include "simd/exp_log.h"

// An integer p up to this is applied by multiplication, which is faster, and exact on small
// integers.
#define LARGEST_MULTIPLIED_POWER 32

INLINE double feature_weight(term_site at) {
    const panel_pass *pass = at.parameters;
    return pass->weights ? pass->weights[at.feature] : 1;
}

INLINE vec one_unless(mask which) { return vec_where(which, splat(0), splat(1)); }
INLINE mask is_zero(vec x) { return lanes_equal(x, splat(0)); }
INLINE vec ratio_or_zero(vec top, vec bottom) {
    return vec_where(is_zero(top), splat(0), top / bottom);
}

// This is not inlined, because a tile would hold two dozen copies.
__attribute__((noinline)) static vec power(vec x, double p) {
    if (p > LARGEST_MULTIPLIED_POWER || p != (int)p) return vec_exp(vec_log(x) * p);
    vec result = splat(1);
    for (int bits = (int)p; bits; bits >>= 1, x *= x)
        if (bits & 1) result *= x;
    return result;
}

TERM(add_weighted_square) { return sum + (a - b) * (a - b) * feature_weight(at); }
TERM(add_weighted_power) {
    return sum + power(vec_abs(a - b), ((const panel_pass *)at.parameters)->p) * feature_weight(at);
}
// `p` is always 1 here, so the fused product rounds like a plain sum. It is read at run time to
// keep the sum on the multiply-add unit, because with AVX-512 the adders are the limit.
TERM(add_first_power) {
    if (VEC_BYTES < 64) return add_absolute_difference(sum, a, b, at);
    return vec_fma(sum, vec_abs(a - b), splat(((const panel_pass *)at.parameters)->p));
}
TERM(add_relative_difference) {
    return sum + ratio_or_zero(vec_abs(a - b), vec_abs(a) + vec_abs(b));
}
TERM(add_absolute_sum) { return sum + vec_abs(a + b); }
TERM(count_unequal) { return sum + one_unless(lanes_equal(a, b)); }

INLINE vec if_both_present(vec a, vec b, vec term) {
    return vec_where(lanes_equal(a - b, a - b), term, splat(0));
}
TERM(add_capped_difference) {
    double scale = ((const panel_pass *)at.parameters)->scales[at.feature];
    return sum +
           if_both_present(a, b, vec_min(vec_abs(a - b) * scale, splat(1)) * feature_weight(at));
}
TERM(add_shared_weight) { return sum + if_both_present(a, b, splat(feature_weight(at))); }

TERM(add_square_or_mismatch) {
    double cost = ((const panel_pass *)at.parameters)->scales[at.feature];
    vec gap = a - b, term = cost < 0 ? gap * gap : splat(cost);
    return sum + vec_where(lanes_less(splat(0), vec_abs(gap)), term, splat(0));
}

DEFINE_PASS(mismatch_pass, add_square_or_mismatch)
DEFINE_PASS(gower_pass, add_capped_difference)
DEFINE_PASS(shared_weight_pass, add_shared_weight)
DEFINE_PASS(squared_pass, add_squared_difference)
DEFINE_PASS(exact_squared_pass, add_rounded_squared_difference)
DEFINE_PASS(weighted_squared_pass, add_weighted_square)
DEFINE_PASS(manhattan_pass, add_first_power)
DEFINE_PASS(chebyshev_pass, keep_largest_difference)
DEFINE_PASS(power_pass, add_weighted_power)
DEFINE_PASS(product_pass, add_product)
DEFINE_PASS(exact_product_pass, add_rounded_product)
DEFINE_PASS(canberra_pass, add_relative_difference)
DEFINE_PASS(absolute_sum_pass, add_absolute_sum)
DEFINE_PASS(unequal_pass, count_unequal)

// With few features the loop is limited by its stores, so unfused arithmetic costs nothing. A
// radius taken from such a table then selects the same pairs in a later search.
#define ALWAYS_EXACT_FEATURES 16

static pass_function numerator_pass(const pairs *source) {
    bool exact = source->deciding || source->rows.n_cols <= ALWAYS_EXACT_FEATURES;
    switch (source->kind) {
    case MANHATTAN: return source->weights ? power_pass : manhattan_pass;
    case BRAYCURTIS: return manhattan_pass;
    case CHEBYSHEV: return chebyshev_pass;
    case MINKOWSKI: return power_pass;
    case COSINE:
    case DOT: return exact ? exact_product_pass : product_pass;
    case CANBERRA: return canberra_pass;
    case HAMMING: return unequal_pass;
    case GOWER: return gower_pass;
    case MISMATCH: return mismatch_pass;
    default:
        return source->weights ? weighted_squared_pass : exact ? exact_squared_pass : squared_pass;
    }
}

static pass_function denominator_pass(metric_kind kind) {
    if (kind == GOWER) return shared_weight_pass;
    return kind == BRAYCURTIS ? absolute_sum_pass : NULL;
}

static status sum_dense_terms(const pairs *source, selection rows, selection columns,
                              block_scratch *scratch) {
    pairs summed = *source;
    // Multiplying unscaled rows keeps orthogonal pairs at exactly 1, and ties between counts exact.
    if (source->kind == COSINE) summed.rows.row_scale = summed.columns.row_scale = NULL;
    if (source->kind == MANHATTAN || source->kind == BRAYCURTIS) summed.p = 1;
    TRY(sum_terms(&summed, numerator_pass(source), rows, columns, scratch, scratch->doubles));
    pass_function second = denominator_pass(source->kind);
    return second ? sum_terms(&summed, second, rows, columns, scratch, scratch->denominators) : OK;
}

static double half_squared_chord(const pairs *source, int64_t row, int64_t column) {
    const matrix *A = &source->rows, *B = &source->columns;
    return 0.5 * (is_sparse(A) ? sparse_difference(A, row, B, column, true)
                               : exact_squared_distance(A, row, B, column));
}

static status finish_cosine(const pairs *source, selection rows, selection columns,
                            block_scratch *scratch) {
    double scales[BLOCK_COLUMNS] = {0};
    for (int64_t j = 0; j < columns.count; j++)
        scales[j] = source->columns.row_scale[selected(columns, j)];
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = selected(rows, i), n_small = 0;
        double *values = scratch->doubles + i * scratch->stride;
        for (int64_t j = 0; j < columns.count; j += LANES) {
            vec cosine =
                vec_load(values + j) * (vec_load(scales + j) * source->rows.row_scale[row]);
            vec distance = vec_min(1 - cosine, splat(2));
            vec_store(values + j, distance);
            FOR_EACH_BIT(lane, mask_bits(lanes_less(distance, splat(SMALL_ANGLE)))) {
                values[j + lane] = half_squared_chord(source, row, selected(columns, j + lane));
                n_small++;
            }
        }
        if (n_small > 1) TRY(checkpoint(scratch->ctx));
    }
    return OK;
}

// With a large p the powers can leave the range of doubles although the distance does not.
static double rescaled_minkowski(const pairs *source, int64_t row, int64_t column) {
    double largest = 0, sum = 0;
    for (int64_t j = 0; j < source->rows.n_cols; j++) {
        double weight = weight_of(source->weights, j);
        double gap =
            fabs(dense_value(&source->rows, row, j) - dense_value(&source->columns, column, j));
        if (gap == 0 || weight == 0) continue;
        if (gap > largest) {
            sum *= pow(largest / gap, source->p);
            largest = gap;
        }
        sum += weight * pow(gap / largest, source->p);
    }
    return largest * pow(sum, 1 / source->p);
}

static status finish_minkowski(const pairs *source, selection rows, selection columns,
                               block_scratch *scratch) {
    for (int64_t i = 0; i < rows.count; i++) {
        TRY(checkpoint(scratch->ctx));
        double *values = scratch->doubles + i * scratch->stride;
        for (int64_t j = 0; j < columns.count; j++) {
            // libm's pow, unlike exp(log), returns the exact root of an exact power of two.
            values[j] = values[j] > 1e-280 && values[j] <= DBL_MAX
                            ? pow(values[j], 1 / source->p)
                            : rescaled_minkowski(source, selected(rows, i), selected(columns, j));
            if (values[j] > DBL_MAX) return OVERFLOWED;
        }
    }
    return OK;
}

static status finish(const pairs *source, selection rows, selection columns,
                     block_scratch *scratch) {
    double *values = scratch->doubles;
    int64_t size = rows.count * scratch->stride;
    switch (source->kind) {
    case COSINE: return finish_cosine(source, rows, columns, scratch);
    case MINKOWSKI: return finish_minkowski(source, rows, columns, scratch);
    case EUCLIDEAN:
        for (int64_t at = 0; is_sparse(&source->rows) && at < size; at += LANES)
            vec_store(values + at, vec_sqrt(vec_load(values + at)));
        return OK;
    case HAMMING:
        for (int64_t at = 0; at < size; at++) values[at] /= (double)source->rows.n_cols;
        return OK;
    case BRAYCURTIS:
        for (int64_t at = 0; at < size; at += LANES)
            vec_store(values + at,
                      ratio_or_zero(vec_load(values + at), vec_load(scratch->denominators + at)));
        return OK;
    case GOWER: // Rows that share no feature are as far apart as rows can be.
        for (int64_t at = 0; at < size; at += LANES) {
            vec shared = vec_load(scratch->denominators + at);
            vec_store(values + at,
                      vec_where(is_zero(shared), splat(1), vec_load(values + at) / shared));
        }
        return OK;
    case ARC:
        for (int64_t at = 0; at < size; at++) values[at] = arc_of_squared_chord(values[at]);
        return OK;
    default: return OK;
    }
}

static void copy_precomputed(const matrix *table, selection rows, selection columns,
                             block_scratch *scratch) {
    if (!columns.index) {
        stage_rows(table, rows, columns, NULL, scratch->doubles, scratch->stride);
        return;
    }
    for (int64_t i = 0; i < rows.count; i++)
        for (int64_t j = 0; j < columns.count; j++)
            scratch->doubles[i * scratch->stride + j] =
                stored_value(table, selected(rows, i) * table->n_cols + columns.index[j]);
}

status distance_block(const pairs *source, selection rows, selection columns,
                      block_scratch *scratch) {
    scratch->values = scratch->doubles;
    scratch->stride = round_up(columns.count, LANES);
    if (source->kind == PRECOMPUTED) {
        copy_precomputed(&source->rows, rows, columns, scratch);
    } else if (source->kind == CALLBACK) {
        if (source->callback(source->user, rows, columns, scratch->doubles, scratch->stride))
            return INTERRUPTED;
    } else if (source->n_bits) {
        TRY(fill_bit_distances(source, rows, columns, scratch));
    } else {
        if (is_sparse(&source->rows)) sum_sparse_terms(source, rows, columns, scratch);
        else TRY(sum_dense_terms(source, rows, columns, scratch));
        TRY(finish(source, rows, columns, scratch));
    }
    fill_diagonal(source, rows, columns, scratch->doubles, scratch->stride, 0);
    return OK;
}

double exact_distance(const pairs *source, int64_t row, int64_t column, double from_block) {
    if (!is_sparse(&source->rows) || source->kind > MANHATTAN) return from_block;
    double sum =
        sparse_difference(&source->rows, row, &source->columns, column, source->kind != MANHATTAN);
    return source->kind == EUCLIDEAN ? sqrt(sum) : sum;
}

// Returns the most features that one panel of columns can use.
static int64_t panel_features(const matrix *X) {
    if (!is_sparse(X)) return min_int(X->n_cols, BLOCK_FEATURES);
    int64_t longest = 0;
    for (int64_t row = 0; row < X->n_rows; row++)
        longest = max_int(longest, X->starts[row + 1] - X->starts[row]);
    return 1 + min_int(min_int(X->n_cols, n_stored(X)), longest * PANEL);
}

status allocate_block_scratch(const context *ctx, arena *memory, const pairs *source, int count,
                              block_scratch **scratch) {
    // A list may name a row twice, so a block can be larger than the input. Pages that a small
    // problem never touches cost nothing.
    int64_t size = BLOCK_ROWS * BLOCK_COLUMNS;
    int64_t n_features = panel_features(&source->columns);
    ALLOCATE_ZEROS(memory, *scratch, count);
    for (block_scratch *own = *scratch; own < *scratch + count; own++) {
        double *panel, *staged;
        own->ctx = ctx;
        ALLOCATE(memory, own->doubles, size + BLOCK_PADDING);
        ALLOCATE(memory, own->floats, size);
        if (denominator_pass(source->kind)) ALLOCATE(memory, own->denominators, size);
        if (is_sparse(&source->rows)) {
            ALLOCATE_ZEROS(memory, own->slots, source->rows.n_cols);
        } else {
            ALLOCATE(memory, staged, BLOCK_ROWS * round_up(n_features, LANES));
            own->staged = staged;
        }
        // A panel of floats takes the same number of bytes.
        ALLOCATE(memory, panel, n_features * PANEL);
        own->panel = panel;
    }
    return OK;
}
