// Which of the kernel builds this CPU can run.
#include <string.h>

#include "runtime/dispatch.h"

isa active_isa = ISA_BASELINE;

const char *isa_name(isa which) {
    static const char *const names[N_ISAS] = {"baseline", "avx2", "avx512"};
    return names[which];
}

// The builtins also check that the operating system saves the wide registers.
static bool cpu_runs(isa which) {
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    if (which == ISA_AVX2) return avx2;
    if (which == ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
#endif
    return which == ISA_BASELINE;
}

bool isa_usable(isa which) {
    static const char *const built[N_ISAS] = {
        STRINGIFY(BUILD_FOR_BASELINE), STRINGIFY(BUILD_FOR_AVX2), STRINGIFY(BUILD_FOR_AVX512)};
    return strcmp(built[which], isa_name(which)) == 0 && cpu_runs(which);
}

bool cpu_has_vnni(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512vnni");
#else
    return false;
#endif
}
