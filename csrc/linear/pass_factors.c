// Turns the scores of a chunk of rows into their factors in a gradient or a Hessian's product.
#include "linear/loss.h"
#include "linear/pass.h"

// The loss functions require `rows` to be a consecutive range.
static void binary_loss(const linear_pass *pass, selection rows, pass_scratch *own, tally *found) {
    double *signs = own->h;
    for (int64_t i = 0; i < rows.count; i++)
        signs[i] = pass->labels[rows.first + i] == pass->positive_class ? 1 : -1;
    vec total = {0}, n_curved = {0};
    for (int64_t i = 0; i < rows.count; i += LANES) {
        int64_t count = min_int(LANES, rows.count - i), row = rows.first + i;
        vec cost = vec_load_first(pass->costs + row, count);
        vec sign = vec_load_first(signs + i, count);
        vec margin = sign * vec_load_first(own->z + i, count);
        loss_terms loss = loss_at(pass->kind, margin);
        vec curvature = cost * loss.curvature;
        total += cost * loss.value;
        n_curved += vec_where(lanes_less(splat(0), curvature), splat(1), splat(0));
        vec_store(own->z + i, -cost * sign * loss.fall);
        vec_store(own->h + i, curvature);
        vec_store_first(pass->table + row, curvature, count);
        vec_store_first(pass->margins + row, margin, count);
    }
    found->loss += sum_of_lanes(total);
    found->n_curved += (int64_t)sum_of_lanes(n_curved);
}

static void softmax_loss(const linear_pass *pass, selection rows, pass_scratch *own, tally *found) {
    int64_t k = pass->n_outputs, n = pass->X.n_rows;
    double labels[CHUNK];
    for (int64_t i = 0; i < rows.count; i++) labels[i] = pass->labels[rows.first + i];
    vec loss = {0};
    for (int64_t i = 0; i < rows.count; i += LANES) {
        int64_t count = min_int(LANES, rows.count - i), row = rows.first + i;
        double *z = own->z + i, *h = own->h + i;
        vec cost = vec_load_first(pass->costs + row, count);
        vec label = vec_load_first(labels + i, count), top = splat(-INFINITY);
        vec below_top = {0}, n_at_top = {0}, own_score = {0};
        for (int64_t c = 0; c < k; c++) top = vec_max(top, vec_load_first(z + c * CHUNK, count));
        for (int64_t c = 0; c < k; c++) {
            vec score = vec_load_first(z + c * CHUNK, count) - top, share = vec_exp(score);
            mask is_top = lanes_equal(share, splat(1));
            own_score = vec_where(lanes_equal(label, splat((double)c)), score, own_score);
            below_top += vec_where(is_top, splat(0), share);
            n_at_top += vec_where(is_top, share, splat(0));
            vec_store(h + c * CHUNK, share);
        }
        // The top class's 1 is kept out of `rest`, so that probabilities near 1 keep their
        // precision.
        vec rest = below_top + (n_at_top - 1), inverse = 1 / (1 + rest);
        loss += cost * (log_of_one_plus(rest) - own_score);
        for (int64_t c = 0; c < k; c++) {
            vec share = vec_load(h + c * CHUNK), p = share * inverse;
            vec others = (rest + (1 - share)) * inverse;
            vec_store_first(pass->table + c * n + row, p, count);
            vec_store(z + c * CHUNK,
                      cost * vec_where(lanes_equal(label, splat((double)c)), -others, p));
            vec_store(h + c * CHUNK, cost * p * others);
        }
    }
    found->loss += sum_of_lanes(loss);
    found->n_curved += rows.count;
}

// `rows` may be a list if there is one output. Otherwise it must be a consecutive range.
static void apply_curvature(const linear_pass *pass, selection rows, double *z) {
    int64_t k = pass->n_outputs, n = pass->X.n_rows;
    if (k == 1) {
        for (int64_t i = 0; i < rows.count; i++) z[i] *= pass->table[selected(rows, i)];
        return;
    }
    for (int64_t i = 0; i < rows.count; i += LANES) {
        int64_t count = min_int(LANES, rows.count - i);
        const double *p = pass->table + rows.first + i;
        vec mean = {0}, cost = vec_load_first(pass->costs + rows.first + i, count);
        for (int64_t c = 0; c < k; c++)
            mean = vec_fma(mean, vec_load_first(p + c * n, count), vec_load(z + c * CHUNK + i));
        for (int64_t c = 0; c < k; c++)
            vec_store(z + c * CHUNK + i, cost * vec_load_first(p + c * n, count) *
                                             (vec_load(z + c * CHUNK + i) - mean));
    }
}

void find_factors(const linear_pass *pass, selection rows, pass_scratch *own, tally *found) {
    if (pass->kind == PASS_CURVATURE) apply_curvature(pass, rows, own->z);
    else if (pass->kind == PASS_SOFTMAX) softmax_loss(pass, rows, own, found);
    else binary_loss(pass, rows, own, found);
}
