// One bicluster of Cheng and Church (2000): a large submatrix whose mean squared residue H is at
// most a limit. A cell's residue is its value - row mean - column mean + overall mean, and a row's
// or column's score is the mean square of its residues.
//
// Scores within TIE of each other are equal, so that rounding cannot decide. Ties: rows before
// columns, then the lower index.
#include "biclusters/biclusters.h"
#include "runtime/memory.h"
#include "simd/vec.h"

#define TIE 1e-9
// As in the paper, several rows or columns are dropped at once only while there are at least this
// many.
#define MANY 100
// The number of cells in one task. Smaller tasks use more threads on a small table, but cost more
// to merge.
#define TASK_CELLS (1 << 15)
#define LEAST_TASK_ROWS 64

// A working copy of some rows and columns, column by column. Its first `n_rows` rows and
// `n_columns` columns are the bicluster; any others are candidates to join it.
typedef struct {
    context *ctx;
    const bicluster_problem *problem;
    double *cells;
    int64_t stride, n_rows, n_columns, n_held_rows, n_held_columns, task_rows;
    int32_t *rows, *columns; // These map each position here to its number in the matrix.
    double *row_means, *column_means, *row_scores, *column_scores;
    double *partial_sums; // n_held_columns for each task.
    double mean, residue;
} submatrix;

INLINE double *column_at(const submatrix *s, int64_t position) {
    return s->cells + position * s->stride;
}

// Lists the flagged numbers, and then the others. Returns how many are flagged.
static int64_t members_first(const uint8_t *flags, int64_t count, int32_t *order) {
    int64_t n_members = 0;
    for (int32_t i = 0; i < count; i++)
        if (flags[i]) order[n_members++] = i;
    for (int32_t i = 0, end = (int32_t)n_members; i < count; i++)
        if (!flags[i]) order[end++] = i;
    return n_members;
}

typedef struct {
    const submatrix *s;
    const matrix *X;
} load_job;

static status load_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const submatrix s = *((load_job *)argument)->s;
    const matrix X = *((load_job *)argument)->X;
    selection block = block_of(s.n_held_rows, s.task_rows, task);
    for (int64_t j = 0; j < s.n_held_columns; j++)
        for (int64_t i = block.first; i < block.first + block.count; i++)
            column_at(&s, j)[i] =
                stored_value(&X, s.rows[i] * X.n_cols + s.columns[j]) - s.problem->origin;
    return OK;
}

static status load(submatrix *s, const matrix *X, const uint8_t *rows, const uint8_t *columns,
                   bool with_candidates) {
    s->n_rows = members_first(rows, X->n_rows, s->rows);
    s->n_columns = members_first(columns, X->n_cols, s->columns);
    s->n_held_rows = with_candidates ? X->n_rows : s->n_rows;
    s->n_held_columns = with_candidates ? X->n_cols : s->n_columns;
    return parallel_for(s->ctx, ceil_div(s->n_held_rows, s->task_rows), load_rows,
                        &(load_job){s, X});
}

// One pass over a block of rows: sums of the cells, or of their squared residues, along each row
// over the bicluster's columns and down each column over its rows.
INLINE void sum_block(bool residues, const submatrix *state, int64_t task) {
    const submatrix s = *state; // A copy that no store can alias.
    selection block = block_of(s.n_held_rows, s.task_rows, task);
    int64_t end = block.first + block.count, last_member = min_int(end, s.n_rows);
    double *row_sums = residues ? s.row_scores : s.row_means;
    vec numbers = real_lane_numbers();
    memset(row_sums + block.first, 0, round_up(block.count, LANES) * sizeof(double));
    for (int64_t j = 0; j < s.n_held_columns; j++) {
        const double *column = column_at(&s, j);
        double shift = residues ? s.column_means[j] - s.mean : 0;
        bool is_member = j < s.n_columns;
        vec sum = {0};
        for (int64_t i = block.first; i < (is_member ? end : last_member); i += LANES) {
            vec x = vec_load(column + i);
            if (residues) {
                x = x - vec_load(s.row_means + i) - shift;
                x *= x;
            }
            if (is_member) vec_store(row_sums + i, vec_load(row_sums + i) + x);
            if (i + LANES > last_member)
                x = vec_where(lanes_less(numbers, splat((double)(last_member - i))), x, splat(0));
            sum += x;
        }
        s.partial_sums[task * s.n_held_columns + j] = sum_of_lanes(sum);
    }
    for (int64_t i = block.first; i < end; i += LANES)
        vec_store(row_sums + i, vec_load(row_sums + i) / (double)s.n_columns);
}

static status sum_cells(void *s, int64_t task, int worker) {
    (void)worker;
    sum_block(false, s, task);
    return OK;
}

static status sum_residues(void *s, int64_t task, int worker) {
    (void)worker;
    sum_block(true, s, task);
    return OK;
}

static status average(submatrix *s, task_function pass, double *by_column, double *overall) {
    int64_t n_tasks = ceil_div(s->n_held_rows, s->task_rows), width = s->n_held_columns;
    TRY(parallel_for(s->ctx, n_tasks, pass, s));
    memset(by_column, 0, width * sizeof(double));
    for (int64_t task = 0; task < n_tasks; task++)
        for (int64_t j = 0; j < width; j++) by_column[j] += s->partial_sums[task * width + j];
    for (int64_t j = 0; j < width; j++) by_column[j] /= (double)s->n_rows;
    *overall = 0;
    for (int64_t j = 0; j < s->n_columns; j++) *overall += by_column[j];
    *overall /= (double)s->n_columns;
    return OK;
}

static status score(submatrix *s) {
    TRY(checkpoint(s->ctx));
    TRY(average(s, sum_cells, s->column_means, &s->mean));
    TRY(average(s, sum_residues, s->column_scores, &s->residue));
    // This is exactly 0, despite any rounding.
    if (s->n_rows == 1 || s->n_columns == 1) s->residue = 0;
    return OK;
}

// The last row or column is moved into the position of the one that is dropped.
static void drop_row(submatrix *s, int64_t position) {
    int64_t last = s->n_held_rows = --s->n_rows;
    s->rows[position] = s->rows[last];
    for (int64_t j = 0; j < s->n_columns; j++) column_at(s, j)[position] = column_at(s, j)[last];
}

static void drop_column(submatrix *s, int64_t position) {
    int64_t last = s->n_held_columns = --s->n_columns;
    s->columns[position] = s->columns[last];
    memmove(column_at(s, position), column_at(s, last), s->n_rows * sizeof(double));
}

static status drop_many(submatrix *s, void (*drop)(submatrix *, int64_t), const double *scores,
                        int64_t count) {
    if (count < MANY || s->residue <= s->problem->limit) return OK;
    double bar = s->problem->alpha * s->residue * (1 + TIE);
    int64_t n_left = count;
    for (int64_t position = count - 1; position >= 0 && n_left > 1; position--) {
        if (scores[position] <= bar) continue;
        drop(s, position);
        n_left--;
        if (n_left % LEAST_TASK_ROWS == 0) TRY(checkpoint(s->ctx));
    }
    return n_left < count ? score(s) : OK;
}

static double highest(const double *scores, int64_t count) {
    vec found = {0};
    for (int64_t i = 0; i < count; i += LANES)
        found = vec_max(found, vec_load_first(scores + i, min_int(LANES, count - i)));
    return max_of_lanes(found);
}

// Returns the position of the lowest-numbered row or column that scores at least `bar`, or -1.
static int64_t first_reaching(double bar, const double *scores, const int32_t *numbers,
                              int64_t count) {
    int64_t found = -1;
    for (int64_t i = 0; i < count; i += LANES)
        FOR_EACH_BIT(lane, mask_bits(lanes_at_most(splat(bar), vec_load(scores + i))) &
                               first_lanes(count - i))
            if (found < 0 || numbers[i + lane] < numbers[found]) found = i + lane;
    return found;
}

static status drop_worst(submatrix *s) {
    double bar = (1 - TIE) *
                 fmax(highest(s->row_scores, s->n_rows), highest(s->column_scores, s->n_columns));
    int64_t row = first_reaching(bar, s->row_scores, s->rows, s->n_rows);
    if (row >= 0) drop_row(s, row);
    else drop_column(s, first_reaching(bar, s->column_scores, s->columns, s->n_columns));
    return score(s);
}

static void flag_only(const int32_t *numbers, int64_t n_numbers, uint8_t *flags, int64_t count) {
    memset(flags, 0, count);
    for (int64_t i = 0; i < n_numbers; i++) flags[numbers[i]] = 1;
}

static status shrink(submatrix *s, const matrix *X, uint8_t *rows, uint8_t *columns) {
    TRY(load(s, X, rows, columns, false));
    TRY(score(s));
    for (int64_t size = 0; size != s->n_rows + s->n_columns;) {
        size = s->n_rows + s->n_columns;
        TRY(drop_many(s, drop_row, s->row_scores, s->n_rows));
        TRY(drop_many(s, drop_column, s->column_scores, s->n_columns));
    }
    while (s->residue > s->problem->limit) TRY(drop_worst(s));
    flag_only(s->rows, s->n_rows, rows, X->n_rows);
    flag_only(s->columns, s->n_columns, columns, X->n_cols);
    return OK;
}

// Flags the candidates whose joining cannot raise the residue. False if there is none.
static bool admit(const submatrix *s, const double *scores, const int32_t *numbers, int64_t first,
                  int64_t end, uint8_t *flags) {
    double bar = fmin(fmax(s->residue * (1 + TIE), s->problem->negligible), s->problem->limit);
    bool any = false;
    for (int64_t position = first; position < end; position++)
        if (scores[position] <= bar) {
            flags[numbers[position]] = 1;
            any = true;
        }
    return any;
}

static status reload(submatrix *s, const uint8_t *rows, const uint8_t *columns) {
    TRY(load(s, &s->problem->original, rows, columns, true));
    return score(s);
}

static status grow(submatrix *s, uint8_t *rows, uint8_t *columns) {
    TRY(reload(s, rows, columns));
    for (bool wider = true, taller = true; wider || taller;) {
        wider = admit(s, s->column_scores, s->columns, s->n_columns, s->n_held_columns, columns);
        if (wider) TRY(reload(s, rows, columns));
        taller = admit(s, s->row_scores, s->rows, s->n_rows, s->n_held_rows, rows);
        if (taller) TRY(reload(s, rows, columns));
    }
    return OK;
}

status find_bicluster(context *ctx, const bicluster_problem *problem, uint8_t *rows,
                      uint8_t *columns, double *residue) {
    SCOPED_ARENA(memory);
    int64_t n = problem->original.n_rows, d = problem->original.n_cols;
    submatrix s = {ctx, problem, .stride = round_up(n, LANES)};
    s.task_rows = round_up(ceil_div(TASK_CELLS, d), LEAST_TASK_ROWS);
    ALLOCATE(&memory, s.cells, s.stride * d);
    ALLOCATE(&memory, s.rows, n);
    ALLOCATE(&memory, s.columns, d);
    ALLOCATE(&memory, s.row_means, 2 * s.stride);
    ALLOCATE(&memory, s.column_means, (2 + ceil_div(n, s.task_rows)) * d);
    s.row_scores = s.row_means + s.stride;
    s.column_scores = s.column_means + d;
    s.partial_sums = s.column_scores + d;
    TRY(touch_pages(ctx, s.cells, s.stride * d * sizeof(double)));
    memset(rows, 1, n);
    memset(columns, 1, d);
    TRY(shrink(&s, &problem->masked, rows, columns));
    // The noise that masks earlier biclusters may fit by chance where the original values do not,
    // so shrink again on the original values.
    TRY(shrink(&s, &problem->original, rows, columns));
    TRY(grow(&s, rows, columns));
    *residue = s.residue;
    return OK;
}
