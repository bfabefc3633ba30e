// An order of the centers in which near ones come together.
#include <stdlib.h>

#include "kmeans/lloyd.h"

typedef struct {
    double key;
    int32_t center;
} keyed_center;

static int by_key(const void *a, const void *b) {
    const keyed_center *x = a, *y = b;
    return x->key != y->key ? (x->key > y->key) - (x->key < y->key) : x->center - y->center;
}

static int32_t farthest_from(const matrix *centers, const keyed_center *among, int64_t count,
                             int32_t from) {
    int32_t farthest = from;
    double longest = 0;
    for (int64_t i = 0; i < count; i++) {
        double distance = exact_squared_distance(centers, among[i].center, centers, from);
        if (distance > longest) {
            longest = distance;
            farthest = among[i].center;
        }
    }
    return farthest;
}

// Bisects the centers along the line between two distant ones, until each part is one group.
static void sort_into_groups(const matrix *centers, keyed_center *among, int64_t count,
                             int64_t group_size) {
    if (count <= group_size) return;
    int32_t a = farthest_from(centers, among, count, among[0].center);
    int32_t b = farthest_from(centers, among, count, a);
    for (int64_t i = 0; i < count; i++)
        among[i].key = exact_squared_distance(centers, among[i].center, centers, a) -
                       exact_squared_distance(centers, among[i].center, centers, b);
    qsort(among, count, sizeof *among, by_key);
    int64_t half = ceil_div(count, group_size) / 2 * group_size;
    sort_into_groups(centers, among, half, group_size);
    sort_into_groups(centers, among + half, count - half, group_size);
}

status order_centers(const matrix *centers, int64_t group_size, int32_t *order) {
    SCOPED_ARENA(memory);
    keyed_center *sorted;
    ALLOCATE(&memory, sorted, centers->n_rows);
    for (int32_t c = 0; c < centers->n_rows; c++) sorted[c].center = c;
    sort_into_groups(centers, sorted, centers->n_rows, group_size);
    for (int64_t position = 0; position < centers->n_rows; position++)
        order[position] = sorted[position].center;
    return OK;
}
