// Initial guesses give a search a small reach from the start. They never decide a result.
#include "containers/heap.h"
#include "screen/band.h"

void bound_ranks(const screen_band *band, int64_t rank, float *bounds) {
    const band_state *state = band->state;
    for (int64_t first = 0; first < state->n_columns; first += LANES) {
        int32_t rows[LANES];
        vec least[MOST_RANKS]; // In rising order.
        list_columns(state, first, rows);
        for (int64_t at = 0; at <= rank; at++) least[at] = splat(INFINITY);
        ivec products[SCREEN_QUERIES], corrections = gather_corrections(state->table, rows);
        body_lanes columns = gather_sizes(state->table, rows);
        multiply_columns(state, row_range(0, band->n_queries), rows, false, products);
        for (int64_t i = 0; i < band->n_queries; i++)
            products[i] = (ivec)bounds_from(state->map, splat_sizes(state->own.rows[i].body),
                                            columns, products[i] + corrections)
                              .ceilings;
        for (int64_t i = 0; i < band->n_queries; i++) {
            for (int64_t at = rank; at > 0; at--)
                least[at] = vec_min(least[at], vec_max(least[at - 1], (vec)products[i]));
            least[0] = vec_min(least[0], (vec)products[i]);
        }
        vec_store(bounds + first, least[rank]);
    }
}

void guess_nearest(screen_band *band, const screened_rows *table, int64_t count, int32_t *guesses) {
    band_state *state = band->state;
    int64_t n_words = state->map->depth / 4;
    // A key holds a column's score above its 8-bit index in the block, so one maximum finds both.
    int32_t keys[SCREEN_QUERIES], nearest[SCREEN_QUERIES];
    for (int64_t block = 0; block < ceil_div(count, BLOCK_COLUMNS); block++) {
        load_columns(band, table, block_of(count, BLOCK_COLUMNS, block), false);
        for (int64_t j = 0; j < round_up(state->n_columns, TILE_ROWS); j++)
            if (j >= state->n_columns || state->column_half_norms[j] == ALWAYS_NEAR)
                state->column_half_norms[j] = 1 << 22;
        for (int64_t first = 0; first < band->n_queries; first += PANEL) {
            ivec best[TILE_VECS];
            FOR_TILE_VECS(v) best[v] = splat_int(INT32_MIN);
            for (int64_t j = 0; j < state->n_columns; j += TILE_ROWS) {
                tile sums;
                short_byte_tile(sums, WHOLE_TILE, state->panels + first * n_words, state->heads + j,
                                state->corrections + j, n_words);
                FOR_TILE(WHOLE_TILE, r, v)
                    best[v] = int_max(
                        best[v], (short_total(sums[r][v]) - state->column_half_norms[j + r]) * 256 +
                                     (int32_t)(j + r));
            }
            memcpy(keys + first, best, sizeof best);
        }
        for (int64_t i = 0; i < band->n_queries; i++) {
            if (block > 0 && keys[i] <= nearest[i]) continue;
            nearest[i] = keys[i];
            guesses[i] = (int32_t)min_int(block * BLOCK_COLUMNS + (keys[i] & 255), count - 1);
        }
    }
}

void guess_several(screen_band *band, const screened_rows *table, int64_t count, int64_t n_ranks,
                   double *keys, int32_t *guesses) {
    band_state *state = band->state;
    int64_t n_words = state->map->depth / 4;
    int32_t limits[SCREEN_QUERIES]; // The highest score that each query still wants.
    for (int64_t i = 0; i < SCREEN_QUERIES; i++)
        limits[i] = i < band->n_queries ? WIDEST_LIMIT : NO_LIMIT;
    for (int64_t at = 0; at < band->n_queries * n_ranks; at++) {
        keys[at] = WIDEST_LIMIT;
        guesses[at] = 0;
    }
    for (int64_t block = 0; block < ceil_div(count, BLOCK_COLUMNS); block++) {
        load_columns(band, table, block_of(count, BLOCK_COLUMNS, block), false);
        for (int64_t first = 0; first < band->n_queries; first += PANEL)
            for (int64_t j = 0; j < state->n_columns; j += TILE_ROWS) {
                tile sums;
                ivec scores[TILE_ROWS][TILE_VECS];
                uint64_t wanted[TILE_ROWS] = {0}, any = 0;
                short_byte_tile(sums, WHOLE_TILE, state->panels + first * n_words, state->heads + j,
                                state->corrections + j, n_words);
                FOR_TILE(WHOLE_TILE, r, v) {
                    scores[r][v] = state->column_half_norms[j + r] - short_total(sums[r][v]);
                    ivec limit = load_ints(limits + first + v * LANES);
                    any |= wanted[r] |= (uint64_t)int_lanes_at_most(scores[r][v], limit)
                                        << v * LANES;
                }
                for (int r = 0; any && r < TILE_ROWS; r++)
                    for (uint64_t bits = wanted[r]; bits; bits &= bits - 1) {
                        int64_t lane = __builtin_ctzll(bits), i = first + lane;
                        int32_t score = scores[r][lane / LANES][lane % LANES];
                        heap best = {keys + i * n_ranks, guesses + i * n_ranks, n_ranks};
                        if (score >= limits[i]) continue;
                        heap_replace_top(&best, GREATEST_ON_TOP, score, state->columns[j + r]);
                        limits[i] = (int32_t)best.keys[0];
                    }
            }
    }
}
