// Cosine neighbors of sparse rows through an inverted index, which lists the rows of each feature.
//
// A query takes its features from the rarest to the most common, and adds up each column's score in
// floats. Common features have long lists and little weight, so it stops once they cannot matter
// (MaxScore; Turtle and Flood 1995). By the Cauchy-Schwarz inequality, the rest of a cosine is at
// most the norm of the query's remaining features times the column's norm over those features.
// Columns that may still be within reach are measured exactly.
#include "containers/heap.h"
#include "neighbors/search.h"

// A feature is common at level l if it is in at least one column in COMMON_SHARE / 4^l.
#define N_LEVELS 4
#define COMMON_SHARE 512
// Reading this many entries of a list costs as much as measuring one column.
#define ENTRIES_PER_MEASURE 16

typedef struct {
    int32_t column;
    float value; // The value is that of the normalized row.
} posting;

typedef struct {
    // A score is 0 until the query touches the column, and -infinity once it is measured.
    float *scores;
    int32_t *touched;
    double *query;      // Dense, and all 0 between queries.
    double *lengths;    // These are the lengths of the lists of the query's features.
    int32_t *positions; // These are the positions of those features in the query's row.
    heap best;
} index_scratch;

typedef struct inverted_index {
    int64_t *starts; // For each feature, and one more.
    posting *postings;
    // For each level and column, this is the unit row's norm over its common features.
    float *common_lengths;
    index_scratch *scratch;
} inverted_index;

static int64_t shortest_common_list(int64_t n_columns, int level) {
    return n_columns * (1 << 2 * level) / COMMON_SHARE;
}

static status fill_index(const context *ctx, const matrix *X, inverted_index *index) {
    int64_t n = X->n_rows, *starts = index->starts, unchecked = 0;
    for (int64_t at = 0; at < n_stored(X); at++) starts[X->columns[at] + 2]++;
    for (int64_t row = 0; row < n; row++) {
        double squares[N_LEVELS] = {0};
        for (int64_t at = X->starts[row]; at < X->starts[row + 1]; at++) {
            double value = stored_value(X, at) * X->row_scale[row];
            for (int level = 0; level < N_LEVELS; level++)
                squares[level] += starts[X->columns[at] + 2] >= shortest_common_list(n, level)
                                      ? value * value
                                      : 0;
        }
        for (int level = 0; level < N_LEVELS; level++)
            index->common_lengths[level * n + row] = (float)sqrt(squares[level]);
        TRY(check_after(ctx, 1 + X->starts[row + 1] - X->starts[row], &unchecked));
    }
    for (int64_t j = 0; j < X->n_cols; j++) starts[j + 2] += starts[j + 1];
    for (int32_t row = 0; row < n; row++) {
        for (int64_t at = X->starts[row]; at < X->starts[row + 1]; at++)
            index->postings[starts[X->columns[at] + 1]++] =
                (posting){row, (float)(stored_value(X, at) * X->row_scale[row])};
        TRY(check_after(ctx, 1 + X->starts[row + 1] - X->starts[row], &unchecked));
    }
    return OK;
}

status index_init(searcher *search, arena *memory, int n_workers) {
    const matrix *queries = &search->problem->source.rows, *X = &search->problem->source.columns;
    int64_t n = X->n_rows, longest = 0;
    for (int64_t row = 0; row < queries->n_rows; row++)
        longest = max_int(longest, queries->starts[row + 1] - queries->starts[row]);
    inverted_index *index;
    ALLOCATE(memory, index, 1);
    ALLOCATE_ZEROS(memory, index->starts, X->n_cols + 2);
    ALLOCATE(memory, index->postings, n_stored(X));
    ALLOCATE(memory, index->common_lengths, N_LEVELS * n);
    ALLOCATE(memory, index->scratch, n_workers);
    for (index_scratch *own = index->scratch; own < index->scratch + n_workers; own++) {
        ALLOCATE_ZEROS(memory, own->scores, n);
        ALLOCATE(memory, own->touched, n + 1);
        ALLOCATE_ZEROS(memory, own->query, X->n_cols);
        ALLOCATE(memory, own->lengths, longest);
        ALLOCATE(memory, own->positions, longest);
        ALLOCATE(memory, own->best.keys, n);
        ALLOCATE(memory, own->best.items, n);
    }
    search->index = index;
    return fill_index(search->ctx, X, index);
}

// One query's search.
typedef struct {
    const pairs *source;
    const inverted_index *index;
    index_scratch own;
    collector *found;
    int64_t row, i, n_touched;
    double slack; // This bounds the rounding error of a score, and of the norms that go with it.
} lookup;

// Computes the same sum as a block of distances, since features that the query lacks add exactly 0.
static void measure(lookup *q, int32_t column) {
    const matrix *A = &q->source->rows, *B = &q->source->columns;
    double sum = 0;
    for (int64_t at = B->starts[column]; at < B->starts[column + 1]; at++)
        sum += q->own.query[B->columns[at]] * stored_value(B, at);
    double distance = 1 - sum * (B->row_scale[column] * A->row_scale[q->row]);
    if (distance < SMALL_ANGLE) distance = 0.5 * sparse_difference(A, q->row, B, column, true);
    if (q->source->same && column == q->row) distance = 0;
    offer(q->found, q->i, column, distance < 2 ? distance : 2);
    q->own.scores[column] = -INFINITY;
}

// This is added to every touched score, so that it is never 0.
#define TOUCHED 4.0f

static void add_list(lookup *q, int32_t feature, float value) {
    float *scores = q->own.scores;
    int32_t *end = q->own.touched + q->n_touched;
    const posting *last = q->index->postings + q->index->starts[feature + 1];
    for (const posting *at = q->index->postings + q->index->starts[feature]; at < last; at++) {
        float score = scores[at->column];
        *end = at->column;
        end += score == 0;
        scores[at->column] = score + (float)(score == 0) * TOUCHED + value * at->value;
    }
    q->n_touched = end - q->own.touched;
}

// Measures the columns of highest score, so that the reach falls.
static void measure_best(lookup *q) {
    heap best = {q->own.best.keys, q->own.best.items};
    int64_t count = q->found->n_nearest;
    float least = 0;
    for (int64_t at = 0; count && at < q->n_touched; at++) {
        int32_t column = q->own.touched[at];
        if (q->own.scores[column] <= least) continue;
        if (best.count < count) heap_push(&best, LEAST_ON_TOP, q->own.scores[column], column);
        else heap_replace_top(&best, LEAST_ON_TOP, q->own.scores[column], column);
        if (best.count == count) least = (float)best.keys[0];
    }
    for (int64_t at = 0; at < best.count; at++) measure(q, best.items[at]);
}

INLINE double least_cosine(const lookup *q) { return 1 - q->found->reach[q->i] - q->slack; }

// Measures the touched columns that may be within reach. `rest` is the query's norm over the
// features that were skipped, whose lists all have at least `shortest` entries.
static void measure_touched(lookup *q, double rest, int64_t shortest) {
    int64_t n = q->source->columns.n_rows;
    int level = N_LEVELS - 1;
    while (level >= 0 && shortest < shortest_common_list(n, level)) level--;
    const float *common = level < 0 ? NULL : q->index->common_lengths + level * n;
    for (int64_t at = 0; at < q->n_touched; at++) {
        int32_t column = q->own.touched[at];
        double most = q->own.scores[column] - TOUCHED + rest * (common ? common[column] : 1);
        if (most > -INFINITY && most >= least_cosine(q)) measure(q, column);
    }
}

// Columns that share no feature with the query are at the distance 1, and lower ones are preferred.
static void offer_untouched(const lookup *q) {
    for (int32_t column = 0; column < q->source->columns.n_rows; column++)
        if (q->own.scores[column] == 0 && !offer(q->found, q->i, column, 1)) return;
}

static status look_up(const context *ctx, lookup *q) {
    const matrix *A = &q->source->rows;
    int64_t first = A->starts[q->row], count = A->starts[q->row + 1] - first, taken = 0;
    // `rest` is the query's squared norm over the features not yet taken.
    double scale = A->row_scale[q->row], rest = 1;
    for (int32_t position = 0; position < count; position++) {
        int32_t feature = A->columns[first + position];
        q->own.query[feature] = stored_value(A, first + position);
        q->own.lengths[position] =
            (double)(q->index->starts[feature + 1] - q->index->starts[feature]);
        q->own.positions[position] = position;
    }
    TRY(sort_by_key(ctx, q->own.lengths, q->own.positions, count));
    q->slack = (double)(count + 16) * 0x1p-20;
    for (int64_t n_ranked = 0, unchecked = 0; taken < count; taken++) {
        int64_t length = (int64_t)q->own.lengths[taken];
        bool is_long = length > q->n_touched / 2 + ENTRIES_PER_MEASURE * q->found->n_nearest;
        if (is_long && q->n_touched > 2 * n_ranked) {
            measure_best(q);
            n_ranked = q->n_touched;
        }
        if (is_long && sqrt(rest + q->slack) < least_cosine(q)) break;
        int32_t feature = A->columns[first + q->own.positions[taken]];
        double value = q->own.query[feature] * scale;
        add_list(q, feature, (float)value);
        rest = fmax(0, rest - value * value);
        TRY(check_after(ctx, length, &unchecked));
    }
    if (taken == count) measure_best(q);
    if (taken == count) measure_touched(q, 0, 0);
    else measure_touched(q, sqrt(rest + q->slack), (int64_t)q->own.lengths[taken]);
    if (taken == count) offer_untouched(q);
    for (int64_t at = 0; at < q->n_touched; at++) q->own.scores[q->own.touched[at]] = 0;
    for (int64_t at = first; at < first + count; at++) q->own.query[A->columns[at]] = 0;
    return OK;
}

status search_index(const searcher *search, int worker, selection queries, collector *found) {
    for (int64_t i = 0, unchecked = 0; i < queries.count; i++) {
        lookup q = {&search->problem->source,       search->index,
                    search->index->scratch[worker], found,
                    selected(queries, i),           i};
        if (found->reach[i] >= 0) TRY(look_up(search->ctx, &q));
        TRY(check_after(search->ctx, 64 + q.n_touched, &unchecked));
    }
    return OK;
}
