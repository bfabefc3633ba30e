// Rows in a form whose squared distances the tile estimates quickly: as the screen's bodies if
// bytes resolve the distances that matter, and otherwise as floats. An estimate is in the units of
// the format's frame. It is finite, is not negative, and depends only on the pair. For the float
// build.
#pragma once

#include "screen/rounding.h"

typedef struct {
    frame coordinates;
    int64_t d;
    bool in_bytes;
} point_format;

// Centers the frame on some of the selected rows, and scales it to them. The format is in bytes if
// the CPU multiplies bytes, and rows are wide enough for that to pay.
status choose_format(arena *memory, const matrix *X, selection rows,
                     point_format *format) PER_ISA(choose_format);

// A word is one float, or four bytes.
INLINE int64_t words_of(const point_format *format) {
    return format->in_bytes ? round_up(format->d, 16) / 4 : format->d;
}

INLINE int64_t staged_length(const point_format *format) { return round_up(format->d, 16); }

INLINE int64_t point_stride(const point_format *format) {
    return format->in_bytes ? words_of(format) : staged_length(format);
}

typedef struct {
    const point_format *format;
    float *words;
    rounded_row *sizes; // Only bytes have them.
} points;

status allocate_points(arena *memory, const point_format *format, int64_t count,
                       points *table) PER_ISA(allocate_points);

// Stores the i-th selected row as the point first + i.
void round_points(const matrix *X, selection rows, const points *table,
                  int64_t first) PER_ISA(round_points);

// Rounding moved the point by at most this distance.
INLINE float rounding_error(const points *table, int64_t point) {
    return table->format->in_bytes ? table->sizes[point].body.error : 0;
}

INLINE bool are_equal_points(const points *table, int64_t a, int64_t b) {
    int64_t stride = point_stride(table->format);
    return memcmp(table->words + a * stride, table->words + b * stride, 4 * stride) == 0 &&
           (!table->sizes || table->sizes[a].body.step == table->sizes[b].body.step);
}

// Estimates order distances well if these are at least this many times the rounding error.
#define RESOLVED_ERRORS 16

// Packed points are the tile's panels, each followed by its points' steps and squared norms. This
// returns the number of floats that `count` of them take.
INLINE int64_t packed_size(const point_format *format, int64_t count) {
    return round_up(count, PANEL) * (words_of(format) + 2);
}

void pack_points(const points *table, selection chosen, float *packed) PER_ISA(pack_points);

// Writes the estimate for the i-th of at most TILE_ROWS `queries` and the j-th of `count` packed
// points to out[i * stride + j]. Each row is padded with infinities to a whole vector, and `out`
// has room for TILE_ROWS rows.
void estimate_distances(const points *table, selection queries, const float *packed, int64_t count,
                        float *out, int64_t stride) PER_ISA(estimate_distances);

INLINE void prefetch_points(const points *table, selection chosen) {
    int64_t stride = point_stride(table->format);
    for (int64_t i = 0; i < chosen.count; i++) {
        prefetch_bytes(table->words + selected(chosen, i) * stride, min_int(4 * stride, 512));
        if (table->sizes) __builtin_prefetch(table->sizes + selected(chosen, i));
    }
}
