// Ward's searches through the screen. A cost c between clusters of sizes a and b corresponds to the
// squared distance c (1 / a + 1 / b), so the columns are sorted by size, and each block has its own
// radii. Upper bounds lower a search's limit, and only the few clusters left at the end are
// measured.
#include "containers/sort.h"
#include "hierarchy/ward.h"

// Over the whole method a row takes part in about this many searches.
#define SEARCHES_PER_ROW 2
#define MOST_CANDIDATES 2048
// Covers the few roundings between a distance and a cost.
#define MARGIN (1 + 1e-12)

status ward_screen_init(ward *w, arena *memory, const matrix *X, int n_workers) {
    double n = (double)X->n_rows;
    screen_job job = {X, X, SEARCHES_PER_ROW * n * n, 2 * n, 3, .plain_cost = COST_IN_DOUBLES};
    TRY(plan_screen(w->ctx, memory, &job, &w->map));
    if (!w->map.depth) return OK;
    ALLOCATE(memory, w->clusters_of_rows, X->n_rows);
    ALLOCATE(memory, w->by_size, X->n_rows);
    ALLOCATE(memory, w->sorted_sizes, X->n_rows);
    TRY(allocate_bands(memory, &w->map, n_workers, SEARCHES_PER_TASK, &w->bands));
    return screen_matrix(w->ctx, memory, &w->map, X, &w->screened);
}

status screen_means(const ward *w, selection rows) {
    matrix means = dense_matrix(w->now.high, FLOAT64, w->merges.n, w->d);
    return screen_rows(w->ctx, &w->map, &means, rows, &w->screened);
}

status sort_by_size(ward *w) {
    for (int32_t cluster = 0; cluster < w->m; cluster++) {
        w->clusters_of_rows[w->by_size[cluster] = w->now.rows[cluster]] = cluster;
        w->sorted_sizes[cluster] = w->now.sizes[cluster];
    }
    return sort_by_key(w->ctx, w->sorted_sizes, w->by_size, w->m);
}

typedef struct {
    int32_t search, other;
    double least_cost;
} candidate;

typedef struct {
    int64_t count;
    candidate listed[MOST_CANDIDATES];
} candidates;

// The latest candidates are measured first, since each was listed only if it might beat the
// earlier.
static void measure_candidates(const ward *w, ward_search *searches, candidates *found) {
    while (found->count > 0) {
        candidate next = found->listed[--found->count];
        if (next.least_cost <= searches[next.search].limit)
            consider_partner(w, &searches[next.search], next.other);
    }
}

static void note_pair(const ward *w, ward_search *searches, open_pair pair, int32_t other,
                      candidates *found) {
    ward_search *s = &searches[pair.query];
    double a = w->now.sizes[s->cluster], b = w->now.sizes[other];
    if (other == s->cluster || b == 0) return;
    double to_cost = sqrt(a * b / (a + b)) / w->map.scale, least = pair.floor * to_cost / MARGIN;
    if (least * least > s->limit) return;
    s->limit = smaller(
        s->limit, limit_for(w, s, pair.ceiling * to_cost * MARGIN + s->rounding_slack) * MARGIN);
    found->listed[found->count++] = (candidate){pair.query, other, least * least};
    if (found->count == MOST_CANDIDATES) measure_candidates(w, searches, found);
}

// The first block is short, since the searches have no useful limit yet.
#define FIRST_COLUMNS 24

status search_means(const ward *w, int worker, ward_search *searches, int64_t count) {
    screen_band *band = &w->bands[worker];
    int32_t rows[SEARCHES_PER_TASK];
    candidates found;
    found.count = 0;
    for (int64_t i = 0; i < count; i++) rows[i] = w->now.rows[searches[i].cluster];
    load_queries(band, &w->screened, row_list(rows, count));
    for (int64_t first = 0, size = FIRST_COLUMNS; first < w->m; first += size) {
        size = clamp_int(first, FIRST_COLUMNS, BLOCK_COLUMNS);
        selection columns = slice(row_list(w->by_size, w->m), first, size);
        for (int64_t i = 0; i < count; i++) {
            double squared = searches[i].limit *
                             (1 / w->now.sizes[searches[i].cluster] + 1 / w->sorted_sizes[first]);
            band->radii[i] = screen_radius(&w->map, sqrt(squared) * MARGIN);
        }
        load_columns(band, &w->screened, columns, false);
        for (int64_t strip = 0; strip < count; strip += SCREEN_STRIP)
            for (int64_t p = 0, n_pairs = screen_strip(band, strip); p < n_pairs; p++)
                note_pair(w, searches, band->pairs[p],
                          w->clusters_of_rows[columns.index[band->pairs[p].column]], &found);
        if (count > 1) TRY(checkpoint(w->ctx));
    }
    measure_candidates(w, searches, &found);
    return OK;
}
