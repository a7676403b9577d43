// Widens Latin-1 text, and returns where it stopped.

#include "kernel.h"

KERNEL uint16_t *kernel(uint16_t *out, const uint8_t *in, size_t n) {
    while (n--)
        *out++ = *in++;
    return out;
}

static uint16_t *out;
static uint8_t *in;
static int count;

void prepare(int n) {
    in = random_bytes(n);
    out = random_bytes(n * sizeof *out);
    count = n;
}

uint64_t step(void) {
    return kernel(out, in, count) - out;
}
