// A binary heap of (key, item) pairs, in two arrays that the caller owns. Pairs are ordered as in
// sort.h. All calls on one heap name the same order, which should be a constant.
#pragma once

#include "containers/sort.h"

typedef enum { LEAST_ON_TOP, GREATEST_ON_TOP } heap_order;

// The top is at index 0.
typedef struct {
    double *keys;
    int32_t *items;
    int64_t count;
} heap;

INLINE bool belongs_above(heap_order order, double key, int32_t item, const heap *h, int64_t at) {
    return order == LEAST_ON_TOP ? comes_before(key, item, h->keys[at], h->items[at])
                                 : comes_before(h->keys[at], h->items[at], key, item);
}

INLINE void put_in_heap(heap *h, int64_t at, double key, int32_t item) {
    h->keys[at] = key;
    h->items[at] = item;
}

INLINE void heap_push(heap *h, heap_order order, double key, int32_t item) {
    int64_t at = h->count++;
    while (at > 0 && belongs_above(order, key, item, h, (at - 1) / 2)) {
        int64_t parent = (at - 1) / 2;
        put_in_heap(h, at, h->keys[parent], h->items[parent]);
        at = parent;
    }
    put_in_heap(h, at, key, item);
}

// Drops the top and adds a pair, in one pass.
INLINE void heap_replace_top(heap *h, heap_order order, double key, int32_t item) {
    int64_t at = 0;
    for (int64_t child = 1; child < h->count; child = 2 * at + 1) {
        child += child + 1 < h->count &&
                 belongs_above(order, h->keys[child + 1], h->items[child + 1], h, child);
        if (belongs_above(order, key, item, h, child)) break;
        put_in_heap(h, at, h->keys[child], h->items[child]);
        at = child;
    }
    put_in_heap(h, at, key, item);
}

// Drops the top, and returns its item.
INLINE int32_t heap_pop(heap *h, heap_order order) {
    int32_t top = h->items[0];
    h->count--;
    heap_replace_top(h, order, h->keys[h->count], h->items[h->count]);
    return top;
}
