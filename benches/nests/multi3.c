// Polly's run-time checks multiply 128-bit integers, and the nests link no run-time library.

#include <stdint.h>

typedef unsigned __int128 u128;

u128 __multi3(u128 a, u128 b) {
    uint64_t x = a, y = b;
    uint64_t x0 = (uint32_t)x, x1 = x >> 32, y0 = (uint32_t)y, y1 = y >> 32;
    uint64_t middle = x1 * y0 + (x0 * y0 >> 32);
    uint64_t high = x1 * y1 + (middle >> 32) + ((x0 * y1 + (uint32_t)middle) >> 32);
    high += x * (uint64_t)(b >> 64) + y * (uint64_t)(a >> 64);
    return (u128)high << 64 | (x * y);
}
