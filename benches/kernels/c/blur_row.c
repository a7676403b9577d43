// Blurs one row of an image with the weights 1, 2, 1.

#include "kernel.h"

KERNEL void kernel(uint8_t *out, const uint8_t *in, int width) {
    for (int x = 1; x < width - 1; x++)
        out[x] = (in[x - 1] + 2 * in[x] + in[x + 1] + 2) / 4;
}

static uint8_t *out, *in;
static int count;

void prepare(int n) {
    in = random_bytes(n);
    out = random_bytes(n);
    count = n;
}

uint64_t step(void) {
    kernel(out, in, count);
    return 0;
}
