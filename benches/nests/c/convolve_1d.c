// A filter whose length is known only at run time.

#include "kernel.h"

KERNEL void kernel(float *out, const float *in, int n, const float *taps, int length) {
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int t = 0; t < length; t++)
            sum += taps[t] * in[i + length - 1 - t];
        out[i] = sum;
    }
}

static float *out, *in, *taps;
static int count, length;

void prepare(int n) {
    count = n, length = n < 1000 ? n / 4 + 1 : 255;
    out = random_floats(n, 1);
    in = random_floats(n + length, 1);
    taps = random_floats(length, 1);
}

uint64_t step(void) {
    kernel(out, in, count, taps, length);
    return 0;
}
