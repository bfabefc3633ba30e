// Splits a box of a k-d tree in the middle of its longest side. A split that would be unbalanced
// slides to a fixed rank, and equal values may then fall on either side, by row number. So large
// groups of duplicates are split too. Partitions are stable.
#include "neighbors/split.h"

#include "containers/sort.h"
#include "simd/compress.h"

#define LEAST_SHARE 16

void measure_column(const double *values, int64_t count, double *low, double *high) {
    vec lowest = splat(values[0]), highest = lowest;
    for (int64_t i = 0; count >= LANES && i < count; i += LANES) {
        vec x = vec_load(values + min_int(i, count - LANES));
        lowest = vec_min(lowest, x);
        highest = vec_max(highest, x);
    }
    *low = min_of_lanes(lowest);
    *high = max_of_lanes(highest);
    for (int64_t i = 0; count < LANES && i < count; i++) {
        *low = smaller(*low, values[i]);
        *high = larger(*high, values[i]);
    }
}

static int64_t mark_below(const double *values, int64_t count, double cut, uint8_t *sides) {
    int64_t n_left = 0;
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t used = min_int(LANES, count - i);
        unsigned bits =
            mask_bits(lanes_less(vec_load_first(values + i, used), splat(cut))) & first_lanes(used);
        *sides++ = (uint8_t)bits;
        n_left += __builtin_popcount(bits);
    }
    return n_left;
}

// Marks exactly n_left of the lowest values.
static void mark_lowest(const double *values, int64_t count, int64_t n_left, double *spare,
                        uint8_t *sides) {
    double cut = select_rank(memcpy(spare, values, count * sizeof *values), count, n_left - 1);
    int64_t missing = n_left - mark_below(values, count, cut, sides);
    for (int64_t i = 0; missing > 0; i++) {
        if (values[i] != cut) continue;
        sides[i / LANES] |= 1 << i % LANES;
        missing--;
    }
}

// Returns the feature to split a node by.
static int64_t choose_cut(const builder *b, int32_t id, double *chosen) {
    const kd_tree *tree = b->tree;
    const double *low = tree->boxes + 2 * tree->d * id, *high = low + tree->d;
    int64_t widest = 0;
    for (int64_t j = 1; j < tree->d; j++)
        if (high[j] - low[j] > high[widest] - low[widest]) widest = j;
    double cut = low[widest] + (high[widest] - low[widest]) / 2;
    if (b->grid_side > 0) {
        double origin = tree->boxes[widest];
        double line = origin + rint((cut - origin) / b->grid_side) * b->grid_side;
        if (low[widest] < line && line <= high[widest]) cut = line;
    }
    *chosen = cut;
    return widest;
}

INLINE int64_t least_side(kd_node node) { return max_int(SMALLEST_LEAF, node.count / LEAST_SHARE); }

// Decides each point's side, and returns the number that go left.
static int64_t choose_sides(const builder *b, int32_t id) {
    const kd_tree *tree = b->tree;
    kd_node node = tree->nodes[id];
    double cut;
    int64_t widest = choose_cut(b, id, &cut);
    const double *low = tree->boxes + 2 * tree->d * id, *high = low + tree->d;
    const double *values = column_of(tree, widest, node.first);
    uint8_t *sides = b->sides + node.first;
    int64_t n_left = mark_below(values, node.count, cut, sides);
    int64_t least = least_side(node);
    if (n_left >= least && node.count - n_left >= least) return n_left;
    n_left =
        low[widest] == high[widest] ? node.count / 2 : clamp_int(n_left, least, node.count - least);
    mark_lowest(values, node.count, n_left, b->spare + node.first, sides);
    return n_left;
}

// Whole vectors are only ever stored behind the reading position, so no other node is touched.
static void partition_column(double *values, int64_t count, const uint8_t *sides, double *spare) {
    int64_t n_left = 0, i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec x = vec_load(values + i);
        unsigned bits = *sides++;
        store_chosen(spare + i - n_left, x, ~bits);
        store_chosen(values + n_left, x, bits);
        n_left += __builtin_popcount(bits);
    }
    for (unsigned bits = i < count ? *sides : 0; i < count; i++, bits >>= 1) {
        spare[i - n_left] = values[n_left] = values[i];
        n_left += bits & 1;
    }
    memcpy(values + n_left, spare, (count - n_left) * sizeof *values);
}

static void partition_rows(int32_t *rows, int64_t count, const uint8_t *sides, int32_t *spare) {
    int64_t n_left = 0, i = 0;
    for (; i + LANES <= count; i += LANES) {
        split_ints(rows + i, *sides, rows + n_left, spare + i - n_left);
        n_left += __builtin_popcount(*sides++);
    }
    for (unsigned bits = i < count ? *sides : 0; i < count; i++, bits >>= 1) {
        spare[i - n_left] = rows[n_left] = rows[i];
        n_left += bits & 1;
    }
    memcpy(rows + n_left, spare, (count - n_left) * sizeof *rows);
}

INLINE int32_t left_child_at(int64_t middle) { return (int32_t)(2 * (middle / SMALLEST_LEAF)); }

// Creates the two children. The node's points must already be partitioned.
static void add_children(kd_tree *tree, int32_t id, int32_t n_left) {
    kd_node node = tree->nodes[id];
    int32_t middle = node.first + n_left, left = left_child_at(middle);
    tree->nodes[id].left = left;
    tree->nodes[left] = (kd_node){node.first, n_left, 0, tree->rows[node.first]};
    tree->nodes[left + 1] = (kd_node){middle, node.count - n_left, 0, tree->rows[middle]};
}

status split_node(const builder *b, int32_t id) {
    kd_tree *tree = b->tree;
    int32_t first = tree->nodes[id].first, count = tree->nodes[id].count;
    int32_t n_left = (int32_t)choose_sides(b, id), middle = first + n_left;
    int32_t left = left_child_at(middle);
    int64_t d = tree->d;
    double *left_box = tree->boxes + 2 * d * left, *right_box = left_box + 2 * d;
    for (int64_t j = 0; j < d; j++) {
        if (count > LARGEST_SUBTREE) TRY(checkpoint(b->ctx));
        double *values = column_of(tree, j, first);
        partition_column(values, count, b->sides + first, b->spare + first);
        measure_column(values, n_left, left_box + j, left_box + d + j);
        measure_column(values + n_left, count - n_left, right_box + j, right_box + d + j);
    }
    partition_rows(tree->rows + first, count, b->sides + first, (int32_t *)(b->spare + first));
    add_children(tree, id, n_left);
    return OK;
}

// This makes the same split on several threads. Each part of the node is partitioned separately,
// and its two sides are moved to their final positions through `spare`.
typedef struct {
    const builder *b;
    kd_node node;
    int64_t n_parts, feature; // The feature d stands for the rows' numbers.
    double cut;
    int64_t *lefts_before; // This counts the points that go left before each part, and in total.
    // Each part has four: the minimum and maximum of its left side, and of its right side.
    double *ranges;
} shared_split;

static status mark_part(void *argument, int64_t task, int worker) {
    (void)worker;
    const shared_split *job = argument;
    selection part = block_of(job->node.count, SHARED_PART, task);
    const double *values = column_of(job->b->tree, job->feature, job->node.first + part.first);
    job->lefts_before[task + 1] =
        mark_below(values, part.count, job->cut, job->b->sides + job->node.first + part.first);
    return OK;
}

// Returns the node's values of the current feature, and sets `size` to the bytes in one value.
static char *values_in_hand(const shared_split *job, int64_t *size) {
    kd_tree *tree = job->b->tree;
    *size = job->feature < tree->d ? sizeof(double) : sizeof(int32_t);
    return job->feature < tree->d ? (char *)column_of(tree, job->feature, job->node.first)
                                  : (char *)(tree->rows + job->node.first);
}

static status scatter_part(void *argument, int64_t task, int worker) {
    (void)worker;
    const shared_split *job = argument;
    selection part = block_of(job->node.count, SHARED_PART, task);
    int64_t size, before = job->lefts_before[task];
    int64_t n_left = job->lefts_before[task + 1] - before, n_right = part.count - n_left;
    char *values = values_in_hand(job, &size), *out = (char *)(job->b->spare + job->node.first);
    values += part.first * size;
    const uint8_t *sides = job->b->sides + job->node.first + part.first;
    if (job->feature < job->b->tree->d) {
        double spare[SHARED_PART + LANES], *own = (double *)values, *range = job->ranges + 4 * task;
        partition_column(own, part.count, sides, spare);
        range[0] = range[2] = INFINITY;
        range[1] = range[3] = -INFINITY;
        if (n_left) measure_column(own, n_left, range, range + 1);
        if (n_right) measure_column(own + n_left, n_right, range + 2, range + 3);
    } else {
        int32_t spare[SHARED_PART + 2 * LANES];
        partition_rows((int32_t *)values, part.count, sides, spare);
    }
    int64_t right_start = job->lefts_before[job->n_parts] + part.first - before;
    memcpy(out + before * size, values, n_left * size);
    memcpy(out + right_start * size, values + n_left * size, n_right * size);
    return OK;
}

static status restore_part(void *argument, int64_t task, int worker) {
    (void)worker;
    const shared_split *job = argument;
    selection part = block_of(job->node.count, SHARED_PART, task);
    int64_t size;
    char *values = values_in_hand(job, &size), *from = (char *)(job->b->spare + job->node.first);
    memcpy(values + part.first * size, from + part.first * size, part.count * size);
    return OK;
}

static void gather_boxes(const shared_split *job, int32_t left) {
    int64_t d = job->b->tree->d;
    for (int side = 0; side < 2; side++) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t part = 0; part < job->n_parts; part++) {
            low = smaller(low, job->ranges[4 * part + 2 * side]);
            high = larger(high, job->ranges[4 * part + 2 * side + 1]);
        }
        job->b->tree->boxes[2 * d * (left + side) + job->feature] = low;
        job->b->tree->boxes[2 * d * (left + side) + d + job->feature] = high;
    }
}

status split_on_pool(const builder *b, int32_t id) {
    SCOPED_ARENA(memory);
    kd_node node = b->tree->nodes[id];
    shared_split job = {b, node, ceil_div(node.count, SHARED_PART)};
    job.feature = choose_cut(b, id, &job.cut);
    ALLOCATE_ZEROS(&memory, job.lefts_before, job.n_parts + 1);
    ALLOCATE(&memory, job.ranges, 4 * job.n_parts);
    TRY(parallel_for(b->ctx, job.n_parts, mark_part, &job));
    for (int64_t part = 0; part < job.n_parts; part++)
        job.lefts_before[part + 1] += job.lefts_before[part];
    int64_t n_left = job.lefts_before[job.n_parts];
    if (min_int(n_left, node.count - n_left) < least_side(node)) return split_node(b, id);
    for (job.feature = 0; job.feature <= b->tree->d; job.feature++) {
        TRY(parallel_for(b->ctx, job.n_parts, scatter_part, &job));
        TRY(parallel_for(b->ctx, job.n_parts, restore_part, &job));
        if (job.feature < b->tree->d) gather_boxes(&job, left_child_at(node.first + n_left));
    }
    add_children(b->tree, id, (int32_t)n_left);
    return OK;
}
