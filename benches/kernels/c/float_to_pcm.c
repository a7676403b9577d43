// Clips float samples and converts them to 16 bits.

#include "kernel.h"

KERNEL void kernel(int16_t *out, const float *in, int n) {
    for (int i = 0; i < n; i++) {
        float x = in[i];
        if (x > 1.0f)
            x = 1.0f;
        if (x < -1.0f)
            x = -1.0f;
        out[i] = (int16_t)(x * 32767.0f);
    }
}

static int16_t *out;
static float *in;
static int count;

void prepare(int n) {
    in = random_floats(n, 1.1f);
    out = random_bytes(n * sizeof *out);
    count = n;
}

uint64_t step(void) {
    kernel(out, in, count);
    return 0;
}
