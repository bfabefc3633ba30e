from libc.string cimport memset


cdef extern from "linear/linear.h" nogil:
    ctypedef enum pass_kind:
        PASS_SQUARED_HINGE, PASS_LOGISTIC, PASS_SOFTMAX, PASS_SCORES, PASS_COMBINE

    ctypedef struct c_linear_pass "linear_pass":
        pass_kind kind
        matrix X
        const double *origin
        int64_t n_outputs
        const double *model
        double *table
        double *sums

    ctypedef struct newton_problem:
        pass_kind loss
        matrix X
        const double *origin
        const int32_t *labels
        int64_t n_machines, first_class, n_outputs, max_iter
        const double *costs
        const double *ridge
        const double *lasso
        bint costs_differ, fit_intercept, side_by_side
        double tol
        double *model
        int64_t *n_iter
        int32_t *converged

    ctypedef struct dual_problem:
        matrix X
        const int32_t *labels
        int64_t n_machines, first_class, max_iter
        const double *costs
        bint costs_differ, squared
        double bias_feature, tol
        uint64_t seed
        double *model
        int64_t *n_iter
        int32_t *converged

    ctypedef struct perceptron_state:
        matrix X
        const int32_t *signs
        const double *steps
        int32_t *order
        int64_t n_visits, n_mistakes
        bint shuffle, fit_intercept
        uint64_t seed
        double l2_step, l1_step, loss
        double *model
        double *l1_applied

    status run_linear_pass "DISPATCH(run_linear_pass)"(const context *, c_linear_pass *)
    status c_newton_descent "DISPATCH(newton_descent)"(context *, const newton_problem *)
    status c_dual_descent "DISPATCH(dual_descent)"(context *, const dual_problem *)
    status c_perceptron_epoch "DISPATCH(perceptron_epoch)"(const context *, perceptron_state *)


cdef dict LOSSES = {
    "squared_hinge": PASS_SQUARED_HINGE, "logistic": PASS_LOGISTIC, "softmax": PASS_SOFTMAX
}


def linear_pass(rows, origin, model, table, sums, int n_threads):
    """Write the model's scores to `table`.

    If `model` is None, write to `sums` the sums of the rows, weighted by each column of `table`.
    """
    cdef Call call = Call(n_threads)
    cdef c_linear_pass job
    memset(&job, 0, sizeof(job))
    job.kind = PASS_COMBINE if model is None else PASS_SCORES
    job.X = view_of(rows)
    job.n_outputs = table.shape[1]
    cdef int64_t size = job.n_outputs * (job.X.n_cols + 1)
    job.origin = doubles(origin, job.X.n_cols)
    job.model = doubles(model, size)
    job.table = out_doubles(table, job.X.n_rows * job.n_outputs)
    job.sums = out_doubles(sums, size)
    with nogil:
        result = run_linear_pass(&call.ctx, &job)
    call.finish(result)


def newton_descent(
    loss, rows, origin, labels, costs, ridge, lasso, bint fit_intercept, double tol,
    int64_t max_iter, model, n_iter, converged, bint side_by_side, int n_threads, progress
):
    cdef Call call = Call(n_threads, progress)
    cdef newton_problem job
    job.loss = LOSSES[loss]
    job.X = view_of(rows)
    job.origin = doubles(origin, job.X.n_cols)
    job.labels = ints(labels, job.X.n_rows)
    job.n_machines = len(n_iter)
    job.n_outputs = len(model) // job.n_machines
    job.first_class = job.n_machines == 1
    job.costs_differ = costs.ndim == 2
    job.costs = doubles(costs, job.X.n_rows * (job.n_machines if job.costs_differ else 1))
    job.ridge = doubles(ridge, job.X.n_cols + 1)
    job.lasso = doubles(lasso, job.X.n_cols + 1)
    job.fit_intercept, job.side_by_side = fit_intercept, side_by_side
    job.tol, job.max_iter = tol, max_iter
    job.model = out_doubles(model, job.n_machines * job.n_outputs * (job.X.n_cols + 1))
    job.n_iter = out_longs(n_iter, job.n_machines)
    job.converged = out_ints(converged, job.n_machines)
    with nogil:
        result = c_newton_descent(&call.ctx, &job)
    if result == OVERFLOWED and not call.errors:
        raise ValueError("The objective overflows; rescale X, or lower C or the weights")
    call.finish(result)


def dual_descent(
    rows, labels, costs, bint squared, double bias_feature, double tol, int64_t max_iter,
    uint64_t seed, model, n_iter, converged, int n_threads, progress
):
    cdef Call call = Call(n_threads, progress)
    cdef dual_problem job
    job.X = view_of(rows)
    job.labels = ints(labels, job.X.n_rows)
    job.n_machines = len(model)
    job.first_class = job.n_machines == 1
    job.costs_differ = costs.ndim == 2
    job.costs = doubles(costs, job.X.n_rows * (job.n_machines if job.costs_differ else 1))
    job.squared, job.bias_feature = squared, bias_feature
    job.tol, job.max_iter, job.seed = tol, max_iter, seed
    job.model = out_doubles(model, job.n_machines * (job.X.n_cols + 1))
    job.n_iter = out_longs(n_iter, job.n_machines)
    job.converged = out_ints(converged, job.n_machines)
    with nogil:
        result = c_dual_descent(&call.ctx, &job)
    call.finish(result)


def perceptron_epoch(
    rows, signs, steps, order, seed, bint fit_intercept, double l2_step, double l1_step, model,
    l1_applied
):
    cdef Call call = Call(1)
    cdef perceptron_state job
    job.X = view_of(rows)
    job.signs = ints(signs, job.X.n_rows)
    job.steps = doubles(steps, job.X.n_rows)
    job.n_visits = len(order)
    job.order = out_ints(order, job.n_visits)
    job.shuffle, job.seed = seed is not None, seed or 0
    job.fit_intercept, job.l2_step, job.l1_step = fit_intercept, l2_step, l1_step
    job.model = out_doubles(model, job.X.n_cols + 1)
    job.l1_applied = out_doubles(l1_applied, job.X.n_cols + 1)
    with nogil:
        result = c_perceptron_epoch(&call.ctx, &job)
    call.finish(result)
    return job.loss, job.n_mistakes
