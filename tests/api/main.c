// Runs checks.c with no Python, on every instruction set: for other CPUs, and for the sanitizers.
#include <pthread.h>
#include <stdio.h>

#include "api/api.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"

#define N_CALLERS 2

int count_failed_checks(const coterie_api *api, int n_threads);

static void *call_beside_others(void *n_failed) {
    *(int *)n_failed = count_failed_checks(&api_table, 8);
    return NULL;
}

int main(void) {
    int n_failed = 0, n_run = 0;
    for (active_isa = 0; active_isa < N_ISAS; active_isa++) {
        if (!isa_usable(active_isa)) continue;
        int failed = count_failed_checks(&api_table, 8), each[N_CALLERS];
        pthread_t callers[N_CALLERS];
        for (int i = 0; i < N_CALLERS; i++)
            if (pthread_create(&callers[i], NULL, call_beside_others, &each[i])) return 2;
        for (int i = 0; i < N_CALLERS; i++) pthread_join(callers[i], NULL), failed += each[i];
        printf("%s: %d checks failed\n", isa_name(active_isa), failed);
        n_failed += failed, n_run++;
    }
    return n_failed > 0 || n_run == 0 || live_allocations() != 0;
}
