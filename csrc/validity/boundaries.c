// Whether a cluster ends where the data thins out. Two things are measured for each cluster.
//
// The first is in the neighbor graph. It compares the weight of the edges that leave the cluster
// with that of the cuts inside it that run parallel to its boundary. Those come from peeling off
// its rows one by one, in order of the chance that a short random walk from them leaves the
// cluster. Ties: the lower row first.
//
// The second is on the line from its mean to that of a cluster which it touches. It compares the
// count of rows in the emptiest window between the means with that in the fullest on each side.
#include "containers/sort.h"
#include "validity/validity.h"

// Longer walks order the rows further from the boundary, and each step is a pass over the edges.
#define WALK_STEPS 8
// The means lie BINS_BETWEEN bins apart, with half as many beyond each. A window is two bins.
#define BINS_BETWEEN 8
#define N_BINS (2 * BINS_BETWEEN)

typedef struct {
    const boundary_problem *data;
    const int32_t *labels;
    cluster_boundary *out;
    int32_t *members; // By cluster.
    int64_t *starts;
} clustering;

// Minus the chance that a walk of WALK_STEPS from each row leaves its cluster.
static status walk_out(const clustering *c, arena *memory, double **result) {
    const boundary_problem *data = c->data;
    double *chances, *next, *leaving, *moves;
    ALLOCATE(memory, chances, data->n);
    ALLOCATE(memory, next, data->n);
    ALLOCATE(memory, leaving, data->n);
    ALLOCATE(memory, moves, data->starts[data->n]); // The chance of each step within a cluster.
    for (int64_t row = 0; row < data->n; row++) {
        double degree = 0, outer = 0;
        for (int64_t edge = data->starts[row]; edge < data->starts[row + 1]; edge++) {
            bool stays = c->labels[data->neighbors[edge]] == c->labels[row];
            moves[edge] = data->weights[edge] * stays;
            outer += data->weights[edge] - moves[edge];
            degree += data->weights[edge];
        }
        double scale = degree > 0 ? 1 / degree : 0;
        for (int64_t edge = data->starts[row]; edge < data->starts[row + 1]; edge++)
            moves[edge] *= scale;
        chances[row] = leaving[row] = -outer * scale;
    }
    for (int step = 1; step < WALK_STEPS; step++) {
        for (int64_t row = 0; row < data->n; row++) {
            double sum = leaving[row];
            for (int64_t edge = data->starts[row]; edge < data->starts[row + 1]; edge++)
                sum += moves[edge] * chances[data->neighbors[edge]];
            next[row] = sum;
        }
        double *earlier = chances;
        chances = next;
        next = earlier;
    }
    *result = chances;
    return OK;
}

typedef struct {
    double weight, n_edges, n_peeled;
} moving_cut;

static status measure_cuts(const context *ctx, const clustering *c) {
    SCOPED_ARENA(memory);
    const boundary_problem *data = c->data;
    double *chances;
    int32_t *order;
    bool *is_peeled;
    moving_cut *cuts;
    TRY(walk_out(c, &memory, &chances));
    ALLOCATE(&memory, order, data->n);
    ALLOCATE_ZEROS(&memory, is_peeled, data->n);
    ALLOCATE_ZEROS(&memory, cuts, data->k);
    for (int32_t row = 0; row < data->n; row++) {
        int32_t label = c->labels[row];
        moving_cut cut = cuts[label];
        order[row] = row;
        for (int64_t edge = data->starts[row]; edge < data->starts[row + 1]; edge++) {
            bool leaves = c->labels[data->neighbors[edge]] != label;
            cut.weight += data->weights[edge] * leaves;
            cut.n_edges += leaves;
        }
        cuts[label] = cut;
        c->out[label].outer = cut.weight;
    }
    TRY(sort_by_key(ctx, chances, order, data->n));
    for (int64_t rank = 0; rank < data->n && chances[rank] < 0; rank++) {
        int32_t row = order[rank], label = c->labels[row];
        moving_cut cut = cuts[label];
        is_peeled[row] = true;
        for (int64_t edge = data->starts[row]; edge < data->starts[row + 1]; edge++) {
            int32_t other = data->neighbors[edge];
            double change = 2 * ((c->labels[other] == label) & !is_peeled[other]) - 1;
            cut.weight += change * data->weights[edge];
            cut.n_edges += change;
        }
        cut.n_peeled++;
        cuts[label] = cut;
        c->out[label].inner += (cut.weight - c->out[label].inner) / cut.n_peeled;
        c->out[label].inner_edges = fmax(c->out[label].inner_edges, cut.n_edges);
    }
    return OK;
}

// Counts the rows of cluster a along the line from its mean to `target`. Each row is projected with
// itself left out of that mean, or else any split of wide rows would show a valley.
static void count_along(const clustering *c, int64_t a, const double *mean, const double *target,
                        int64_t *bins) {
    int64_t d = c->data->d, size = c->starts[a + 1] - c->starts[a];
    double pull = size > 1 ? 1 / (double)(size - 1) : 0;
    for (int64_t at = c->starts[a]; at < c->starts[a + 1]; at++) {
        const double *point = c->data->points + c->members[at] * d;
        double along = 0, length = 0;
        for (int64_t j = 0; j < d; j++) {
            double offset = point[j] - mean[j], line = target[j] - mean[j] + pull * offset;
            along += offset * line;
            length += line * line;
        }
        double bin = BINS_BETWEEN * ((1 + pull) * along / length + 0.5);
        if (bin >= 0 && bin < N_BINS) bins[(int64_t)bin]++;
    }
}

static double valley_between(const clustering *c, const double *means, int64_t a, int64_t b) {
    int64_t d = c->data->d, forth[N_BINS] = {0}, back[N_BINS] = {0}, windows[N_BINS - 1];
    count_along(c, a, means + a * d, means + b * d, forth);
    count_along(c, b, means + b * d, means + a * d, back);
    for (int i = 0; i < N_BINS - 1; i++)
        windows[i] = forth[i] + forth[i + 1] + back[N_BINS - 1 - i] + back[N_BINS - 2 - i];
    double lowest = HIGHEST_VALLEY;
    for (int at = BINS_BETWEEN / 2; at < BINS_BETWEEN / 2 + BINS_BETWEEN - 1; at++) {
        int64_t left = 0, right = 0;
        for (int i = 0; i <= at; i++) left = max_int(left, windows[i]);
        for (int i = at; i < N_BINS - 1; i++) right = max_int(right, windows[i]);
        // The root of a count has the standard error 1/2. Adding that much discounts chance dips.
        double root = sqrt((double)windows[at]) + 0.5;
        lowest = fmin(lowest, root * root / (double)min_int(left, right));
    }
    return lowest;
}

static status measure_valleys(const context *ctx, const clustering *c) {
    SCOPED_ARENA(memory);
    const boundary_problem *data = c->data;
    int64_t d = data->d, *compared_with;
    double *means;
    ALLOCATE_ZEROS(&memory, means, data->k * d);
    ALLOCATE_ZEROS(&memory, compared_with, data->k);
    for (int64_t row = 0; row < data->n; row++) {
        int64_t label = c->labels[row], size = c->starts[label + 1] - c->starts[label];
        for (int64_t j = 0; j < d; j++)
            means[label * d + j] += data->points[row * d + j] / (double)size;
    }
    for (int64_t at = 0; at < data->n; at++) {
        int32_t row = c->members[at], a = c->labels[row];
        for (int64_t edge = data->starts[row]; edge < data->starts[row + 1]; edge++) {
            int32_t b = c->labels[data->neighbors[edge]];
            if (b >= a || compared_with[b] == a) continue;
            TRY(checkpoint(ctx));
            compared_with[b] = a;
            double valley = valley_between(c, means, a, b);
            c->out[a].valley = fmax(c->out[a].valley, valley);
            c->out[b].valley = fmax(c->out[b].valley, valley);
        }
    }
    return OK;
}

typedef struct {
    context serial;
    const boundary_problem *data;
    const int32_t *labelings;
    cluster_boundary *out;
} boundary_job;

static status measure_clustering(void *argument, int64_t task, int worker) {
    (void)worker;
    SCOPED_ARENA(memory);
    const boundary_job *job = argument;
    int64_t n = job->data->n, k = job->data->k;
    clustering c = {job->data, job->labelings + task * n, .out = job->out + task * k};
    ALLOCATE(&memory, c.members, n);
    ALLOCATE(&memory, c.starts, k + 1);
    group_by_label(c.labels, n, k, c.members, c.starts);
    memset(c.out, 0, k * sizeof *c.out);
    TRY(measure_cuts(&job->serial, &c));
    return measure_valleys(&job->serial, &c);
}

status cluster_boundaries(const context *ctx, const boundary_problem *data,
                          const int32_t *labelings, int64_t n_labelings, cluster_boundary *out) {
    boundary_job job = {serial_context(ctx), data, labelings, out};
    return parallel_for(ctx, n_labelings, measure_clustering, &job);
}
