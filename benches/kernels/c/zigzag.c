// Maps signed 64-bit integers to unsigned ones, for a variable-length code.

#include "kernel.h"

KERNEL void kernel(uint64_t *out, const int64_t *in, size_t n) {
    for (size_t i = 0; i < n; i++)
        out[i] = ((uint64_t)in[i] << 1) ^ (uint64_t)(in[i] >> 63);
}

static uint64_t *out;
static int64_t *in;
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
