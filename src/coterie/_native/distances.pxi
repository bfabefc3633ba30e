from libc.string cimport memcpy, memset


cdef extern from "distances/distances.h" nogil:
    ctypedef enum metric_kind:
        SQEUCLIDEAN, EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, CANBERRA, BRAYCURTIS
        HAMMING, JACCARD, DICE, ROGERS_TANIMOTO, RUSSELL_RAO, SOKAL_SNEATH, YULE
        ARC, DOT, GOWER, MISMATCH, PRECOMPUTED, CALLBACK

    ctypedef struct pairs:
        metric_kind kind
        double p
        const double *weights
        const double *scales
        int (*callback)(void *, selection, selection, double *, int64_t) noexcept nogil
        void *user
        matrix rows, columns
        bint same, deciding
        int64_t n_bits

    ctypedef status (*distance_matrix_build)(context *, const pairs *, void *) noexcept nogil
    ctypedef status (*magnitude_build)(const context *, const matrix *, double *) noexcept nogil
    distance_matrix_build distance_matrix_for(dtype)
    magnitude_build largest_magnitude_for(dtype)
    status c_unit_row_factors "DISPATCH(unit_row_factors)"(
        const context *, const matrix *, double *, double *
    )


cdef dict METRIC_KINDS = {
    "sqeuclidean": SQEUCLIDEAN,
    "euclidean": EUCLIDEAN,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
    "minkowski": MINKOWSKI,
    "cosine": COSINE,
    "canberra": CANBERRA,
    "braycurtis": BRAYCURTIS,
    "hamming": HAMMING,
    "jaccard": JACCARD,
    "dice": DICE,
    "rogerstanimoto": ROGERS_TANIMOTO,
    "russellrao": RUSSELL_RAO,
    "sokalsneath": SOKAL_SNEATH,
    "yule": YULE,
    "arc": ARC,
    "gower": GOWER,
    "mismatch": MISMATCH,
    "precomputed": PRECOMPUTED,
    "callback": CALLBACK,
}


cdef class PairsCall(Call):
    """A call on a `coterie.core._metric.Pairs`. By default it asks for exact distances."""

    cdef pairs source
    cdef object compute_block

    cdef PairsCall on(self, given):
        cdef pairs *source = &self.source
        memset(source, 0, sizeof(pairs))
        source.kind = METRIC_KINDS[given.metric.kind]
        source.p = given.metric.p
        source.rows = view_of(given.rows)
        source.columns = view_of(given.columns)
        source.weights = doubles(given.metric.weights, source.rows.n_cols)
        source.scales = doubles(given.metric.scales, source.rows.n_cols)
        source.same = given.same
        source.deciding = True
        source.n_bits = given.rows.n_bits
        if given.columns.n_bits != source.n_bits or (
            JACCARD <= source.kind <= YULE and not source.n_bits
        ):
            raise ValueError("expected packed bits on both sides")
        if source.kind == PRECOMPUTED:
            # Only the number of columns is used, and sparse offsets exist only for the rows.
            source.columns.n_rows, source.columns.starts = source.rows.n_cols, NULL
        if source.kind == CALLBACK:
            source.callback, source.user = call_metric, <void *>self
            self.compute_block = given.compute_block
            self.ctx.n_threads = 1  # More threads would only wait for the GIL.
        return self


cdef list as_list(selection rows):
    return [selected(rows, i) for i in range(rows.count)]


cdef int call_metric(
    void *user, selection rows, selection columns, double *out, int64_t stride
) noexcept with gil:
    cdef PairsCall call = <PairsCall>user
    cdef const double *values
    cdef int64_t i
    try:
        block = call.compute_block(as_list(rows), as_list(columns))
        values = doubles(block, rows.count * columns.count)
    except BaseException as error:
        call.errors.append(error)
        return 1
    for i in range(rows.count):
        memcpy(out + i * stride, values + i * columns.count, columns.count * sizeof(double))
    return 0


def largest_magnitude(rows, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef double magnitude = 0
    with nogil:
        result = largest_magnitude_for(X.type)(&call.ctx, &X, &magnitude)
    call.finish(result)
    return magnitude


def unit_row_factors(rows, shifts, scales, int n_threads):
    cdef Call call = Call(n_threads)
    cdef matrix X = view_of(rows)
    cdef double *c_shifts = out_doubles(shifts, X.n_rows)
    cdef double *c_scales = out_doubles(scales, X.n_rows)
    with nogil:
        result = c_unit_row_factors(&call.ctx, &X, c_shifts, c_scales)
    call.finish(result)


def distance_matrix(given, out, bint deciding, int n_threads, progress):
    cdef PairsCall call = PairsCall(n_threads, progress).on(given)
    cdef dtype type = dtype_of(out)
    cdef int64_t size = call.source.rows.n_rows * call.source.columns.n_rows
    cdef void *c_out = values_address(out, type, size, PyBUF_WRITABLE)
    call.source.deciding = deciding
    with nogil:
        result = distance_matrix_for(type)(&call.ctx, &call.source, c_out)
    call.finish(result)
