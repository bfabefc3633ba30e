// Arithmetic on vectors of the model's shape. With many features and outputs it takes as long as a
// pass over sparse rows, so threads share it.
#include "linear/newton.h"
#include "simd/vec.h"

// A task has at least LEAST_STRETCH values, and a sum has at most MOST_STRETCHES parts.
#define LEAST_STRETCH 16384
#define MOST_STRETCHES 1024

typedef struct {
    const objective *goal;
    const double *a, *b;
    double factor, *out;
} operands;

static int64_t stretch_length(const objective *goal) {
    return max_int(LEAST_STRETCH, ceil_div(goal->size, MOST_STRETCHES));
}

static int64_t count_stretches(const objective *goal) {
    return ceil_div(goal->size, stretch_length(goal));
}

static selection stretch_of(const operands *given, int64_t task) {
    return block_of(given->goal->size, stretch_length(given->goal), task);
}

// A small model takes many short steps, for which even checking the stop flag would be costly.
INLINE status for_stretches(task_function run, operands *given) {
    if (given->goal->size <= LEAST_STRETCH) return run(given, 0, 0);
    return parallel_for(given->goal->ctx, count_stretches(given->goal), run, given);
}

static status scale_stretch(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const operands given = *(operands *)argument;
    selection part = stretch_of(&given, task);
    for (int64_t j = part.first; j < part.first + part.count; j++)
        given.out[j] = given.a ? given.factor * given.a[j] : 0;
    return OK;
}

status scale_vector(const objective *goal, double factor, const double *a, double *out) {
    return for_stretches(scale_stretch, &(operands){goal, a, NULL, factor, out});
}

static status add_stretch(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const operands given = *(operands *)argument;
    selection part = stretch_of(&given, task);
    for (int64_t j = part.first; j < part.first + part.count; j++)
        given.out[j] = given.a[j] + given.factor * given.b[j];
    return OK;
}

status add_multiple(const objective *goal, const double *a, double factor, const double *b,
                    double *out) {
    return for_stretches(add_stretch, &(operands){goal, a, b, factor, out});
}

static status multiply_stretch(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const operands *given = argument;
    selection part = stretch_of(given, task);
    given->out[task] = dot(given->a + part.first, given->b + part.first, part.count);
    return OK;
}

status inner_product(const objective *goal, const double *a, const double *b, double *out) {
    double sums[MOST_STRETCHES];
    TRY(for_stretches(multiply_stretch, &(operands){goal, a, b, 0, sums}));
    *out = 0;
    for (int64_t task = 0; task < count_stretches(goal); task++) *out += sums[task];
    return OK;
}

status for_outputs(const objective *goal, task_function run, void *job) {
    int64_t k = goal->problem->n_outputs;
    if (goal->size > FEWEST_SHARED) return parallel_for(goal->ctx, k, run, job);
    for (int64_t output = 0; output < k; output++) TRY(run(job, output, 0));
    return OK;
}

static status add_own_ridge(void *argument, int64_t output, __attribute__((unused)) int worker) {
    const operands *given = argument;
    const newton_problem *problem = given->goal->problem;
    int64_t d = problem->X.n_cols;
    const double *x = given->a + output * (d + 1);
    double *sums = given->out + output * (d + 1);
    for (int64_t j = 0; j <= d; j++) sums[j] += problem->ridge[j] * x[j];
    if (!problem->fit_intercept) sums[d] = 0;
    return OK;
}

status add_ridge(const objective *goal, const double *x, double *sums) {
    return for_outputs(goal, add_own_ridge, &(operands){goal, x, .out = sums});
}
