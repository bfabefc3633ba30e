// One kernel source, many builds. Meson compiles each kernel file once for every instruction set,
// with `real` as float, as double, or as each in turn. A suffix on the declaration keeps the
// copies' symbols apart:
//
//     status fit(context *ctx) PER_ISA(fit);       the file is built in one precision
//     void stage(real *out) PER_BUILD(stage);      the file is built in both
//
// Kernels call either by its plain name and get their own build's copy. Other code calls
// DISPATCH(fit)(ctx). Anyone may pick a precision with stage_for(FLOAT64)(out).
#pragma once

#include "runtime/matrix.h"

// The baseline is SSE2 or NEON. DOTPROD is NEON with products of bytes.
typedef enum { ISA_BASELINE, ISA_DOTPROD, ISA_AVX2, ISA_AVX512, N_ISAS } isa;

extern isa active_isa;

const char *isa_name(isa which);
// Returns whether this library has a build for the instruction set, and the CPU can run it.
bool isa_usable(isa which);
// Returns whether the CPU has VNNI, the 8-bit dot products that are optional in AVX-512.
bool cpu_has_vnni(void);

#define STRINGIFY_(text) #text
#define STRINGIFY(text) STRINGIFY_(text)
#define JOIN_(a, b) a##_##b
#define JOIN(a, b) JOIN_(a, b)

#ifdef KERNEL_ISA

#define LINKED_AS(symbol) __asm__(STRINGIFY(__USER_LABEL_PREFIX__) STRINGIFY(symbol))
#define PER_ISA(name) LINKED_AS(JOIN(name, KERNEL_ISA))
#define PER_BUILD(name)                                                                            \
    LINKED_AS(JOIN(JOIN(name, KERNEL_BITS), KERNEL_ISA));                                          \
    extern __typeof__(name) JOIN(name##_32, KERNEL_ISA), JOIN(name##_64, KERNEL_ISA);              \
    static inline __typeof__(name) *name##_for(dtype type) {                                       \
        return type == FLOAT32 ? JOIN(name##_32, KERNEL_ISA) : JOIN(name##_64, KERNEL_ISA);        \
    }                                                                                              \
    struct swallow_semicolon

#else

// Meson defines BUILD_FOR_<SET> as that set's name, or as the name of one that it did build.
#define EACH_ISA(name)                                                                             \
    JOIN(name, BUILD_FOR_BASELINE), JOIN(name, BUILD_FOR_DOTPROD), JOIN(name, BUILD_FOR_AVX2),     \
        JOIN(name, BUILD_FOR_AVX512)
#define DISPATCH(name) (((__typeof__(name) *[N_ISAS]){EACH_ISA(name)})[active_isa])
#define PER_ISA(name)                                                                              \
    ;                                                                                              \
    extern __typeof__(name) EACH_ISA(name)
#define PER_BUILD(name)                                                                            \
    ;                                                                                              \
    extern __typeof__(name) EACH_ISA(name##_32), EACH_ISA(name##_64);                              \
    static inline __typeof__(name) *name##_for(dtype type) {                                       \
        __typeof__(name) *builds[2][N_ISAS] = {{EACH_ISA(name##_32)}, {EACH_ISA(name##_64)}};      \
        return builds[type != FLOAT32][active_isa];                                                \
    }                                                                                              \
    struct swallow_semicolon

#endif
