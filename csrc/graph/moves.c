// Local moving. Nodes wait in a queue, and a node that moves puts its neighbours back in it.
//
// A batch of nodes, whose size depends only on the graph, finds its best moves in parallel, from
// the same state. The moves are then made in order. A node whose neighbour has moved meanwhile is
// queued again, and the others' gains are checked against the current community totals. So every
// move raises the modularity. Ties: the node's own community, and then that of its first edge.
#include "graph/leiden.h"

#define NODES_PER_TASK 64
#define LARGEST_BATCH (64 * NODES_PER_TASK)
// A batch touches the neighbours of at most about one node in this many.
#define SPARSENESS 4
#define ALONE -1
// Nodes settle after a few visits each. This cap only makes sure that the loop ends on any input.
#define MOST_VISITS_PER_NODE 1000

typedef enum { SETTLED, WAITING } node_state;

typedef struct {
    int32_t target; // A community, or ALONE.
    double lead;    // Its weight to the target, less that to its own community.
} proposal;

typedef struct {
    leiden_state *state;
    level at;
    double *totals; // This is the sum of each community's degrees.
    int32_t *sizes; // This counts each community's nodes.
    int32_t *unused, n_unused;
    uint8_t *states;
    int32_t *queue; // A ring.
    int64_t head, n_waiting;
    int64_t batch_size;
    int32_t batch[LARGEST_BATCH];
    proposal proposals[LARGEST_BATCH];
} mover;

static proposal best_move(const mover *m, int32_t node, tally *own) {
    const graph g = m->at.g;
    const int32_t *communities = m->at.communities, home = communities[node];
    tally t = *own;
    for (int64_t at = g.starts[node], end = g.starts[node + 1]; at < end; at++)
        if (g.neighbors[at] != node)
            add_to_tally(&t, communities[g.neighbors[at]], weight_of(g.weights, at));
    double degree = m->at.degrees[node], price = m->state->penalty * degree;
    double at_home = t.weights[home];
    double best = at_home - price * (m->totals[home] - degree) + LEAST_GAIN * degree;
    int32_t target = home;
    for (int64_t at = 0; at < t.count; at++) {
        int32_t community = t.labels[at];
        double gain = t.weights[community] - price * m->totals[community];
        target = gain > best ? community : target;
        best = gain > best ? gain : best;
    }
    proposal found = {target, t.weights[target] - at_home};
    clear_tally(&t);
    return best < 0 && m->sizes[home] > 1 ? (proposal){ALONE, -at_home} : found;
}

static status propose_moves(void *argument, int64_t task, int worker) {
    mover *m = argument;
    selection positions = block_of(m->batch_size, NODES_PER_TASK, task);
    for (int64_t i = positions.first; i < positions.first + positions.count; i++) {
        if (i + 8 < m->batch_size) __builtin_prefetch(m->at.g.starts + m->batch[i + 8]);
        if (i + 4 < m->batch_size) prefetch_edges(&m->at.g, m->batch[i + 4]);
        m->proposals[i] = best_move(m, m->batch[i], &m->state->tallies[worker]);
    }
    return OK;
}

INLINE void wait_again(mover *m, int32_t node, bool is_due) {
    int64_t n = m->at.g.n, tail = m->head + m->n_waiting;
    is_due &= m->states[node] == SETTLED;
    // The ring buffer has one spare element, so this write is harmless.
    m->queue[tail > n ? tail - n - 1 : tail] = node;
    m->n_waiting += is_due;
    m->states[node] |= is_due;
}

static void make_move(mover *m, int32_t node, proposal move, bool *is_stale) {
    const graph g = m->at.g;
    int32_t *communities = m->at.communities, home = communities[node], target = move.target;
    if (target == home) return;
    double degree = m->at.degrees[node];
    double growth = (target == ALONE ? 0 : m->totals[target]) - (m->totals[home] - degree);
    bool still_gains = move.lead - m->state->penalty * degree * growth > LEAST_GAIN * degree / 2;
    if (is_stale[node] || !still_gains || (target == ALONE && m->sizes[home] == 1)) {
        // The first of a batch saw the present state, so its proposal failed by rounding alone.
        wait_again(m, node, node != m->batch[0]);
        return;
    }
    if (target == ALONE) target = m->unused[--m->n_unused];
    communities[node] = target;
    m->totals[target] += degree;
    m->sizes[target]++;
    m->totals[home] -= degree;
    if (--m->sizes[home] == 0) {
        m->totals[home] = 0;
        m->unused[m->n_unused++] = home;
    }
    for (int64_t at = g.starts[node], end = g.starts[node + 1]; at < end; at++) {
        int32_t neighbor = g.neighbors[at];
        is_stale[neighbor] = true;
        wait_again(m, neighbor, communities[neighbor] != target);
    }
}

static status start(mover *m, arena *memory) {
    int64_t n = m->at.g.n;
    ALLOCATE_ZEROS(memory, m->totals, n);
    ALLOCATE_ZEROS(memory, m->sizes, n);
    ALLOCATE(memory, m->unused, n);
    ALLOCATE(memory, m->states, n);
    ALLOCATE(memory, m->queue, n + 1);
    for (int32_t node = 0; node < n; node++) {
        m->totals[m->at.communities[node]] += m->at.degrees[node];
        m->sizes[m->at.communities[node]]++;
        m->states[node] = WAITING;
        m->queue[node] = node;
    }
    for (int32_t community = 0; community < n; community++)
        if (m->sizes[community] == 0) m->unused[m->n_unused++] = community;
    shuffle_rows(&m->state->rng, m->queue, n);
    m->n_waiting = n;
    return OK;
}

status move_nodes(leiden_state *state, const level *at) {
    SCOPED_ARENA(memory);
    int64_t n = at->g.n, mean_degree = 1 + at->g.starts[n] / n, unchecked = 0;
    int64_t largest = clamp_int(n / mean_degree / SPARSENESS, 1, LARGEST_BATCH);
    mover *m;
    bool *is_stale; // For a node of the batch: a neighbour has moved since its proposal.
    ALLOCATE_ZEROS(&memory, m, 1);
    ALLOCATE(&memory, is_stale, n);
    m->state = state;
    m->at = *at;
    TRY(start(m, &memory));
    for (int64_t visits = 0; m->n_waiting && visits < MOST_VISITS_PER_NODE * n;
         visits += m->batch_size) {
        // The last nodes in the queue are often neighbours, and in one batch would requeue each
        // other.
        m->batch_size = clamp_int(m->n_waiting / SPARSENESS, 1, largest);
        m->n_waiting -= m->batch_size;
        for (int64_t i = 0; i < m->batch_size; i++) {
            int32_t node = m->batch[i] = m->queue[m->head];
            m->head = m->head == n ? 0 : m->head + 1;
            m->states[node] = SETTLED;
            is_stale[node] = false;
        }
        if (m->batch_size <= NODES_PER_TASK) TRY(propose_moves(m, 0, 0));
        else
            TRY(parallel_for(state->ctx, ceil_div(m->batch_size, NODES_PER_TASK), propose_moves,
                             m));
        for (int64_t i = 0; i < m->batch_size; i++) {
            if (i + 4 < m->batch_size) prefetch_edges(&at->g, m->batch[i + 4]);
            make_move(m, m->batch[i], m->proposals[i], is_stale);
        }
        TRY(check_after(state->ctx, m->batch_size * mean_degree, &unchecked));
    }
    return OK;
}
