// Local moving, in sweeps. The first sweep visits every node, and each later one those nodes whose
// neighbors have moved since their last visit.
//
// A sweep is cut into batches whose size depends only on the graph. A batch finds its best moves in
// parallel, from the same state, and lowers each gain by the most that earlier moves of the batch
// could take from it. The moves are then made in order, if they still gain at the current community
// totals. So every move raises the modularity, and the only serial step reads no edges.
// Ties: the node's own community, and then that of its first edge.
#include "graph/leiden.h"

#define EDGES_PER_TASK 2048
// Larger batches keep more threads busy, but more of their moves fail and must be found again.
#define LEAST_BATCHES 16
#define MOST_TASKS_PER_BATCH 128
// The nodes that are due are collected a range at a time. Ranges with none are skipped.
#define RANGE_NODES 2048
// A sweep of up to this many nodes is shuffled. A longer one strides through them, in parallel.
#define MOST_SHUFFLED 4096
#define ALONE -1
// Nodes settle after a few visits each. This cap only makes sure that the loop ends on any input.
#define MOST_VISITS_PER_NODE 1000

typedef struct {
    int32_t node, home, target; // The target is a community, or ALONE.
    double degree;
    double lead; // The node's weight to the target, less that to its home.
} proposal;

typedef struct {
    double degree;
    int64_t size;
} community_sums;

typedef struct {
    leiden_state *state;
    level at;
    community_sums *sums;
    int32_t *unused, n_unused; // These communities are empty.
    int64_t nodes_per_task;

    // Threads may set these flags at once, for each node and for each range of nodes.
    atomic_bool *is_due, *has_due;
    int32_t *ranges, n_ranges; // The ranges that have due nodes.
    int64_t *range_starts;     // Where their nodes begin in `listed`.
    int32_t *listed;           // The sweep's nodes, in rising order unless they are shuffled.

    int64_t sweep_size, batch_size, offset, stride;
    int32_t *sweep;  // The sweep's nodes, in the order of their turns.
    int32_t *turns;  // Each node's position in the sweep, or -1.
    bool *has_moved; // For each turn.
    selection batch; // A range of turns.
    proposal *proposals;
} mover;

// Runs a task for each `nodes_per_task` of `count` nodes.
static status for_nodes(mover *m, int64_t count, task_function run) {
    if (count <= m->nodes_per_task) return run(m, 0, 0);
    return parallel_for(m->state->ctx, ceil_div(count, m->nodes_per_task), run, m);
}

INLINE bool is_set(const atomic_bool *flag) {
    return atomic_load_explicit(flag, memory_order_relaxed);
}

INLINE void set_flag(atomic_bool *flag, bool value) {
    atomic_store_explicit(flag, value, memory_order_relaxed);
}

INLINE void make_due(const mover *m, int32_t node) {
    set_flag(&m->is_due[node], true);
    if (!is_set(&m->has_due[node / RANGE_NODES])) set_flag(&m->has_due[node / RANGE_NODES], true);
}

static proposal best_move(const mover *m, int32_t node, tally *own) {
    const graph g = m->at.g;
    const int32_t *communities = m->at.communities, home = communities[node];
    tally t = *own;
    for (int64_t at = g.starts[node], end = g.starts[node + 1]; at < end; at++)
        if (g.neighbors[at] != node)
            add_to_tally(&t, communities[g.neighbors[at]], weight_of(g.weights, at));
    double degree = m->at.degrees[node], price = m->state->penalty * degree;
    double at_home = t.weights[home];
    double best = at_home - price * (m->sums[home].degree - degree) + LEAST_GAIN * degree;
    int32_t target = home;
    for (int64_t at = 0; at < t.count; at++) {
        int32_t community = t.labels[at];
        double gain = t.weights[community] - price * m->sums[community].degree;
        target = gain > best ? community : target;
        best = gain > best ? gain : best;
    }
    proposal found = {node, home, target, degree, t.weights[target] - at_home};
    clear_tally(&t);
    if (best < 0 && m->sums[home].size > 1) return (proposal){node, home, ALONE, degree, -at_home};
    return found;
}

static status propose_moves(void *argument, int64_t task, int worker) {
    const mover *m = argument;
    selection own = block_of(m->batch.count, m->nodes_per_task, task);
    const int32_t *nodes = m->sweep + m->batch.first;
    for (int64_t i = own.first; i < own.first + own.count; i++) {
        if (i + 8 < m->batch.count) {
            __builtin_prefetch(m->at.g.starts + nodes[i + 8]);
            __builtin_prefetch(m->at.degrees + nodes[i + 8]);
        }
        if (i + 4 < m->batch.count) prefetch_edges(&m->at.g, nodes[i + 4]);
        if (i + 2 < m->batch.count) prefetch_labels(&m->at.g, nodes[i + 2], m->at.communities);
        m->proposals[i] = best_move(m, nodes[i], &m->state->tallies[worker]);
    }
    return OK;
}

// A move loses the weight of each neighbor that leaves its target first, or joins its home first.
static status discount_moves(void *argument, int64_t task, int worker) {
    (void)worker;
    const mover *m = argument;
    const graph g = m->at.g;
    selection own = block_of(m->batch.count, m->nodes_per_task, task);
    for (int64_t i = own.first; i < own.first + own.count; i++) {
        proposal *move = &m->proposals[i];
        if (move->target == move->home) continue;
        for (int64_t at = g.starts[move->node], end = g.starts[move->node + 1]; at < end; at++) {
            uint64_t position = m->turns[g.neighbors[at]] - m->batch.first;
            if (position >= (uint64_t)i) continue;
            const proposal *earlier = &m->proposals[position];
            int harm = (earlier->home == move->target) + (earlier->target == move->home);
            if (earlier->target != earlier->home) move->lead -= harm * weight_of(g.weights, at);
        }
    }
    return OK;
}

// Returns whether the move still gains, and so was made.
static bool make_move(mover *m, proposal move) {
    community_sums *home = &m->sums[move.home];
    double growth =
        (move.target == ALONE ? 0 : m->sums[move.target].degree) - (home->degree - move.degree);
    double gain = move.lead - m->state->penalty * move.degree * growth;
    if (!(gain > LEAST_GAIN * move.degree / 2)) return false;
    // An empty community is in `unused`, and only a node that goes ALONE may take it from there.
    if (move.target == ALONE ? home->size == 1 : m->sums[move.target].size == 0) return false;
    int32_t target = move.target == ALONE ? m->unused[--m->n_unused] : move.target;
    m->at.communities[move.node] = target;
    m->sums[target].degree += move.degree;
    m->sums[target].size++;
    home->degree -= move.degree;
    if (--home->size == 0) {
        home->degree = 0;
        m->unused[m->n_unused++] = move.home;
    }
    return true;
}

static void make_moves(mover *m) {
    bool is_first = true;
    for (int64_t i = 0; i < m->batch.count; i++) {
        if (i + 16 < m->batch.count) {
            const proposal *later = &m->proposals[i + 16];
            __builtin_prefetch(m->sums + later->home, 1);
            __builtin_prefetch(m->sums + max_int(later->target, 0), 1);
        }
        proposal move = m->proposals[i];
        bool wants_to = move.target != move.home, moves = wants_to && make_move(m, move);
        // The first move of a batch saw the present state, so it can fail by rounding alone.
        if (wants_to && !moves && !is_first) make_due(m, move.node);
        m->has_moved[m->batch.first + i] = moves;
        is_first &= !wants_to;
    }
}

// A neighbor is due if it has not seen the move, and is not in the node's new community.
static status alert_neighbors(void *argument, int64_t task, int worker) {
    (void)worker;
    const mover *m = argument;
    const graph g = m->at.g;
    const int32_t *communities = m->at.communities;
    selection own = block_of(m->sweep_size, m->nodes_per_task, task);
    for (int64_t turn = own.first; turn < own.first + own.count; turn++) {
        if (turn + 8 < m->sweep_size && m->has_moved[turn + 8])
            __builtin_prefetch(g.starts + m->sweep[turn + 8]);
        if (turn + 4 < m->sweep_size && m->has_moved[turn + 4])
            prefetch_edges(&g, m->sweep[turn + 4]);
        if (!m->has_moved[turn]) continue;
        int64_t node = m->sweep[turn], next_batch = round_up(turn + 1, m->batch_size);
        for (int64_t at = g.starts[node], end = g.starts[node + 1]; at < end; at++) {
            int32_t other = g.neighbors[at];
            if ((m->turns[other] < next_batch) & (communities[other] != communities[node]))
                make_due(m, other);
        }
    }
    return OK;
}

static status count_due(void *argument, int64_t task, int worker) {
    (void)worker;
    const mover *m = argument;
    selection nodes = block_of(m->at.g.n, RANGE_NODES, m->ranges[task]);
    int64_t count = 0;
    for (int64_t i = 0; i < nodes.count; i++) count += is_set(&m->is_due[nodes.first + i]);
    m->range_starts[task + 1] = count;
    return OK;
}

static status list_due(void *argument, int64_t task, int worker) {
    (void)worker;
    const mover *m = argument;
    int64_t at = m->range_starts[task], end = m->range_starts[task + 1];
    for (int64_t node = (int64_t)m->ranges[task] * RANGE_NODES; at < end; node++) {
        m->listed[at] = (int32_t)node;
        at += is_set(&m->is_due[node]);
        set_flag(&m->is_due[node], false);
    }
    return OK;
}

static status assign_turns(void *argument, int64_t task, int worker) {
    (void)worker;
    const mover *m = argument;
    selection own = block_of(m->sweep_size, m->nodes_per_task, task);
    int64_t turn = (m->offset + own.first * m->stride) % m->sweep_size;
    for (int64_t i = own.first; i < own.first + own.count; i++) {
        m->sweep[turn] = m->listed[i];
        m->turns[m->listed[i]] = (int32_t)turn;
        turn += m->stride - (turn + m->stride >= m->sweep_size ? m->sweep_size : 0);
    }
    return OK;
}

static status clear_turns(void *argument, int64_t task, int worker) {
    (void)worker;
    const mover *m = argument;
    selection own = block_of(m->sweep_size, m->nodes_per_task, task);
    for (int64_t i = own.first; i < own.first + own.count; i++) m->turns[m->listed[i]] = -1;
    return OK;
}

// Lists the nodes that are due, and puts them in a random order.
static status plan_sweep(mover *m) {
    const context *ctx = m->state->ctx;
    generator *rng = &m->state->rng;
    m->n_ranges = 0;
    for (int32_t range = 0; range < ceil_div(m->at.g.n, RANGE_NODES); range++) {
        if (is_set(&m->has_due[range])) m->ranges[m->n_ranges++] = range;
        set_flag(&m->has_due[range], false);
    }
    TRY(parallel_for(ctx, m->n_ranges, count_due, m));
    for (int64_t i = 0; i < m->n_ranges; i++) m->range_starts[i + 1] += m->range_starts[i];
    int64_t size = m->sweep_size = m->range_starts[m->n_ranges];
    if (size == 0) return OK;
    TRY(parallel_for(ctx, m->n_ranges, list_due, m));
    m->batch_size = clamp_int(size / LEAST_BATCHES, 1, MOST_TASKS_PER_BATCH * m->nodes_per_task);
    m->offset = random_below(rng, size);
    m->stride = 1;
    if (size <= MOST_SHUFFLED) shuffle_rows(rng, m->listed, size);
    else do
            m->stride = size / 4 + random_below(rng, size / 2);
        while (common_divisor(size, m->stride) > 1);
    return for_nodes(m, size, assign_turns);
}

static status run_sweep(mover *m) {
    int64_t unchecked = 0;
    for (int64_t batch = 0; batch < ceil_div(m->sweep_size, m->batch_size); batch++) {
        m->batch = block_of(m->sweep_size, m->batch_size, batch);
        TRY(for_nodes(m, m->batch.count, propose_moves));
        TRY(for_nodes(m, m->batch.count, discount_moves));
        make_moves(m);
        TRY(check_after(m->state->ctx, EDGES_PER_TASK, &unchecked));
    }
    TRY(for_nodes(m, m->sweep_size, alert_neighbors));
    return for_nodes(m, m->sweep_size, clear_turns);
}

static status start(mover *m, arena *memory) {
    int64_t n = m->at.g.n, n_ranges = ceil_div(n, RANGE_NODES);
    m->nodes_per_task = ceil_div(EDGES_PER_TASK, 1 + m->at.g.starts[n] / n);
    ALLOCATE_ZEROS(memory, m->sums, n);
    ALLOCATE(memory, m->unused, n);
    ALLOCATE(memory, m->is_due, n);
    ALLOCATE_ZEROS(memory, m->has_due, n_ranges);
    ALLOCATE(memory, m->ranges, n_ranges);
    ALLOCATE_ZEROS(memory, m->range_starts, n_ranges + 1);
    ALLOCATE(memory, m->listed, n);
    ALLOCATE(memory, m->sweep, n);
    ALLOCATE(memory, m->turns, n);
    ALLOCATE(memory, m->has_moved, n);
    ALLOCATE(memory, m->proposals, min_int(n, MOST_TASKS_PER_BATCH * m->nodes_per_task));
    TRY(touch_pages(m->state->ctx, m->sums, n * sizeof *m->sums));
    for (int32_t node = 0; node < n; node++) {
        m->sums[m->at.communities[node]].degree += m->at.degrees[node];
        m->sums[m->at.communities[node]].size++;
        make_due(m, node);
    }
    for (int32_t community = 0; community < n; community++)
        if (m->sums[community].size == 0) m->unused[m->n_unused++] = community;
    return OK;
}

status move_nodes(leiden_state *state, const level *at) {
    SCOPED_ARENA(memory);
    mover m = {state, *at};
    TRY(start(&m, &memory));
    for (int64_t visits = 0; visits < MOST_VISITS_PER_NODE * at->g.n; visits += m.sweep_size) {
        TRY(plan_sweep(&m));
        if (m.sweep_size == 0) break;
        TRY(run_sweep(&m));
    }
    return OK;
}
