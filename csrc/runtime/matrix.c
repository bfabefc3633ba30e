// Reading single values of the compact types.
#include "runtime/matrix.h"

#include <math.h>

static float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// A float16 has a sign, 5 bits of exponent with the bias 15, and 10 bits of fraction.
static float float_of_half(uint16_t half) {
    uint32_t size = half & 0x7fff;
    float value = size < 0x400    ? (float)size * 0x1p-24f
                  : size < 0x7c00 ? float_of_bits((size << 13) + ((127 - 15) << 23))
                  : size > 0x7c00 ? NAN
                                  : INFINITY;
    return half >> 15 ? -value : value;
}

double compact_value(dtype type, const void *values, int64_t offset) {
    switch (type) {
    case FLOAT16: return float_of_half(((const uint16_t *)values)[offset]);
    case BFLOAT16: return float_of_bits((uint32_t)((const uint16_t *)values)[offset] << 16);
    case INT8: return ((const int8_t *)values)[offset];
    default: return ((const uint8_t *)values)[offset];
    }
}
