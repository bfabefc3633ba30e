// Disjoint sets that many threads may join at once. A set's root is always its member of lowest
// rank, so the outcome does not depend on the order of the joins.
#pragma once

#include <stdatomic.h>

#include "runtime/matrix.h"

typedef struct {
    _Atomic int32_t *parents; // Each member must start as its own parent.
    const int32_t *ranks;     // Ranks are distinct. NULL ranks the members by number.
} union_find;

INLINE int32_t parent_of(union_find sets, int32_t member) {
    return atomic_load_explicit(&sets.parents[member], memory_order_relaxed);
}

INLINE void set_parent(union_find sets, int32_t member, int32_t parent) {
    atomic_store_explicit(&sets.parents[member], parent, memory_order_relaxed);
}

// Returns the root, with path halving. Any ancestor is a valid parent, so races do no harm.
INLINE int32_t find_root(union_find sets, int32_t member) {
    for (;;) {
        int32_t parent = parent_of(sets, member), grandparent = parent_of(sets, parent);
        if (parent == grandparent) return parent;
        set_parent(sets, member, grandparent);
        member = grandparent;
    }
}

// Merges the sets of a and b. Returns false if they were in one set already.
INLINE bool join_sets(union_find sets, int32_t a, int32_t b) {
    for (;;) {
        a = find_root(sets, a);
        b = find_root(sets, b);
        if (a == b) return false;
        bool a_stays = sets.ranks ? sets.ranks[a] < sets.ranks[b] : a < b;
        int32_t child = a_stays ? b : a;
        if (atomic_compare_exchange_strong(&sets.parents[child], &(int32_t){child},
                                           a_stays ? a : b))
            return true;
    }
}
