// One step under a lasso: coordinate descent on the quadratic model, in shuffled order. It
// converges slowly where features are correlated, so conjugate gradients take over while no
// coefficient changes sign. On thinned columns, the sweeps also have momentum.
#include "linear/lasso.h"

#include "runtime/random.h"
#include "simd/vec.h"

#define MOST_SWEEPS 1000
#define SWEEPS_BEFORE_GRADIENTS 6
// Conjugate gradients stop when any coordinate reaches 0, which happens soon if there are many. So
// they start one sweep later for every this many coordinates.
#define COORDINATES_PER_SWEEP 256
#define MOST_PRODUCTS 500
#define LOOKAHEAD 2
// With thinned columns, a sweep starts beyond the end of the last one, by up to this share of that
// sweep's move. Rare words that share their rows then settle in half as many sweeps.
#define MOST_MOMENTUM 0.9

// The end of the last sweep.
typedef struct {
    double *values, *changes;
    double decrease; // Of the quadratic model plus the lasso.
    int64_t age;     // The number of sweeps since the momentum was zero.
} momentum;

// Returns the Hessian's row for `x`, without the ridge, times the moves that `model` has recorded.
static double recorded_slope(const quadratic *model, const coordinate *x) {
    const feature_column column = *x->column;
    const double *changes = model->changes;
    if (!model->means && !column.rows) return dot(column.values, changes, column.count);
    double sums[4] = {0};
    int64_t i = 0, first = x->output * model->goal->problem->X.n_rows;
    if (!model->means) {
        for (; i + 4 <= column.count; i += 4)
            FOR_UNROLLED(k, 4) sums[k] += column.values[i + k] * changes[column.rows[i + k]];
        for (; i < column.count; i++) sums[0] += column.values[i] * changes[column.rows[i]];
        return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    const double *chances = model->goal->table + first, *costs = model->goal->costs;
    vec total = {0};
    for (; !column.rows && i + LANES <= column.count; i += LANES)
        total = vec_fma(total,
                        vec_load(column.values + i) * vec_load(costs + i) * vec_load(chances + i),
                        vec_load(changes + first + i) - vec_load(model->means + i));
    for (; i < column.count; i++) {
        int64_t row = column.rows ? column.rows[i] : i;
        sums[0] += column.values[i] * costs[row] * chances[row] *
                   (changes[first + row] - model->means[row]);
    }
    return sums[0] + sum_of_lanes(total);
}

// sums += amount * column, and times `factors` unless they are NULL.
INLINE void add_column(const feature_column *column, double amount, const double *restrict factors,
                       double *restrict sums) {
    const double *values = column->values;
    const int32_t *rows = column->rows;
    int64_t count = column->count;
    if (rows)
        for (int64_t i = 0; i < count; i++)
            sums[rows[i]] += amount * values[i] * (factors ? factors[rows[i]] : 1);
    else
        for (int64_t i = 0; i < count; i++)
            sums[i] += amount * values[i] * (factors ? factors[i] : 1);
}

static void record_move(const quadratic *model, const coordinate *x, double amount) {
    int64_t first = x->output * model->goal->problem->X.n_rows;
    if (model->means || model->is_thinned)
        add_column(x->column, amount, NULL, model->changes + first);
    if (model->is_thinned) return;
    add_column(x->column, amount, model->goal->table + first,
               model->means ? model->means : model->changes);
}

static void forget_moves(const quadratic *model) {
    const newton_problem *problem = model->goal->problem;
    memset(model->changes, 0, problem->X.n_rows * problem->n_outputs * sizeof(double));
    if (model->means) memset(model->means, 0, problem->X.n_rows * sizeof(double));
}

INLINE double slope_of(const quadratic *model, const coordinate *x) {
    return x->gradient + x->ridge * (x->value - x->start) + recorded_slope(model, x);
}

// A visit follows three pointers to random addresses, so each is prefetched a stage earlier.
INLINE void fetch_ahead(const quadratic *model, const int32_t *list) {
    __builtin_prefetch(&model->coordinates[list[3 * LOOKAHEAD]]);
    __builtin_prefetch(&model->coordinates[list[3 * LOOKAHEAD]].lasso);
    __builtin_prefetch(model->coordinates[list[2 * LOOKAHEAD]].column);
    const feature_column *column = model->coordinates[list[LOOKAHEAD]].column;
    __builtin_prefetch(column->values);
    __builtin_prefetch(column->rows);
}

// Moves each listed coordinate to its optimum, and drops from the list those that rest at 0.
static status sweep(quadratic *model, int32_t *list, int64_t *count, double *gain) {
    int64_t n_kept = 0, unchecked = 0;
    *gain = 0;
    for (int64_t i = 0; i < *count; i++) {
        if (i + 3 * LOOKAHEAD < *count) fetch_ahead(model, list + i);
        coordinate *x = &model->coordinates[list[i]];
        double free = x->value * x->curvature - slope_of(model, x);
        double value = fabs(free) > x->lasso ? (free - copysign(x->lasso, free)) / x->curvature : 0;
        double amount = value - x->value;
        if (amount != 0) record_move(model, x, amount);
        if (value != 0 || amount != 0) list[n_kept++] = list[i];
        *gain += amount * amount * x->curvature;
        x->value = value;
        TRY(check_after(model->goal->ctx, x->column->count + 16, &unchecked));
    }
    *count = n_kept;
    return OK;
}

// Moves the listed coordinates that are not 0, by conjugate gradients, until a sweep would gain at
// most `enough`, or one of them reaches 0.
static status follow_gradients(quadratic *model, const int32_t *list, int64_t count, double enough,
                               int64_t *n_products) {
    SCOPED_ARENA(memory);
    struct {
        coordinate *x;
        double residual, direction, product;
    } *parts, *end;
    ALLOCATE(&memory, parts, count);
    const context *ctx = model->goal->ctx;
    double error = 0;
    int64_t unchecked = 0;
    end = parts;
    for (int64_t i = 0; i < count; i++) {
        coordinate *x = end->x = &model->coordinates[list[i]];
        if (x->value == 0) continue;
        end->residual = -slope_of(model, x) - copysign(x->lasso, x->value);
        end->direction = end->residual / x->curvature;
        error += end->residual * end->direction;
        end++;
        TRY(check_after(ctx, x->column->count + 16, &unchecked));
    }
    bool is_blocked = false;
    for (*n_products = 0; *n_products < MOST_PRODUCTS && error > enough && !is_blocked;
         ++*n_products) {
        double curvature = 0, room = INFINITY, earlier = error;
        coordinate *blocking = NULL;
        forget_moves(model);
        for (__auto_type p = parts; p < end; p++) {
            record_move(model, p->x, p->direction);
            TRY(check_after(ctx, p->x->column->count + 16, &unchecked));
        }
        for (__auto_type p = parts; p < end; p++) {
            p->product = p->x->ridge * p->direction + recorded_slope(model, p->x);
            curvature += p->direction * p->product;
            double to_zero = -p->x->value / p->direction;
            if (p->x->lasso && to_zero > 0 && to_zero < room) {
                room = to_zero;
                blocking = p->x;
            }
            TRY(check_after(ctx, p->x->column->count + 16, &unchecked));
        }
        double length = fmin(curvature > 0 ? error / curvature : INFINITY, room);
        if (length == INFINITY) break;
        error = 0;
        for (__auto_type p = parts; p < end; p++) {
            p->x->value += length * p->direction;
            p->residual -= length * p->product;
            error += p->residual * p->residual / p->x->curvature;
        }
        if ((is_blocked = length == room)) blocking->value = 0;
        for (__auto_type p = parts; p < end; p++)
            p->direction = p->residual / p->x->curvature + error / earlier * p->direction;
    }
    forget_moves(model);
    for (const coordinate *x = model->coordinates; x < model->coordinates + model->count; x++) {
        if (x->value != x->start) record_move(model, x, x->value - x->start);
        TRY(check_after(ctx, x->column->count + 16, &unchecked));
    }
    return OK;
}

double promise_of(const quadratic *model) {
    double promise = 0;
    for (const coordinate *x = model->coordinates; x < model->coordinates + model->count; x++)
        promise -=
            x->gradient * (x->value - x->start) + x->lasso * (fabs(x->value) - fabs(x->start));
    return promise;
}

// Repeats a growing share of the last sweep's move, as in Nesterov's method, but stops each
// coordinate at 0.
static void extrapolate(quadratic *model, momentum *last) {
    double share = fmin(MOST_MOMENTUM, (double)last->age / (double)(last->age + 1));
    last->age++;
    for (int64_t row = 0, n = model->goal->problem->X.n_rows; row < n; row++) {
        double change = model->changes[row];
        model->changes[row] += share * (change - last->changes[row]);
        last->changes[row] = change;
    }
    for (int64_t i = 0; i < model->count; i++) {
        coordinate *x = &model->coordinates[i];
        double beyond = x->value + share * (x->value - last->values[i]);
        last->values[i] = x->value;
        x->value = x->lasso && beyond * x->value <= 0 ? 0 : beyond;
        if (x->value != beyond) record_move(model, x, -beyond);
    }
}

// If momentum made this sweep end worse than the last one, goes back there and returns true.
static bool undo_if_worse(quadratic *model, momentum *last) {
    int64_t n = model->goal->problem->X.n_rows;
    double curved = dot(model->changes, model->changes, n);
    for (const coordinate *x = model->coordinates; x < model->coordinates + model->count; x++)
        curved += x->ridge * (x->value - x->start) * (x->value - x->start);
    double decrease = promise_of(model) - curved / 2;
    if (last->age <= 1 || decrease >= last->decrease) {
        last->decrease = decrease;
        return false;
    }
    memcpy(model->changes, last->changes, n * sizeof *last->changes);
    for (int64_t i = 0; i < model->count; i++) model->coordinates[i].value = last->values[i];
    last->age = 0;
    return true;
}

status solve_quadratic(quadratic *model, double share, double little, double last_share) {
    SCOPED_ARENA(memory);
    int32_t *list;
    ALLOCATE(&memory, list, model->count);
    momentum last = {0};
    if (model->is_thinned) {
        ALLOCATE_ZEROS(&memory, last.values, model->count);
        ALLOCATE_ZEROS(&memory, last.changes, model->goal->problem->X.n_rows);
    }
    generator rng = seeded_generator(0, 0);
    int64_t count = 0, pause = SWEEPS_BEFORE_GRADIENTS,
            next_try = pause + model->count / COORDINATES_PER_SWEEP;
    double gain, first_gain = 0, negligible = ROUNDING * ROUNDING * little;
    bool takes_all = true;
    forget_moves(model);
    for (int n_sweeps = 1; n_sweeps <= MOST_SWEEPS; n_sweeps++) {
        if (takes_all)
            for (count = 0; count < model->count; count++) list[count] = (int32_t)count;
        // Under momentum the order is kept, because a sweep's move must resemble the last one's.
        if (takes_all || !model->is_thinned) shuffle_rows(&rng, list, count);
        if (model->is_thinned && n_sweeps > 1) extrapolate(model, &last);
        TRY(sweep(model, list, &count, &gain));
        if (model->is_thinned && undo_if_worse(model, &last)) {
            takes_all = true;
            continue;
        }
        if (n_sweeps == 1) first_gain = gain;
        bool is_last = promise_of(model) <= little;
        double enough = fmax(first_gain * (is_last ? last_share : share), negligible);
        // Coordinates that were dropped from the list are tried again before the last step ends.
        if (!(gain > enough) && (takes_all || !is_last)) break;
        takes_all = !(gain > enough);
        if (takes_all || n_sweeps < next_try) continue;
        int64_t n_products;
        TRY(follow_gradients(model, list, count, enough, &n_products));
        pause = n_products > SWEEPS_BEFORE_GRADIENTS
                    ? 2
                    : min_int(2 * pause, 8 * SWEEPS_BEFORE_GRADIENTS);
        next_try = n_sweeps + pause;
    }
    return OK;
}
