from cpython.mem cimport PyMem_Calloc, PyMem_Free


cdef extern from "svm/svm.h" nogil:
    ctypedef enum factor_kind:
        KERNEL_PLAIN, KERNEL_POWER, KERNEL_TANH, KERNEL_EXPONENTIAL, KERNEL_SUBSEQUENCE

    ctypedef struct kernel_factor:
        factor_kind kind
        pairs source
        double gamma, coef0, degree, decay, weight
        int64_t length
        const double *row_norms
        const double *column_norms
        bint starts_term

    ctypedef struct mercer_kernel:
        const kernel_factor *factors
        int64_t n_factors, n_rows, n_columns

    ctypedef struct smo_outcome:
        pass

    ctypedef struct smo_settings:
        const mercer_kernel *kernel
        double tol, cache_bytes
        int64_t max_iter
        bint shrinking

    ctypedef struct svm_problem:
        smo_settings settings
        double nu
        int64_t n_classes
        const int64_t *class_starts
        const int32_t *rows
        const double *costs
        double *coefficients
        smo_outcome *outcomes

    ctypedef struct machine_problem:
        smo_settings settings
        int64_t n
        const int32_t *rows
        const double *targets
        const double *bounds
        double side_total
        bint keeps_sides
        double *beta
        smo_outcome *outcome

    ctypedef struct svm_queries:
        const mercer_kernel *kernel
        int64_t n_classes
        const int64_t *class_starts
        const double *coefficients
        const double *intercepts
        double *decisions
        double *votes
        double *confidences

    status c_gram_matrix "DISPATCH(gram_matrix)"(
        context *, const mercer_kernel *, bint, dtype, void *
    )
    status c_gram_diagonal "DISPATCH(gram_diagonal)"(context *, const mercer_kernel *, double *)
    status c_fit_pairs "DISPATCH(fit_pairs)"(context *, const svm_problem *)
    status c_fit_machine "DISPATCH(fit_machine)"(context *, const machine_problem *)
    status c_decide_pairs "DISPATCH(decide_pairs)"(context *, const svm_queries *)
    int64_t count_pairs(int64_t)


cdef dict FACTOR_KINDS = {
    "linear": (KERNEL_PLAIN, DOT),
    "cosine": (KERNEL_PLAIN, DOT),
    "spectrum": (KERNEL_PLAIN, DOT),
    "precomputed": (KERNEL_PLAIN, PRECOMPUTED),
    "poly": (KERNEL_POWER, DOT),
    "sigmoid": (KERNEL_TANH, DOT),
    "rbf": (KERNEL_EXPONENTIAL, SQEUCLIDEAN),
    "laplacian": (KERNEL_EXPONENTIAL, MANHATTAN),
    "subsequence": (KERNEL_SUBSEQUENCE, DOT),
}


cdef class KernelCall(Call):
    """A call on a `coterie.core._kernels._gram.Gram`."""

    cdef mercer_kernel kernel

    def __dealloc__(self):
        PyMem_Free(<void *>self.kernel.factors)

    cdef KernelCall on(self, gram):
        cdef kernel_factor *out = <kernel_factor *>PyMem_Calloc(
            len(gram.factors), sizeof(kernel_factor)
        )
        if not out:
            raise MemoryError
        self.kernel.factors, self.kernel.n_factors = out, len(gram.factors)
        self.kernel.n_rows, self.kernel.n_columns = gram.shape
        for bound in gram.factors:
            basic = bound.factor
            out.kind, out.source.kind = FACTOR_KINDS[basic.kind]
            out.source.rows, out.source.columns = view_of(bound.rows), view_of(bound.columns)
            out.gamma, out.coef0, out.degree = basic.gamma, basic.coef0, basic.degree
            out.decay, out.length = basic.decay, basic.length
            out.row_norms = doubles(bound.row_norms, self.kernel.n_rows)
            out.column_norms = doubles(bound.column_norms, self.kernel.n_columns)
            out.starts_term, out.weight = bound.weight is not None, bound.weight or 0
            out += 1
        return self

    cdef smo_settings settings(self, given) except *:
        return smo_settings(
            &self.kernel, given.tol, given.cache_bytes, given.max_iter, given.shrinking
        )


def gram_matrix(gram, bint symmetric, out, int n_threads, progress):
    cdef KernelCall call = KernelCall(n_threads, progress).on(gram)
    cdef dtype type = dtype_of(out)
    cdef int64_t size = call.kernel.n_rows * call.kernel.n_columns
    cdef void *c_out = values_address(out, type, size, PyBUF_WRITABLE)
    with nogil:
        result = c_gram_matrix(&call.ctx, &call.kernel, symmetric, type, c_out)
    call.finish(result)


def gram_diagonal(gram, out, int n_threads):
    cdef KernelCall call = KernelCall(n_threads).on(gram)
    cdef double *c_out = out_doubles(out, call.kernel.n_rows)
    with nogil:
        result = c_gram_diagonal(&call.ctx, &call.kernel, c_out)
    call.finish(result)


def fit_pairs(
    gram, settings, double nu, class_starts, rows, costs, coefficients, outcomes, int n_threads,
    progress,
):
    cdef KernelCall call = KernelCall(n_threads, progress).on(gram)
    cdef svm_problem job
    job.settings, job.nu, job.n_classes = call.settings(settings), nu, len(class_starts) - 1
    job.class_starts = longs(class_starts, job.n_classes + 1)
    cdef int64_t n = job.class_starts[job.n_classes]
    job.rows, job.costs = ints(rows, n), doubles(costs, n)
    job.coefficients = out_doubles(coefficients, (job.n_classes - 1) * n)
    job.outcomes = <smo_outcome *>out_doubles(
        outcomes, count_pairs(job.n_classes) * (sizeof(smo_outcome) // sizeof(double))
    )
    with nogil:
        result = c_fit_pairs(&call.ctx, &job)
    call.finish(result)


def fit_machine(
    gram, settings, rows, targets, bounds, double side_total, bint keeps_sides, beta, outcome,
    int n_threads, progress,
):
    cdef KernelCall call = KernelCall(n_threads, progress).on(gram)
    cdef int64_t n = len(rows)
    cdef machine_problem job = machine_problem(
        call.settings(settings), n, ints(rows, n), doubles(targets, n), doubles(bounds, n),
        side_total, keeps_sides, out_doubles(beta, n),
        <smo_outcome *>out_doubles(outcome, sizeof(smo_outcome) // sizeof(double)),
    )
    with nogil:
        result = c_fit_machine(&call.ctx, &job)
    call.finish(result)


def decide_pairs(
    gram, class_starts, coefficients, intercepts, decisions, votes, confidences, int n_threads
):
    cdef KernelCall call = KernelCall(n_threads).on(gram)
    cdef svm_queries job
    cdef int64_t k = len(class_starts) - 1, n = call.kernel.n_columns
    job.kernel, job.n_classes = &call.kernel, k
    job.class_starts = longs(class_starts, k + 1)
    if job.class_starts[k] != call.kernel.n_rows:
        raise ValueError("the classes' counts do not add up to the number of support vectors")
    job.coefficients = doubles(coefficients, (k - 1) * call.kernel.n_rows)
    job.intercepts = doubles(intercepts, count_pairs(k))
    job.decisions = out_doubles(decisions, n * count_pairs(k))
    job.votes, job.confidences = out_doubles(votes, n * k), out_doubles(confidences, n * k)
    with nogil:
        result = c_decide_pairs(&call.ctx, &job)
    call.finish(result)
