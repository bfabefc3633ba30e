// Empty clusters, in rising order, take the rows farthest from their centers. Ties: the lowest row.
//
// A row is passed over if it has no weight, is its cluster's last, or lies on its center up to
// rounding. Every refill therefore lowers the inertia, and refills cannot go on for ever.
#include "kmeans/lloyd.h"

#define ROUNDING_NOISE (4 * DBL_EPSILON)

typedef struct {
    const double *errors;
    int32_t *rows;
    int64_t count;
} farthest_first;

static bool precedes(const farthest_first *heap, int32_t a, int32_t b) {
    return heap->errors[a] > heap->errors[b] || (heap->errors[a] == heap->errors[b] && a < b);
}

static void sift_down(farthest_first *heap, int64_t at) {
    int32_t row = heap->rows[at];
    for (int64_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child +=
            child + 1 < heap->count && precedes(heap, heap->rows[child + 1], heap->rows[child]);
        if (!precedes(heap, heap->rows[child], row)) break;
        heap->rows[at] = heap->rows[child];
    }
    heap->rows[at] = row;
}

static int32_t pop(farthest_first *heap) {
    int32_t row = heap->rows[0];
    heap->rows[0] = heap->rows[--heap->count];
    sift_down(heap, 0);
    return row;
}

static status rank_rows(lloyd_state *km, arena *memory, farthest_first *heap) {
    double *errors, *noise, total;
    ALLOCATE(memory, errors, km->n);
    ALLOCATE(memory, heap->rows, km->n);
    ALLOCATE_ZEROS(memory, noise, km->k);
    TRY(total_error(&km->search, km->labels, NULL, errors, &total));
    for (int64_t c = 0; c < km->k; c++)
        for (int64_t j = 0; j < km->d; j++) {
            double blur = km->centers[c * km->d + j] * ROUNDING_NOISE;
            noise[c] += blur * blur;
        }
    heap->errors = errors;
    for (int64_t row = 0; row < km->n; row++)
        if (errors[row] > noise[km->labels[row]] && weight_of(km->problem->weights, row) > 0)
            heap->rows[heap->count++] = (int32_t)row;
    for (int64_t at = heap->count / 2 - 1; at >= 0; at--) {
        if (at % (1 << 20) == 0) TRY(checkpoint(km->ctx));
        sift_down(heap, at);
    }
    return OK;
}

status refill_empty_clusters(lloyd_state *km, int64_t *n_refilled) {
    SCOPED_ARENA(memory);
    farthest_first heap = {NULL, NULL, 0};
    *n_refilled = 0;
    for (int32_t cluster = 0; cluster < km->k; cluster++) {
        if (count_members(km, cluster) > 0) continue;
        if (!heap.errors) TRY(rank_rows(km, &memory, &heap));
        while (heap.count > 0) {
            int32_t row = pop(&heap);
            if (count_members(km, km->labels[row]) == 1) continue;
            move_row(km, row, cluster);
            ++*n_refilled;
            break;
        }
    }
    return OK;
}
