// A block of distances between rows of packed bits. The tile counts the bits that each pair shares,
// and the metric's formula turns the counts into exact doubles.
#include "distances/bit_rows.h"
#include "distances/block.h"

static void copy_words(const matrix *X, selection rows, selection words, float *staged) {
    int64_t n_bytes = min_int(4 * words.count, X->n_cols - 4 * words.first);
    for (int64_t i = 0; i < rows.count; i++, staged += words.count) {
        staged[words.count - 1] = 0;
        memcpy(staged, (const uint8_t *)dense_row(X, selected(rows, i)) + 4 * words.first, n_bytes);
    }
}

void point_at_words(const matrix *X, selection rows, selection words, float *staged,
                    const float **pointers) {
    bool is_aligned = X->n_cols % 4 == 0 && (uintptr_t)X->values % 4 == 0;
    if (!is_aligned) copy_words(X, rows, words, staged);
    for (int64_t i = 0; i < rows.count; i++)
        pointers[i] = is_aligned ? (const float *)dense_row(X, selected(rows, i)) + words.first
                                 : staged + i * words.count;
    for (int64_t i = rows.count; i % BIT_TILE_ROWS; i++) pointers[i] = pointers[0];
}

void pack_words(const matrix *X, selection rows, selection words, float *panel) {
    float staged[PANEL * PACK_WORDS + LANES];
    int64_t n_padded = round_up(rows.count, LANES);
    for (int64_t first = 0; first < words.count; first += PACK_WORDS) {
        selection part = slice(words, first, PACK_WORDS);
        copy_words(X, rows, part, staged);
        memset(staged + rows.count * part.count, 0, (n_padded - rows.count) * part.count * 4);
        transpose(staged, part.count, n_padded, part.count, panel + first * PANEL, PANEL);
    }
}

// This is one run of words, between one panel and all the rows of a block.
typedef struct {
    const float *rows[BLOCK_ROWS];
    int64_t n_rows;
    selection words;
} word_run;

// Adds to the counts of earlier runs, which are BLOCK_COLUMNS to a row.
INLINE void count_vectors(bool by_lanes, int n_vecs, const word_run *run, const float *panel,
                          int32_t *counts) {
    const tile_shape shape = {BIT_TILE_ROWS, n_vecs};
    for (int64_t i = 0; i < run->n_rows;
         i += BIT_TILE_ROWS, counts += BIT_TILE_ROWS * BLOCK_COLUMNS) {
        count_tile sums = {0};
        if (run->words.first)
            FOR_TILE(shape, r, v) sums[r][v] = load_ints(counts + r * BLOCK_COLUMNS + v * LANES);
        bit_tile(sums, by_lanes, shape, panel, run->rows + i, run->words.count);
        FOR_TILE(shape, r, v) store_ints(counts + r * BLOCK_COLUMNS + v * LANES, sums[r][v]);
    }
}

INLINE void count_panel(bool by_lanes, const word_run *run, const float *panel, int64_t n_points,
                        int32_t *counts) {
    if (n_points > PANEL - LANES) count_vectors(by_lanes, TILE_VECS, run, panel, counts);
    else
        for (int64_t first = 0; first < n_points; first += LANES)
            count_vectors(by_lanes, 1, run, panel + first, counts + first);
}

static status count_shared_bits(const pairs *source, selection rows, selection columns,
                                block_scratch *scratch, int32_t *counts) {
    bool by_lanes = counts_by_lanes(scratch->ctx);
    selection words = all_words(&source->rows);
    word_run run;
    run.n_rows = rows.count;
    for (int64_t first = 0; first < words.count; first += PACK_WORDS) {
        if (first) TRY(checkpoint(scratch->ctx));
        run.words = slice(words, first, PACK_WORDS);
        point_at_words(&source->rows, rows, run.words, scratch->staged, run.rows);
        for (int64_t j = 0; j < columns.count; j += PANEL) {
            selection points = slice(columns, j, PANEL);
            pack_words(&source->columns, points, run.words, scratch->panel);
            if (by_lanes) count_panel(true, &run, scratch->panel, points.count, counts + j);
            else count_panel(false, &run, scratch->panel, points.count, counts + j);
        }
    }
    return OK;
}

// With a constant `kind`, the compiler vectorizes the inner loop.
INLINE void finish_as(metric_kind kind, const pairs *source, selection rows, selection columns,
                      const int32_t *counts, block_scratch *scratch) {
    double n_bits = (double)source->n_bits, popcounts[BLOCK_COLUMNS] = {0};
    int64_t stride = scratch->stride;
    for (int64_t j = 0; j < columns.count; j++)
        popcounts[j] = popcount_of(&source->columns, selected(columns, j));
    for (int64_t i = 0; i < rows.count; i++, counts += BLOCK_COLUMNS) {
        double own = popcount_of(&source->rows, selected(rows, i));
        double *out = scratch->doubles + i * stride;
        for (int64_t j = 0; j < stride; j++)
            out[j] = bit_distance(kind, n_bits, own, popcounts[j], counts[j]);
    }
}

status fill_bit_distances(const pairs *source, selection rows, selection columns,
                          block_scratch *scratch) {
    int32_t *counts = (int32_t *)scratch->floats;
    TRY(count_shared_bits(source, rows, columns, scratch, counts));
    if (source->kind == HAMMING) finish_as(HAMMING, source, rows, columns, counts, scratch);
    else if (source->kind == JACCARD) finish_as(JACCARD, source, rows, columns, counts, scratch);
    else if (source->kind == DICE) finish_as(DICE, source, rows, columns, counts, scratch);
    else finish_as(source->kind, source, rows, columns, counts, scratch);
    return OK;
}
