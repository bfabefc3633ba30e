// Turning the caller's rows, of any type, into the tile's operands.
#pragma once

#include "simd/tile.h"

// A frame maps x to (x - origin) * scale, computed in double. `origin` must come from an arena, and
// the spare cache line after it must hold zeros.
typedef struct {
    const double *origin;
    double scale;
} frame;

// This many features are packed at a time, so that their staged copy stays in the L1 cache.
#define PACK_FEATURES 128

// Copies the selected features of dense rows to `out` as `real`, with rows `stride` elements apart.
// It applies `coordinates` unless that is NULL. Each row is padded to a multiple of WIDE_LANES, and
// the padding is zero if X has no row shift.
void stage_rows(const matrix *X, selection rows, selection features, const frame *coordinates,
                real *out, int64_t stride) PER_BUILD(stage_rows);

// Stages at most PANEL rows, transposed: feature j of row i goes to panel[j * PANEL + i]. Unused
// lanes of the last vector are zero, and unused vectors are not written.
void pack_panel(const matrix *X, selection rows, selection features, const frame *coordinates,
                real *panel) PER_BUILD(pack_panel);

// out[j * out_stride + i] = in[i * in_stride + j]. Reads up to a vector past each row of `in`.
void transpose(const real *in, int64_t in_stride, int64_t n_rows, int64_t n_cols, real *out,
               int64_t out_stride) PER_BUILD(transpose);

INLINE selection all_features(const matrix *X) { return row_range(0, X->n_cols); }

INLINE void prefetch_bytes(const void *start, int64_t count) {
    for (int64_t offset = 0; offset < count; offset += 64)
        __builtin_prefetch((const char *)start + offset);
    __builtin_prefetch((const char *)start + count - 1);
}

// The address may be invalid, so it is computed as an integer.
INLINE void prefetch_beyond(const void *start, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)start + (uintptr_t)offset));
}

// Prefetches scattered rows, whose addresses the hardware cannot predict.
INLINE void prefetch_rows(const matrix *X, selection rows) {
    int64_t bytes = min_int(X->n_cols * item_size(X->type), 512);
    if (is_sparse(X)) return;
    for (int64_t i = 0; i < rows.count; i++) {
        if (bytes <= 32) __builtin_prefetch(dense_row(X, selected(rows, i)));
        else prefetch_bytes(dense_row(X, selected(rows, i)), bytes);
    }
}
