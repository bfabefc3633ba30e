// Clusters as valleys of the reachability plot, between a steep fall and a steep rise (Ankerst and
// others 1999, section 4.3), with the correction of their ends by Schubert and Gertz (2018).
// A valley comes before those that enclose it.
#include "density/density.h"

// A row is remote if its reach is this many times any reach before it in its valley.
#define REMOTE_FACTOR 3

typedef struct {
    int64_t first, last;
    double highest_since; // For a fall that may still open a valley.
} slope;

// Returns whether the plot rises from position `at`, or with `falling` drops, by at least xi.
INLINE bool is_steep(const reachability_plot *plot, int64_t at, bool falling) {
    double ratio = plot->reaches[at] / plot->reaches[at + 1];
    return falling ? ratio >= 1 / (1 - plot->xi) : ratio <= 1 - plot->xi;
}

// A slope never reverses, and has at most min_samples consecutive points that are not steep.
static slope slope_from(const reachability_plot *plot, int64_t first, bool falling) {
    slope found = {first, first, 0};
    for (int64_t at = first + 1; at < plot->n && at - found.last <= plot->min_samples + 1; at++) {
        double here = plot->reaches[at], next = plot->reaches[at + 1];
        if (falling ? here < next : here > next) break;
        if (is_steep(plot, at, falling)) found.last = at;
    }
    return found;
}

// Consecutive steep steps count as one rise, so a rise can pass through a remote row on its way to
// the right rim. Returns the last position before such a row. A row is kept if it lies below two
// finite rims, since it then joins the valley before the valley joins anything else.
static int64_t last_before_remote(const reachability_plot *plot, slope fall, slope rise,
                                  int64_t first, int64_t last) {
    const double *reaches = plot->reaches;
    double rim = reaches[rise.last + 1] == INFINITY ? 0 : reaches[first];
    double inside = larger(fall.highest_since, reaches[first + 1]);
    for (int64_t at = rise.first; at < last; at++)
        if (reaches[at + 1] > larger(rim, REMOTE_FACTOR * larger(inside, reaches[at]))) return at;
    return last;
}

// Trims the higher rim to the level of the lower. False if no valley is left.
static bool valley_between(const reachability_plot *plot, slope fall, slope rise, int64_t *first,
                           int64_t *last) {
    const double *reaches = plot->reaches;
    double left_rim = reaches[fall.first], right_rim = reaches[rise.last + 1];
    if (right_rim * (1 - plot->xi) < fall.highest_since) return false;
    *first = fall.first;
    *last = rise.last;
    if (left_rim * (1 - plot->xi) >= right_rim)
        while (*first < fall.last && reaches[*first + 1] > right_rim) ++*first;
    else if (right_rim * (1 - plot->xi) >= left_rim)
        while (*last > rise.first && reaches[*last - 1] > left_rim) --*last;
    *last = last_before_remote(plot, fall, rise, *first, *last);
    // A last row that was reached from before the valley is no part of it.
    while (plot->predecessors && *last >= rise.first && reaches[*last] >= reaches[*first] &&
           plot->predecessors[*last] < *first)
        --*last;
    return *last >= rise.first && *last - *first + 1 >= plot->min_size;
}

status find_valleys(const context *ctx, const reachability_plot *plot, int64_t *count) {
    SCOPED_ARENA(memory);
    slope *falls;
    ALLOCATE(&memory, falls, plot->n);
    int64_t n_falls = 0, n_labels = 0, last_labeled = -1, unchecked = 0;
    double highest = 0; // Since the last slope.
    *count = 0;
    for (int64_t at = 0; at < plot->n; at++) {
        TRY(check_after(ctx, 1 + n_falls, &unchecked));
        highest = larger(highest, plot->reaches[at]);
        bool falling = is_steep(plot, at, true);
        if (!falling && !is_steep(plot, at, false)) continue;
        int64_t n_kept = 0;
        for (int64_t i = 0; highest < INFINITY && i < n_falls; i++) {
            falls[n_kept] = falls[i];
            falls[n_kept].highest_since = larger(falls[i].highest_since, highest);
            n_kept += highest <= plot->reaches[falls[i].first] * (1 - plot->xi);
        }
        n_falls = n_kept;
        slope found = slope_from(plot, at, falling);
        for (int64_t i = n_falls - 1, first, last; !falling && i >= 0; i--) {
            if (!valley_between(plot, falls[i], found, &first, &last)) continue;
            if (plot->clusters)
                memcpy(plot->clusters + 2 * *count, (int64_t[]){first, last}, 2 * sizeof first);
            ++*count;
            if (first <= last_labeled) continue;
            for (int64_t position = first; position <= last; position++)
                plot->labels[position] = n_labels;
            n_labels++;
            last_labeled = last;
        }
        if (falling) falls[n_falls++] = found;
        at = found.last;
        highest = 0;
    }
    return OK;
}
