// Mixes two 16-bit tracks, with saturation.

#include "kernel.h"

KERNEL void kernel(int16_t *out, const int16_t *a, const int16_t *b, size_t n) {
    for (size_t i = 0; i < n; i++) {
        int32_t sum = a[i] + b[i];
        if (sum > INT16_MAX)
            sum = INT16_MAX;
        else if (sum < INT16_MIN)
            sum = INT16_MIN;
        out[i] = sum;
    }
}

static int16_t *out, *a, *b;
static int count;

void prepare(int n) {
    a = random_bytes(n * sizeof *a);
    b = random_bytes(n * sizeof *b);
    out = random_bytes(n * sizeof *out);
    count = n;
}

uint64_t step(void) {
    kernel(out, a, b, count);
    return 0;
}
