// Detects which builds of the kernels this CPU can run.
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "runtime/cpu.h"
#include "runtime/dispatch.h"
#include "runtime/system.h"

isa active_isa = ISA_BASELINE;

const char *isa_name(isa which) {
    static const char *const names[N_ISAS] = {"baseline", "dotprod", "avx2", "avx512"};
    return names[which];
}

static bool runs[N_ISAS] = {[ISA_BASELINE] = true}, has_vnni, has_lane_popcount;

#ifdef __x86_64__
// The registers that the operating system must save, as bits of XCR0.
#define AVX_STATE 0x06
#define AVX512_STATE 0xe6

static bool has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

// Tests for every extension that the flags in meson.build name or imply. The compilers' builtin
// cannot test for all of them, and needs a library that Clang does not link on Windows.
static void ask_cpu(void) {
    unsigned eax, ebx, ecx, edx, first, state;
    if (!__get_cpuid(1, &eax, &ebx, &first, &edx) || !(first & bit_OSXSAVE)) return;
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return;
    __asm__("xgetbv" : "=a"(state), "=d"(edx) : "c"(0));
    unsigned older = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_XSAVE;
    runs[ISA_AVX2] = has_all(state, AVX_STATE) &&
                     has_all(first, older | bit_AVX | bit_FMA | bit_F16C) &&
                     has_all(ebx, bit_AVX2 | bit_BMI | bit_BMI2);
    runs[ISA_AVX512] = runs[ISA_AVX2] && has_all(state, AVX512_STATE) &&
                       has_all(ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW);
    has_vnni = ecx & bit_AVX512VNNI;
    has_lane_popcount = ecx & bit_AVX512VPOPCNTDQ;
}
#else
static void ask_cpu(void) { runs[ISA_DOTPROD] = system_reports_dot_products(); }
#endif

// The CPU is queried only once, because a virtual machine takes microseconds to answer.
__attribute__((constructor)) static void ask_at_load(void) { ask_cpu(); }

bool isa_usable(isa which) {
    static const char *const built[N_ISAS] = {
        STRINGIFY(BUILD_FOR_BASELINE), STRINGIFY(BUILD_FOR_DOTPROD), STRINGIFY(BUILD_FOR_AVX2),
        STRINGIFY(BUILD_FOR_AVX512)};
    return strcmp(built[which], isa_name(which)) == 0 && runs[which];
}

bool cpu_has_vnni(void) { return has_vnni; }
bool cpu_has_lane_popcount(void) { return has_lane_popcount; }
