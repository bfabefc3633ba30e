// Equal rows are found through a hash table that all threads fill at once. A slot ends up with the
// lowest of its equal rows, whatever the order of insertion, so the result is repeatable.
#include "containers/equal_rows.h"

#include "runtime/memory.h"
#include "runtime/random.h"

#define VALUES_PER_TASK (1 << 15)
#define ROWS_PER_NUMBERING (1 << 14)
#define ROWS_ABREAST 32
#define EMPTY 0

// A slot holds the high half of a row's hash in its upper 32 bits, and the row's number plus one in
// its lower 32.
typedef struct {
    const matrix *X;
    int64_t rows_per_task;
    _Atomic uint64_t *slots;
    uint64_t mask;
    int32_t *numbers;       // These hold each row's slot, then its first copy, and then its number.
    int32_t *first_numbers; // For each task of the numbering.
} row_table;

// Returns the bits of a stored value, normalized so that equal values match. Only zeros give 0.
INLINE uint64_t value_bits(dtype type, const void *values, int64_t offset) {
    if (item_size(type) == 1) return ((const uint8_t *)values)[offset];
    if (item_size(type) == 2) {
        uint16_t half = ((const uint16_t *)values)[offset];
        return half == 0x8000 ? 0 : half;
    }
    double value = typed_value(type, values, offset) + 0.0;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value == value ? bits : UINT64_MAX;
}

INLINE selection stored_range(const matrix *X, int64_t row) {
    return is_sparse(X) ? row_range(X->starts[row], X->starts[row + 1] - X->starts[row])
                        : row_range(row * X->n_cols, X->n_cols);
}

// A zero adds nothing to the sum, so it makes no difference whether it is stored.
INLINE uint64_t hash_row(dtype type, const matrix *X, int64_t row) {
    selection stored = stored_range(X, row);
    generator mixer = {0};
    for (int64_t j = 0; j < stored.count; j++) {
        uint64_t column = is_sparse(X) ? X->columns[stored.first + j] : j;
        uint64_t factor = (column + 1) * 0x9e3779b97f4a7c15u;
        __uint128_t product =
            (__uint128_t)value_bits(type, X->values, stored.first + j) * (factor ^ factor >> 29);
        mixer.state += (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return random_bits(&mixer);
}

INLINE bool rows_are_equal(dtype type, const matrix *X, int64_t row, int64_t other) {
    selection a = stored_range(X, row), b = stored_range(X, other);
    if (!is_sparse(X) && !memcmp(dense_row(X, row), dense_row(X, other), a.count * item_size(type)))
        return true;
    for (int64_t i = 0, j = 0;; i++, j++) {
        while (i < a.count && !value_bits(type, X->values, a.first + i)) i++;
        while (j < b.count && !value_bits(type, X->values, b.first + j)) j++;
        if (i == a.count || j == b.count) return i == a.count && j == b.count;
        if (is_sparse(X) ? X->columns[a.first + i] != X->columns[b.first + j] : i != j)
            return false;
        if (value_bits(type, X->values, a.first + i) != value_bits(type, X->values, b.first + j))
            return false;
    }
}

INLINE int64_t row_in_slot(uint64_t entry) { return (int64_t)(uint32_t)entry - 1; }

INLINE void insert_row(dtype type, const row_table *table, int64_t row, uint64_t hash) {
    uint64_t entry = hash >> 32 << 32 | (uint64_t)(row + 1);
    for (uint64_t at = hash & table->mask;; at = (at + 1) & table->mask) {
        _Atomic uint64_t *slot = &table->slots[at];
        uint64_t held = *slot;
        table->numbers[row] = (int32_t)at;
        if (held == EMPTY && atomic_compare_exchange_strong(slot, &held, entry)) return;
        if (held >> 32 != hash >> 32 || !rows_are_equal(type, table->X, row, row_in_slot(held)))
            continue;
        while (entry < held && !atomic_compare_exchange_weak(slot, &held, entry)) continue;
        return;
    }
}

// A few rows are hashed before any is inserted, so that the cache misses of their slots overlap.
INLINE void insert_few(dtype type, const row_table *table, selection rows) {
    uint64_t hashes[ROWS_ABREAST];
    for (int64_t i = 0; i < rows.count; i++) {
        hashes[i] = hash_row(type, table->X, rows.first + i);
        __builtin_prefetch(&table->slots[hashes[i] & table->mask]);
    }
    for (int64_t i = 0; i < rows.count; i++) insert_row(type, table, rows.first + i, hashes[i]);
}

static status insert_rows(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const row_table *table = argument;
    selection rows = block_of(table->X->n_rows, table->rows_per_task, task);
    for (int64_t first = 0; first < rows.count; first += ROWS_ABREAST)
        WITH_TYPE(table->X->type, type, insert_few(type, table, slice(rows, first, ROWS_ABREAST)));
    return OK;
}

// Replaces each row's slot by its first copy, and counts the task's first copies.
static status find_first_copies(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const row_table *table = argument;
    selection rows = block_of(table->X->n_rows, ROWS_PER_NUMBERING, task);
    int32_t count = 0;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        table->numbers[row] = (int32_t)row_in_slot(table->slots[(uint32_t)table->numbers[row]]);
        count += table->numbers[row] == row;
    }
    table->first_numbers[task] = count;
    return OK;
}

// The slots are no longer needed, so slot i now receives the number of row i if it is a first copy.
static status number_first_copies(void *argument, int64_t task,
                                  __attribute__((unused)) int worker) {
    const row_table *table = argument;
    selection rows = block_of(table->X->n_rows, ROWS_PER_NUMBERING, task);
    uint64_t next = table->first_numbers[task];
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        atomic_store_explicit(&table->slots[row], next, memory_order_relaxed);
        next += table->numbers[row] == row;
    }
    return OK;
}

static status number_all_copies(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const row_table *table = argument;
    selection rows = block_of(table->X->n_rows, ROWS_PER_NUMBERING, task);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        table->numbers[row] = (int32_t)table->slots[table->numbers[row]];
    return OK;
}

status number_distinct_rows(const context *ctx, const matrix *X, int32_t *numbers,
                            int64_t *n_distinct) {
    SCOPED_ARENA(memory);
    int64_t n = X->n_rows, n_slots = 2, n_tasks = ceil_div(n, ROWS_PER_NUMBERING);
    while (n_slots < n + n / 2 + 1) n_slots *= 2;
    row_table table = {X, ceil_div(VALUES_PER_TASK, mean_row_length(X)), .mask = n_slots - 1,
                       .numbers = numbers};
    ALLOCATE_ZEROS(&memory, table.slots, n_slots);
    ALLOCATE(&memory, table.first_numbers, n_tasks);
    TRY(touch_pages(ctx, (void *)table.slots, n_slots * sizeof *table.slots));
    TRY(parallel_for(ctx, ceil_div(n, table.rows_per_task), insert_rows, &table));
    TRY(parallel_for(ctx, n_tasks, find_first_copies, &table));
    *n_distinct = 0;
    for (int64_t task = 0; task < n_tasks; task++) {
        int32_t count = table.first_numbers[task];
        table.first_numbers[task] = (int32_t)*n_distinct;
        *n_distinct += count;
    }
    TRY(parallel_for(ctx, n_tasks, number_first_copies, &table));
    return parallel_for(ctx, n_tasks, number_all_copies, &table);
}
