// Finds each cluster's nearest under Ward's cost, by the tree, the screen or blocks of distances.
// Searches use the rounded means, with an allowance. The deciding costs include the rounding
// errors.
#include "hierarchy/ward.h"

#define STRETCH 16
#define MOST_STRETCHES 16
_Static_assert(MOST_STRETCHES *STRETCH >= BLOCK_COLUMNS, "a block is one run of stretches");

// Ties go to the least exclusive-or of the two numbers, which both sides agree on. On a lattice
// that pairs off all clusters at once.
void consider_partner(const ward *w, ward_search *s, int32_t other) {
    if (other == s->cluster || other == s->nearest || w->now.sizes[other] == 0) return;
    double cost = ward_cost(w->now.high, w->now.low, w->d, home_of(w, s->cluster),
                            w->now.sizes[s->cluster], home_of(w, other), w->now.sizes[other]);
    if (s->nearest != UNKNOWN &&
        (cost > s->cost || (cost == s->cost && (other ^ s->cluster) > (s->nearest ^ s->cluster))))
        return;
    s->nearest = other;
    s->cost = cost;
    s->limit = smaller(s->limit, limit_for(w, s, sqrt(cost)));
}

// A coordinate of a mean has a relative rounding error of at most 2^-53. A candidate's coordinate
// is no larger than this cluster's plus their difference, and the limit's own margin covers the
// difference. So the slack depends on no other cluster, and an outlier slows only its own search.
static ward_search open_search(const ward *w, int32_t cluster) {
    double size = 0;
    const double *mean = w->now.high + home_of(w, cluster) * w->d;
    for (int64_t j = 0; j < w->d; j++) size += fabs(mean[j]);
    double slack = smaller(size * DBL_EPSILON, 2 * w->most_rounding);
    ward_search s = {cluster, UNKNOWN, INFINITY, DBL_MAX, slack * sqrt(w->now.sizes[cluster])};
    // A tree search needs an initial limit. A block search finds its own.
    if ((cluster ^ 1) < w->m && !w->scratch) consider_partner(w, &s, cluster ^ 1);
    return s;
}

// Returns a bit for each cluster of a vector that its squared distance does not rule out.
INLINE unsigned candidate_lanes(const ward *w, const ward_search *s, int64_t first, int64_t count,
                                vec squared) {
    vec sizes = vec_load(w->now.sizes + first), own = splat(w->now.sizes[s->cluster]);
    mask near = lanes_at_most(squared * sizes * own, (sizes + own) * s->limit);
    return mask_bits(near) & first_lanes(count);
}

INLINE void sift(const ward *w, ward_search *s, int64_t first, int64_t count, vec squared) {
    FOR_EACH_BIT(lane, candidate_lanes(w, s, first, count, squared))
        consider_partner(w, s, (int32_t)(first + lane));
}

// The stretches whose least squared distance is at most the bound, as bits.
INLINE uint32_t stretches_within(const vec *least, int64_t count, double bound) {
    uint32_t bits = 0;
    for (int64_t v = 0; v * LANES < count; v++)
        bits |= mask_bits(lanes_at_most(least[v], splat(bound))) << v * LANES;
    return bits & ((1u << count) - 1);
}

// Scans a block row in stretches of STRETCH clusters. The stretch with the nearest mean comes
// first, because it usually holds the partner, whose cost then rules out most other stretches. It
// overwrites the squared distances, and up to a stretch beyond them.
INLINE void sift_block(const ward *w, ward_search *s, selection others, double *squared) {
    int64_t own = s->cluster - others.first, count = ceil_div(others.count, STRETCH);
    if (own >= 0 && own < others.count) squared[own] = INFINITY;
    FOR_UNROLLED(v, STRETCH / LANES) vec_store(squared + others.count + v * LANES, splat(INFINITY));
    vec least[MOST_STRETCHES / LANES], overall = splat(INFINITY);
    for (int64_t first = 0; first < count; first += LANES) {
        vec found[LANES];
        FOR_UNROLLED(lane, LANES) {
            const double *stretch = squared + min_int(first + lane, count - 1) * STRETCH;
            found[lane] = vec_load(stretch);
            FOR_UNROLLED(v, STRETCH / LANES - 1)
                found[lane] = vec_min(found[lane], vec_load(stretch + (v + 1) * LANES));
        }
        overall = vec_min(overall, least[first / LANES] = fold_each(found, vec_min));
    }
    double best = min_of_lanes(overall), size = w->now.sizes[s->cluster];
    int64_t nearest = __builtin_ctz(stretches_within(least, count, best) | 1u << (count - 1));
    int64_t guess = nearest * STRETCH;
    uint32_t equal = 0;
    FOR_UNROLLED(v, STRETCH / LANES)
        equal |= mask_bits(lanes_equal(vec_load(squared + guess + v * LANES), splat(best)))
                 << v * LANES;
    guess = min_int(guess + __builtin_ctz(equal | 1u << STRETCH), others.count - 1);
    sift(w, s, others.first + guess, 1, splat(squared[guess]));
    // This bound assumes a candidate of size 1, which is the smallest possible.
    double reach = s->limit * (1 + 1 / size) * (1 + 4 * DBL_EPSILON);
    FOR_EACH_BIT(at, stretches_within(least, count, reach)) {
        uint32_t near = 0;
        FOR_UNROLLED(v, STRETCH / LANES) {
            int64_t j = at * STRETCH + v * LANES;
            if (j < others.count)
                near |=
                    candidate_lanes(w, s, others.first + j, others.count - j, vec_load(squared + j))
                    << v * LANES;
        }
        FOR_EACH_BIT(bit, near)
            consider_partner(w, s, (int32_t)(others.first + at * STRETCH + bit));
    }
}

INLINE void search_tree_in(space in, const ward *w, ward_search *s) {
    const double *point = w->now.high + s->cluster * in.d;
    double size = w->now.sizes[s->cluster];
    struct {
        int32_t node;
        double squared;
    } pending[DEEPEST_TREE + 1];
    pending[0].node = TREE_ROOT;
    pending[0].squared = 0;
    for (int64_t n_pending = 1; n_pending > 0;) {
        int32_t id = pending[--n_pending].node;
        double least = w->least_sizes[id];
        if (least == INFINITY || pending[n_pending].squared * size > (1 + size / least) * s->limit)
            continue;
        kd_node node = w->tree.nodes[id];
        for (int i = 0; !node.left && i < node.count; i += LANES)
            sift(w, s, node.first + i, node.count - i,
                 distances_at(in, &w->tree, node.first + i, point));
        if (!node.left) continue;
        double to_left = distance_to_box(in, box_of(in, &w->tree, node.left), point);
        double to_right = distance_to_box(in, box_of(in, &w->tree, node.left + 1), point);
        pending[n_pending].node = node.left + (to_left <= to_right);
        pending[n_pending++].squared = larger(to_left, to_right);
        pending[n_pending].node = node.left + (to_left > to_right);
        pending[n_pending++].squared = smaller(to_left, to_right);
    }
}

status find_partners(ward *w, int worker, selection seeking) {
    ward_search searches[SEARCHES_PER_TASK];
    for (int64_t i = 0; i < seeking.count; i++) {
        searches[i] = open_search(w, (int32_t)selected(seeking, i));
        if (w->use_tree) IN_SPACE(SQUARES, w->d, search_tree_in, w, &searches[i]);
        if (w->use_tree && w->d > 4 && i % 16 == 15) TRY(checkpoint(w->ctx));
    }
    if (w->map.depth) TRY(search_means(w, worker, searches, seeking.count));
    for (int64_t first = 0; !w->use_tree && !w->map.depth && first < w->m; first += BLOCK_COLUMNS) {
        block_scratch *block = &w->scratch[worker];
        selection others = slice(row_range(0, w->m), first, BLOCK_COLUMNS);
        TRY(checkpoint(w->ctx));
        TRY(distance_block(&w->between, seeking, others, block));
        // Go backwards, because each call overwrites the start of the next row.
        for (int64_t i = seeking.count - 1; i >= 0; i--)
            sift_block(w, &searches[i], others, block->doubles + i * block->stride);
    }
    for (const ward_search *s = searches; s < searches + seeking.count; s++) {
        if (s->nearest == UNKNOWN || s->cost > DBL_MAX / 2) return OVERFLOWED;
        w->now.nearest[s->cluster] = s->nearest;
        w->now.costs[s->cluster] = s->cost;
    }
    return OK;
}

// Few searches are dealt out in smaller tasks, so that all threads get some.
static int64_t searches_per_task(const ward *w) {
    return min_int(SEARCHES_PER_TASK,
                   round_up(1 + w->n_listed / w->ctx->n_threads / 2, SCREEN_STRIP));
}

static status search_listed(void *argument, int64_t task, int worker) {
    ward *w = argument;
    int64_t size = searches_per_task(w);
    return find_partners(w, worker, slice(row_list(w->listed, w->n_listed), task * size, size));
}

status find_listed_partners(ward *w) {
    return parallel_for(w->ctx, ceil_div(w->n_listed, searches_per_task(w)), search_listed, w);
}
