cdef extern from "duplicates/duplicates.h" nogil:
    ctypedef struct replacements:
        const int32_t *turns
        const int32_t *next_copy
        int64_t *nearest
        double *distances

    status c_keep_in_order "keep_in_order"(
        const context *, const int32_t *, const int32_t *, int64_t, int64_t, uint8_t *
    )
    status c_offer_kept_rows "offer_kept_rows"(
        const context *, const replacements *, const int32_t *, const int32_t *, const double *,
        int64_t
    )


def keep_in_order(earlier, later, is_kept):
    cdef Call call = Call(1)
    cdef int64_t n_pairs = len(earlier), n = len(is_kept)
    cdef const int32_t *c_earlier = ints(earlier, n_pairs)
    cdef const int32_t *c_later = ints(later, n_pairs)
    cdef uint8_t *c_is_kept = <uint8_t *>address(is_kept, 1, n, PyBUF_WRITABLE)
    with nogil:
        result = c_keep_in_order(&call.ctx, c_earlier, c_later, n_pairs, n, c_is_kept)
    call.finish(result)


def offer_kept_rows(turns, next_copy, nearest, least_distances, kept, rows, distances):
    cdef Call call = Call(1)
    cdef int64_t n_pairs = len(kept), n = len(turns)
    cdef replacements best = replacements(
        ints(turns, n), ints(next_copy, n), out_longs(nearest, n), out_doubles(least_distances, n)
    )
    cdef const int32_t *c_kept = ints(kept, n_pairs)
    cdef const int32_t *c_rows = ints(rows, n_pairs)
    cdef const double *c_distances = doubles(distances, n_pairs)
    with nogil:
        result = c_offer_kept_rows(&call.ctx, &best, c_kept, c_rows, c_distances, n_pairs)
    call.finish(result)
