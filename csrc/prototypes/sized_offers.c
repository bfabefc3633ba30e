// The cheapest points to move between each pair of clusters. Only a few are kept for a pair, and
// twice as many are found whenever those run out.
#include "prototypes/sized.h"

// A run of one cluster's members, by position and by row.
typedef struct {
    int64_t count;
    int32_t next, points[BLOCK_COLUMNS], rows[BLOCK_COLUMNS];
} members;

static bool take_members(const transport *t, members *run) {
    for (run->count = 0; run->next != NO_POINT && run->count < BLOCK_COLUMNS; run->count++) {
        run->points[run->count] = run->next;
        run->rows[run->count] = (int32_t)selected(t->points, run->next);
        run->next = t->nexts[run->next];
    }
    return run->count > 0;
}

// While a heap is being filled, its costliest point is on top. Once it is full, `beyond` is that
// cost.
static void keep_cheapest(const transport *t, offers *own, int64_t wanted, const members *run,
                          const double *here, const double *there) {
    for (int64_t i = 0; i < run->count; i++) {
        double added = (there[i] - here[i]) * weight_of(t->problem->weights, run->rows[i]);
        if (!(added < own->beyond)) continue;
        if (own->cheapest.count < wanted)
            heap_push(&own->cheapest, GREATEST_ON_TOP, added, run->points[i]);
        else heap_replace_top(&own->cheapest, GREATEST_ON_TOP, added, run->points[i]);
        if (own->cheapest.count == wanted) own->beyond = own->cheapest.keys[0];
    }
}

static void turn_over(const transport *t, int64_t from, int64_t to) {
    heap *h = &t->offered[from * t->k + to].cheapest;
    int64_t count = h->count;
    for (h->count = 0; h->count < count;)
        heap_push(h, LEAST_ON_TOP, h->keys[h->count], h->items[h->count]);
    *least_of(t, from, to) = count ? h->keys[0] : INFINITY;
}

// Finds the cheapest points to move from `from` to each of `targets`, whose heaps hold `wanted`.
static status fill_offers(const transport *t, int64_t from, selection targets, int64_t wanted,
                          block_scratch *block) {
    offers *own = t->offered + from * t->k;
    for (int64_t to = targets.first; to < targets.first + targets.count; to++) {
        own[to].cheapest.count = 0;
        own[to].beyond = to == from ? -INFINITY : INFINITY;
    }
    for (members run = {.next = t->firsts[from]}; take_members(t, &run);) {
        selection rows = row_list(run.rows, run.count);
        double here[BLOCK_COLUMNS];
        TRY(checkpoint(t->ctx));
        TRY(distance_block(&t->problem->costs, row_range(from, 1), rows, block));
        memcpy(here, block->doubles, run.count * sizeof *here);
        for (int64_t first = 0; first < targets.count; first += BLOCK_ROWS) {
            selection some = slice(targets, first, BLOCK_ROWS);
            TRY(distance_block(&t->problem->costs, some, rows, block));
            for (int64_t c = 0; c < some.count; c++)
                keep_cheapest(t, &own[some.first + c], wanted, &run, here,
                              block->doubles + c * block->stride);
        }
    }
    for (int64_t to = targets.first; to < targets.first + targets.count; to++)
        turn_over(t, from, to);
    return OK;
}

static status fill_cluster(void *argument, int64_t cluster, int worker) {
    const transport *t = argument;
    return fill_offers(t, cluster, row_range(0, t->k), t->n_offered, &t->scratch[worker]);
}

static void link_point(const transport *t, int32_t point) {
    int32_t *first = &t->firsts[t->labels[point]];
    t->nexts[point] = *first;
    t->previous[point] = NO_POINT;
    if (*first != NO_POINT) t->previous[*first] = point;
    *first = point;
}

status list_offers(transport *t) {
    int64_t k = t->k, capacity = 2 * t->n_offered;
    double *keys;
    int32_t *items;
    ALLOCATE(t->memory, t->firsts, k);
    ALLOCATE(t->memory, t->nexts, t->points.count);
    ALLOCATE(t->memory, t->previous, t->points.count);
    ALLOCATE(t->memory, t->offered, k * k);
    ALLOCATE(t->memory, t->least, (k + 1) * (k + 1));
    ALLOCATE(t->memory, t->own_costs, k);
    ALLOCATE(t->memory, keys, k * k * capacity);
    ALLOCATE(t->memory, items, k * k * capacity);
    for (int64_t pair = 0; pair < k * k; pair++)
        t->offered[pair] = (offers){{keys + pair * capacity, items + pair * capacity}, capacity};
    for (int64_t c = 0; c < k; c++) t->firsts[c] = NO_POINT;
    for (int32_t point = (int32_t)t->points.count - 1; point >= 0; point--) link_point(t, point);
    return parallel_for(t->ctx, k, fill_cluster, t);
}

status renew_offers(transport *t, int64_t from, int64_t to) {
    offers *own = &t->offered[from * t->k + to];
    heap *h = &own->cheapest;
    while (h->count && t->labels[h->items[0]] != from) heap_pop(h, LEAST_ON_TOP);
    *least_of(t, from, to) = h->count ? h->keys[0] : own->beyond;
    if (h->count || own->beyond == INFINITY) return OK;
    if (own->capacity < t->points.count) {
        own->capacity *= 2;
        ALLOCATE(t->memory, h->keys, own->capacity);
        ALLOCATE(t->memory, h->items, own->capacity);
    }
    return fill_offers(t, from, row_range(to, 1), own->capacity / 2, t->scratch);
}

status move_point(transport *t, int32_t point, int32_t to) {
    int32_t before = t->previous[point], after = t->nexts[point];
    *(before == NO_POINT ? &t->firsts[t->labels[point]] : &t->nexts[before]) = after;
    if (after != NO_POINT) t->previous[after] = before;
    t->labels[point] = to;
    link_point(t, point);

    int64_t row = selected(t->points, point);
    for (int64_t first = 0; first < t->k; first += BLOCK_ROWS) {
        selection some = slice(row_range(0, t->k), first, BLOCK_ROWS);
        TRY(distance_block(&t->problem->costs, some, row_range(row, 1), t->scratch));
        for (int64_t c = 0; c < some.count; c++)
            t->own_costs[first + c] = t->scratch->doubles[c * t->scratch->stride];
    }
    if (t->costs) t->costs[point] = t->own_costs[to];
    for (int64_t other = 0; other < t->k; other++) {
        offers *own = &t->offered[to * t->k + other];
        double added =
            (t->own_costs[other] - t->own_costs[to]) * weight_of(t->problem->weights, row);
        if (!(added < own->beyond)) continue;
        double *least = least_of(t, to, other);
        if (added < *least) *least = added;
        if (own->cheapest.count < own->capacity) {
            heap_push(&own->cheapest, LEAST_ON_TOP, added, point);
        } else { // The heap is rebuilt if this pair is ever used.
            own->cheapest.count = 0;
            own->beyond = *least;
        }
    }
    return OK;
}
