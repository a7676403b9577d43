// A filter of four taps.

#include "kernel.h"

KERNEL void kernel(float *out, const float *in, const float *taps, int n) {
    for (int i = 0; i < n; i++)
        out[i] = taps[0] * in[i] + taps[1] * in[i + 1] + taps[2] * in[i + 2] + taps[3] * in[i + 3];
}

static float *out, *in, *taps;
static int count;

void prepare(int n) {
    taps = random_floats(4, 0.5f);
    in = random_floats(n + 3, 1);
    out = random_floats(n, 1);
    count = n;
}

uint64_t step(void) {
    kernel(out, in, taps, count);
    return 0;
}
