// Running totals. Each needs the one before.

#include "kernel.h"

KERNEL void kernel(uint32_t *out, const uint32_t *in, int n) {
    uint32_t total = 0;
    for (int i = 0; i < n; i++) {
        total += in[i];
        out[i] = total;
    }
}

static uint32_t *out, *in;
static int count;

void prepare(int n) {
    in = random_bytes(n * sizeof *in);
    out = random_bytes(n * sizeof *out);
    count = n;
}

uint64_t step(void) {
    kernel(out, in, count);
    return 0;
}
