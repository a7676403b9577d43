// Converts 16-bit samples to floats.

#include "kernel.h"

KERNEL void kernel(float *out, const int16_t *in, int n) {
    for (int i = 0; i < n; i++)
        out[i] = in[i] / 32768.0f;
}

static float *out;
static int16_t *in;
static int count;

void prepare(int n) {
    in = random_bytes(n * sizeof *in);
    out = random_floats(n, 1);
    count = n;
}

uint64_t step(void) {
    kernel(out, in, count);
    return 0;
}
