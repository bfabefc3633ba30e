// The kept rows are the greedy maximal independent set of the graph of near pairs. Both steps are
// linear in the number of pairs, and neither depends on their order.
#include "duplicates/duplicates.h"

#include "containers/sort.h"
#include "runtime/memory.h"

status keep_in_order(const context *ctx, const int32_t *earlier, const int32_t *later,
                     int64_t n_pairs, int64_t n, uint8_t *is_kept) {
    SCOPED_ARENA(memory);
    int64_t *starts, unchecked = 0;
    int32_t *followers;
    ALLOCATE_ZEROS(&memory, starts, n + 2);
    ALLOCATE(&memory, followers, n_pairs);
    for (int64_t i = 0; i < n_pairs; i++) {
        starts[earlier[i] + 2]++;
        TRY(check_after(ctx, 1, &unchecked));
    }
    for (int64_t row = 0; row < n; row++) starts[row + 2] += starts[row + 1];
    for (int64_t i = 0; i < n_pairs; i++) {
        followers[starts[earlier[i] + 1]++] = later[i];
        TRY(check_after(ctx, 1, &unchecked));
    }
    for (int64_t row = 0; row < n; row++) is_kept[row] = true;
    for (int64_t row = 0; row < n; row++) {
        if (!is_kept[row]) continue;
        for (int64_t at = starts[row]; at < starts[row + 1]; at++)
            is_kept[followers[at]] = followers[at] == row;
        TRY(check_after(ctx, 1 + starts[row + 1] - starts[row], &unchecked));
    }
    return OK;
}

status offer_kept_rows(const context *ctx, const replacements *best, const int32_t *kept,
                       const int32_t *rows, const double *distances, int64_t n_pairs) {
    for (int64_t i = 0, unchecked = 0; i < n_pairs; i++)
        for (int32_t row = rows[i]; row >= 0; row = best->next_copy[row]) {
            TRY(check_after(ctx, 4, &unchecked));
            if (best->turns[kept[i]] >= best->turns[row]) continue;
            bool is_first = best->nearest[row] == row;
            if (is_first || comes_before(distances[i], kept[i], best->distances[row],
                                         (int32_t)best->nearest[row])) {
                best->nearest[row] = kept[i];
                best->distances[row] = distances[i];
            }
        }
    return OK;
}
