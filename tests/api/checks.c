// Every entry of the table against plain loops, through nothing but the public header.
// Compile with -ffp-contract=off: a fused operation would move the ties.
#include <coterie.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define K 7 // Centers, components and neighbors.
#define MOST_ROWS 1001
#define MOST_FEATURES 37

typedef struct {
    const coterie_api *api;
    coterie_context context;
    coterie_matrix X;
    int64_t n, d;
    const char *kind;
    int n_failed;
    double values[MOST_ROWS * MOST_FEATURES], weights[MOST_ROWS], centers[K * MOST_FEATURES];
    float singles[MOST_ROWS * MOST_FEATURES];
    int32_t classes[MOST_ROWS];
    double table[MOST_ROWS * MOST_ROWS]; // Under the metric that is being checked.
} trial;

// Ends the check that fails, as the rest of it would only repeat the news.
#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (condition) break;                                                                      \
        fprintf(stderr, "checks.c:%d: %s rows, %d x %d, dtype %d: %s\n", __LINE__, t->kind,        \
                (int)t->n, (int)t->d, (int)t->X.dtype, #condition);                                \
        t->n_failed++;                                                                             \
        return;                                                                                    \
    } while (0)
#define CALL(entry, ...) CHECK(t->api->entry(&t->context, __VA_ARGS__) == COTERIE_OK)

static void free_block(void *pointer) { free(*(void **)pointer); }
// Of the exact size, so that AddressSanitizer sees any write beyond it.
#define OUTPUT(type, name, count)                                                                  \
    __attribute__((cleanup(free_block))) type *name = calloc((size_t)(count), sizeof(type))

static bool is_close(double found, double expected, double share) {
    return fabs(found - expected) <= share * fabs(expected);
}

static const double *row(const trial *t, int64_t i) { return t->values + i * t->d; }

static double distance(coterie_metric metric, const double *a, const double *b, int64_t d) {
    double total = 0;
    for (int64_t j = 0; j < d; j++) {
        double gap = fabs(a[j] - b[j]);
        if (metric == COTERIE_CHEBYSHEV) total = gap > total ? gap : total;
        else total += metric == COTERIE_MANHATTAN ? gap : gap * gap;
    }
    return metric == COTERIE_EUCLIDEAN ? sqrt(total) : total;
}

static double squared(const trial *t, int64_t i, const double *point) {
    return distance(COTERIE_SQEUCLIDEAN, row(t, i), point, t->d);
}

static int32_t nearest(const trial *t, int64_t i, const double *centers) {
    int32_t best = 0;
    for (int32_t c = 1; c < K; c++)
        if (squared(t, i, centers + c * t->d) < squared(t, i, centers + best * t->d)) best = c;
    return best;
}

static void check_distances(trial *t, coterie_metric metric) {
    OUTPUT(double, doubles, t->n * t->n);
    OUTPUT(float, floats, t->n * t->n);
    CALL(distance_matrix, &t->X, NULL, metric, COTERIE_FLOAT64, doubles);
    CALL(distance_matrix, &t->X, &t->X, metric, COTERIE_FLOAT32, floats);
    for (int64_t at = 0; at < t->n * t->n; at++)
        CHECK(is_close(doubles[at], t->table[at], 1e-10) &&
              is_close(floats[at], t->table[at], 1e-5));
}

static bool comes_before(const double *distances, int64_t a, int64_t b) {
    return distances[a] < distances[b] || (distances[a] == distances[b] && a < b);
}

static void check_knn(trial *t, coterie_metric metric) {
    OUTPUT(int64_t, indices, t->n *K);
    OUTPUT(double, distances, t->n *K);
    CALL(knn, &t->X, NULL, metric, K, indices, distances);
    for (int64_t i = 0; i < t->n; i++) {
        const double *exact = t->table + i * t->n;
        const int64_t *found = indices + i * K;
        int64_t n_before_last = 0;
        for (int64_t at = 0; at < K; at++) {
            CHECK(found[at] != i && distances[i * K + at] == exact[found[at]]);
            CHECK(at == 0 || comes_before(exact, found[at - 1], found[at]));
        }
        for (int64_t j = 0; j < t->n; j++)
            n_before_last += j != i && comes_before(exact, j, found[K - 1]);
        CHECK(n_before_last == K - 1);
    }
}

static void check_radius(trial *t, coterie_metric metric, double radius) {
    OUTPUT(int64_t, indptr, t->n + 1);
    CHECK(t->api->radius_neighbors(&t->context, &t->X, &t->X, metric, radius, 0, indptr, NULL,
                                   NULL) == COTERIE_NO_ROOM);
    OUTPUT(int64_t, indices, indptr[t->n]);
    OUTPUT(double, distances, indptr[t->n]);
    CALL(radius_neighbors, &t->X, &t->X, metric, radius, indptr[t->n], indptr, indices, distances);
    for (int64_t i = 0; i < t->n; i++) {
        const double *exact = t->table + i * t->n;
        int64_t count = 0;
        for (int64_t j = 0; j < t->n; j++) count += exact[j] <= radius;
        CHECK(indptr[i + 1] - indptr[i] == count);
        for (int64_t at = indptr[i]; at < indptr[i + 1]; at++) {
            CHECK(distances[at] == exact[indices[at]] && distances[at] <= radius);
            CHECK(at == indptr[i] || comes_before(exact, indices[at - 1], indices[at]));
        }
    }
}

static void check_dbscan(trial *t, coterie_metric metric, double eps) {
    int64_t n = t->n;
    int32_t n_clusters = 0;
    OUTPUT(int32_t, labels, n);
    OUTPUT(uint8_t, is_core, n);
    OUTPUT(int32_t, expected, n);
    OUTPUT(int64_t, frontier, n);
    CALL(dbscan, &t->X, NULL, metric, eps, K, labels, is_core);
    for (int64_t i = 0; i < n; i++) {
        int64_t count = 0;
        for (int64_t j = 0; j < n; j++) count += t->table[i * n + j] <= eps;
        CHECK(is_core[i] == (count >= K));
        expected[i] = -1;
    }
    for (int64_t seed = 0; seed < n; seed++) {
        if (!is_core[seed] || expected[seed] >= 0) continue;
        expected[seed] = n_clusters++;
        frontier[0] = seed;
        for (int64_t size = 1; size > 0;) {
            int64_t i = frontier[--size];
            for (int64_t j = 0; j < n; j++) {
                if (expected[j] >= 0 || t->table[i * n + j] > eps) continue;
                expected[j] = expected[seed];
                if (is_core[j]) frontier[size++] = j;
            }
        }
    }
    CHECK(n_clusters > 0 && memcmp(labels, expected, (size_t)n * sizeof *labels) == 0);
}

static void check_metric(trial *t, coterie_metric metric) {
    for (int64_t i = 0; i < t->n; i++)
        for (int64_t j = 0; j <= i; j++)
            t->table[i * t->n + j] = t->table[j * t->n + i] =
                distance(metric, row(t, i), row(t, j), t->d);
    // A distance that occurs, so that some pairs lie exactly on the rim.
    double reach = 0;
    for (int64_t count = 0; count < K || reach == 0;) {
        double next = INFINITY;
        for (int64_t j = 0; j < t->n; j++)
            if (t->table[j] > reach && t->table[j] < next) next = t->table[j];
        reach = next;
        count = 0;
        for (int64_t j = 0; j < t->n; j++) count += t->table[j] <= reach;
    }
    check_distances(t, metric);
    check_knn(t, metric);
    check_radius(t, metric, reach);
    check_dbscan(t, metric, reach);
}

static void check_nearest_center(trial *t) {
    OUTPUT(int32_t, labels, t->n);
    OUTPUT(double, costs, t->n);
    CALL(nearest_center, &t->X, t->centers, K, labels, costs);
    for (int64_t i = 0; i < t->n; i++) {
        CHECK(labels[i] == nearest(t, i, t->centers));
        CHECK(is_close(costs[i], squared(t, i, t->centers + labels[i] * t->d), 1e-14));
        coterie_matrix alone = {row(t, i), 1, t->d, COTERIE_FLOAT64};
        int32_t label;
        double cost;
        CALL(nearest_center, &alone, t->centers, K, &label, &cost);
        CHECK(label == labels[i] && cost == costs[i]);
    }
}

// The labels and inertia belong to `centers`, and `sums` or else the centers to the labels.
static void check_clusters(trial *t, const double *centers, const int32_t *labels, double inertia,
                           const double *sums, const double *totals) {
    double own_sums[K * MOST_FEATURES] = {0}, own_totals[K] = {0}, own_inertia = 0;
    for (int64_t i = 0; i < t->n; i++) {
        CHECK(labels[i] == nearest(t, i, centers));
        own_totals[labels[i]] += t->weights[i];
        own_inertia += t->weights[i] * squared(t, i, centers + labels[i] * t->d);
        for (int64_t j = 0; j < t->d; j++)
            own_sums[labels[i] * t->d + j] += t->weights[i] * row(t, i)[j];
    }
    CHECK(is_close(inertia, own_inertia, 1e-12));
    for (int64_t at = 0; at < K * t->d; at++) {
        double total = own_totals[at / t->d];
        if (sums) CHECK(is_close(sums[at], own_sums[at], 1e-12) && totals[at / t->d] == total);
        else CHECK(is_close(centers[at], own_sums[at] / total, 1e-7));
    }
}

static void check_kmeans(trial *t) {
    OUTPUT(int32_t, labels, t->n);
    OUTPUT(double, points, K * t->d);
    OUTPUT(double, totals, K);
    double inertia;
    int64_t n_iter;
    CALL(lloyd_step, &t->X, t->weights, t->centers, K, labels, points, totals, &inertia);
    check_clusters(t, t->centers, labels, inertia, points, totals);
    // Far float32 centers are rounded too coarsely to be the means of their own rows.
    coterie_matrix doubles = {t->values, t->n, t->d, COTERIE_FLOAT64};
    memcpy(points, t->centers, K * (size_t)t->d * sizeof *points);
    CALL(kmeans, &doubles, t->weights, points, K, 1000, 0, labels, &inertia, &n_iter);
    CHECK(n_iter > 1 && n_iter < 1000);
    check_clusters(t, points, labels, inertia, NULL, NULL);
}

static void check_responsibilities(trial *t) {
    int64_t d = t->d;
    double shares[K];
    OUTPUT(double, factors, K * d * d);
    OUTPUT(double, log_densities, t->n);
    OUTPUT(double, table, t->n *K);
    for (int64_t c = 0; c < K; c++) {
        shares[c] = (double)(c + 1) / (K * (K + 1) / 2);
        for (int64_t a = 0; a < d; a++)
            for (int64_t b = a; b < d; b++)
                factors[(c * d + a) * d + b] =
                    a == b ? 0.5 + 0.1 * (double)c : 0.1 / (double)(a + b);
    }
    coterie_mixture mixture = {K, shares, t->centers, factors, COTERIE_FULL};
    CALL(responsibilities, &t->X, &mixture, table, log_densities);
    for (int64_t i = 0; i < t->n; i++) {
        double densities[K], total = 0;
        for (int64_t c = 0; c < K; c++) {
            densities[c] = shares[c];
            for (int64_t b = 0; b < d; b++) {
                const double *column = factors + c * d * d + b;
                double z = 0;
                for (int64_t a = 0; a <= b; a++)
                    z += (row(t, i)[a] - t->centers[c * d + a]) * column[a * d];
                densities[c] *= column[b * d] * exp(-z * z / 2) / sqrt(2 * M_PI);
            }
            total += densities[c];
        }
        CHECK(fabs(log_densities[i] - log(total)) < 1e-10);
        for (int64_t c = 0; c < K; c++) {
            bool single = t->X.dtype == COTERIE_FLOAT32;
            double found = single ? ((float *)table)[i * K + c] : table[i * K + c];
            CHECK(fabs(found - densities[c] / total) < (single ? 1e-7 : 1e-10));
        }
    }
}

// The KKT conditions, which only the optimum meets.
static void check_smo(trial *t) {
    OUTPUT(double, coefficients, t->n);
    coterie_smo_options options = {.size = sizeof options,
                                   .C = 2,
                                   .tol = 1e-3,
                                   .gamma = 0.5 / (double)t->d,
                                   .max_iter = 10000000,
                                   .cache_bytes = 1 << 20,
                                   .kernel = COTERIE_RBF,
                                   .shrinking = 1};
    coterie_smo_result result;
    CALL(smo, &t->X, t->weights, t->classes, &options, coefficients, &result);
    CHECK(result.converged && result.dual_objective <= result.primal_objective);
    double balance = 0;
    for (int64_t i = 0; i < t->n; i++) {
        double sign = t->classes[i] ? 1 : -1, decision = result.intercept;
        for (int64_t j = 0; j < t->n; j++)
            if (coefficients[j] != 0)
                decision += coefficients[j] * exp(-options.gamma * squared(t, i, row(t, j)));
        double alpha = sign * coefficients[i], cost = options.C * t->weights[i];
        CHECK(alpha >= 0 && alpha <= cost);
        CHECK(alpha == cost || sign * decision >= 1 - options.tol);
        CHECK(alpha == 0 || sign * decision <= 1 + options.tol);
        balance += coefficients[i];
    }
    CHECK(fabs(balance) < 1e-9);
}

static double gini_loss(double zeros, double ones) {
    return zeros + ones > 0 ? 2 * zeros * ones / (zeros + ones) : 0;
}

static double gini_gain(const trial *t, int64_t feature, double threshold) {
    double sums[2][2] = {{0}};
    for (int64_t i = 0; i < t->n; i++)
        sums[row(t, i)[feature] > threshold][t->classes[i]] += t->weights[i];
    return gini_loss(sums[0][0] + sums[1][0], sums[0][1] + sums[1][1]) -
           gini_loss(sums[0][0], sums[0][1]) - gini_loss(sums[1][0], sums[1][1]);
}

static void check_best_split(trial *t) {
    coterie_split split;
    CALL(best_split, &t->X, t->weights, t->classes, NULL, COTERIE_GINI, 1, 0, &split);
    CHECK(split.feature >= 0 && split.feature < t->d);
    CHECK(is_close(split.gain, gini_gain(t, split.feature, split.threshold), 1e-10));
    for (int64_t at = 0; at < t->n * t->d; at++)
        CHECK(gini_gain(t, at % t->d, t->values[at]) <= split.gain * (1 + 1e-10));
}

static double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) * 0x1p-53;
}

// Values lie in [offset, offset + 3), on a grid if `step` is not 0.
static void fill(trial *t, double offset, double step, coterie_dtype dtype) {
    uint64_t state = (uint64_t)(t->n * t->d);
    for (int64_t at = 0; at < t->n * t->d; at++) {
        double value = 3 * uniform(&state);
        value = offset + (step ? step * floor(value / step) : value);
        t->singles[at] = (float)value;
        t->values[at] = dtype == COTERIE_FLOAT32 ? t->singles[at] : value;
    }
    for (int64_t i = 0; i < t->n; i++) {
        t->weights[i] = (double)(1 + i % 3) / 2;
        t->classes[i] = row(t, i)[t->d - 1] - offset + uniform(&state) > 2;
    }
    memcpy(t->centers, t->values, K * (size_t)t->d * sizeof *t->centers);
    t->X = (coterie_matrix){t->values, t->n, t->d, dtype};
    if (dtype == COTERIE_FLOAT32) t->X.values = t->singles;
}

int count_failed_checks(const coterie_api *api, int n_threads) {
    // Lengths that end inside a vector and a block. Narrow rows go through a tree.
    static const struct {
        const char *kind;
        int64_t n, d;
        double offset, step;
        coterie_dtype dtype;
    } cases[] = {
        {"plain", MOST_ROWS, 2, 0, 0, COTERIE_FLOAT32},
        {"tied", 503, 3, 0, 0.3, COTERIE_FLOAT64},
        {"far", 251, 9, 1.7e9, 0, COTERIE_FLOAT64},
        {"far", 247, 16, 1e5, 0, COTERIE_FLOAT32},
        {"tied", 499, MOST_FEATURES, 0, 1, COTERIE_FLOAT32},
        {"plain", 29, 1, 0, 0, COTERIE_FLOAT64},
    };
    OUTPUT(trial, t, 1);
    t->api = api;
    t->context = (coterie_context){.size = sizeof t->context, .n_threads = n_threads};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        t->kind = cases[i].kind;
        t->n = cases[i].n;
        t->d = cases[i].d;
        fill(t, cases[i].offset, cases[i].step, cases[i].dtype);
        for (coterie_metric metric = COTERIE_EUCLIDEAN; metric <= COTERIE_CHEBYSHEV; metric++)
            check_metric(t, metric);
        check_nearest_center(t);
        check_kmeans(t);
        check_responsibilities(t);
        check_smo(t);
        check_best_split(t);
    }
    return t->n_failed;
}
