// On sparse rows most splits peel off the few rows that have one rare feature, so a tree has a long
// spine: the root, its larger child, the larger child of that, and so on. Partitioning all entries
// at each of those nodes would take quadratic time. Instead a node of the spine filters only the
// columns that it draws from the root's entries, and a child that leaves the spine gathers its own
// entries row by row. The tree is the same.
#include "tree/grower.h"

// A spine pays if a node draws at most one in this many of the columns, and for as long as it holds
// more than one in this many of the entries.
#define SPINE_RATIO 16

typedef struct spine {
    // These point at a copy of the root's entries. They shrink in place, which is safe because only
    // the spine's last node reads them.
    column *columns;
    int64_t n_columns;
    entry *by_row;
    int64_t *row_starts;
    bool *has_left;  // For each row.
    int64_t n_given; // The children that have left own this many of the training set's entries.
} spine;

static status group_by_row(spine *own, arena *memory, const training_set *data) {
    ALLOCATE(memory, own->by_row, data->n_entries);
    ALLOCATE_ZEROS(memory, own->row_starts, data->X.n_rows + 2);
    const entry *end = data->entries + data->n_entries;
    int64_t *next = own->row_starts + 1;
    for (const entry *one = data->entries; one < end; one++) next[one->row + 1]++;
    for (int64_t row = 0; row < data->X.n_rows; row++) next[row + 1] += next[row];
    for (const entry *one = data->entries; one < end; one++) own->by_row[next[one->row]++] = *one;
    return OK;
}

status start_spine(step *s, arena *memory, cart_node *root) {
    const training_set *data = s->g->data;
    if (!data->entries || s->g->n_drawn > data->X.n_cols / SPINE_RATIO) return OK;
    spine *own;
    entry *copy;
    ALLOCATE_ZEROS(memory, own, 1);
    ALLOCATE(memory, copy, data->n_entries);
    ALLOCATE(memory, own->columns, min_int(data->X.n_cols, data->n_entries));
    ALLOCATE_ZEROS(memory, own->has_left, data->X.n_rows);
    TRY(group_by_row(own, memory, data));
    const entry *end =
        (entry *)memcpy(copy, data->entries, data->n_entries * sizeof *copy) + data->n_entries;
    for (const entry *at = copy; at < end; at += own->columns[own->n_columns++].n_present)
        own->columns[own->n_columns] = sparse_column(data, at, end, root->count);
    root->is_on_spine = true;
    s->g->spine = own;
    return OK;
}

// Drops the entries of the rows that have left the spine, and returns the rest.
static column filter_column(const step *s, column *whole) {
    const bool *has_left = s->g->spine->has_left;
    entry *entries = (entry *)whole->entries;
    int64_t n_kept = 0, n_negative = 0;
    for (int64_t i = 0; i < whole->n_present; i++) {
        bool stays = !has_left[entries[i].row];
        entries[n_kept] = entries[i];
        n_kept += stays;
        n_negative += stays & (i < whole->zeros_at);
    }
    whole->n_present = n_kept;
    whole->zeros_at = n_negative;
    whole->n_zeros = s->node->count - n_kept;
    return *whole;
}

static void list_unless_constant(step *s, column *whole) {
    column found = filter_column(s, whole);
    if (found.n_present && !is_constant(&found)) s->own->columns[s->n_columns++] = found;
}

// Returns NULL if the feature has no entries.
static column *column_of(const spine *own, int32_t feature) {
    column *at = own->columns;
    for (int64_t count = own->n_columns; count > 1; count -= count / 2)
        at += at[count / 2].feature <= feature ? count / 2 : 0;
    return own->n_columns && at->feature == feature ? at : NULL;
}

void list_drawn_spine_columns(step *s) {
    s->n_columns = 0;
    for (int64_t i = 0; i < s->g->n_drawn; i++) {
        column *whole = column_of(s->g->spine, s->own->features[i]);
        if (whole) list_unless_constant(s, whole);
    }
}

bool list_lowest_spine_columns(step *s, int64_t count) {
    const spine *own = s->g->spine;
    double bound = (double)count / (double)max_int(own->n_columns, 1);
    s->n_columns = 0;
    for (column *whole = own->columns; whole < own->columns + own->n_columns; whole++)
        if (random_rank(s->node, whole->feature) < bound) list_unless_constant(s, whole);
    return bound >= 1;
}

column find_spine_column(const step *s) {
    return filter_column(s, column_of(s->g->spine, s->node->best.feature));
}

static void gather_entries(const step *s, cart_node *node) {
    spine *own = s->g->spine;
    entry *entries = s->g->data->entries + own->n_given;
    uint32_t highest = 0;
    node->first_entry = own->n_given;
    node->n_entries = 0;
    for (int64_t i = 0; i < node->count; i++) {
        int32_t row = s->g->rows[node->first + i];
        own->has_left[row] = true;
        for (int64_t at = own->row_starts[row]; at < own->row_starts[row + 1]; at++) {
            entries[node->n_entries++] = own->by_row[at];
            highest = own->by_row[at].key > highest ? own->by_row[at].key : highest;
        }
    }
    const entry *sorted = sort_ranks(entries, node->n_entries, 0, highest, s->own->spare);
    memmove(entries, sorted, node->n_entries * sizeof *entries);
    own->n_given += node->n_entries;
}

void extend_spine(const step *s) {
    cart_node *const *children = s->node->children;
    bool is_left_larger = children[0]->count > children[1]->count;
    cart_node *larger = children[!is_left_larger];
    gather_entries(s, children[is_left_larger]);
    int64_t n_entries = s->g->data->n_entries, n_left = n_entries - s->g->spine->n_given;
    larger->is_on_spine = n_left > s->g->spine->n_columns + n_entries / SPINE_RATIO;
    if (!larger->is_on_spine) gather_entries(s, larger);
}
