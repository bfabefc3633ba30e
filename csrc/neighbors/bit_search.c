// A brute-force search of packed bits. Queries lie across the tile's lanes, and each query's reach
// is tested in registers, so only the near pairs are turned into distances.
//
// With a, b and c as in distances/bit_rows.h, a pair is within a reach only if
//
//     c >= slope (a + b) - offset.
//
// Since c <= min(a, b), that also confines b to a range around a (Swamidass and Baldi 2007). The
// queries are sorted by a, so a band can skip the columns outside the ranges of all its queries.
#include "containers/sort.h"
#include "distances/bit_rows.h"
#include "neighbors/search.h"

#define ROWS_PER_TASK 4096
// The bound is computed in floats. This many times the number of bits covers their rounding.
#define ROUNDING_SLACK 0x1p-19

typedef struct bit_index {
    int32_t *popcounts;     // For each column.
    float *panels, *staged; // For each worker, these have a band and a block of words.
    int64_t panels_size, staged_size;
} bit_index;

typedef struct {
    const matrix *X;
    int32_t *popcounts;
} counting;

static status count_rows(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const counting *job = argument;
    selection rows = block_of(job->X->n_rows, ROWS_PER_TASK, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        job->popcounts[row] = popcount_of(job->X, row);
    return OK;
}

static status find_popcounts(const context *ctx, arena *memory, const matrix *X, int32_t **out) {
    ALLOCATE(memory, *out, X->n_rows);
    return parallel_for(ctx, ceil_div(X->n_rows, ROWS_PER_TASK), count_rows, &(counting){X, *out});
}

status order_by_popcount(const context *ctx, const matrix *X, int32_t *order) {
    SCOPED_ARENA(memory);
    int64_t n_values = 8 * X->n_cols + 1, *starts;
    int32_t *popcounts;
    TRY(find_popcounts(ctx, &memory, X, &popcounts));
    ALLOCATE(&memory, starts, n_values + 1);
    group_by_label(popcounts, X->n_rows, n_values, order, starts);
    return OK;
}

status bits_init(searcher *search, arena *memory, int n_workers) {
    const pairs *source = &search->problem->source;
    int64_t n_words = all_words(&source->rows).count;
    bit_index *index;
    ALLOCATE(memory, index, 1);
    index->panels_size = round_up(min_int(source->rows.n_rows, BAND_ROWS), PANEL) * n_words;
    index->staged_size = BLOCK_COLUMNS * n_words;
    ALLOCATE(memory, index->panels, n_workers * index->panels_size);
    ALLOCATE(memory, index->staged, n_workers * index->staged_size);
    search->bits = index;
    return find_popcounts(search->ctx, memory, &source->columns, &index->popcounts);
}

// One band's search.
typedef struct {
    const pairs *source;
    collector *found;
    int64_t n_queries, n_words;
    float *panels;
    // A pair passes if c - slope b is at least the query's least score, which is infinite if the
    // query needs no more neighbors.
    float popcounts[BAND_ROWS], slopes[BAND_ROWS], least_scores[BAND_ROWS];

    // This is the current block.
    int64_t n_columns;
    int32_t columns[BLOCK_COLUMNS];
    float column_popcounts[BLOCK_COLUMNS];
    const float *words[BLOCK_COLUMNS];
    int32_t biases[BLOCK_COLUMNS];
} band;

static void follow_reach(band *b, int64_t i) {
    double reach = b->found->reach[i], r = reach < 0 ? 0 : reach < 1 ? reach : 1;
    double n = (double)b->source->n_bits, slope = 0.5, offset = 0;
    switch (b->source->kind) {
    case HAMMING: offset = r * n / 2; break;
    case ROGERS_TANIMOTO: offset = r * n / (4 - 2 * r); break;
    case JACCARD: slope = (1 - r) / (2 - r); break;
    case DICE: slope = (1 - r) / 2; break;
    default: slope = (2 - 2 * r) / (4 - 3 * r); // SOKAL_SNEATH
    }
    b->slopes[i] = (float)slope;
    b->least_scores[i] =
        reach < 0 ? INFINITY : (float)(slope * b->popcounts[i] - offset - ROUNDING_SLACK * n);
}

// Finds the range of popcounts that some query can still reach. It is empty if no query is open.
static void find_range(const band *b, int32_t *least, int32_t *most) {
    vec lows = splat(INFINITY), highs = splat(-INFINITY);
    for (int64_t i = 0; i < b->n_queries; i += LANES) {
        vec slopes = vec_load(b->slopes + i), scores = vec_load(b->least_scores + i);
        lows = vec_min(lows, scores / (1 - slopes));
        highs = vec_max(highs,
                        (vec_load(b->popcounts + i) - scores) / vec_max(slopes, splat(0x1p-60f)));
    }
    float n_bits = (float)b->source->n_bits;
    *least = (int32_t)ceilf(fminf(min_of_lanes(lows), n_bits + 1));
    *most = (int32_t)floorf(fmaxf(-1, fminf(max_of_lanes(highs), n_bits)));
}

// Offers the pairs that pass, between a vector of queries and the tile's columns from j on. The
// `sums` are counts of shared bits, plus each column's bias.
__attribute__((noinline)) static void offer_passing(band *b, const int32_t *sums, int64_t first,
                                                    int64_t j) {
    // The pairs are listed first, so that the loop's end is the only unpredictable branch.
    int32_t passed[BIT_TILE_ROWS * LANES + 16], *end = passed;
    for (int64_t r = 0; r < min_int(BIT_TILE_ROWS, b->n_columns - j); r++) {
        vec shared = __builtin_convertvector(load_ints(sums + r * LANES) - b->biases[j + r], vec);
        vec scores = shared - vec_load(b->slopes + first) * b->column_popcounts[j + r];
        end = append_lanes(end, mask_bits(lanes_at_most(vec_load(b->least_scores + first), scores)),
                           r * LANES);
    }
    for (const int32_t *at = passed; at < end; at++) {
        int64_t i = first + *at % LANES, position = j + *at / LANES;
        double reach = b->found->reach[i];
        offer(b->found, i, b->columns[position],
              bit_distance(b->source->kind, (double)b->source->n_bits, b->popcounts[i],
                           b->column_popcounts[position], sums[*at] - b->biases[position]));
        if (b->found->reach[i] != reach) follow_reach(b, i);
    }
}

// A first test uses the least slope of these queries for all of them. The term in b can then start
// the sums, as a column's bias, and costs nothing for each pair.
static void set_biases(band *b, selection queries) {
    vec slopes = splat(1);
    for (int64_t i = 0; i < queries.count; i += LANES)
        slopes = vec_min(slopes, vec_load(b->slopes + queries.first + i));
    float slope = min_of_lanes(slopes);
    for (int64_t j = 0; j < BLOCK_COLUMNS; j++)
        b->biases[j] = -(int32_t)(slope * b->column_popcounts[j]);
}

INLINE void meet_vectors(band *b, bool by_lanes, int n_vecs, int64_t first) {
    const tile_shape shape = {BIT_TILE_ROWS, n_vecs};
    const float *panel = b->panels + first / PANEL * PANEL * b->n_words + first % PANEL;
    set_biases(b, row_range(first, n_vecs * LANES));
    for (int64_t j = 0; j < b->n_columns; j += BIT_TILE_ROWS) {
        count_tile sums;
        FOR_TILE(shape, r, v) sums[r][v] = splat_int(b->biases[j + r]);
        bit_tile(sums, by_lanes, shape, panel, b->words + j, b->n_words);
        uint64_t passed = 0;
        FOR_UNROLLED(v, n_vecs) {
            ivec best = sums[0][v];
            FOR_UNROLLED(r, BIT_TILE_ROWS) best = r ? int_max(best, sums[r][v]) : best;
            mask passes = lanes_at_most(vec_load(b->least_scores + first + v * LANES),
                                        __builtin_convertvector(best, vec));
            passed |= (uint64_t)mask_bits(passes) << v * LANES;
        }
        if (__builtin_expect(!passed, 1)) continue;
        int32_t kept[TILE_VECS][BIT_TILE_ROWS * LANES];
        FOR_TILE(shape, r, v) store_ints(kept[v] + r * LANES, sums[r][v]);
        do {
            int v = __builtin_ctzll(passed) / LANES;
            passed &= ~((uint64_t)first_lanes(LANES) << v * LANES);
            offer_passing(b, kept[v], first + v * LANES, j);
        } while (passed);
    }
}

INLINE void meet_columns(band *b, bool by_lanes) {
    int64_t first = 0;
    for (; b->n_queries - first > PANEL - LANES; first += PANEL)
        meet_vectors(b, by_lanes, TILE_VECS, first);
    for (; first < b->n_queries; first += LANES) meet_vectors(b, by_lanes, 1, first);
}

// Fills the block with the next columns whose popcounts are within reach.
static void gather_columns(band *b, const int32_t *popcounts, column_block_order *order,
                           selection *rest) {
    int32_t least, most;
    find_range(b, &least, &most);
    int64_t count = 0;
    while (least <= most && count < BLOCK_COLUMNS && (rest->count || order->n_left)) {
        if (rest->count == 0) *rest = next_column_block(order);
        selection part = slice(*rest, 0, BLOCK_COLUMNS - count);
        int32_t kept[BLOCK_COLUMNS + 16], *end = kept;
        for (int64_t first = 0; first < part.count; first += LANES) {
            unsigned within = 0;
            for (int lane = 0; lane < min_int(LANES, part.count - first); lane++) {
                int32_t popcount = popcounts[selected(part, first + lane)];
                within |= (unsigned)((popcount >= least) & (popcount <= most)) << lane;
            }
            end = append_lanes(end, within, first);
        }
        for (const int32_t *at = kept; at < end; at++)
            b->columns[count++] = (int32_t)selected(part, *at);
        *rest = slice(*rest, part.count, BLOCK_COLUMNS);
    }
    b->n_columns = count;
    for (int64_t j = 0; j < count; j++) b->column_popcounts[j] = (float)popcounts[b->columns[j]];
}

status search_bits(const searcher *search, int worker, selection queries, column_block_order order,
                   collector *found) {
    const pairs *source = &search->problem->source;
    const bit_index *index = search->bits;
    selection words = all_words(&source->rows), rest = {0};
    band b = {source, found, queries.count, words.count,
              index->panels + worker * index->panels_size};
    for (int64_t first = 0; first < queries.count; first += PANEL)
        pack_words(&source->rows, slice(queries, first, PANEL), words,
                   b.panels + first * words.count);
    for (int64_t i = 0; i < queries.count; i++) {
        b.popcounts[i] = (float)popcount_of(&source->rows, selected(queries, i));
        follow_reach(&b, i);
    }
    for (int64_t i = queries.count; i % LANES; i++) {
        b.least_scores[i] = INFINITY;
        b.slopes[i] = 0.5f;
    }
    for (bool by_lanes = counts_by_lanes(search->ctx);;) {
        gather_columns(&b, index->popcounts, &order, &rest);
        if (b.n_columns == 0) return OK;
        TRY(checkpoint(search->ctx));
        point_at_words(&source->columns, row_list(b.columns, b.n_columns), words,
                       index->staged + worker * index->staged_size, b.words);
        if (by_lanes) meet_columns(&b, true);
        else meet_columns(&b, false);
    }
}

// The rows are sorted by popcount, and each band is compared with the rows up to its own end.
typedef struct {
    context *ctx;
    const searcher *search;
    pair_collector *found;
    selection rows;
} pairs_job;

typedef struct {
    collector found;
    const pairs_job *job;
    selection queries;
} pairs_band;

static void take_pair_once(collector *found, int64_t i, int32_t column, double distance) {
    const pairs_band *own = (pairs_band *)found;
    const int32_t *popcounts = own->job->search->bits->popcounts, row = own->queries.index[i];
    pair_collector *all = own->job->found;
    if (all->has_ended) found->reach[i] = -1;
    else if (comes_before(popcounts[column], column, popcounts[row], row) &&
             !all->take(all, row, column, distance))
        all->has_ended = true;
}

static status meet_earlier_rows(void *argument, int64_t task, int worker) {
    const pairs_job *job = argument;
    if (job->found->has_ended) return OK;
    // The longest tasks go first, so that the threads finish together.
    int64_t end = job->rows.count - task * BAND_ROWS, first = max_int(0, end - BAND_ROWS);
    pairs_band own = {{take_pair_once}, job, slice(job->rows, first, end - first)};
    open_collector(&own.found, own.queries.count, job->found->radius, 0);
    double left = (double)end / (double)job->rows.count;
    report_progress(job->ctx, 1 - left * left);
    return search_band(job->search, worker, own.queries, slice(job->rows, 0, end), &own.found);
}

status search_bit_pairs(context *ctx, const searcher *search, int n_workers,
                        pair_collector *found) {
    SCOPED_ARENA(memory);
    const matrix *X = &search->problem->source.columns;
    int32_t *order;
    ALLOCATE(&memory, order, X->n_rows);
    TRY(order_by_popcount(ctx, X, order));
    pairs_job job = {ctx, search, found, row_list(order, X->n_rows)};
    context team = {.n_threads = n_workers, .root = ctx->root};
    return parallel_for(&team, ceil_div(X->n_rows, BAND_ROWS), meet_earlier_rows, &job);
}
