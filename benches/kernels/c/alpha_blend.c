// Blends two 8-bit planes under a mask.

#include "kernel.h"

KERNEL void kernel(uint8_t *out, const uint8_t *front, const uint8_t *back, const uint8_t *alpha,
                   size_t n) {
    for (size_t i = 0; i < n; i++)
        out[i] = (front[i] * alpha[i] + back[i] * (255 - alpha[i]) + 127) / 255;
}

static uint8_t *out, *front, *back, *alpha;
static int count;

void prepare(int n) {
    front = random_bytes(n);
    back = random_bytes(n);
    alpha = random_bytes(n);
    out = random_bytes(n);
    count = n;
}

uint64_t step(void) {
    kernel(out, front, back, alpha, count);
    return 0;
}
