// The first filter of a speech codec. It carries one sample over, and leaves it for the next frame.

#include "kernel.h"

KERNEL void kernel(float *out, const float *in, int n, float *memory) {
    float previous = *memory;
    for (int i = 0; i < n; i++) {
        float x = in[i];
        out[i] = x - 0.97f * previous;
        previous = x;
    }
    *memory = previous;
}

static float *out, *in, memory;
static int count;

void prepare(int n) {
    in = random_floats(n, 1);
    out = random_floats(n, 1);
    memory = 0;
    count = n;
}

uint64_t step(void) {
    kernel(out, in, count, &memory);
    return (int32_t)(memory * 1e6f);
}
